"""The `script` launcher: the user's own bash, with the parameters as environment variables."""

from collections.abc import Mapping, Sequence
from importlib import resources

from perfsweep.bash import exports
from perfsweep.sweep.cluster import Containers
from perfsweep.sweep.model import Workload
from perfsweep.workloads.script.steps import Steps

NSYS_STATS = resources.files(__package__).joinpath("stats.sh").read_text()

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
    containers: Containers = "pyxis",
    is_profiled: bool = False,
) -> dict[str, str]:
    """The files of a trial's folder, by their paths in it. The job runs trial.sh there.

    `source` is the line that exports the pinned checkout, if there is one.
    """
    script, image = workload.script or "", params.get("image")
    variables = {name.upper(): value for name, value in params.items()}
    variables |= {"PERFSWEEP_VARIANT": variant, "PERFSWEEP_BLOCK": str(block)}
    mounts = [each for each in (*workload.mounts, params.get("mounts")) if each]
    folders = ["PERFSWEEP_SOURCE_DIR", "PERFSWEEP_TRIAL_DIR"] if source else ["PERFSWEEP_TRIAL_DIR"]
    passed = [*variables, "PERFSWEEP_TRIAL_DIR", *(["PERFSWEEP_PROFILE_DIR"] if is_profiled else []), *secrets]
    steps = Steps(script, passed, image, containers, mounts, folders)
    places = "export PERFSWEEP_TRIAL_DIR=$PWD PERFSWEEP_START_DIR=$PWD\n"
    start = f"#!/bin/bash\n{exports(variables)}{source}{places}{steps.setup()}"
    command = steps.start("bash workload.sh")
    in_container = " || srun --nodes=1 --ntasks=1 --ntasks-per-node=1 bash bin/stats.sh profile" * bool(image)
    return {
        "trial.sh": start + (_PROFILED.format(command=command, else_=in_container) if is_profiled else f"{command}\n"),
        "workload.sh": script,
        **steps.files(),
    } | ({"bin/stats.sh": NSYS_STATS} if is_profiled else {})
