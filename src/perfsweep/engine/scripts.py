"""The files of a job's folder."""

from importlib import resources

from perfsweep.engine import folders
from perfsweep.launchers.script import trial_files
from perfsweep.slurm.options import directive
from perfsweep.slurm.queue import fold_nodes
from perfsweep.slurm.times import write_time
from perfsweep.ssh.shell import quote_path
from perfsweep.store.tables import Job, Run
from perfsweep.sweep.plan import Plan

_RUNNER = resources.files("perfsweep.engine").joinpath("job.sh").read_text()


def job_files(plan: Plan, run: Run, job: Job) -> dict[str, str]:
    """Their text, by their paths in the folder. None holds a secret."""
    variants = plan.cases[job.case_number - 1].variants
    files = {"job.sh": _job_script(plan, run, job)}
    for trial in job.trials:
        own = trial_files(
            plan.sweep.workload, variants[trial.variant].params, trial.variant, job.block, plan.sweep.secrets
        )
        files |= {f"{trial.folder}/{name}": text for name, text in own.items()}
    return files


def _job_script(plan: Plan, run: Run, job: Job) -> str:
    allocation = plan.cases[job.case_number - 1].variants[job.trials[0].variant].allocation
    options = plan.options | dict(allocation.options)
    options.pop("time", None)
    if job.limit_s:
        options["time"] = write_time(job.limit_s)
    if job.avoid:
        options["exclude"] = ",".join(filter(None, [options.get("exclude"), fold_nodes(job.avoid)]))
    # With %j and append, neither a twin nor a restart can overwrite this job's output.
    options |= {"job-name": job.name, "output": "slurm-%j.out", "open-mode": "append", "no-requeue": ""}
    folder = f"{folders.of_run(plan.cluster, run)}/{job.folder}"
    lines = ["#!/bin/bash", *(directive(name, value) for name, value in options.items())]
    lines += ["", f"token={job.token}", f"cd {quote_path(folder)} || exit 1", _RUNNER.rstrip(), ""]
    lines += [f"run_trial {trial.folder} {trial.limit_s or 0} {plan.sweep.stall_after}" for trial in job.trials]
    return "\n".join([*lines, ": >done", ""])
