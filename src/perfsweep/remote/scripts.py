"""The files of a job's folder. None holds a secret."""

import shlex
from collections.abc import Mapping
from importlib import resources

from perfsweep.bash import quote_path
from perfsweep.launchers.script import trial_files
from perfsweep.remote import folders
from perfsweep.slurm.options import directive
from perfsweep.slurm.queue import fold_nodes
from perfsweep.store.snapshot import stored_node_sizes, stored_pins
from perfsweep.store.tables import Job, Run, Trial
from perfsweep.sweep.allocation import Allocation
from perfsweep.sweep.pins import ref_of
from perfsweep.sweep.plan import Plan

_RUNNER, SAMPLER = (resources.files(__package__).joinpath(name).read_text() for name in ("job.sh", "sample.sh"))


def trial_params(plan: Plan, run: Run, job: Job, trial: Trial) -> dict[str, str]:
    """With the outputs of `prepare`."""
    variant = plan.for_purpose(job.purpose).cases[job.case_number - 1].variants[trial.variant]
    return variant.params | stored_pins(run).outputs(plan.sweep.workload.prepare, variant)


def source_folder(plan: Plan, run: Run, params: Mapping[str, str]) -> str:
    """The pinned checkout as a word of bash. Empty without one."""
    if not (commit := (pins := stored_pins(run)).commit(params)):
        return ""
    return quote_path(f"{pins.folders.get(ref_of(params)) or folders.of_run(plan.cluster, run)}/source/{commit}")


def source_exports(plan: Plan, run: Run, params: Mapping[str, str]) -> str:
    folder = source_folder(plan, run, params)
    return folder and f"export PERFSWEEP_COMMIT={stored_pins(run).commit(params)} PERFSWEEP_SOURCE_DIR={folder}\n"


def variant_name(run: Run, trial: Trial) -> str:
    """What the workload is told. Both sides of a regression's profile are one variant."""
    return str((run.profile or {}).get("variant") or trial.variant)


def job_files(plan: Plan, run: Run, job: Job) -> dict[str, str]:
    """Of a job that perfsweep submits itself, by their paths in its folder."""
    files = {"job.sh": _job_script(plan, run, job)} | ({"sample.sh": SAMPLER} if sample_seconds(plan, job) else {})
    for trial in job.trials:
        params = trial_params(plan, run, job, trial)
        source = source_exports(plan, run, params)
        own = trial_files(
            plan.sweep.workload,
            params,
            variant_name(run, trial),
            job.block,
            plan.sweep.secrets,
            source,
            is_profiled=bool(run.profile_of),
        )
        files |= {f"{trial.folder}/{name}": text for name, text in own.items()}
    return files


def sample_seconds(plan: Plan, job: Job) -> int:
    """0 when its GPUs are not sampled."""
    return plan.sweep.sample_gpus if job.gpus else 0


def sbatch_options(plan: Plan, job: Job) -> dict[str, str]:
    options = plan.sbatch_options(_allocation(plan, job), job.limit_s)
    if job.avoid:
        options["exclude"] = ",".join(filter(None, [options.get("exclude"), fold_nodes(job.avoid)]))
    return options | {"job-name": job.name}


def _allocation(plan: Plan, job: Job) -> Allocation:
    return plan.cases[job.case_number - 1].variants[job.trials[0].variant].allocation


def _job_script(plan: Plan, run: Run, job: Job) -> str:
    options = sbatch_options(plan, job) | plan.cpus_and_memory(_allocation(plan, job), stored_node_sizes(run))
    # With %j and append, neither a twin nor a restart can overwrite this job's output.
    options |= {"output": "slurm-%j.out", "open-mode": "append", "no-requeue": ""}
    folder = f"{folders.of_run(plan.cluster, run)}/{job.folder}"
    lines = ["#!/bin/bash", *(directive(name, value) for name, value in options.items())]
    wanted = f"sample_seconds={sample_seconds(plan, job)} result_files=({shlex.join(plan.sweep.result_files)})"
    lines += ["", f"token={job.token} {wanted}", f"cd {quote_path(folder)} || exit 1", _RUNNER.rstrip(), ""]
    for trial in job.trials:
        mark = folders.drop_mark(job.case_number, plan.cases[job.case_number - 1].variants[trial.variant].number)
        limits = f"{trial.limit_s or 0} {plan.sweep.stall_after}"
        lines.append(f"skip_trial {trial.folder} {mark} || run_trial {trial.folder} {limits}")
    return "\n".join(lines) + " last\n: >done\n"
