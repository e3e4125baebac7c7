"""The patterns of `artifacts` and of result files, held against a list of a folder's files."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from perfsweep.sweep.values import check_line


def check_pattern(pattern: str) -> str:
    if check_line(pattern).startswith(("/", "~", "$")) or ".." in pattern.split("/"):
        raise ValueError(
            f"`{pattern}` is outside the trial's folder. Have the workload write the file there, and name it from there"
        )
    return pattern


def matches(pattern: str, path: str) -> bool:
    """`*` stays within a name, and `**` stands for any folders. A pattern that names a folder has all that is in it."""
    return bool(_reached(pattern, path.split("/")))


def matches_file(pattern: str, path: str) -> bool:
    """Whether the pattern names the file itself."""
    names = path.split("/")
    return len(names) in _reached(pattern, names)


def _reached(pattern: str, names: Sequence[str]) -> set[int]:
    """How many of the names the pattern can stand for."""
    reached = {0}
    for part in (each for each in pattern.split("/") if each not in ("", ".")):
        if part == "**":
            reached = {*range(min(reached, default=len(names) + 1), len(names) + 1)}
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return reached
