"""Brings home the files of a trial's folder that the sweep asks for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import IO

from perfsweep.bash import quote_path
from perfsweep.remote.fetch import fetch
from perfsweep.ssh.shell import Shell
from perfsweep.sweep.patterns import matches

#: For one trial.
MOST_BYTES, MOST_FILES = 512 << 20, 1_000
_MOST_LISTED_BYTES = 16 << 20


@dataclass(frozen=True)
class Artifacts:
    """It is stored among the trial's facts. Each file is a path from `folder`, with its size."""

    #: On the cluster.
    folder: str = ""
    home: dict[str, int] = field(default_factory=dict)
    #: Those that are over the limit, and those that were only to be pointed to.
    too_large: dict[str, int] = field(default_factory=dict)
    listed: dict[str, int] = field(default_factory=dict)

    @property
    def on_the_cluster(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in (*self.too_large, *self.listed)]


def bring_home(
    shell: Shell, folder: str, wanted: Sequence[str], only_listed: Sequence[str], keep: Callable[[str, IO[bytes]], None]
) -> Artifacts:
    """The smallest come first. find follows no link, so nothing outside the folder is seen."""
    listing = f"cd -P {quote_path(folder)} && printf '%s\\0' \"$PWD\" && find . -type f -printf '%s %P\\0'"
    where, *lines, _ = (shell.run(f"{{ {listing}; }} | head -c {_MOST_LISTED_BYTES}").stdout or f"{folder}\0").split(
        "\0"
    )
    found = sorted((int(size), name) for size, _, name in (each.partition(" ") for each in lines))
    asked = {name: size for size, name in found if any(matches(each, name) for each in wanted)}
    totals = zip([*asked][:MOST_FILES], accumulate(asked.values()), strict=False)
    fitting = [f"./{name}" for name, total in totals if total <= MOST_BYTES]
    came = fetch(shell, where, fitting, lambda name, source: keep(name[2:], source)) if fitting else {}
    home = {name[2:]: size for name, size in came.items()}
    too_large = [(name, size) for name, size in asked.items() if name not in home]
    listed = [
        (name, size) for size, name in found if name not in asked and any(matches(each, name) for each in only_listed)
    ]
    return Artifacts(where, home, dict(too_large[-MOST_FILES:]), dict(sorted(listed)[:MOST_FILES]))
