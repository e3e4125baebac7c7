"""The steps that count, and whether they can be trusted."""

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import pairwise

from perfsweep.measure.logs.reader import Log
from perfsweep.sweep.measure import Measure

#: 95% of 405 real Megatron runs were steady after this many steps.
WARMUP_STEPS = 10


def counted(numbers: Sequence[int], measure: Measure) -> Sequence[int]:
    """Of these step numbers, in order. None do when the log stops short of a declared window."""
    if not numbers:
        return []
    if not measure.steps:
        return after_warm_up(numbers, measure) or (numbers[-1:] if measure.warmup is None else [])
    (first, last), since = measure.steps, _since(numbers)
    inside = [number for number in numbers if first <= number <= last] if last - numbers[-1] < interval(numbers) else []
    return [number for number in inside if since[number] + 1 >= first] or inside


def after_warm_up(numbers: Sequence[int], measure: Measure) -> list[int]:
    since = _since(numbers)
    start = since[numbers[0]]
    warmup = min(WARMUP_STEPS, (numbers[-1] - start) // 2) if measure.warmup is None else measure.warmup
    return [number for number in numbers if since[number] - start >= warmup]


def steps_counted(numbers: Sequence[int], measure: Measure) -> int:
    window = counted(numbers, measure)
    return window[-1] - _since(numbers)[window[0]] if window else 0


def _since(numbers: Sequence[int]) -> dict[int, int]:
    """A line gives the mean of all the steps since the line before it. For each line, the step of that one."""
    every = interval(numbers)
    # Megatron and torchtitan also print the very first step, whatever the interval. NeMo counts from 0.
    is_regular = numbers[0] > 1 and numbers[0] % every in (0, every - 1)
    return dict(zip(numbers, (numbers[0] - (every if is_regular else 1), *numbers), strict=False))


def reached_last_step(log: Log) -> bool | None:
    """None when the log does not say where it means to end."""
    if log.stopped_at is not None:
        return True
    if log.format == "nccl-tests":
        return all(each.bus_bandwidth is not None for each in log.found.collectives) and bool(log.found.collectives)
    if log.found.ended is not None:
        return log.found.ended
    numbers = list(log.steps)
    if not numbers or (last := log.steps[numbers[-1]].last) is None:
        return None
    # A line is printed every so many steps, so the last one may stop short of the end by less than that.
    return last - numbers[-1] < interval(numbers)


def shows_its_end(log: Log, measure: Measure) -> bool:
    """Whether the measurement is known to be whole, whatever failed round it."""
    is_one_result = measure.file and log.files and log.files.is_one_document(measure.file)
    return bool(reached_last_step(log) or measure.steps or is_one_result)


def doubts(
    values: Sequence[float], tolerance_pct: float = 2.0, every: int = 1, *, is_a_rate: bool = False
) -> Iterator[str]:
    """About a window's positive values, each of `every` steps. Each is a sentence, with its figure after the colon."""
    median, slower = statistics.median(values), -1 if is_a_rate else 1
    if abs(pull := 100 * (statistics.fmean(values) / median - 1)) > tolerance_pct:
        cause = "Stalls" if pull * slower > 0 else "Spells of faster steps"
        yield f"{cause} pull the mean and the median apart: the mean is {pull:+.1f}% from the median."
    # One value is enough for a third when it is itself the mean of many steps.
    if (third := len(values) // 3) >= (1 if every >= WARMUP_STEPS else 2):
        drift = statistics.median(values[-third:]) - statistics.median(values[:third])
        # From neighbours' differences, which a drift hardly touches.
        noise = statistics.median_low(abs(after - before) for before, after in pairwise(values))
        if abs(drift) > max(median * tolerance_pct / 100, 6 * noise / math.sqrt(third)):
            figure = f"the last third is {100 * drift / median:+.1f}% from the first"
            if drift * slower > 0:
                yield f"The measured steps are not steady, and the run slows at the end: {figure}. Run longer."
            else:
                yield f"The measured steps are not steady: {figure}. Run longer, and raise `measure.warmup`."


def interval(numbers: Sequence[int]) -> int:
    """Megatron's --log-interval: the usual gap between two lines."""
    gaps = [after - before for before, after in pairwise(numbers)]
    return max(1, statistics.median_high(gaps) if gaps else numbers[0])
