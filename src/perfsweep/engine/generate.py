"""Decides which jobs the run needs next. It goes by the store alone, so a resumed run decides the same."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from perfsweep.engine import folders
from perfsweep.engine.driver import Driver
from perfsweep.engine.scripts import job_files
from perfsweep.outcomes import INFRASTRUCTURE, Failure, Status
from perfsweep.report.standing import Standing, standings
from perfsweep.stats.compare import Verdict
from perfsweep.store.snapshot import stored_limits
from perfsweep.store.tables import OPEN, Job, Phase, Trial
from perfsweep.sweep.plan import Case, JobShape

log = logging.getLogger(__name__)

#: Slurm notices an overrun within half a minute, and then by default gives the job 30 s to end.
_KILL_GRACE_SECONDS = 60


@dataclass(frozen=True)
class _Wanted:
    case: Case
    block: int
    variants: list[str]
    #: The jobs of the attempt before.
    after: tuple[Job, ...] = ()


def generate(driver: Driver) -> int:
    """Store the jobs that are due, and return how many of the run's jobs are open."""
    run, sweep = driver.run, driver.plan.sweep
    if run.stopped_at or driver.is_cancelled():
        return sum(job.token not in driver.left_for_resume for job in run.jobs_in(*OPEN))
    wanted = [each for standing in standings(driver.plan, run) for each in _wanted(standing)]
    committed = sum(map(_cost, run.jobs))
    unaffordable = []
    # Block by block across the cases, so that each case is spread over the whole night.
    for each in sorted(wanted, key=lambda each: each.block):
        shapes = driver.plan.jobs(each.case, each.block, each.variants, stored_limits(run).seconds)
        worst = sum(_worst_cost(shape.allocation.gpus, shape.seconds) for shape in shapes)
        if sweep.budget_gpu_hours and committed + worst > sweep.budget_gpu_hours:
            unaffordable.append(worst)
            continue
        committed += worst
        for shape in shapes:
            run.jobs.append(_new_job(driver, each, shape))
            if not run.jobs[-1].adopted:
                _keep_scripts(driver, run.jobs[-1])
    count = len(run.jobs_in(*OPEN))
    if unaffordable and not count:
        driver.note(
            f"The budget of {sweep.budget_gpu_hours:g} GPU-hours ended the run: {committed:.2f} are spent, "
            f"and the next block could cost {min(unaffordable):.2f}."
        )
    driver.save()
    return count


def _wanted(standing: Standing) -> Iterator[_Wanted]:
    sweep = standing.plan.sweep
    again = list(_second_attempts(standing))
    yield from again
    refused = {
        name for name, attempts in standing.last.items() if any(_is_refused(each.job) for each in attempts.values())
    }
    variants = [name for name in standing.worth_running if name not in refused]
    blocks = max((job.block for job in standing.jobs), default=0)
    settled = not again and all(job.phase == Phase.COLLECTED for job in standing.jobs)
    if not variants:
        return
    if blocks < sweep.repeats.min:
        # When a variant may turn out not to fit, one block goes ahead to find out.
        if sweep.infeasible and not blocks:
            yield _Wanted(standing.case, 1, variants)
        elif settled or blocks > 1 or not sweep.infeasible:
            yield from (_Wanted(standing.case, block, variants) for block in range(blocks + 1, sweep.repeats.min + 1))
    elif settled and blocks < sweep.repeats.max and (undecided := _undecided(standing)):
        yield _Wanted(standing.case, blocks + 1, [standing.feasible[0], *undecided])


def _second_attempts(standing: Standing) -> Iterator[_Wanted]:
    """A paired block is repeated whole, but for trials whose own failure is already the result."""
    attempts = defaultdict(list)
    for job in standing.jobs:
        attempts[job.block, job.attempt, "" if job.paired else job.token].append(job)
    for jobs in attempts.values():
        if any(job.phase != Phase.COLLECTED for job in jobs):
            continue
        trials = [
            trial
            for job in jobs
            for trial in job.trials
            if trial.variant in standing.feasible and standing.last[trial.variant][job.block].job is job
        ]
        may_retry, reopened = jobs[0].retries < standing.plan.sweep.retries, any(job.reopened for job in jobs)
        faulted = may_retry and any(trial.failure in INFRASTRUCTURE for trial in trials)
        owed = reopened and any(trial.status in (Status.CANCELLED, Status.SKIPPED) for trial in trials)
        if faulted or owed:
            kept = [
                trial.variant for trial in trials if trial.status != Status.FAILED or trial.failure in INFRASTRUCTURE
            ]
            yield _Wanted(standing.case, jobs[0].block, kept, tuple(jobs))


