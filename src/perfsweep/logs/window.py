"""The steps that count, and whether they can be trusted."""

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import pairwise

from perfsweep.logs.reader import Log
from perfsweep.sweep.measure import Measure

#: 95% of 405 real Megatron runs were steady after this many steps.
WARMUP_STEPS = 10


def counted(numbers: Sequence[int], measure: Measure) -> Sequence[int]:
    """Of these step numbers, in order. None do when the log stops short of a declared window."""
    if not numbers:
        return []
    interval = _interval(numbers)
    if measure.steps:
        first, last = measure.steps
        return [number for number in numbers if first <= number <= last] if last - numbers[-1] < interval else []
    if measure.warmup is None:
        return numbers[min(math.ceil(WARMUP_STEPS / interval), len(numbers) // 2) :]
    return numbers[math.ceil(measure.warmup / interval) :]


def reached_last_step(log: Log) -> bool | None:
    """None when the log does not say where it means to end."""
    if log.found.table or "bus_bandwidth_gbps" in log.found.figures:
        return "bus_bandwidth_gbps" in log.found.figures
    numbers = list(log.steps)
    if not numbers or (last := log.steps[numbers[-1]].last) is None:
        return None
    # A line is printed every so many steps, so the last one may stop short of the end by less than that.
    return last - numbers[-1] < _interval(numbers)


def doubts(values: Sequence[float], tolerance_pct: float = 2.0) -> Iterator[str]:
    """About a window's positive values. Each is a sentence, with its figure after the colon."""
    median = statistics.median(values)
    if abs(pull := 100 * (statistics.fmean(values) / median - 1)) > tolerance_pct:
        cause = "Stalls" if pull > 0 else "Spells of faster steps"
        yield f"{cause} pull the mean and the median apart: the mean is {pull:+.1f}% from the median."
    if (third := len(values) // 3) >= 2:
        drift = statistics.median(values[-third:]) - statistics.median(values[:third])
        # From neighbours' differences, which a drift hardly touches.
        noise = statistics.median(abs(after - before) for before, after in pairwise(values))
        if abs(drift) > max(median * tolerance_pct / 100, 6 * noise / math.sqrt(third)):
            yield (
                f"The measured steps are not steady: the last third is {100 * drift / median:+.1f}% from the first. "
                "Run longer, and raise `measure.warmup`."
            )


def _interval(numbers: Sequence[int]) -> int:
    """Megatron's --log-interval, as the last two lines show it."""
    return max(1, numbers[-1] - (numbers[-2] if len(numbers) > 1 else 0))
