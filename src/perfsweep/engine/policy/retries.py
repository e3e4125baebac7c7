"""The blocks that are tried again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from perfsweep.engine.policy.blocks import Block
from perfsweep.judge.case import CaseTrials
from perfsweep.outcomes import INFRASTRUCTURE, Status
from perfsweep.store.tables import Job, Phase


def retries(trials: CaseTrials) -> list[Block]:
    """A block is tried again for one reason at a time, and a person's Retry comes first."""
    asked = [*_after_a_retry(trials)]
    numbers = {each.number for each in asked}
    return [*asked, *(each for each in _unfinished(trials) if each.number not in numbers)]


def _after_a_retry(trials: CaseTrials) -> Iterator[Block]:
    for number in sorted({job.block for job in trials.jobs if job.retry_failed}):
        jobs = [job for job in trials.jobs if job.block == number]
        last = {name: trials.last[name][number] for name in trials.feasible if number in trials.last[name]}
        owed = [name for name, each in last.items() if each.job.retry_failed and each.trial.status == Status.FAILED]
        if owed and all(job.phase == Phase.COLLECTED for job in jobs):
            # A pair never joins two allocations, so a paired block is repeated whole.
            yield _again([max(jobs, key=lambda job: job.attempt)], [*last] if jobs[0].paired else owed)


def _unfinished(trials: CaseTrials) -> Iterator[Block]:
    """After a fault of the cluster, or when a cancelled run is resumed.

    A paired block is repeated whole, but for trials whose own failure is already the result.
    """
    attempts, feasible = defaultdict(list), {*trials.feasible}
    for job in trials.jobs:
        attempts[job.block, job.attempt, "" if job.paired else job.token].append(job)
    for jobs in attempts.values():
        if any(job.phase != Phase.COLLECTED for job in jobs):
            continue
        latest = [
            trial
            for job in jobs
            for trial in job.trials
            if trial.variant in feasible and trials.last[trial.variant][job.block].job is job
        ]
        may_retry, reopened = jobs[0].retries < trials.plan.sweep.retries, any(job.reopened for job in jobs)
        faulted = may_retry and any(trial.failure in INFRASTRUCTURE for trial in latest)
        owed = reopened and any(
            trial.status in (Status.CANCELLED, Status.SKIPPED) and trial.variant not in trials.dropped
            for trial in latest
        )
        if faulted or owed:
            kept = [each.variant for each in latest if each.status != Status.FAILED or each.failure in INFRASTRUCTURE]
            if kept := [name for name in kept if name not in trials.dropped]:
                yield _again(jobs, kept)


def _again(jobs: Sequence[Job], variants: Sequence[str]) -> Block:
    job, tokens = jobs[0], [each.token for each in jobs]
    where = job.case_number, job.block, variants, job.repeat or job.block
    return Block(*where, job.paired, tokens, bool(job.confirms), job.purpose)
