"""Brings home the files of a trial that the sweep asks for."""

import shlex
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
#: The link to the folder in which the script started, where that is not the trial's own.
_START = "start"
#: Stands in the list of files for that link.
_LINKED = "/"


@dataclass(frozen=True)
class Artifacts:
    """It is stored among the trial's facts. Each file is a path with its size."""

    #: On the cluster.
    folder: str = ""
    #: By their paths in `artifacts/`. The others are by their paths from `folder`.
    home: dict[str, int] = field(default_factory=dict)
    #: Those that are over the limit, and those that were only to be pointed to.
    too_large: dict[str, int] = field(default_factory=dict)
    listed: dict[str, int] = field(default_factory=dict)
    #: Those of `home` that may hold a secret. None where 0.2.0 brought them, which looked inside nothing.
    withheld: list[str] | None = None

    @property
    def on_the_cluster(self) -> list[str]:
        return [f"{self.folder}/{name}" for name in (*self.too_large, *self.listed)]


def bring_home(
    shell: Shell, folder: str, wanted: Sequence[str], only_listed: Sequence[str], keep: Callable[[str, IO[bytes]], None]
) -> Artifacts:
    """The smallest come first."""
    listing = shell.run(f"{{ {_listing(folder, [*wanted, *only_listed])}\n}} | head -c {_MOST_LISTED_BYTES}").stdout
    where, *lines, _ = (listing or f"{folder}\0").split("\0")
    sizes = {path: int(size) for size, _, path in (each.partition(" ") for each in lines)}
    # What the script wrote where it started is named from there.
    is_elsewhere = sizes.pop(_LINKED, None) is not None
    names = {path: path.removeprefix(f"{_START}/") if is_elsewhere else path for path in sizes}
    found = sorted((size, path) for path, size in sizes.items())
    asked = {path: size for size, path in found if any(matches(each, names[path]) for each in wanted)}
    totals = zip([*asked][:MOST_FILES], accumulate(asked.values()), strict=False)
    # Of two files with one name, that of the trial's own folder keeps it.
    fitting = {
        f"./{path}": path if names[path] in sizes else names[path] for path, total in totals if total <= MOST_BYTES
    }
    came = fetch(shell, where, fitting, lambda path, source: keep(fitting[path], source)) if fitting else {}
    too_large = [(path, size) for path, size in asked.items() if f"./{path}" not in came]
    listed = [
        (path, size)
        for size, path in found
        if path not in asked and any(matches(each, names[path]) for each in only_listed)
    ]
    home = {fitting[path]: size for path, size in came.items()}
    return Artifacts(where, home, dict(too_large[-MOST_FILES:]), dict(sorted(listed)[:MOST_FILES]))


def _listing(folder: str, patterns: Sequence[str]) -> str:
    """Prints the folder's own path, and then each file's size and path.

    Where the script started elsewhere, only the files that changed during the trial count there: the rest are the
    user's tree, or another trial's. That may be a folder of links, which are the only ones to be followed.
    """
    firsts = {next((part for part in each.split("/") if part not in ("", ".")), "*") for each in patterns}
    named = " -o ".join(f"-name {shlex.quote(each)}" for each in sorted(firsts))
    return f"""cd -P {quote_path(folder)} || exit
printf '%s\\0' "$PWD"
[ -L {_START} ] || exec find . -path ./.taken -prune -o -type f -printf '%s %P\\0'
printf '0 {_LINKED}\\0'
find . \\( -path ./.taken -o -path ./work \\) -prune -o -type f -printf '%s %P\\0'
since=../claim until=()
for ended in ../*/exit; do
  [ -e "$ended" ] && [ ! "$ended" -ef exit ] && [[ ! -e exit || $ended -ot exit ]] || continue
  [[ $since != ../claim && ! $ended -nt $since ]] || since=$ended
done
[ ! -e exit ] || until=(! -newer exit)
find {_START}/ -mindepth 1 -maxdepth 1 \\( {named} \\) -print0 | while IFS= read -r -d '' top; do
  find -H "$top" -samefile ../.. -prune -o -type f -newer "$since" "${{until[@]}}" -printf '%s %p\\0'
done"""
