"""The `script` launcher: the user's own bash, with the parameters as environment variables."""

import re
import shlex
from collections.abc import Mapping, Sequence
from importlib import resources

from perfsweep.bash import exports
from perfsweep.sweep.model import Workload

_SRUN, _WATCH, NSYS_STATS = (
    resources.files(__package__).joinpath(f"{name}.sh").read_text() for name in ("srun", "watch", "stats")
)
_ASSIGNED = r"(?<![\w$-])([A-Za-z_][A-Za-z0-9_]*)\+?="

# A wrapper on PATH also catches `exec srun`, `timeout 60 srun` and an srun in a script that this one calls.
_START = """\
export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_JOB_PID=$PPID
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
_WATCHED = r"PERFSWEEP_BASH_ENV=$BASH_ENV BASH_ENV=\$PERFSWEEP_TRIAL_DIR/bin/watch.sh exec bash workload.sh"
_PROFILED = """\
export PERFSWEEP_PROFILE_DIR=$PWD/profile
mkdir -p profile
({command})
status=$?
bash bin/stats.sh profile{else_}
exit "$status"
"""


def trial_files(
    workload: Workload,
    params: Mapping[str, str],
    variant: str,
    block: int,
    secrets: Sequence[str],
    source: str = "",
    *,
    is_profiled: bool = False,
) -> dict[str, str]:
    """The files of a trial's folder, by their paths in it. The job runs trial.sh there.

    `source` is the line that exports the pinned checkout, if there is one.
    """
    script, image = workload.script or "", params.get("image")
    code = re.sub(r"(?m)(^|\s)#.*", "", script)
    variables = {name.upper(): value for name, value in params.items()}
    variables |= {"PERFSWEEP_VARIANT": variant, "PERFSWEEP_BLOCK": str(block)}
    mounts = "".join(f"{mount}," for mount in (*workload.mounts, params.get("mounts")) if mount)
    folders = ['"$PERFSWEEP_SOURCE_DIR:$PERFSWEEP_SOURCE_DIR"'] if source else []
    folders += ['"$PERFSWEEP_TRIAL_DIR:$PERFSWEEP_TRIAL_DIR"']
    srun = f"""#!/bin/bash -p
# srun, made to pass the trial's variables on to its tasks, and to start the trial's container if there is one.
image={shlex.quote(image or "")}
mounts={shlex.quote(mounts) + ",".join(folders) if image else ""}
variables={",".join([*variables, "PERFSWEEP_TRIAL_DIR", *["PERFSWEEP_PROFILE_DIR"] * is_profiled, *secrets])}
assigned={",".join(dict.fromkeys(re.findall(_ASSIGNED, code)))}
{_SRUN}"""
    runs_inside = image and not re.search(r"(?<![\w./-])srun(?![\w./-])", code)
    start = f"#!/bin/bash\n{exports(variables)}{source}{_START}{_SRUN_FUNCTION if image else ''}"
    command = f"srun bash -c '{_WATCHED}'" if runs_inside else _WATCHED
    in_container = " || srun --nodes=1 --ntasks=1 --ntasks-per-node=1 bash bin/stats.sh profile" * bool(image)
    return {
        "trial.sh": start + (_PROFILED.format(command=command, else_=in_container) if is_profiled else f"{command}\n"),
        "workload.sh": script,
        "bin/srun": srun,
        "bin/watch.sh": _WATCH,
    } | ({"bin/stats.sh": NSYS_STATS} if is_profiled else {})
