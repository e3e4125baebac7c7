"""The batch script of a job that perfsweep submits itself."""

import shlex
from importlib import resources

from perfsweep.bash import exports, quote_path
from perfsweep.plan import share
from perfsweep.plan.allocation import Allocation
from perfsweep.plan.plan import Plan
from perfsweep.remote import folders, node_checks
from perfsweep.remote.log_settings import log_settings
from perfsweep.slurm.options import directive
from perfsweep.slurm.queue import fold_nodes
from perfsweep.store.snapshot import variant_of
from perfsweep.store.tables import Job, Run

_HERE = resources.files(__package__)
_PARTS = ("job.sh", "sampler.sh", "result_files.sh", "find_logs.sh", "follow_logs.sh", "stop_after.sh")
RUNNER = "".join(_HERE.joinpath(name).read_text() for name in _PARTS)
SAMPLER = _HERE.joinpath("sample.sh").read_text()


def sample_seconds(plan: Plan, job: Job) -> int:
    """0 when its GPUs are not sampled."""
    return plan.sweep.sample_gpus if job.gpus else 0


def sbatch_options(plan: Plan, job: Job) -> dict[str, str]:
    options = plan.sbatch_options(_allocation(plan, job), job.limit_s)
    if job.avoid:
        options["exclude"] = ",".join(filter(None, [options.get("exclude"), fold_nodes(job.avoid)]))
    return options | {"job-name": job.name}


def _allocation(plan: Plan, job: Job) -> Allocation:
    return variant_of(plan, job.trials[0]).allocation


def job_script(plan: Plan, run: Run, job: Job) -> str:
    asked, added = sbatch_options(plan, job), plan.cpus_and_memory(_allocation(plan, job), run.partition.node_sizes)
    options = asked | added
    # sbatch passes its --open-mode on to srun, whose files must be opened as they would be without ours.
    open_mode = "" if options.get("open-mode") == "append" else "unset SLURM_OPEN_MODE"
    # With %j and append, neither a twin nor a restart can overwrite this job's output.
    options |= {"output": "slurm-%j.out", "open-mode": "append", "no-requeue": ""}
    folder = f"{folders.of_run(plan.cluster, run)}/{job.folder}"
    lines = ["#!/bin/bash", *(directive(name, value) for name, value in options.items())]
    wanted = f"sample_seconds={sample_seconds(plan, job)} result_files=({shlex.join(plan.sweep.result_files)})"
    lines += [
        "",
        exports(share.environment(asked, added)),
        open_mode,
        f"cd {quote_path(folder)} || exit 1",
        RUNNER.rstrip(),
        f"token={job.token} {wanted}",
        log_settings(plan.sweep, is_profiled=bool(run.profile_of)),
        node_checks.bash(plan.cluster, job),
        "",
    ]
    for trial in job.trials:
        mark = folders.drop_mark(trial.block.case_number, variant_of(plan, trial).number)
        limits = f"{trial.limit_s or 0} {plan.sweep.stall_after}"
        lines.append(f"skip_trial {trial.folder} {mark} || run_trial {trial.folder} {limits}")
    return "\n".join(lines) + " last\n: >done\n"
