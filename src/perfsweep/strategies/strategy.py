"""All that the engine knows of a strategy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from perfsweep.history.points import record
from perfsweep.judge.case import CaseTrials
from perfsweep.judge.news import ending_of, news_of
from perfsweep.plan.plan import Plan
from perfsweep.store.database import Store
from perfsweep.store.tables import OPEN, Block, Run
from perfsweep.strategies.blocks import NextBlock
from perfsweep.strategies.budget import Budget


@dataclass(frozen=True)
class Next:
    blocks: Sequence[NextBlock] = ()
    #: The sentence that says so, when the budget ends the run.
    over_budget: str | None = None


class Strategy(ABC):
    """Only `next_blocks` must be written. The rest suit a run that compares variants."""

    #: If so many first trials all fail alike, the run is stopped.
    first_trials = 3
    #: Without verdicts, the trials' artifacts are the run's only result.
    gives_verdicts = True
    #: Patterns of artifacts that are only listed, and stay on the cluster.
    listed_artifacts: Sequence[str] = ()

    def __init__(self, plan: Plan, run: Run) -> None:
        self.plan, self.run = plan, run

    @abstractmethod
    def next_blocks(self, cases: Sequence[CaseTrials], budget: Budget) -> Next:
        """Those that are due now, each committed to the budget. With none, and none under way, the run is over."""

    def is_an_answer(self, failure: str | None) -> bool:
        """Whether the run is there to find such failures."""
        return failure in self.plan.sweep.infeasible

    def queue_deadline(self, block: Block) -> int:
        """How many seconds it may wait for nodes. 0 is no limit."""
        return self.plan.sweep.queue_deadline

    @property
    def holds(self) -> bool:
        """Whether its jobs go on with each other's blocks. A night's level needs a sample of nodes."""
        sweep, run = self.plan.sweep, self.run
        return bool(sweep.hold) and not (run.recorded or run.profile_of or run.jobid or sweep.workload.submits_itself)

    def conclude(self, store: Store) -> None:
        """Keeps what the run has found, each time that it ends."""
        if news_of(self.run).as_of != (ending := ending_of(self.run)):
            self.run.news = asdict(replace(record(store, self.plan, self.run), as_of=ending))

    @property
    def is_busy(self) -> bool:
        return not all(block.is_collected for block in self.run.blocks)

    def unless_over_budget(self, due: Sequence[NextBlock], budget: Budget) -> Next:
        """While jobs are open, they may yet leave enough for what did not fit."""
        if budget.denied and not due and not self.run.jobs_in(*OPEN):
            return Next(over_budget=budget.ending("one more round of blocks", sum(budget.denied.values())))
        return Next(due)
