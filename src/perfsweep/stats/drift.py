"""Whether a trial's steps end as they began."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

#: How far apart the first and the last third must be: less where the middle third lies between them, as in a steady
#: climb. Under 2% of real Megatron runs climb so far by chance.
_SMALLEST_JUMP, _SMALLEST_CLIMB = math.log(1.06), math.log(1.02)
#: Steps that are noisy, or few, or only the last, must move further.
_NOISY_CLIMB, _EACH_OF_FEW, _LATE_JUMP = math.log(1.1), math.log(1.04), math.log(1.2)
_LAST_STEPS = 5


@dataclass(frozen=True)
class Drift:
    """The usual values at its start and at its end."""

    start: float
    end: float


def drift(values: Sequence[float]) -> Drift | None:
    """Of values above zero."""
    if len(values) < 6:
        return _of_a_few(values)
    return _of_the_last_steps(values) or _of_thirds(values)


def _of_thirds(values: Sequence[float]) -> Drift | None:
    """They are told apart by their quartiles or their ranks, so that spikes are no drift."""
    third = len(values) // 3
    parts = values[:third], values[third:-third], values[-third:]
    first, middle, last = (statistics.quantiles(part, n=4, method="inclusive") for part in parts)
    low, high = sorted((first, last), key=lambda quartiles: quartiles[1])
    is_gradual = low[2] < middle[0] and middle[2] < high[0]
    if math.log(high[0] / low[2]) > (_SMALLEST_CLIMB if is_gradual else _SMALLEST_JUMP):
        return Drift(first[1], last[1])
    if third > _LAST_STEPS and math.log(high[1] / low[1]) > _NOISY_CLIMB:
        rising = statistics.fmean(late > early for early, late in product(parts[0], parts[2]))
        if max(rising, 1 - rising) >= 0.9:
            return Drift(first[1], last[1])
    return None


def _of_the_last_steps(values: Sequence[float]) -> Drift | None:
    if len(values) < 3 * _LAST_STEPS:
        return None
    last = values[-_LAST_STEPS:]
    low, _, high = statistics.quantiles(values[:-_LAST_STEPS], n=4, method="inclusive")
    if max(math.log(min(last) / high), math.log(low / max(last))) > _LATE_JUMP:
        return Drift(statistics.median(values[: len(values) // 3]), statistics.median(last))
    return None


def _of_a_few(values: Sequence[float]) -> Drift | None:
    """Each must move on by about as much. A slow start dies away instead."""
    changes = [math.log(after / before) for before, after in pairwise(values)]
    if len(changes) < 2 or min(changes) * max(changes) <= 0:
        return None
    least, *_, most = sorted(map(abs, changes))
    return Drift(values[0], values[-1]) if least > max(_EACH_OF_FEW, most / 2) else None
