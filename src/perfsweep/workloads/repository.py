"""A repository on this machine: its commits, and its working tree as a commit.

perfsweep only reads it. What it makes goes into a bare repository of its own, which borrows the user's objects.
"""

import fnmatch
import hashlib
import os
import re
import stat
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from perfsweep import home
from perfsweep.errors import InputError
from perfsweep.sweep.workload import WORKING_TREE, Workload
from perfsweep.wording import in_bytes, listed

#: Each trial gets a copy of the tree.
MOST_BYTES, MOST_FILES = 256 << 20, 50_000
_LINK, _SUBMODULE = "120000", "160000"
#: With a fixed author and time, the same files always make the same commit.
_AUTHOR = {"NAME": "perfsweep", "EMAIL": "perfsweep@localhost", "DATE": "@946684800 +0000"}
_SETTINGS = {f"GIT_{who}_{key}": value for who in ("AUTHOR", "COMMITTER") for key, value in _AUTHOR.items()}
_SETTINGS |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
#: A git hook that calls perfsweep has these set for its own repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class Snapshot:
    commit: str
    #: The commit's files, with those of its submodules in their places.
    tree: str


@dataclass(frozen=True)
class _File:
    path: str
    size: int
    mode: str
    #: Empty for a file of the working tree.
    blob: str = ""


