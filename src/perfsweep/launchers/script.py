"""The `script` launcher: the user's own bash, with the parameters as environment variables."""

import re
import shlex
from collections.abc import Mapping, Sequence

from perfsweep.bash import exports
from perfsweep.sweep.model import Workload

# A wrapper on PATH also catches `exec srun`, `timeout 60 srun` and an srun in a script that this one calls.
_SRUN = """\
#!/bin/bash
# srun, with pyxis's flags for this trial's container.
flags=(
  {image}
  --container-mounts={mounts}"$PERFSWEEP_TRIAL_DIR:$PERFSWEEP_TRIAL_DIR"
  {variables}
)
# pyxis refuses a second, different working folder.
[[ " $* " == *" --container-workdir"* ]] || flags+=(--container-workdir="$PERFSWEEP_TRIAL_DIR")
unset -f srun
PATH=${{PATH//"$PERFSWEEP_TRIAL_DIR/bin:"/}} exec srun "${{flags[@]}}" "$@"
"""
# And a function still wins when the script puts Slurm first on PATH, as `module load slurm` does.
_WRAP_SRUN = """\
chmod +x bin/srun
export PATH=$PWD/bin:$PATH
srun() { bash "$PERFSWEEP_TRIAL_DIR/bin/srun" "$@"; }
export -f srun
"""


def trial_files(
    workload: Workload, params: Mapping[str, str], variant: str, block: int, secrets: Sequence[str], source: str = ""
) -> dict[str, str]:
    """The files of a trial's folder, by their paths in it. The job runs trial.sh there.

    `source` is the line that exports the pinned checkout, if there is one.
    """
    script = workload.script or ""
    variables = {name.upper(): value for name, value in params.items()}
    variables |= {"PERFSWEEP_VARIANT": variant, "PERFSWEEP_BLOCK": str(block)}
    start = f"#!/bin/bash\n{exports(variables)}{source}export PERFSWEEP_TRIAL_DIR=$PWD\n"
    files = {"workload.sh": script}
    if not (image := params.get("image")):
        return files | {"trial.sh": start + "exec bash workload.sh\n"}
    mounts = "".join(f"{mount}," for mount in (*workload.mounts, params.get("mounts")) if mount)
    files["bin/srun"] = _SRUN.format(
        image=shlex.quote(f"--container-image={image}"),
        mounts=shlex.quote(mounts) + ('"$PERFSWEEP_SOURCE_DIR:$PERFSWEEP_SOURCE_DIR",' if source else ""),
        # Otherwise a variable that the image also sets would keep the image's value, and the variant do nothing.
        variables="--container-env=" + ",".join([*variables, "PERFSWEEP_TRIAL_DIR", *secrets]),
    )
    run = "exec bash workload.sh\n" if _calls_srun(script) else "srun bash workload.sh\n"
    return files | {"trial.sh": start + _WRAP_SRUN + run}


def _calls_srun(script: str) -> bool:
    return bool(re.search(r"(?<![\w./-])srun(?![\w./-])", re.sub(r"(?m)(^|\s)#.*", "", script)))
