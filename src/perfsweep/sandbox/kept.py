"""The sandbox that `perfsweep sandbox up` leaves running. A link to its cluster file is all that records it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from perfsweep import home
from perfsweep.errors import InputError
from perfsweep.sandbox.cluster import Sandbox


def up(*, accounting: bool) -> Sandbox:
    """The one that is running, or a new one."""
    with _lock():
        if (sandbox := _find()) and sandbox.is_running():
            return sandbox
        _stop()
        if _link().exists():
            raise InputError(f"{_link()} is a cluster file of your own. Rename it: the sandbox needs that name.")
        sandbox = Sandbox.start(accounting=accounting)
        _link().symlink_to(sandbox.cluster_file)
        return sandbox


@contextmanager
def borrowed() -> Iterator[Sandbox]:
    """One that was running already is left running."""
    was_up = (before := _find()) and before.is_running()
    try:
        yield up(accounting=True)
    finally:
        if not was_up:
            down()


def down() -> bool:
    with _lock():
        return _stop()


def _stop() -> bool:
    if sandbox := _find():
        sandbox.stop()
        _link().unlink()
    return sandbox is not None


def _find() -> Sandbox | None:
    # Stopping removes the folder, so a link that someone else made must not be taken for ours.
    folder = _link().readlink().parent if _link().is_symlink() else None
    ours = (
        folder
        and folder.name.startswith("perfsweep-")
        and (not folder.exists() or (folder / "run/sshd.command").exists())
    )
    return Sandbox(folder) if folder and ours else None


def _link() -> Path:
    return home.home() / "clusters/sandbox.yaml"


def _lock() -> FileLock:
    _link().parent.mkdir(parents=True, exist_ok=True)
    return FileLock(home.home() / "sandbox.lock")
