"""The patterns of `artifacts`. They are held against a list of a folder's files, and never given to a shell."""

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
    names: Sequence[str] = path.split("/")
    reached = {0}
    for part in (each for each in pattern.split("/") if each not in ("", ".")):
        if part == "**":
            reached = {*range(min(reached, default=len(names) + 1), len(names) + 1)}
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return bool(reached)
