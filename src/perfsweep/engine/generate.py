"""Turns the blocks that the policy wants into jobs in the store."""

import logging
from collections.abc import Sequence

from perfsweep.credentials.blotting import blot
from perfsweep.engine.driver import Driver
from perfsweep.engine.policy.blocks import Block
from perfsweep.engine.policy.budget import gpus_paid
from perfsweep.outcomes import INFRASTRUCTURE, Failure, Status
from perfsweep.plan.plan import JobShape, Plan
from perfsweep.remote import folders
from perfsweep.store.snapshot import stored_limits
from perfsweep.store.tables import Job, Phase, Run, Trial

log = logging.getLogger(__name__)


def generate(driver: Driver, blocks: Sequence[Block]) -> int:
    """Returns how many jobs it added. It is safe to repeat: a job that is there already is not added again."""
    count = add_jobs(driver.plan, driver.run, blocks)
    for block in blocks:
        if block.confirms and not block.after:
            label = driver.plan.cases[block.case - 1].label
            driver.warn_once(f"{label and f'{label}: '}Not as on earlier nights. Running it again to be sure")
    driver.save()
    return count


def add_jobs(plan: Plan, run: Run, blocks: Sequence[Block]) -> int:
    known = {job.token: job for job in run.jobs}
    for block in blocks:
        before = [known[token] for token in block.after]
        jobs = [_new_job(plan, run, block, shape, before) for shape in block.shapes(plan, run)]
        for job in jobs:
            if job.token not in known:
                job.number = len(run.jobs) + 1
                run.jobs.append(job)
        if fault := _fault_of(before):
            away = f", away from {', '.join(jobs[0].avoid)}" if jobs[0].avoid else ""
            log.warning("Trying again after %s: %s%s", fault, jobs[0], away)
    return len(run.jobs) - len(known)


def _new_job(plan: Plan, run: Run, block: Block, shape: JobShape, before: Sequence[Job]) -> Job:
    attempt, is_adopted = before[0].attempt + 1 if before else 1, plan.sweep.workload.submits_itself
    alone = "" if shape.paired and not is_adopted else f"-v{shape.variants[0].number}"
    folder = f"c{block.case}-b{block.number}{alone}-a{attempt}"
    token = f"{run.nonce}-{folder}"
    return Job(
        token=token,
        name=folders.job_name(plan.options.get("job-name", run.name), token),
        folder=folder,
        case_number=block.case,
        case_label=plan.cases[block.case - 1].label,
        block=block.number,
        repeat=block.repeat,
        purpose=block.purpose,
        attempt=attempt,
        retries=before[0].retries + bool(_fault_of(before)) if before and not before[0].retry_failed else 0,
        paired=shape.paired,
        confirms=block.confirms,
        node_count=shape.allocation.nodes,
        gpus=gpus_paid(plan, run, shape.allocation),
        limit_s=shape.seconds,
        avoid=_nodes_to_avoid(plan, run, block, shape, before),
        calls=int(is_adopted),
        phase=Phase.PLANNED,
        slurm_cluster=plan.options.get("clusters", ""),
        trials=[
            Trial(
                position=position,
                variant=variant.name,
                folder=f"{position}-{folders.slug(blot(variant.name)) or 'variant'}",
                limit_s=variant.seconds,
                status=Status.PENDING,
            )
            for position, variant in enumerate(shape.variants, shape.position)
        ],
    )


def _fault_of(jobs: Sequence[Job]) -> str | None:
    return next((trial.failure for job in jobs for trial in job.trials if trial.failure in INFRASTRUCTURE), None)


def _nodes_to_avoid(plan: Plan, run: Run, block: Block, shape: JobShape, before: Sequence[Job]) -> list[str]:
    """Never so many that the job has nowhere to run."""
    if plan.options.keys() & {"nodelist", "nodefile"} or any(job.refused for job in before):
        return []
    total = stored_limits(run).total_nodes
    spare = None if total is None else max(0, total - shape.allocation.nodes)
    if not before:
        return list(block.away_from[:spare])
    blamed = [
        node
        for job in before
        if any(trial.failure in (Failure.NODE_FAILURE, Failure.NCCL_TIMEOUT) for trial in job.trials)
        for node in job.blamed_nodes or job.nodes
    ]
    avoid = list(dict.fromkeys([*before[0].avoid, *blamed]))
    return avoid if spare is None or len(avoid) <= spare else []
