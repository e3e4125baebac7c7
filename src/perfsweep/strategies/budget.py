"""Keeps a run under `budget_gpu_hours`: a job reserves its worst case, and settles with what it used."""

from collections.abc import Iterable, Sequence

from perfsweep.outcomes import Failure
from perfsweep.plan.allocation import Allocation
from perfsweep.plan.plan import JobShape, Plan
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import Job, Phase, Run
from perfsweep.strategies.blocks import NextBlock

#: An allowance with which no job fits. Zero would mean that there is none.
NOTHING_LEFT = 1e-9


def cap_of(plan: Plan, run: Run) -> float | None:
    """The smaller of its own budget and its part of a shared one. None when it has neither."""
    return min(filter(None, (plan.budget_gpu_hours, run.allowance)), default=None)


def gpus_paid(plan: Plan, run: Run, allocation: Allocation) -> int:
    sizes = run.partition.node_sizes
    options = plan.options | plan.cpus_and_memory(allocation, sizes)
    is_whole = run.partition.charges.whole_nodes or plan.sweep.workload.submits_itself
    return allocation.paid_for(options, plan.cluster, sizes or [], comes_whole=is_whole)


def committed(run: Run) -> float:
    """What it has spent, and the most that its open jobs can."""
    return sum(Budget(stored_plan(each), each).committed for each in run.parts)


def shares(cap: float, spent: Sequence[float], most: Sequence[float]) -> list[float]:
    """Each run keeps what it has spent, and gets a part of the rest in proportion to the `most` that it can cost."""
    left, whole = max(0, cap - sum(spent)), sum(most)
    return [max(NOTHING_LEFT, own + (whole and left * each / whole)) for own, each in zip(spent, most, strict=True)]


def allowance_in_turn(cap: float, most: float, settled: float, promised: float) -> float | None:
    """For the next of a night's sweeps, which can cost `most`. None when it must wait for those before it.

    The other sweeps that are not running have spent `settled`, and those that are may spend `promised`.
    """
    left = cap - settled - promised
    return None if left < most and promised else max(NOTHING_LEFT, min(most, left))


class Budget:
    def __init__(self, plan: Plan, run: Run) -> None:
        self._plan, self._run, self._charges = plan, run, run.partition.charges
        self._paid: dict[Allocation, int] = {}
        self.cap = cap_of(plan, run)
        jobs = (job for each in (run, *run.profiles) for job in each.jobs)
        self.committed = run.pins.gpu_hours + sum(map(self._cost, jobs))
        #: By case, the worst case of the first block that did not fit.
        self.denied: dict[int, float] = {}

    def worst(self, shapes: Iterable[JobShape]) -> float:
        return sum(self._worst(self._gpus_paid(each.allocation), each.seconds) for each in shapes)

    def has_room(self, gpu_hours: float) -> bool:
        return not self.cap or self.committed + gpu_hours <= self.cap

    def commit(self, block: NextBlock, keeping: float = 0) -> bool:
        """Whether it fits with `keeping` GPU-hours left over. If so, its worst case counts from now on."""
        worst = self.worst(block.shapes(self._plan, self._run)) if self.cap else 0
        if not self.has_room(worst + keeping):
            self.denied.setdefault(block.case, worst)
            return False
        self.committed += worst
        return True

    def commit_in_turn(self, blocks: Iterable[NextBlock], keeping: float = 0) -> list[NextBlock]:
        """Those that fit, repeat by repeat across the cases, so that each case is spread over the whole run."""
        return [each for each in sorted(blocks, key=lambda each: each.repeat) if self.commit(each, keeping)]

    def ending(self, what: str, worst: float) -> str:
        share = f"Its share of the budget, {round(self.cap or 0, 2):g} GPU-hours,"
        whose = f"The budget of {self.cap:g} GPU-hours" if self.cap == self._plan.budget_gpu_hours else share
        return f"{whose} ended the run: {self.committed:.2f} are spent, and {what} could cost {worst:.2f}."

    def _cost(self, job: Job) -> float:
        """What a job is known to have used, and otherwise the most that it can."""
        worst = self._worst(job.gpus, job.limit_s)
        if job.phase != Phase.COLLECTED:
            return worst
        if job.gpu_hours is not None:
            return job.gpu_hours
        return worst if job.nodes or any(trial.failure == Failure.LOST for trial in job.trials) else 0

    def _gpus_paid(self, allocation: Allocation) -> int:
        if allocation not in self._paid:
            self._paid[allocation] = gpus_paid(self._plan, self._run, allocation)
        return self._paid[allocation]

    def _worst(self, gpus: int, seconds: int | None) -> float:
        return self._charges.worst_gpu_hours(gpus, seconds or 0)
