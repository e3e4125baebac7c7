"""The policy as a whole. It goes by the store alone, so a resumed run decides the same."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from perfsweep.engine.policy import blocks, search, withdrawals
from perfsweep.engine.policy.blocks import Block
from perfsweep.engine.policy.budget import Budget
from perfsweep.engine.policy.retries import retries
from perfsweep.engine.policy.withdrawals import Withdrawal
from perfsweep.history import suspects
from perfsweep.judge.case import CaseTrials, cases_of, unscored
from perfsweep.plan.plan import Plan
from perfsweep.store.tables import OPEN, Run
from perfsweep.sweep.search import SCREENING, Search


@dataclass(frozen=True)
class Decision:
    blocks: Sequence[Block] = ()
    withdrawals: Sequence[Withdrawal] = ()
    #: The sentence that says so, when the budget ends the run.
    over_budget: str | None = None


def decide(
    plan: Plan,
    run: Run,
    cases: list[CaseTrials],
    fresh: Collection[str],
    looked_at: datetime | None,
    *,
    cancelled: bool = False,
) -> Decision:
    """`cases` are the run's own, and `fresh` the tokens of the jobs that have just been collected.

    `looked_at` is the time of the last poll. It is None when a resumed run has yet to poll.
    """
    if cancelled:
        return Decision(withdrawals=withdrawals.everything(run))
    if ending := withdrawals.hopeless(plan, run, fresh):
        return Decision(withdrawals=[ending])
    unwanted = [*withdrawals.stuck(plan, run, looked_at), *withdrawals.pointless(plan, run, cases, fresh)]
    if run.stopped_at:
        return Decision(withdrawals=unwanted)
    budget, is_busy = Budget(plan, run), bool(run.jobs_in(*OPEN))
    screened = unscored(plan, run, SCREENING).values()
    again = [each for trials in screened for each in retries(trials) if budget.commit(each)]
    if again or any(job.purpose == SCREENING for job in run.jobs_in(*OPEN)):
        return Decision(again, unwanted)
    wanted: Sequence[CaseTrials | None] = cases
    searching, has_leaders = plan.sweep.searching, any(each.jobs for each in cases)
    if searching:
        if not has_leaders and (first := _screening_round(run, searching, cases, Budget(plan, run))).blocks:
            return first
        wanted = search.with_leaders(cases, budget)
    pairs = [(own, again) for own, again in zip(wanted, cases_of(plan, run, confirming=True), strict=True) if own]
    reserve = _reserve_for_confirming(plan, run, budget)
    due = _affordable(run, pairs, budget, reserve)
    if reserve and not due and not is_busy:
        # No regression needs confirming, so the budget that was kept for that can be spent.
        due = _affordable(run, pairs, budget, 0)
    if budget.denied and not due and not is_busy:
        return Decision(over_budget=budget.ending("one more round of blocks", sum(budget.denied.values())))
    if searching and not (due or is_busy or run.is_extended):
        # The leaders may have left some of their part of the budget.
        return _screening_round(run, searching, cases, budget)
    return Decision([*_numbered(due, run)], unwanted)


def _screening_round(run: Run, searching: Search, cases: list[CaseTrials], budget: Budget) -> Decision:
    """It leaves enough of the budget for the leaders' blocks."""
    reserve = search.reserve_for_leaders(cases[0].plan, budget)
    due = [each for each in search.next_round(run, searching, cases) if budget.commit(each, reserve)]
    if budget.denied and not due:
        what = "screening another variant, and comparing the leaders,"
        return Decision(over_budget=budget.ending(what, reserve + min(budget.denied.values())))
    return Decision(due)


def _affordable(run: Run, pairs: list[tuple[CaseTrials, CaseTrials]], budget: Budget, reserve: float) -> list[Block]:
    """Each pair is a case's own trials, and those that run its suspects again."""
    wanted = [each for own, again in pairs for each in _wanted(run, own, is_confirming=bool(again.jobs))]
    # Repeat by repeat across the cases, so that each case is spread over the whole night.
    due = [each for each in sorted(wanted, key=lambda each: each.repeat) if budget.commit(each, reserve)]
    busy = {each.case for each in due}
    for own, again in pairs if run.recorded and not run.is_extended else []:
        if own.is_settled and own.case.number not in busy:
            due += [each for each in (*retries(again), *blocks.confirmations(run, own, again)) if budget.commit(each)]
    return due


def _wanted(run: Run, trials: CaseTrials, *, is_confirming: bool) -> list[Block]:
    again = retries(trials)
    is_settled = trials.is_settled and not again
    if more := trials.plan.more_blocks(trials.case):
        return [*again, *blocks.extension(run, trials, more[-1], is_settled=is_settled)]
    return again if is_confirming or run.is_extended else [*again, *blocks.repeats(run, trials, is_settled=is_settled)]


def _numbered(due: Sequence[Block], run: Run) -> Iterator[Block]:
    last = run.last_blocks
    for each in due:
        last[each.case] += not each.number
        yield each if each.number else replace(each, number=last[each.case])


def _reserve_for_confirming(plan: Plan, run: Run, budget: Budget) -> float:
    """Enough to run the dearest case again, but no more than a third of the budget."""
    if run.is_extended or not (budget.cap and suspects.can_have_any(run)):
        return 0
    dearest = max(budget.worst(plan.repeat_of(case)) for case in plan.cases)
    return min(suspects.RERUNS * dearest, budget.cap / 3)
