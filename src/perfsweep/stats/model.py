"""A case's trials as a linear model: log value = block + variant + order + noise."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, stdtrit

#: Below this, a figure on the logarithmic scale is the arithmetic's rounding.
TINY = 1e-10
_SURELY = 0.001


@dataclass(frozen=True)
class Reading:
    """A trial's value, which is above zero."""

    variant: str
    block: int
    value: float
    #: Its place in its block, from 1, when that is known.
    position: int | None = None


@dataclass(frozen=True)
class Estimate:
    """On the logarithmic scale."""

    effect: float
    error: float
    freedom: float

    def half_width(self, level: float) -> float:
        return self.error * float(stdtrit(self.freedom, 1 - level / 2))

    def interval_pct(self, level: float) -> tuple[float, float]:
        half_width = self.half_width(level)
        return percent(self.effect - half_width), percent(self.effect + half_width)


def percent(log_ratio: float) -> float:
    return 100 * math.expm1(min(log_ratio, 500)) if abs(log_ratio) > TINY else 0.0


class Blocks:
    """Least squares for randomised blocks, which need not be complete. The noise is pooled over the variants."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self.readings = readings
        self._variants = {name: at for at, name in enumerate(dict.fromkeys(each.variant for each in readings))}
        _, block, sizes = np.unique([each.block for each in readings], return_inverse=True, return_counts=True)
        variant = np.array([self._variants[each.variant] for each in readings])
        position = np.array([each.position or 0 for each in readings], float)
        columns = np.column_stack(
            [np.eye(len(self._variants))[variant], position == 1, position, np.log([each.value for each in readings])]
        )
        totals = np.zeros((len(sizes), columns.shape[1]))
        np.add.at(totals, block, columns)
        columns -= (totals / sizes[:, None])[block]

        # A first-slot penalty is estimated once two degrees of freedom would be left, and a drift along the block once
        # three would. Until then the balanced order keeps them out of the effect, and they widen its interval.
        self.freedom = -1
        for width, needed in enumerate((0, 2, 3), len(self._variants)):
            scales, vectors = np.linalg.eigh(columns[:, :width].T @ columns[:, :width])
            kept = scales > 1e-8
            freedom = len(readings) - len(sizes) - int(kept.sum())
            if freedom < needed and freedom != self.freedom:
                break
            self.freedom, self._basis, self._scales = freedom, vectors[:, kept], scales[kept]
        turned = columns[:, : len(self._basis)] @ self._basis
        along = turned.T @ columns[:, -1] / self._scales
        self._coefficients = self._basis @ along
        self.residuals = columns[:, -1] - turned @ along
        self.leverages = 1 / sizes[block] + (turned**2 / self._scales).sum(1)
        self.variance = float(self.residuals @ self.residuals) / max(1, self.freedom)
        self._table = np.full((len(self._variants), len(sizes)), np.nan)
        self._table[variant, block] = self.residuals

    def contrast(self, weights: Mapping[str, float]) -> Estimate | None:
        """None when the trials cannot tell it, as when the variants always ran in one order."""
        if weights.keys() - self._variants.keys():
            return None
        wanted = np.zeros(len(self._basis))
        wanted[[self._variants[name] for name in weights]] = list(weights.values())
        turned = wanted @ self._basis
        if wanted @ wanted - turned @ turned > 1e-8:
            return None
        error = math.sqrt(self.variance * float((turned**2 / self._scales).sum()))
        return Estimate(float(wanted @ self._coefficients), error, self.freedom)

    def difference(self, variant: str, baseline: str) -> Estimate | None:
        """A pair that is noisier than the pool does not hide behind it: it gets its own noise, and less freedom."""
        if not (pooled := self.contrast({variant: 1, baseline: -1})):
            return None
        apart = self._table[self._variants[variant]] - self._table[self._variants[baseline]]
        apart = apart[~np.isnan(apart)]
        if len(self._variants) < 3 or len(apart) < 2 or self.variance < TINY**2:
            return pooled
        excess = max(1, float(apart @ apart) / 2 / (len(apart) - 1) / self.variance)
        freedom = max(self.freedom / excess**2, min(self.freedom, len(apart) - 1))
        return Estimate(pooled.effect, pooled.error * math.sqrt(excess), freedom)

    def without_a_noisy_variant(self) -> "Blocks | None":
        """When one is surely noisier than the rest, by an F test, it need not blur what they say of each other."""
        squares = np.nansum(self._table**2, axis=1)
        if len(squares) < 3 or squares.max() < 0.3 * squares.sum() or self.variance < TINY**2:
            return None
        noisiest = list(self._variants)[squares.argmax()]
        rest = Blocks([each for each in self.readings if each.variant != noisiest])
        if min(rest.freedom, own := self.freedom - rest.freedom) < 1:
            return None
        ratio = (squares.sum() - rest.variance * rest.freedom) / own / max(rest.variance, TINY**2)
        return rest if len(squares) * fdtrc(own, rest.freedom, ratio) < _SURELY else None

    def first_slot(self) -> float | None:
        """How much more the first trial of a block measures than the second. None when that was not estimated."""
        order = self._coefficients[len(self._variants) :]
        if not len(order) or not any(each.position for each in self.readings):
            return None
        return float(order[0] - order[1:].sum())


def welch(variant: Sequence[float], baseline: Sequence[float]) -> Estimate:
    """For values that are not paired. With a single one on a side, it has no degree of freedom."""
    sides = [[math.log(value) for value in side] for side in (variant, baseline)]
    effect = statistics.fmean(sides[0]) - statistics.fmean(sides[1])
    if min(map(len, sides)) < 2:
        return Estimate(effect, 0, 0)
    shares = [(float(np.var(side, ddof=1)) / len(side) + TINY**4, len(side) - 1) for side in sides]
    total = sum(variance for variance, _ in shares)
    return Estimate(effect, math.sqrt(total), 1 / sum((variance / total) ** 2 / dof for variance, dof in shares))
