"""Stands between a script and Slurm's commands: its steps get the trial's variables and its container, and it submits
no job."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from perfsweep.sweep.cluster import Containers
from perfsweep.workloads.containers import tools

#: What sbatch and salloc print when they have been kept from submitting. guard.sh prints it too.
REFUSAL_MARK = "perfsweep-submits-no-job"

_SRUN, _BINDING, _CALL, _GUARD, _STOPPING, _FUNCTIONS = (
    resources.files(__package__).joinpath(f"{name}.sh").read_text()
    for name in ("srun", "binding", "call", "guard", "stopping", "functions")
)
_ASSIGNMENT = re.compile(r"""(?<![\w$-])([A-Za-z_][A-Za-z0-9_]*)\+?=(?=((?:"[^"\n]*"|\(\([^\n]*\)\)|[^\s;])*))""")

# A wrapper on PATH also catches `exec srun`, `timeout 60 srun`, and a call from a program that is not bash.
_START = f"""\
export PERFSWEEP_JOB_PID=$PPID
# sbatch's --export, or a profile, would otherwise keep srun from passing the parameters on.
export SLURM_EXPORT_ENV=ALL
unset SRUN_EXPORT_ENV
# Called by its full path, Slurm's own command refuses this value before it submits. No option overrides that.
export SBATCH_MEM_BIND={REFUSAL_MARK} SALLOC_MEM_BIND={REFUSAL_MARK}
chmod +x bin/srun bin/guard bin/stopping
# These stay on PATH in a step, and srun's wrapper does not.
mkdir -p bin/guards
for _perfsweep_name in sbatch salloc scontrol; do ln -sf ../guard "bin/guards/$_perfsweep_name"; done
for _perfsweep_name in pkill killall scancel; do
  ! type "$_perfsweep_name" &>/dev/null || ln -sf ../stopping "bin/guards/$_perfsweep_name"
done
export PATH=$PWD/bin:$PWD/bin/guards:$PATH
"""
_WRAPPER = """\
#!/bin/bash -p
# srun, made to pass the trial's variables on to its tasks, and to start the trial's container if there is one.
# This prints the bash that becomes srun. It runs in a subshell, so that none of its variables can replace the script's.
command_line() {{
exported=$(compgen -e)
{body}}}
eval "$( (command_line "$@") || echo "exit 1")"
"""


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
        may_use_apptainer = self.containers == "apptainer" or tools.calls_apptainer(self._code)
        settings = {
            "image": shlex.quote(self._image or ""),
            "mounts": mounts if self._image else "",
            "variables": ",".join(self.variables),
            "assigned": ",".join(dict.fromkeys(name for name, _ in self._assignments)),
            "of_variant": ",".join(self._of_variant()),
            "may_use_apptainer": "yes" if may_use_apptainer else "",
        }
        body = "".join(f"{name}={value}\n" for name, value in settings.items()) + tools.functions(self.containers)
        srun = _WRAPPER.format(body=body + _BINDING + _SRUN)
        return {"bin/srun": srun, "bin/call.sh": _CALL, "bin/guard": _GUARD, "bin/stopping": _STOPPING}

    def setup(self) -> str:
        """Lines of bash that run in the trial's folder, before the script."""
        if not tools.calls_apptainer(self._code):
            return _START + _FUNCTIONS
        # A value that is taken now would win over the one that the script gives it later.
        changed = {
            re.sub("^(APPTAINER|SINGULARITY)ENV_", "", name)
            for name, value in self._assignments
            if not re.match(rf'"?\$\{{{name}:?[-=]', value)
        }
        kept = [name for name in self.variables if name not in changed and not name.startswith("PERFSWEEP_")]
        return _START + _FUNCTIONS + tools.winning_in_apptainer([*kept, "PERFSWEEP_PORT"])

    def start(self, command: str) -> str:
        """Bash that becomes `command`, which runs the script, in the folder where the script starts."""
        runs_inside = self._image and not re.search(r"(?<![\w./-])srun(?![\w./-])", self._code)
        return f'exec "$BASH" -p "$PERFSWEEP_TRIAL_DIR/bin/srun" {command}' if runs_inside else f"exec {command}"

    def _of_variant(self) -> list[str]:
        """The trial's variables, and those that the script makes of them, as in `export NCCL_ALGO=$ALGO`."""
        names = [*self.variables]
        for name, value in self._assignments:
            used = {each for each in re.findall(r"\w+", value) if not each.startswith("PERFSWEEP_")}
            if name not in (*names, "PATH") and "$" in value and used.intersection(names):
                names.append(name)
        return names

    @property
    def _image(self) -> str | None:
        """A script that calls Apptainer starts its image itself."""
        return None if tools.calls_apptainer(self._code) else self.image

    @property
    def _assignments(self) -> list[tuple[str, str]]:
        return _ASSIGNMENT.findall(self._code)

    @property
    def _code(self) -> str:
        return re.sub(r"(?m)(^|\s)#.*", "", self.script)
