"""Where a log is now read otherwise than 0.1.0 read it. A series that moves for that reason has not regressed."""

import math
from collections.abc import Iterator, Sequence

from perfsweep.measure.logs.metrics import collectives
from perfsweep.measure.logs.reader import Log
from perfsweep.measure.logs.window import WARMUP_STEPS, counted, interval
from perfsweep.sweep.measure import Measure


def corrections(log: Log, numbers: Sequence[int], measure: Measure) -> Iterator[str]:
    """`numbers` are those of the steps that have the metric."""
    if len(collectives(log)) > 1 and not measure.is_users_own:
        yield "every test of the log now counts"
    if not numbers or interval(numbers) == 1:
        return
    # 0.1.0 took lines without a number for one step each.
    if not log.found.printed or [*counted(numbers, measure)] != _counted_by_lines(numbers, measure):
        yield "warm-up is now counted in steps, and not in lines"


def _counted_by_lines(numbers: Sequence[int], measure: Measure) -> list[int]:
    if measure.steps:
        return [number for number in numbers if measure.steps[0] <= number <= measure.steps[1]]
    every = numbers[-1] - (numbers[-2] if len(numbers) > 1 else 0)
    if measure.warmup is None:
        return [*numbers[min(math.ceil(WARMUP_STEPS / every), len(numbers) // 2) :]]
    return [*numbers[math.ceil(measure.warmup / every) :]]
