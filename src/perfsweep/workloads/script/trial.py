"""The `script` launcher: the user's own bash, with the parameters as environment variables."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources

from perfsweep.bash import exports
from perfsweep.sweep.cluster import Containers
from perfsweep.sweep.values import can_be_variable
from perfsweep.sweep.workload import Workload
from perfsweep.workloads.script.configs import Configs
from perfsweep.workloads.script.start import Start
from perfsweep.workloads.script.steps import Steps

FREE_PORT = resources.files(__package__).joinpath("port.sh").read_text()
NSYS_STATS = resources.files(__package__).joinpath("stats.sh").read_text()

_PROFILED = """\
export PERFSWEEP_PROFILE_DIR=$PWD/profile
mkdir -p profile
({command})
status=$?
bash bin/stats.sh profile{else_}
exit "$status"\
"""


@dataclass(frozen=True)
class Source:
    """The pinned checkout of a trial."""

    commit: str
    #: As a word of bash.
    folder: str
    #: Where in its repository the folder `workload.repo` is.
    subfolder: str
    #: By their paths, the script and the configs that this ref has in another form.
    texts: Mapping[str, str]

    @property
    def exports(self) -> str:
        return f"export PERFSWEEP_COMMIT={self.commit} PERFSWEEP_SOURCE_DIR={self.folder}\n"


def trial_files(
    workload: Workload,
    params: Mapping[str, str],
    variant: str,
    block: int,
    secrets: Sequence[str],
    source: Source | None = None,
    *,
    implied: Mapping[str, str] = {},
    containers: Containers = "pyxis",
    is_profiled: bool = False,
) -> dict[str, str]:
    """The files of a trial's folder, by their paths in it. The job runs trial.sh there.

    `implied` are the parameters that nobody wrote.
    """
    texts = source.texts if source else {}
    script, image = texts.get(workload.file or "", workload.script or ""), params.get("image")
    configs = Configs(workload, texts)
    renderings = configs.rendered(params, implied)
    start = Start(workload, [*renderings], bool(source), source.subfolder if source else "")
    variables = _variables(script, params, implied) | _of_an_array(workload)
    variables |= {"PERFSWEEP_VARIANT": variant, "PERFSWEEP_BLOCK": str(block)}
    folders = ["PERFSWEEP_SOURCE_DIR"] if source else []
    folders += ["PERFSWEEP_DIR", "PERFSWEEP_TRIAL_DIR"] if workload.dir else ["PERFSWEEP_TRIAL_DIR"]
    passed = [*variables, "PERFSWEEP_TRIAL_DIR", "PERFSWEEP_PORT"]
    passed += ["PERFSWEEP_CONFIG"] if renderings else []
    passed += ["PERFSWEEP_PROFILE_DIR"] if is_profiled else []
    mounts = [each for each in (*workload.mounts, params.get("mounts")) if each]
    steps = Steps(script, [*passed, *secrets], image, containers, mounts, folders)
    words = shlex.join(workload.header.interpreter), '"$PERFSWEEP_TRIAL_DIR/workload.sh"'
    command = _enter(workload) + steps.start(" ".join([*words, *map(shlex.quote, configs.arguments(params))]))
    if is_profiled:
        in_container = ' || srun --nodes=1 --ntasks=1 --ntasks-per-node=1 bash "$PWD/bin/stats.sh" "$PWD/profile"'
        command = _PROFILED.format(command=command, else_=in_container if image else "")
    lines = [exports(variables), source.exports if source else "", "export PERFSWEEP_TRIAL_DIR=$PWD\n", FREE_PORT]
    return {
        "trial.sh": "".join(["#!/bin/bash\n", *lines, start.bash(), steps.setup(), command, "\n"]),
        "workload.sh": script,
        **{Start.kept(at, path): text for at, (path, text) in enumerate(renderings.items(), 1)},
        **steps.files(),
    } | ({"bin/stats.sh": NSYS_STATS} if is_profiled else {})


def _variables(script: str, params: Mapping[str, str], implied: Mapping[str, str]) -> dict[str, str]:
    """A script that has a default of its own for GPUS keeps it, unless the sweep says otherwise."""
    kept = {name for name, value in implied.items() if params.get(name) == value and f"{name.upper()}:-" in script}
    return {name.upper(): value for name, value in params.items() if can_be_variable(name) and name not in kept}


def _of_an_array(workload: Workload) -> dict[str, str]:
    """A trial is the array's first task."""
    first = re.match(r"\d+", workload.header.set_aside.get("array", ""))
    return {"SLURM_ARRAY_TASK_ID": first[0], "SLURM_ARRAY_TASK_COUNT": "1"} if first else {}


def _enter(workload: Workload) -> str:
    lines = []
    if not (folder := workload.header.set_aside.get("chdir", "/")).startswith("/"):
        lines += [f"PERFSWEEP_START_DIR+=/{shlex.quote(folder)}", 'ln -sfn "$PERFSWEEP_START_DIR" start']
    # sbatch is called in a terminal, and passes its TERM on. `clear` and `tput` fail without one.
    lines += ["printenv TERM >/dev/null || export TERM=xterm"] if workload.file else []
    lines += ["[ ! -e ../note-earlier.sh ] || bash ../note-earlier.sh", 'cd "$PERFSWEEP_START_DIR" || exit']
    lines += ['[ ! -e "$PERFSWEEP_TRIAL_DIR/bin/before.sh" ] || bash "$PERFSWEEP_TRIAL_DIR/bin/before.sh" || exit']
    return "".join(f"{line}\n" for line in lines)
