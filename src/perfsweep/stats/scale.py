"""The scale on which a series is judged, so that a change of 1% is about 0.01 on it."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Scale:
    """The logarithm. With a `knee` it is straight within that distance of zero, and takes any number."""

    knee: float | None = None

    @classmethod
    def for_any_number(cls, values: Sequence[float]) -> "Scale | None":
        """Straight where these values could reach zero by their noise. None when they are all zero."""
        if not any(values):
            return None
        if min(values) <= 0 <= max(values):
            return cls(3 * max(map(abs, values)))
        steps = [abs(later - before) for before, later in pairwise(values)]
        return cls(max(10 * statistics.fmean(steps or [0]), max(map(abs, values)) / 10))

    def of(self, value: float) -> float:
        return math.asinh(value / self.knee) if self.knee else math.log(value)

    def back(self, place: float) -> float:
        return self.knee * math.sinh(place) if self.knee else math.exp(place)


def change_pct(before: float, after: float) -> float | None:
    """Above zero when it has risen. None from zero."""
    if not before:
        return None
    return 0.0 if math.isclose(before, after) else 100 * (after - before) / abs(before)
