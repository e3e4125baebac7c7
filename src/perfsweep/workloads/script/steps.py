"""Stands between a script and Slurm's commands, so that its steps get the trial's variables and its container."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from perfsweep.sweep.cluster import Containers

_SRUN, _WATCH = (resources.files(__package__).joinpath(f"{name}.sh").read_text() for name in ("srun", "watch"))
_ASSIGNED = r"(?<![\w$-])([A-Za-z_][A-Za-z0-9_]*)\+?="

# A wrapper on PATH also catches `exec srun`, `timeout 60 srun` and an srun in a script that this one calls.
_START = """\
export PERFSWEEP_JOB_PID=$PPID
# sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
export SLURM_EXPORT_ENV=ALL
unset SRUN_EXPORT_ENV
chmod +x bin/srun
export PATH=$PWD/bin:$PATH
"""
# A function still wins when the script puts Slurm first on PATH, as `module load slurm` does.
# It is defined only for containers, because it has a drawback: after `srun ... &`, $! is a subshell's pid.
_SRUN_FUNCTION = """\
srun() { bash -p "$PERFSWEEP_TRIAL_DIR/bin/srun" "$@"; }
export -f srun
"""
# Bash expands the value of BASH_ENV, so the folder's name, which is users' text, must not stand in it.
_WATCHED = r"PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec "


@dataclass(frozen=True)
class Steps:
    script: str
    #: The names of the variables that must reach every task.
    variables: Sequence[str]
    image: str | None
    containers: Containers
    #: The user's own, as pyxis writes them.
    mounts: Sequence[str]
    #: The names of the variables that hold folders which a container must see at the same paths.
    folders: Sequence[str]

    def files(self) -> dict[str, str]:
        """By their paths in the trial's folder."""
        own = "".join(f"{mount}," for mount in self.mounts)
        mounts = shlex.quote(own) + ",".join(f'"${name}:${name}"' for name in self.folders)
        srun = f"""#!/bin/bash -p
# srun, made to pass the trial's variables on to its tasks, and to start the trial's container if there is one.
image={shlex.quote(self.image or "")}
mounts={mounts if self.image else ""}
variables={",".join(self.variables)}
assigned={",".join(dict.fromkeys(re.findall(_ASSIGNED, self._code)))}
{_SRUN}"""
        return {"bin/srun": srun, "bin/watch.sh": _WATCH}

    def setup(self) -> str:
        """Lines of bash that run in the trial's folder, before the script."""
        return _START + (_SRUN_FUNCTION if self.image else "")

    def start(self, command: str) -> str:
        """Bash that becomes `command`, which runs the script, in the folder where the script starts."""
        runs_inside = self.image and not re.search(r"(?<![\w./-])srun(?![\w./-])", self._code)
        return f"srun bash -c {shlex.quote(_WATCHED + command)}" if runs_inside else _WATCHED + command

    @property
    def _code(self) -> str:
        return re.sub(r"(?m)(^|\s)#.*", "", self.script)
