"""Whether a trial's steps end as they began."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

#: How far apart the first and the last third must be: less where the middle third lies between them, as in a steady
#: climb. Under 2% of real Megatron runs climb so far by chance.
_SMALLEST_JUMP, _SMALLEST_CLIMB = math.log(1.06), math.log(1.02)


@dataclass(frozen=True)
class Drift:
    """The medians of the first and the last third of the steps."""

    start: float
    end: float


def drift(values: Sequence[float]) -> Drift | None:
    """Of values above zero. The thirds are told apart by their quartiles, so that spikes are no drift."""
    if (third := len(values) // 3) < 2:
        return None
    parts = values[:third], values[third:-third], values[-third:]
    first, middle, last = (statistics.quantiles(part, n=4, method="inclusive") for part in parts)
    low, high = sorted((first, last), key=lambda quartiles: quartiles[1])
    is_gradual = low[2] < middle[0] and middle[2] < high[0]
    if math.log(high[0] / low[2]) > (_SMALLEST_CLIMB if is_gradual else _SMALLEST_JUMP):
        return Drift(first[1], last[1])
    return None
