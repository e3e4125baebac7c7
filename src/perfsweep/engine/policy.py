"""Decides which blocks to run next, and which jobs to withdraw. It touches neither the cluster nor the store."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from perfsweep.engine import withdrawals
from perfsweep.engine.withdrawals import Withdrawal
from perfsweep.judge.case import CaseTrials
from perfsweep.store.tables import Run
from perfsweep.strategies.blocks import NextBlock
from perfsweep.strategies.budget import Budget
from perfsweep.strategies.strategy import Strategy


@dataclass(frozen=True)
class Decision:
    blocks: Sequence[NextBlock] = ()
    withdrawals: Sequence[Withdrawal] = ()
    #: The sentence that says so, when the budget ends the run.
    over_budget: str | None = None


def decide(
    strategy: Strategy,
    cases: list[CaseTrials],
    fresh: Collection[str],
    looked_at: datetime | None,
    *,
    cancelled: bool = False,
) -> Decision:
    """`cases` are the run's own, and `fresh` the tokens of the blocks that have just been collected.

    `looked_at` is the time of the last poll. It is None when a resumed run has yet to poll.
    """
    plan, run = strategy.plan, strategy.run
    if cancelled:
        return Decision(withdrawals=withdrawals.everything(run))
    if ending := withdrawals.hopeless(strategy, fresh):
        return Decision(withdrawals=[ending])
    unwanted = [*withdrawals.stuck(strategy, looked_at), *withdrawals.pointless(plan, run, cases, fresh)]
    if run.stopped_at:
        return Decision(withdrawals=unwanted)
    found = strategy.next_blocks(cases, Budget(plan, run))
    return Decision([*_numbered(found.blocks, run)], unwanted, found.over_budget)


def _numbered(due: Sequence[NextBlock], run: Run) -> Iterator[NextBlock]:
    last = run.last_blocks
    for each in due:
        if each.number:
            yield each
        else:
            last[each.case] += 1
            yield replace(each, number=last[each.case])
