"""A search: rounds of screening trials, and then the leaders of each case and its ablation in full blocks."""

from collections.abc import Iterator, Sequence

from perfsweep.judge.case import CaseTrials, screened_cases
from perfsweep.judge.screening import CLOSE_PCT, Screening
from perfsweep.outcomes import OUT_OF_MEMORY, Purpose
from perfsweep.plan.plan import Plan
from perfsweep.stats.search import Grid, suggest
from perfsweep.store.database import Store
from perfsweep.store.tables import Block, Run
from perfsweep.strategies.blocks import NextBlock, new_blocks, runnable
from perfsweep.strategies.budget import Budget
from perfsweep.strategies.looking_around import LookingAround
from perfsweep.strategies.retries import retries
from perfsweep.strategies.strategy import Next, Strategy
from perfsweep.sweep.search import MOST_LEADERS, USUAL_LEADERS, Search

#: Leaders that are ruled out make room for the next, down to this place among the screened.
_LAST_PLACE = 7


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
        found = self._comparing.next_blocks(_with_leaders(cases, self._search, budget), budget)
        if found.blocks or found.over_budget or self.is_busy or self.plan.is_extended:
            return found
        # The leaders may have left some of their part of the budget.
        if (more := self._screen(cases, budget)).blocks or more.over_budget or self.run.recorded:
            return more
        return Next(budget.commit_in_turn(each for trials in cases for each in self._to_settle_the_ablation(trials)))

    def is_an_answer(self, failure: str | None) -> bool:
        return failure in OUT_OF_MEMORY or super().is_an_answer(failure)

    def queue_deadline(self, block: Block) -> int:
        return self._comparing.queue_deadline(block)

    def conclude(self, store: Store) -> None:
        self._comparing.conclude(store)

    def _to_settle_the_ablation(self, trials: CaseTrials) -> list[NextBlock]:
        """Its variants cannot win, so the comparison has stopped running them. Their pairs may still lack a verdict."""
        done, most = max(trials.repeats.values(), default=0), self.plan.sweep.repeats.max
        if not (trials.screening and trials.is_settled and self.plan.sweep.fewest_blocks <= done < most):
            return []
        advice, tries = trials.advice, self._search.tries_of(self.plan.own_params(trials.screening.case))
        sound = [name for name in runnable(trials) if advice.sides[name].measured and name not in advice.ruled_out]
        pairs = [pair for pair in LookingAround(trials.screening, tries).pairs if {*pair} <= {*sound}]
        needs = {pair: advice.between(*pair).usual.more_blocks for pair in pairs}
        wanted = {name for pair, blocks in needs.items() if blocks and done + blocks <= most for name in pair}
        names = [name for name in sound if name in wanted or name == trials.baseline]
        return new_blocks(self.run, trials, done + 1, names) if wanted else []

    def _screen(self, cases: Sequence[CaseTrials], budget: Budget) -> Next:
        """One round, which leaves enough of the budget for the leaders' blocks."""
        reserve = _reserve_for_leaders(self.plan, budget)
        due = [each for each in _next_round(self.plan, self.run, self._search, cases) if budget.commit(each, reserve)]
        if budget.denied and not due:
            what = "screening another variant, and comparing the leaders,"
            return Next(over_budget=budget.ending(what, reserve + min(budget.denied.values())))
        return Next(due)


def _next_round(plan: Plan, run: Run, search: Search, cases: Sequence[CaseTrials]) -> Iterator[NextBlock]:
    """A job a variant. Every case's last round has ended by now, so the order in which jobs end decides nothing."""
    screenings, numbers = [each.screening for each in cases if each.screening], run.last_blocks
    grids = [_grid(plan, each, search, len(cases)) for each in screenings]
    if any(each.wanted for each in grids):
        names = [[*each.case.variants] for each in screenings]
        for at, place in suggest(grids, search.seed):
            case = screenings[at].case.number
            yield NextBlock(case, numbers[case] + 1, [names[at][place]], 1, paired=False, purpose=Purpose.SCREENING)


def _grid(plan: Plan, screening: Screening, search: Search, cases: int) -> Grid:
    tries = search.tries_of(plan.own_params(screening.case))
    last_round = max((row.block or 0 for row in screening.rows.values()), default=0)
    # Where Slurm has run no job of a whole round, it will hardly run the next.
    is_stuck = last_round and not any(screening.rows[name].block == last_round for name in screening.answered)
    if is_stuck or len(screening.rows) >= tries:
        return screening.grid(0)
    return LookingAround(screening, tries).next_round(search.round_size(tries, cases))


def _reserve_for_leaders(plan: Plan, budget: Budget) -> float:
    """Enough for the usual leaders' first blocks, if that is under half of the budget. Always enough for one pair's."""

    def worst(variants: int) -> float:
        return plan.sweep.fewest_blocks * sum(budget.worst(plan.repeat_of(case, variants)) for case in plan.cases)

    return max(worst(2), min(worst(USUAL_LEADERS + 1), budget.cap / 2)) if budget.cap else 0


def _with_leaders(cases: Sequence[CaseTrials], search: Search, budget: Budget) -> list[CaseTrials]:
    """Each case with the variants that are to meet in full blocks. Without the cases where none fits."""
    found = {each.case.number: _with_a_successor(each) for each in cases if each.blocks}
    found |= {each.case.number: each for each in cases if each.plan.more_blocks(each.case)}
    waiting = [each for each in cases if each.case.number not in found and each.screening and each.screening.ranking]
    wanted = [(each, _to_compare(each.plan, each.screening, search)) for each in waiting if each.screening]
    for most in range(max([2, *(len(names) for _, names in wanted)]), 1, -1):
        fields = [each.with_leaders(names[:most]) for each, names in wanted]
        found |= {each.case.number: each for each in fields}
        jobs = (job for each in fields for job in each.plan.repeat_of(each.case, most))
        if budget.has_room(cases[0].plan.sweep.fewest_blocks * budget.worst(jobs)):
            break
    return [found[number] for number in sorted(found)]


def _to_compare(plan: Plan, screening: Screening, search: Search) -> list[str]:
    """The fastest, the baseline if it ran well, the next fastest, and then the winner's ablation."""
    best, variants = screening.ranking[:MOST_LEADERS], plan.own_params(screening.case)
    leaders = [name for at, name in enumerate(best) if at < USUAL_LEADERS or screening.behind_pct(name) < CLOSE_PCT]
    baseline = [screening.baseline] if screening.baseline in screening.speeds else []
    ablation = LookingAround(screening, search.tries_of(variants)).ablation
    names = [best[0], *baseline, *leaders, *(name for name in ablation if name in screening.ranking)]
    return [*dict.fromkeys(names)][: search.most_compared(variants)]


def _with_a_successor(trials: CaseTrials) -> CaseTrials:
    """The fastest screened variant that has not been ruled out must have its full blocks."""
    if not (trials.screening and trials.is_settled):
        return trials
    out = {*trials.advice.ruled_out, *trials.unapplied}
    successor = [name for name in trials.screening.ranking[:_LAST_PLACE] if name not in out][:1]
    return trials if {*successor} <= trials.case.variants.keys() else trials.with_leaders(successor)
