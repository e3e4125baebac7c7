"""What a search's short trials showed of one case. They sort the variants, and are no part of a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from perfsweep.judge import side_metrics, steadiness, training, work
from perfsweep.judge.caveats import Side
from perfsweep.measure.observation import Observation
from perfsweep.outcomes import Failure
from perfsweep.plan.plan import Case
from perfsweep.stats.search import Seen
from perfsweep.sweep.built_in import MEMORY
from perfsweep.sweep.model import Sweep

OVER_A_LIMIT = "over a limit"


@dataclass(frozen=True)
class Searched:
    """What the choice of a search is to say of it."""

    #: The sweep's own. A variant that only stands in for it is not kept for want of a verdict.
    baseline: str
    tried: int
    of: int
    #: The screened variants that fit, the fastest first.
    ranking: Sequence[str]


class Screening:
    def __init__(self, sweep: Sweep, case: Case, rows: Sequence[Observation]) -> None:
        """`case` has all its variants, and `rows` the last trial of each that was given one."""
        self.case, self.baseline = case, next(iter(case.variants))
        self.rows = {row.variant: row for row in work.on_equal_terms(rows, sweep.measure)}
        #: The variants that crashed, broke a limit or did not train, each with the word for it.
        self.unfit = {name: row.failure for name, row in self.rows.items() if row.failure}
        for name, row in self.rows.items():
            if row.value and "broken" in side_metrics.limits(Side(name, [row], []), sweep.metrics).values():
                self.unfit[name] = OVER_A_LIMIT
        self.untrained = training.of_screened(self.rows, self.baseline, sweep.loss_tolerance)
        self.unfit = self.untrained | self.unfit
        #: More is better.
        self.speeds = {
            name: (row.throughput_per_gpu or row.value ** (1 if row.metric.higher_is_better else -1))
            / steadiness.lasting_stalls(row)
            for name, row in self.rows.items()
            if row.value
        }
        #: Those that fit, the fastest first.
        self.ranking = sorted(
            (name for name in self.speeds if name not in self.unfit), key=lambda name: -self.speeds[name]
        )
        self.answered = [name for name in self.rows if name in self.speeds or name in self.unfit]
        #: The kind of memory that most trials have. Of several, the fullest.
        self.memory = max(reversed(MEMORY), key=lambda kind: sum(kind in row.metrics for row in rows))

    def behind_pct(self, name: str) -> float:
        """How much longer it takes than the fastest that fits, for the same work."""
        best = self.speeds[self.ranking[0]] if self.ranking else max(self.speeds.values())
        return 100 * (best / self.speeds[name] - 1)

    def seen(self, name: str) -> Seen | None:
        row = self.rows[name]
        if name not in self.speeds and name not in self.unfit:
            return None
        used = row.metrics.get(self.memory) if row.value else None
        return Seen(
            self.speeds.get(name), name not in self.unfit, math.inf if row.failure == Failure.CUDA_OOM else used
        )

    def in_order(self, names: set[str]) -> list[str]:
        """The baseline, and then the fastest first."""
        return [name for name in dict.fromkeys([self.baseline, *self.ranking, *self.case.variants]) if name in names]
