"""The jobs that are no longer worth waiting for. One that has started is left to finish, except in a cancel."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from perfsweep.judge.case import CaseTrials
from perfsweep.outcomes import DROPPED, INFRASTRUCTURE, OUT_OF_MEMORY, Status
from perfsweep.plan.plan import Plan
from perfsweep.slurm.partitions import why_never
from perfsweep.slurm.queue import WAITING
from perfsweep.slurm.times import say_time
from perfsweep.store.snapshot import stored_limits
from perfsweep.store.tables import IN_FLIGHT, Job, Phase, Run

_FIRST_TRIALS = 3
#: In a real grid, half of the layouts may crash.
_FIRST_OF_A_SEARCH = 20


@dataclass(frozen=True)
class Withdrawal:
    tokens: Sequence[str]
    #: What their trials will say. None for a person's cancel.
    why: str | None
    #: Logged if at least one of the jobs is withdrawn.
    message: str = ""
    #: Whether Slurm would never run them.
    refused: bool = False
    #: Whether the run gets no more blocks.
    ends_run: bool = False
    #: A case's number and a variant's, where jobs that are kept for their other trials are to skip that variant.
    drops: tuple[int, int] | None = None
    #: Whether they are to be sent again when the run goes on.
    postpones: bool = False


def everything(run: Run) -> list[Withdrawal]:
    tokens = _unsettled(run.jobs)
    return [Withdrawal(tokens, None)] if tokens else []


def for_a_pause(run: Run) -> Withdrawal:
    """The jobs that wait in Slurm's queue, unless their block has begun."""
    waiting = [
        job
        for job in run.jobs_in(*IN_FLIGHT)
        if all(each.slurm_state in (None, *WAITING) and each.phase != Phase.COLLECTED for each in run.siblings_of(job))
    ]
    return Withdrawal(
        _unsettled(each for job in waiting for each in run.siblings_of(job)), "The run was paused.", postpones=True
    )


def hopeless(plan: Plan, run: Run, fresh: Collection[str]) -> Withdrawal | None:
    """When the first trials all fail alike. First is by submission, because failures end sooner than healthy trials."""
    first: list[Job] = []
    fewest = _FIRST_OF_A_SEARCH if plan.sweep.searching else _FIRST_TRIALS
    for job in run.jobs:
        if sum(len(each.trials) for each in first) >= max(fewest, len(plan.cases[0].variants) * (not job.purpose)):
            break
        first.append(job)
    trials = [trial for job in first for trial in job.trials]
    if run.stopped_at or len(trials) < fewest or not any(job.token in fresh for job in first):
        return None
    failure = trials[0].failure
    alike = all(trial.status == Status.FAILED and trial.failure == failure for trial in trials)
    is_an_answer = failure in plan.sweep.infeasible or (plan.sweep.searching and failure in OUT_OF_MEMORY)
    if not alike or failure in INFRASTRUCTURE or is_an_answer:
        return None
    if any(trial.status == Status.OK for job in run.jobs for trial in job.trials):
        return None
    why = f"The first {len(trials)} trials all ended in {failure}, so the rest were not run."
    if len(nodes := {node for job in first for node in job.nodes}) == 1:
        why += f" All ran on {nodes.pop()}. If that node may be why, exclude it."
    return Withdrawal(_unsettled(run.jobs), why, why, ends_run=True)


def pointless(plan: Plan, run: Run, cases: list[CaseTrials], fresh: Collection[str]) -> Iterator[Withdrawal]:
    """Jobs whose results could not count, going by those that have just come in."""
    for job in (job for job in run.jobs if job.token in fresh):
        will_retry = job.retries < plan.sweep.retries and any(trial.failure in INFRASTRUCTURE for trial in job.trials)
        if will_retry and (rest := _unsettled(run.siblings_of(job))):
            yield Withdrawal(rest, "A fault of the cluster spoilt its block.")
    for case in cases:
        # What ignored a variant will do so again.
        if case.unapplied and any(job.token in fresh for job in case.jobs):
            why = f"The settings of {', '.join(case.unapplied)} are not applied, so the comparison would mean nothing."
            if rest := _unsettled(job for job in case.jobs if job.trials[0].variant not in case.worth_running):
                yield Withdrawal(rest, why)
        yield from _dropped(case, fresh)


def _dropped(case: CaseTrials, fresh: Collection[str]) -> Iterator[Withdrawal]:
    for name in case.dropped:
        jobs = [each.job for each in case.last[name].values()]
        if any(job.token in fresh for job in jobs) and _unsettled(jobs):
            idle = [job for job in jobs if all(trial.variant in case.dropped for trial in job.trials)]
            yield Withdrawal(_unsettled(idle), DROPPED, drops=(case.case.number, case.case.variants[name].number))


def stuck(plan: Plan, run: Run, looked_at: datetime | None) -> list[Withdrawal]:
    """Jobs that Slurm has refused, and those that at the last poll could never start or were past their deadline."""
    found, limits = [_refusal(run, job, job.withdrawn or "") for job in run.refused_jobs], stored_limits(run)
    if not looked_at:
        return found
    for job in run.jobs_in(Phase.PLANNED, Phase.QUEUED):
        if job.slurm_state == "PENDING" and (why := why_never(job.reason, job.limit_s, job.node_count, limits)):
            found.append(_refusal(run, job, f"It can never start: {why}."))
        elif job.slurm_state in (None, *WAITING) and job.sent_at and (deadline := _deadline(plan, job)):
            found += [_overdue(run, job, deadline)] if (looked_at - job.sent_at).total_seconds() > deadline else []
    return found


def _refusal(run: Run, job: Job, why: str) -> Withdrawal:
    """Withdraws it and its case's unsent jobs of the same variants; only it, if its excluded nodes may be why."""
    variants = {trial.variant for trial in job.trials}
    alike = [
        other
        for other in ([] if job.avoid else run.jobs)
        if other.case_number == job.case_number
        and not other.slurm_id
        and {trial.variant for trial in other.trials} == variants
    ]
    what = ", ".join(filter(None, [job.case_label, "" if job.holds_block else job.trials[0].variant]))
    return Withdrawal(_unsettled([job, *alike]), why, f"{what or 'The sweep'} cannot run. {why}", refused=True)


def _deadline(plan: Plan, job: Job) -> int:
    """In seconds; 0 is none. For a job that is tied to its block's nodes, `pair_wait` comes first."""
    if job.tied_to and plan.sweep.pair_wait:
        return 0
    # A confirmation keeps off some nodes, and the rest may all be drained. It must not hold up the next nights.
    return min(filter(None, [plan.sweep.queue_deadline, job.confirms and plan.sweep.confirm_wait]), default=0)


def _overdue(run: Run, job: Job, deadline: int) -> Withdrawal:
    """With the jobs that `max_queued` or a submit limit holds back, which have been waiting for the same thing."""
    behind = [
        other
        for other in run.jobs_in(Phase.PLANNED)
        if other.case_number == job.case_number or (job.confirms and other.confirms)
    ]
    why = f"No data: it had not started after {say_time(deadline)}{f' ({job.reason})' if job.reason else ''}."
    return Withdrawal(_unsettled([job, *behind]), why, f"Gave up {job}. {why}")


def _unsettled(jobs: Iterable[Job]) -> list[str]:
    return list(dict.fromkeys(job.token for job in jobs if job.phase in (Phase.PLANNED, *IN_FLIGHT)))
