"""Keeps what perfsweep has on this machine from its other users.

Only the top of each tree is closed. That covers all that is in it, however old, and needs no umask.
"""

import errno
import grp
import os
import re
import stat
from collections.abc import Callable
from pathlib import Path

from perfsweep import home
from perfsweep.errors import InputError

_PAGES_AND_LOGS = re.compile(r"(history|trend)\.html|forms\.json|(server|worker|prefect-server)\.log(\.1)?")
_OTHER_NAMES = re.compile(r"perfsweep\.db(-journal|-wal|-shm)?|runs|repos|prefect|project|clusters|password|group")
_OF_A_RUN = ("resolved.yaml", "results.csv", "jobs")
#: The file is gone or is not this user's to change, or its filesystem has no modes.
_CANNOT_CHANGE = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTSUP)


def close_home() -> None:
    """Makes the home folder if need be. A folder that also holds other things keeps its mode, and ours in it do not."""
    top = home.home()
    try:
        top.mkdir(parents=True, exist_ok=True)
        if os.access(top, os.W_OK):
            for name in ("runs", "repos"):
                (top / name).mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{top} cannot be made ({error.strerror}). Set PERFSWEEP_HOME to a folder of yours."
        ) from error
    try:
        group, entries = _team(), list(top.iterdir())
        is_runs_ours = _close_tree(top / "runs", _is_a_run, group)
        is_repos_ours = _close_tree(top / "repos", _is_a_repository, group)
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read ({error.strerror}). Set PERFSWEEP_HOME to a folder of yours, "
            f"or ask its owner to write your team's group in {home.group_file()}."
        ) from error
    for each in entries:
        if _PAGES_AND_LOGS.fullmatch(each.name):
            _close(each, group)
    # Prefect's database holds the Secret blocks.
    if os.access(home.prefect_folder() / "prefect.db", os.F_OK):
        _close(home.prefect_folder(), None)
    _close(top / "password", None)
    close_database(home.database_file())
    has_only_ours = all(_PAGES_AND_LOGS.fullmatch(each.name) or _OTHER_NAMES.fullmatch(each.name) for each in entries)
    if has_only_ours and is_runs_ours and is_repos_ours:
        _close(top, group)


def close_database(file: Path) -> None:
    """SQLite gives each new side file the mode of the database."""
    group = _team()
    for ending in ("", "-journal", "-wal", "-shm"):
        _close(Path(f"{file}{ending}"), group)


def _team() -> int | None:
    """The id of the group that may read and write it all. It is in a file, so that every process agrees on it."""
    file = home.group_file()
    if not (name := file.read_text(encoding="utf-8-sig", errors="replace").strip() if file.is_file() else ""):
        return None
    try:
        group = grp.getgrnam(name).gr_gid
    except (KeyError, ValueError) as error:
        raise InputError(f"{file} does not name a group. Write one of `id -Gn` in it, or remove it.") from error
    if os.geteuid() == file.stat().st_uid != 0 and group not in (os.getegid(), *os.getgroups()):
        raise InputError(f"You are not in the group {name}, which {file} names. Write one of `id -Gn` in it.")
    return group


def _close_tree(folder: Path, is_ours: Callable[[Path], bool], group: int | None) -> bool:
    """Returns whether it is perfsweep's alone: a user may have a `runs` or `repos` too."""
    if not folder.is_dir():
        return True
    if _is_closed(folder.stat(), group):
        return True
    entries = list(folder.iterdir())
    ours = list(filter(is_ours, entries))
    is_all_ours = len(ours) == len(entries)
    for each in [folder] if is_all_ours else ours:
        _close(each, group)
    return is_all_ours


def _is_a_run(folder: Path) -> bool:
    return any(os.access(folder / name, os.F_OK) for name in _OF_A_RUN)


def _is_a_repository(folder: Path) -> bool:
    return bool(re.fullmatch(home.REPOSITORY_NAME, folder.name))


def _is_closed(found: os.stat_result, group: int | None) -> bool:
    return stat.S_IMODE(found.st_mode) == _mode(found, group) and group in (None, found.st_gid)


def _mode(found: os.stat_result, group: int | None) -> int:
    """The group may do what the owner may, and what is made in a folder is the group's too."""
    owners = found.st_mode & stat.S_IRWXU
    if group is None:
        return owners
    return owners | owners >> 3 | (stat.S_ISGID if stat.S_ISDIR(found.st_mode) else 0)


def _close(path: Path, group: int | None) -> None:
    try:
        found = path.stat()
        if found.st_uid == os.geteuid() and not _is_closed(found, group):
            if group is not None:
                os.chown(path, -1, group)
            path.chmod(_mode(found, group))
    except OSError as error:
        if error.errno not in _CANNOT_CHANGE:
            raise
