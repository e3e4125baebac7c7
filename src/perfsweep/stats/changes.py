"""Finds where a whole series changed its level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from perfsweep.stats.scale import change_pct

Array = NDArray[np.float64]

#: The fewest points of a level. Anything shorter is an outlier.
SHORTEST = 3
#: In standard deviations from the running median.
_OUTLIER = 3
#: A change must explain this many variances, times the logarithm of the series' length.
_PENALTY = 5
_LAG = 5


@dataclass(frozen=True)
class Change:
    #: The first point at the new level.
    index: int
    #: The medians of the two levels.
    before: float
    after: float

    @property
    def change_pct(self) -> float | None:
        return change_pct(self.before, self.after)


def find(values: Sequence[float], smallest_pct: float = 1) -> list[Change]:
    """Penalised least squares (optimal partitioning: Jackson and others, 2005), after a Hampel filter."""
    series = np.array(values, float)
    if len(series) < 2 * SHORTEST or np.ptp(series) <= smallest_pct / 100 * np.abs(series).min():
        return []
    scaled = np.log(series) if series.min() > 0 else series
    smooth = np.median(sliding_window_view(np.pad(scaled, SHORTEST - 1, "reflect"), 2 * SHORTEST - 1), axis=1)
    noise = _noise(scaled)
    calm = np.where(np.abs(scaled - smooth) > _OUTLIER * noise, smooth, scaled)
    bounds = _partition((calm - calm.mean()) / noise, _PENALTY * math.log(len(series)))
    return _distinct(series, bounds, smallest_pct)


def _noise(series: Array) -> float:
    """From points a few apart, so that a series which wanders counts its wandering as noise."""
    lag = min(_LAG, len(series) // 6)
    # 0.954 is the median distance between two standard normal values. The floor is for a series that repeats itself.
    return max(float(np.median(np.abs(series[lag:] - series[:-lag]))) / 0.954, 1e-3 * float(np.ptp(series)))


def _partition(series: Array, penalty: float) -> list[int]:
    """Where each level starts, and the last one's end. A level at either end may be one point short."""
    sums, count = np.concatenate([[0], np.cumsum(series)]), len(series)
    cost, before, lengths = np.full(count + 1, np.inf), np.zeros(count + 1, int), np.arange(count, 0, -1.0)
    cost[0] = 0
    for end in range(SHORTEST - 1, count + 1):
        starts = max(1, end - SHORTEST + 1 + (end == count))
        totals = cost[:starts] - (sums[end] - sums[:starts]) ** 2 / lengths[count - end :][:starts]
        best = totals.argmin()
        cost[end], before[end] = totals[best] + penalty, best
    bounds = [count]
    while bounds[-1]:
        bounds.append(int(before[bounds[-1]]))
    return bounds[::-1]


def _distinct(series: Array, bounds: list[int], smallest_pct: float) -> list[Change]:
    """Joins neighbours that differ by less than `smallest_pct`, or than either's own spread."""
    while len(bounds) > 2:
        parts = [series[start:end] for start, end in pairwise(bounds)]
        levels = np.array([np.median(each) for each in parts])
        spreads = np.array([1.48 * np.median(np.abs(each - level)) for each, level in zip(parts, levels, strict=True)])
        needed = np.max([spreads[1:], spreads[:-1], smallest_pct / 100 * np.abs(levels[:-1])], axis=0)
        clear_by = np.abs(np.diff(levels)) / np.maximum(needed, 1e-12 * np.abs(series).max())
        if clear_by.min() > 1:
            return [Change(at, *pair) for at, pair in zip(bounds[1:-1], pairwise(levels.tolist()), strict=True)]
        del bounds[clear_by.argmin() + 1]
    return []
