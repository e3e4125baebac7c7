"""The files of a job's folder. None holds a secret."""

import shlex
from collections.abc import Mapping
from importlib import resources

from perfsweep.bash import quote_path
from perfsweep.engine import folders
from perfsweep.launchers import bridge, llmb
from perfsweep.launchers.request import Request
from perfsweep.launchers.script import trial_files
from perfsweep.slurm.options import directive
from perfsweep.slurm.queue import fold_nodes
from perfsweep.slurm.times import write_time
from perfsweep.store.snapshot import stored_pins
from perfsweep.store.tables import Job, Run, Trial
from perfsweep.sweep.plan import Plan

_RUNNER = resources.files("perfsweep.engine").joinpath("job.sh").read_text()
_ADOPTER = resources.files("perfsweep.engine").joinpath("adopt.sh").read_text()

#: So that a block's later trials get its nodes back before the first trial of another block takes them.
_LEADER_NICE = 100


def trial_params(plan: Plan, run: Run, job: Job, trial: Trial) -> dict[str, str]:
    """With the outputs of `prepare`."""
    variant = plan.cases[job.case_number - 1].variants[trial.variant]
    return variant.params | stored_pins(run).outputs(plan.sweep.workload.prepare, variant)


def source_exports(plan: Plan, run: Run, params: Mapping[str, str]) -> str:
    if not (commit := stored_pins(run).commit(params)):
        return ""
    folder = quote_path(f"{folders.of_run(plan.cluster, run)}/source/{commit}")
    return f"export PERFSWEEP_COMMIT={commit} PERFSWEEP_SOURCE_DIR={folder}\n"


def job_files(plan: Plan, run: Run, job: Job) -> dict[str, str]:
    """Of a job that perfsweep submits itself, by their paths in its folder."""
    files = {"job.sh": _job_script(plan, run, job)}
    for trial in job.trials:
        params = trial_params(plan, run, job, trial)
        source = source_exports(plan, run, params)
        own = trial_files(plan.sweep.workload, params, trial.variant, job.block, plan.sweep.secrets, source)
        files |= {f"{trial.folder}/{name}": text for name, text in own.items()}
    return files


def call_files(plan: Plan, run: Run, job: Job) -> dict[str, str]:
    """Of the call that has a tool submit the job, by their names in the call's folder."""
    workload, [trial] = plan.sweep.workload, job.trials
    params, options = trial_params(plan, run, job, trial), _options(plan, job)
    nodes = int(options.pop("nodes"))
    if workload.launcher == "llmb":
        # Its own cluster_config.yaml says how GPUs are asked for.
        options = {name: value for name, value in options.items() if name != "gres" or name in plan.options}
    if job.pinned:
        options["nodelist"] = ",".join(job.pinned)
    elif job.paired and len(plan.cases[job.case_number - 1].variants) > 1:
        options["nice"] = options.get("nice") or str(_LEADER_NICE)
    source = source_exports(plan, run, params)
    mounts = [*workload.mounts, *filter(None, [params.get("mounts")])]
    request = Request(
        params, options, int(params["gpus"]) // nodes, mounts, plan.sweep.secrets, job.token, bool(source)
    )
    places = "".join(
        f"{name}={quote_path(params.get(name, ''))}\n"
        for name in (("llmb_install",) if workload.launcher == "llmb" else ("bridge_dir", "python"))
    )
    # rich wraps the tools' replies at COLUMNS. Where a recipe drops the name from the options, the variable sets it.
    script = f"""#!/bin/bash
[ ! -L ../claim ] || exit 0
export PERFSWEEP_TRIAL_DIR=${{PWD%/*}}/{trial.folder} PERFSWEEP_VARIANT={shlex.quote(trial.variant)}
export PERFSWEEP_BLOCK={job.block} SBATCH_JOB_NAME={job.name} COLUMNS=10000 NO_COLOR=1
mkdir -p "$PERFSWEEP_TRIAL_DIR" || exit
{source}{places}{(llmb if workload.launcher == "llmb" else bridge).call(request)}"""
    adopter = f'#!/bin/bash\nname={job.name} trial={trial.folder}\ncd "$(dirname "$0")/.." || exit\n{_ADOPTER}'
    return {"run.sh": script, "adopt.sh": adopter, "after.sh": "bash adopt.sh adopt\n"}


def _options(plan: Plan, job: Job) -> dict[str, str]:
    allocation = plan.cases[job.case_number - 1].variants[job.trials[0].variant].allocation
    options = plan.options | dict(allocation.options)
    options.pop("time", None)
    if job.limit_s:
        options["time"] = write_time(job.limit_s)
    if job.avoid:
        options["exclude"] = ",".join(filter(None, [options.get("exclude"), fold_nodes(job.avoid)]))
    return options | {"job-name": job.name}


def _job_script(plan: Plan, run: Run, job: Job) -> str:
    # With %j and append, neither a twin nor a restart can overwrite this job's output.
    options = _options(plan, job) | {"output": "slurm-%j.out", "open-mode": "append", "no-requeue": ""}
    folder = f"{folders.of_run(plan.cluster, run)}/{job.folder}"
    lines = ["#!/bin/bash", *(directive(name, value) for name, value in options.items())]
    lines += ["", f"token={job.token}", f"cd {quote_path(folder)} || exit 1", _RUNNER.rstrip(), ""]
    lines += [f"run_trial {trial.folder} {trial.limit_s or 0} {plan.sweep.stall_after}" for trial in job.trials]
    return "\n".join([*lines, ": >done", ""])