def _is_refused(job: Job) -> bool:
    return job.refused and not job.reopened


def _undecided(standing: Standing) -> list[str]:
    """The variants for which another block could bring a verdict."""

    def yields_values(name: str) -> bool:
        recent = [each.trial.status for _, each in sorted(standing.last[name].items())][-2:]
        return Status.OK in recent and recent[-1] in (Status.OK, Status.FAILED)

    if not yields_values(standing.feasible[0]):
        return []
    comparisons = standing.comparisons()
    return [name for name, each in comparisons.items() if each.verdict == Verdict.INCONCLUSIVE and yields_values(name)]


def _new_job(driver: Driver, wanted: _Wanted, shape: JobShape) -> Job:
    run, before = driver.run, wanted.after
    attempt = before[0].attempt + 1 if before else 1
    adopted = driver.plan.sweep.workload.submits_itself
    alone = "" if shape.paired and not adopted else f"-v{shape.variants[0].number}"
    folder = f"c{wanted.case.number}-b{wanted.block}{alone}-a{attempt}"
    token = f"{run.nonce}-{folder}"
    fault = next((trial.failure for each in before for trial in each.trials if trial.failure in INFRASTRUCTURE), None)
    job = Job(
        token=token,
        number=len(run.jobs) + 1,
        name=f"{folders.slug(driver.plan.options.get('job-name', run.name)) or 'perfsweep'}.{token}",
        folder=folder,
        case_number=wanted.case.number,
        case_label=wanted.case.label,
        block=wanted.block,
        attempt=attempt,
        retries=before[0].retries + bool(fault) if before else 0,
        paired=shape.paired,
        node_count=shape.allocation.nodes,
        gpus=shape.allocation.gpus,
        limit_s=shape.seconds,
        avoid=_nodes_to_avoid(driver, before) if before else [],
        suspects=[],
        pinned=[],
        calls=int(adopted),
        stalled=False,
        phase=Phase.PLANNED,
        slurm_cluster=driver.plan.options.get("clusters", ""),
        reason="",
        nodes=[],
        refused=False,
        reopened=False,
        trials=[
            Trial(
                position=position,
                variant=variant.name,
                folder=f"{position}-{folders.slug(variant.name) or 'variant'}",
                limit_s=variant.seconds,
                status=Status.PENDING,
                detail="",
                evidence=[],
                warnings=[],
                facts={},
            )
            for position, variant in enumerate(shape.variants, shape.position)
        ],
    )
    if fault and shape.position == 1:
        log.warning(
            "Trying again after %s: %s%s",
            fault,
            job,
            f", away from {', '.join(job.avoid)}" if job.avoid else "",
        )
    return job


def _nodes_to_avoid(driver: Driver, before: tuple[Job, ...]) -> list[str]:
    """Unless that would leave the job nowhere to run."""
    blamed = [
        node
        for job in before
        if any(trial.failure in (Failure.NODE_FAILURE, Failure.NCCL_TIMEOUT) for trial in job.trials)
        for node in job.suspects or job.nodes
    ]
    avoid = list(dict.fromkeys([*before[0].avoid, *blamed]))
    total = stored_limits(driver.run).total_nodes
    cornered = total is not None and total - len(avoid) < before[0].node_count
    return (
        []
        if cornered or any(job.refused for job in before) or driver.plan.options.keys() & {"nodelist", "nodefile"}
        else avoid
    )


def _keep_scripts(driver: Driver, job: Job) -> None:
    for name, text in job_files(driver.plan, driver.run, job).items():
        file = driver.folder(job) / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8", errors="surrogateescape")


def _cost(job: Job) -> float:
    """What a job is known to have used, and otherwise the most that it can."""
    if job.phase == Phase.COLLECTED and job.gpu_hours is not None:
        return job.gpu_hours
    never_ran = (
        job.phase == Phase.COLLECTED and not job.nodes and all(trial.failure != Failure.LOST for trial in job.trials)
    )
    return 0 if never_ran else _worst_cost(job.gpus, job.limit_s)


def _worst_cost(gpus: int, seconds: int | None) -> float:
    return gpus * ((seconds or 0) + _KILL_GRACE_SECONDS) / 3_600
