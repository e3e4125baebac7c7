"""The folder in which a trial's script starts, and the bash that makes it."""

import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from perfsweep.bash import quote_path
from perfsweep.sweep.workload import Workload

_FAILS = 'fail() { echo "perfsweep: $1" >&2; exit 1; }\n'
# The link is replaced by a folder of links, so that a file can go into it and the user's own stay as they are.
_OPEN_UP = """\
open_up() {
  [ -L "$1" ] || { mkdir -p -- "$1"; return; }
  local real
  real=$(realpath -m -- "$1") && rm -- "$1" && mkdir -- "$1" || return
  [ ! -d "$real" ] || find "$real" -mindepth 1 -maxdepth 1 -exec ln -s -t "$1" -- {} +
}
"""


@dataclass(frozen=True)
class Start:
    workload: Workload
    #: The paths of the configs' renderings, from the start. The trial's folder has each as `kept` names it.
    configs: Sequence[str]
    has_source: bool
    #: Where in its repository the folder `workload.repo` is.
    subfolder: str = ""

    @staticmethod
    def kept(at: int, path: str) -> str:
        return f"configs/{at}-{posixpath.basename(path)}"

    def bash(self) -> str:
        """It runs in the trial's folder, stays there, and exports PERFSWEEP_START_DIR."""
        workload = self.workload
        if not (workload.file or workload.dir or self.configs):
            return "export PERFSWEEP_START_DIR=$PWD SLURM_SUBMIT_DIR=$PWD\n"
        lines = [_FAILS + (_OPEN_UP if self.configs else "")]
        if workload.dir:
            lines += [f"export PERFSWEEP_DIR={quote_path(workload.dir)}"]
            lines += ['[ -d "$PERFSWEEP_DIR" ] || fail "this node has no folder $PERFSWEEP_DIR. Check workload.dir"']
        if workload.dir and not self.configs:
            lines += ['ln -sfn "$PERFSWEEP_DIR" start', "export PERFSWEEP_START_DIR=$PERFSWEEP_DIR"]
        else:
            lines += self._own_folder()
        return "\n".join([*lines, "export SLURM_SUBMIT_DIR=$PERFSWEEP_START_DIR", "unset -f fail open_up", ""])

    @property
    def _copies_the_tree(self) -> bool:
        return bool(self.workload.file and self.has_source and not self.workload.dir)

    def _own_folder(self) -> list[str]:
        top = self._top()
        start = posixpath.normpath(f"{top}/{self.subfolder}") if self._copies_the_tree else top
        steps = [f"mkdir -p {shlex.quote(posixpath.dirname(top) or '.')}"]
        if self._copies_the_tree:
            steps += [f'cp -RP --preserve=mode,timestamps --reflink=auto "$PERFSWEEP_SOURCE_DIR/." {shlex.quote(top)}']
        elif self.workload.dir:
            steps += [f'ln -s "$PERFSWEEP_DIR" {shlex.quote(top)}']
        steps += [f"mkdir -p {shlex.quote(start)}"]
        for at, path in enumerate(self.configs, 1):
            for place in self._places(start, path):
                parts = place.split("/")
                steps += [f"open_up {shlex.quote('/'.join(parts[:end]))}" for end in range(1, len(parts))]
                steps += [f"cp --remove-destination {shlex.quote(self.kept(at, path))} {shlex.quote(place)}"]
        steps += [f"mkdir -p {shlex.quote(f'{start}/{each}')}" for each in self._output_folders()]
        steps += [f"ln -sfn {shlex.quote(start)} start"]
        lines = [" &&\n  ".join(dict.fromkeys(steps)) + ' || fail "the folder of this trial could not be made"']
        lines += [f'export PERFSWEEP_START_DIR="$PWD"/{shlex.quote(start)}']
        if self.configs:
            lines += [f'export PERFSWEEP_CONFIG="$PWD"/{shlex.quote(self._places(start, self.configs[0])[0])}']
        return lines

    def _top(self) -> str:
        """Deep enough for a config that is named as ../job.toml to stay in the trial's folder."""
        inside = len([*filter(None, self.subfolder.split("/"))]) if self._copies_the_tree else 0
        climbs = max((path.split("/").count("..") for path in self.configs), default=0)
        return "work" + "/_" * max(0, climbs - inside)

    def _places(self, start: str, path: str) -> list[str]:
        """At its relative path. If the repository has it at another place, there first."""
        paths, repo = [path], self.workload.repo or ""
        if self._copies_the_tree and self.workload.has_local_repo:
            from_repo = posixpath.relpath(
                posixpath.join(self.workload.relative_to or "", path),
                posixpath.join(self.workload.relative_to or "", repo),
            )
            if not posixpath.normpath(f"{self.subfolder or '.'}/{from_repo}").startswith(".."):
                paths.insert(0, from_repo)
        return [*dict.fromkeys(posixpath.normpath(f"{start}/{each}") for each in paths)]

    def _output_folders(self) -> list[str]:
        """The script counts on the folder of its header's output, which git does not keep while it is empty."""
        said = self.workload.header.set_aside
        folders = (posixpath.dirname(said.get(name, "")) for name in ("output", "error"))
        return [each for each in folders if each and not each.startswith(("/", "~", "..")) and "%" not in each]
