"""Repeats: first the fewest that can give a verdict, then one at a time while another could change the answer."""

from collections.abc import Iterator, Sequence

from perfsweep.judge.case import CaseTrials
from perfsweep.store.tables import Run
from perfsweep.strategies.blocks import NextBlock, new_blocks, owed, runnable, unsettled
from perfsweep.strategies.budget import Budget
from perfsweep.strategies.retries import retries
from perfsweep.strategies.strategy import Next, Strategy


class Repeating(Strategy):
    def next_blocks(self, cases: Sequence[CaseTrials], budget: Budget) -> Next:
        wanted = [block for trials in cases for block in self.wanted(trials)]
        return self.unless_over_budget(budget.commit_in_turn(wanted), budget)

    def wanted(self, trials: CaseTrials) -> list[NextBlock]:
        again = retries(trials)
        return [*again, *self.more(trials, is_settled=trials.is_settled and not again)]

    def more(self, trials: CaseTrials, *, is_settled: bool) -> list[NextBlock]:
        """The case's new blocks. It is settled when all that it has had are over for good."""
        run, sweep, done = self.run, self.plan.sweep, max(trials.repeats.values(), default=0)
        if not (variants := runnable(trials)):
            return []
        due = [*owed(run, trials, range(1, _first_repeats(trials, is_settled=is_settled) + 1), variants)]
        # Every block of a cut repeat has the baseline, so the first goes ahead to find out whether that runs.
        if len(trials.repeats) < 2 and sum(each.repeat == 1 for each in due) + len(trials.repeats) > 1:
            if not trials.blocks:
                return due[:1]
            if not is_settled:
                return []
        if due or not is_settled:
            return due
        if links := [*_to_link(run, trials, variants)]:
            return links
        if sweep.fewest_blocks <= done < sweep.repeats.max and (wanted := unsettled(trials)):
            return new_blocks(run, trials, done + 1, wanted)
        return []


def _first_repeats(trials: CaseTrials, *, is_settled: bool) -> int:
    """When a variant may turn out not to fit, one repeat goes ahead to find out. After a crash, so does the next."""
    sweep, done = trials.plan.sweep, max(trials.repeats.values(), default=0)
    ahead = 2 if trials.failing else 1
    if not sweep.infeasible or trials.screening or done > ahead or (done == ahead and is_settled):
        return sweep.fewest_blocks
    return min(sweep.fewest_blocks, done + 1 if is_settled or not done else done)


def _to_link(run: Run, trials: CaseTrials, variants: Sequence[str]) -> Iterator[NextBlock]:
    """If the baseline fails, some variants share no block with any other. They run once beside the new baseline."""
    if len(trials.repeats) == len({*trials.repeats.values()}):
        return
    advice, fewest = trials.advice.among_the_rest or trials.advice, trials.plan.sweep.fewest_blocks
    if (first := advice.feasible[0]) not in variants:
        return
    lacking = [name for name, each in advice.comparisons.items() if each.n < fewest and name in variants]
    for repeat in range(1, fewest + 1):
        blocks = {name: [each for each in trials.last[name] if trials.repeats[each] == repeat] for name in lacking}
        if names := [name for name, own in blocks.items() if len(own) == 1 and own[0] not in trials.last[first]]:
            yield from new_blocks(run, trials, repeat, [first, *names])
