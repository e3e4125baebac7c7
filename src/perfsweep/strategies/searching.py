"""A search: rounds of screening trials, and then the leaders of each case in full blocks."""

from collections.abc import Iterator, Sequence

from perfsweep.judge.case import CaseTrials, screened_cases
from perfsweep.judge.screening import Screening
from perfsweep.outcomes import OUT_OF_MEMORY, Purpose
from perfsweep.plan.plan import Plan
from perfsweep.stats.search import Grid, suggest
from perfsweep.store.database import Store
from perfsweep.store.tables import Block, Run
from perfsweep.strategies.blocks import NextBlock
from perfsweep.strategies.budget import Budget
from perfsweep.strategies.retries import retries
from perfsweep.strategies.strategy import Next, Strategy
from perfsweep.sweep.search import MOST_LEADERS, USUAL_LEADERS, Search

#: A variant beyond the usual leaders joins them when one short trial cannot tell it from the fastest.
_CLOSE_PCT = 3
#: Leaders that are ruled out make room for others, up to so many variants in all.
_MOST_COMPARED = 8


class Searching(Strategy):
    #: In a real grid, half of the layouts may crash.
    first_trials = 20

    def __init__(self, search: Search, comparing: Strategy) -> None:
        """`comparing` gives the leaders their full blocks."""
        super().__init__(comparing.plan, comparing.run)
        self._search, self._comparing = search, comparing

    def next_blocks(self, cases: Sequence[CaseTrials], budget: Budget) -> Next:
        screened = screened_cases(self.plan, self.run).values()
        again = [each for trials in screened for each in retries(trials) if budget.commit(each)]
        if again or not all(trials.is_settled for trials in screened):
            return Next(again)
        has_leaders = any(each.blocks for each in cases)
        if not has_leaders and (first := self._screen(cases, Budget(self.plan, self.run))).blocks:
            return first
        found = self._comparing.next_blocks(_with_leaders(cases, budget), budget)
        if found.blocks or found.over_budget or self.is_busy or self.plan.is_extended:
            return found
        # The leaders may have left some of their part of the budget.
        return self._screen(cases, budget)

    def is_an_answer(self, failure: str | None) -> bool:
        return failure in OUT_OF_MEMORY or super().is_an_answer(failure)

    def queue_deadline(self, block: Block) -> int:
        return self._comparing.queue_deadline(block)

    def conclude(self, store: Store) -> None:
        self._comparing.conclude(store)

    def _screen(self, cases: Sequence[CaseTrials], budget: Budget) -> Next:
        """One round, which leaves enough of the budget for the leaders' blocks."""
        reserve = _reserve_for_leaders(self.plan, budget)
        due = [each for each in _next_round(self.run, self._search, cases) if budget.commit(each, reserve)]
        if budget.denied and not due:
            what = "screening another variant, and comparing the leaders,"
            return Next(over_budget=budget.ending(what, reserve + min(budget.denied.values())))
        return Next(due)


def _next_round(run: Run, search: Search, cases: Sequence[CaseTrials]) -> Iterator[NextBlock]:
    """A job a variant. Every case's last round has ended by now, so the order in which jobs end decides nothing."""
    screenings, numbers = [each.screening for each in cases if each.screening], run.last_blocks
    grids = [_grid(each, search, len(cases)) for each in screenings]
    if any(each.wanted for each in grids):
        names = [[*each.case.variants] for each in screenings]
        for at, place in suggest(grids, search.seed):
            case = screenings[at].case.number
            yield NextBlock(case, numbers[case] + 1, [names[at][place]], 1, paired=False, purpose=Purpose.SCREENING)


def _grid(screening: Screening, search: Search, cases: int) -> Grid:
    variants = screening.case.variants
    wanted = min(search.round_size(len(variants), cases), search.tries_of(len(variants)) - len(screening.rows))
    last_round = max((row.block or 0 for row in screening.rows.values()), default=0)
    # Where Slurm has run no job of a whole round, it will hardly run the next.
    if last_round and not any(screening.rows[name].block == last_round for name in screening.answered):
        wanted = 0
    tried = {at: screening.seen(name) for at, name in enumerate(variants) if name in screening.rows}
    return Grid([each.params for each in variants.values()], tried, max(0, wanted))


def _reserve_for_leaders(plan: Plan, budget: Budget) -> float:
    """Enough for the usual leaders' first blocks, if that is under half of the budget. Always enough for one pair's."""

    def worst(variants: int) -> float:
        return plan.sweep.fewest_blocks * sum(budget.worst(plan.repeat_of(case, variants)) for case in plan.cases)

    return max(worst(2), min(worst(USUAL_LEADERS + 1), budget.cap / 2)) if budget.cap else 0


def _with_leaders(cases: Sequence[CaseTrials], budget: Budget) -> list[CaseTrials]:
    """Each case with the variants that are to meet in full blocks. Without the cases where none fits."""
    found = {each.case.number: _with_a_successor(each) for each in cases if each.blocks}
    found |= {each.case.number: each for each in cases if each.plan.more_blocks(each.case)}
    waiting = [each for each in cases if each.case.number not in found and each.screening and each.screening.ranking]
    for most in range(MOST_LEADERS + 1, 1, -1):
        fields = [each.with_leaders(_leaders(each.screening)[:most]) for each in waiting if each.screening]
        found |= {each.case.number: each for each in fields}
        jobs = (job for each in fields for job in each.plan.repeat_of(each.case))
        if budget.has_room(cases[0].plan.sweep.fewest_blocks * budget.worst(jobs)):
            break
    return [found[number] for number in sorted(found)]


def _leaders(screening: Screening) -> list[str]:
    """The fastest, then the baseline if it ran well, and then the next fastest."""
    best = screening.ranking[:MOST_LEADERS]
    leaders = [name for at, name in enumerate(best) if at < USUAL_LEADERS or screening.behind_pct(name) < _CLOSE_PCT]
    baseline = [screening.baseline] if screening.baseline in screening.speeds else []
    return [*dict.fromkeys([best[0], *baseline, *leaders])]


def _with_a_successor(trials: CaseTrials) -> CaseTrials:
    """The fastest screened variant that has not been ruled out must have its full blocks."""
    if not (trials.screening and trials.is_settled) or len(trials.case.variants) >= _MOST_COMPARED:
        return trials
    out = {*trials.advice.ruled_out, *trials.unapplied}
    successor = [name for name in trials.screening.ranking if name not in out][:1]
    return trials if {*successor} <= trials.case.variants.keys() else trials.with_leaders(successor)