class Repository:
    """A folder that is not under git has only a working tree."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"`workload.repo`: this machine has no folder {folder}. Name it from the sweep's folder.")
        folder = folder.resolve()
        top = _text(_git(folder, "rev-parse", "--show-toplevel", may_fail=True))
        is_ignored = top and Path(top) != folder and _git(folder, "check-ignore", ".", may_fail=True)
        self.is_under_git = bool(top) and not is_ignored
        self.top = Path(top) if self.is_under_git else folder
        self.subfolder = "/".join(folder.relative_to(self.top).parts)
        #: Names what is kept of it, here and on the cluster.
        self.key = hashlib.sha256(os.fsencode(self.top)).hexdigest()[:16]
        self._borrowed = [_objects_of(self.top)] if self.is_under_git else []
        if Path.home().resolve().is_relative_to(self.top):
            raise InputError(
                f"{self.top} holds your whole home folder, with its keys, and would be sent to the cluster. "
                "Work in a project's folder, or name one on the cluster as `workload.dir`."
            )

    @classmethod
    def of(cls, workload: Workload) -> "Repository":
        return cls(Path(workload.relative_to or "", workload.repo or ""))

    def measure(self, ref: str) -> tuple[int, int]:
        """The number of its files, and their bytes. It refuses a tree that is over the limit."""
        files = self._files(ref)
        return len(files), sum(each.size for each in files)

    def texts(self, ref: str, patterns: Sequence[str]) -> Iterator[tuple[str, str]]:
        """The path and text of each small file whose name fits a pattern."""
        fitting = re.compile("|".join(map(fnmatch.translate, patterns)))
        for each in self._files(ref):
            if 0 < each.size < 64 << 10 and fitting.match(each.path.rpartition("/")[2]):
                content = self._ask("cat-file", "blob", each.blob) if each.blob else (self.top / each.path).read_bytes()
                yield each.path, content.decode(errors="replace")

    def uncommitted(self) -> list[str]:
        """The files in which the working tree differs from HEAD."""
        changed = _git(self.top, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return [each[3:] for each in _split(changed) if not self._is_ours(each[3:])]

    def is_checked_out(self, ref: str) -> bool:
        return self.resolve(ref) == self._head

    def ignored(self) -> list[str]:
        """What git ignores in the folder `workload.repo`, by its name there."""
        asked = "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        names = (each.removesuffix("/") for each in _split(_git(self.top / self.subfolder, *asked)))
        return [name for name in names if "/" not in name]

    def resolve(self, ref: str) -> str:
        """A branch, a tag or a commit, also one that an earlier run made of the working tree."""
        asked = "rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}"
        found = _git(self.top, *asked, may_fail=True) if self.is_under_git else b""
        if not found and re.fullmatch(r"[0-9a-f]{7,64}", ref):
            found = self._ask(*asked, may_fail=True)
        if not found:
            cure = "Check `ref`, or fetch it" if self.is_under_git else "It is not under git"
            raise InputError(f"{self.top} has no branch, tag or commit `{ref}`. {cure}.")
        return _text(found)

    def snapshot(self, ref: str) -> Snapshot:
        tree = self._write_tree(self._files(ref))
        if ref != WORKING_TREE:
            return Snapshot(self.resolve(ref), tree)
        if self._head and tree == self._write_tree([*self._committed(self.top, self._head)]):
            return Snapshot(self._head, tree)
        parent = ["-p", self._head] if self._head else []
        commit = _text(self._ask("commit-tree", "--no-gpg-sign", *parent, "-m", "The working tree", tree))
        return Snapshot(commit, tree)

    def objects_of(self, snapshot: Snapshot) -> list[str]:
        """All that a checkout needs, and none of the history."""
        trees = snapshot.tree, f"{snapshot.commit}^{{tree}}"
        return [snapshot.commit, *_text(self._ask("rev-list", "--objects", "--no-object-names", *trees)).split()]

    def pack(self, objects: Sequence[str]) -> bytes:
        return self._ask("pack-objects", "--quiet", "--stdout", given="".join(f"{o}\n" for o in objects).encode())

    def read(self, commit: str, file: Path) -> bytes:
        """A file of this machine as the commit has it. Empty if it has none."""
        if not file.resolve().is_relative_to(self.top):
            return b""
        return self._ask("cat-file", "blob", f"{commit}:{file.resolve().relative_to(self.top)}", may_fail=True)

    def log(self, good: str, bad: str) -> str:
        """A line for each commit after `good`, by first parents. Empty if `bad` does not come after it."""
        if _text(self._ask("merge-base", good, bad, may_fail=True)) != good:
            return ""
        options = "--no-show-signature", "--first-parent", "--reverse", "--format=%H %s"
        return _text(self._ask("log", *options, f"{good}..{bad}"))

    def _ask(self, *arguments: str, given: bytes = b"", may_fail: bool = False) -> bytes:
        """With the user's objects in view. Files and trees are written without, or git would touch those it has."""
        borrowed = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(os.fsdecode(_quoted(each)) for each in self._borrowed)}
        return _git(self._own, *arguments, given=given, settings=borrowed, may_fail=may_fail)

    @cached_property
    def _head(self) -> str:
        asked = "rev-parse", "--quiet", "--verify", "HEAD"
        return _text(_git(self.top, *asked, may_fail=True)) if self.is_under_git else ""

    @cached_property
    def _own(self) -> Path:
        folder = home.home() / "repos" / f"{self.key}.git"
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "HEAD").exists():
            _git(folder, "init", "--quiet", "--bare", "--template=")
        # In a shallow clone, the history ends before its first commit.
        shallow = self._borrowed[0].with_name("shallow") if self.is_under_git else None
        if shallow and shallow.exists():
            (folder / "shallow").write_bytes(shallow.read_bytes())
        return folder

    def _files(self, ref: str) -> list[_File]:
        if ref == WORKING_TREE:
            found = self._present(self.top, is_under_git=self.is_under_git)
        else:
            found = self._committed(self.top, self.resolve(ref))
        files = []
        for each in found:
            files.append(each)
            if len(files) > MOST_FILES:
                break
        self._check_size(ref, files)
        return files

    def _present(self, folder: Path, *, is_under_git: bool = True) -> Iterator[_File]:
        listing = "ls-files", "-z", "--others", "--exclude-standard"
        if is_under_git:
            names = _git(folder, *listing, "--cached")
        else:
            names = _git(folder, f"--git-dir={self._own}", "--work-tree=.", *listing)
        for name in dict.fromkeys(_split(names)):
            path = str((file := folder / name).relative_to(self.top))
            if not os.path.lexists(file) or self._is_ours(path):
                continue
            status = file.lstat()
            if stat.S_ISLNK(status.st_mode):
                yield _File(path, 0, _LINK)
            elif stat.S_ISREG(status.st_mode):
                yield _File(path, status.st_size, "100755" if status.st_mode & stat.S_IXUSR else "100644")
            elif (file / ".git").exists():
                yield from self._present(file)

    def _committed(self, folder: Path, commit: str) -> Iterator[_File]:
        for line in _split(self._ask("ls-tree", "-r", "-z", "--long", commit)):
            about, _, name = line.partition("\t")
            mode, _, blob, size = about.split()
            if mode != _SUBMODULE:
                yield _File(str((folder / name).relative_to(self.top)), int(size), mode, blob)
            elif (folder / name / ".git").exists():
                self._borrowed.append(_objects_of(folder / name))
                yield from self._committed(folder / name, blob)

    def _is_ours(self, path: str) -> bool:
        return (self.top / path).is_relative_to(self._home)

    @cached_property
    def _home(self) -> Path:
        """It may be inside the repository. If the repository is inside it, none of its files is perfsweep's."""
        folder = home.home().resolve()
        return folder / "repos" if self.top.is_relative_to(folder) else folder

    def _check_size(self, ref: str, files: Sequence[_File]) -> None:
        is_many = len(files) > MOST_FILES
        if not is_many and sum(each.size for each in files) <= MOST_BYTES:
            return
        weights = Counter[str]()
        for each in files:
            weights[each.path.partition("/")[0]] += 1 if is_many else each.size
        most = [name if is_many else f"{name} ({in_bytes(size)})" for name, size in weights.most_common(3)]
        raise InputError(
            f"`{ref}` of {self.top} is over the limit of {in_bytes(MOST_BYTES)} and {MOST_FILES:,} files. Most of it "
            f"is {listed(most)}. Add what the trials do not need to .gitignore, or name a folder on the cluster as "
            "`workload.dir`."
        )

    def _write_tree(self, files: Sequence[_File]) -> str:
        blobs = {each.path: each.blob for each in files}
        plain = [each.path for each in files if not each.blob and each.mode != _LINK]
        # No filter, such as that of Git LFS, stands between the file and the trial.
        paths = b"".join(_quoted(self.top / each) + b"\n" for each in plain)
        hashes = _git(self._own, "hash-object", "-w", "--no-filters", "--stdin-paths", given=paths)
        blobs |= zip(plain, _text(hashes).split(), strict=True)
        for link in (each.path for each in files if not blobs[each.path]):
            target = os.fsencode((self.top / link).readlink())
            blobs[link] = _text(_git(self._own, "hash-object", "-w", "--stdin", given=target))
        entries = os.fsencode("".join(f"{each.mode} {blobs[each.path]}\t{each.path}\0" for each in files))
        with tempfile.TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            _git(self._own, "update-index", "--info-only", "-z", "--index-info", given=entries, settings=index)
            return _text(_git(self._own, "write-tree", "--missing-ok", settings=index))


def is_under_git(folder: Path) -> bool:
    return any((each / ".git").exists() for each in (folder, *folder.parents) if each != Path.home())


def _objects_of(folder: Path) -> Path:
    return (folder / _text(_git(folder, "rev-parse", "--git-path", "objects"))).resolve()


def _git(
    folder: Path, *arguments: str, given: bytes = b"", settings: Mapping[str, str] = {}, may_fail: bool = False
) -> bytes:
    environment = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK} | _SETTINGS
    environment |= settings
    command = ["git", "-c", "safe.bareRepository=all", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, env=environment, input=given, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise InputError("A repository on this machine needs git here. Install it.") from error
    if done.returncode and not may_fail:
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise InputError(f"git {arguments[0]} failed for `workload.repo`: {said}")
    return b"" if done.returncode else done.stdout


def _quoted(path: Path) -> bytes:
    """As git reads a path that may have any byte in it."""
    return b'"' + re.sub(rb'[\x00-\x1f"\\]', lambda found: b"\\%03o" % found[0][0], os.fsencode(path)) + b'"'


def _text(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


def _split(output: bytes) -> list[str]:
    return [*filter(None, os.fsdecode(output).split("\0"))]
