"""A case's trials as a linear model: log value = block + variant + order + noise."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc, stdtrit

#: Below this, a figure on the logarithmic scale is the arithmetic's rounding.
TINY = 1e-10
_SURELY = 0.001
#: Below this, a sum of squares of the model's columns is rounding.
_NOTHING = 1e-8

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Reading:
    """A trial's value, which is above zero."""

    variant: str
    block: int
    value: float
    #: Its place in its block, from 1, when that is known.
    position: int | None = None
    #: Where it ran, when that is known.
    nodes: Sequence[str] = ()


@dataclass(frozen=True)
class Estimate:
    """On the logarithmic scale."""

    effect: float
    error: float
    freedom: float
    #: What its interval allows for nodes on which it did not run; see stats.node_sets.
    allowance: float = 0

    def half_width(self, level: float) -> float:
        return math.hypot(self.error * float(stdtrit(self.freedom, 1 - level / 2)), self.allowance)

    def interval_pct(self, level: float) -> tuple[float, float]:
        half_width = self.half_width(level)
        return percent(self.effect - half_width), percent(self.effect + half_width)


def percent(log_ratio: float) -> float:
    return 100 * math.expm1(min(log_ratio, 500)) if abs(log_ratio) > TINY else 0.0


class Blocks:
    """Least squares for randomised blocks, which need not be complete. The noise is pooled over the variants.

    The model has a column for each variant, one for the first slot and one for the position. Each is taken less its
    block's mean. The variants' columns are never written out: for 20,000 trials of 500 variants that takes seconds.
    """

    def __init__(self, readings: Sequence[Reading]) -> None:
        self.readings = readings
        self.variants = {name: at for at, name in enumerate(dict.fromkeys(each.variant for each in readings))}
        _, block, sizes = np.unique([each.block for each in readings], return_inverse=True, return_counts=True)
        variant = np.array([self.variants[each.variant] for each in readings])
        position = np.array([each.position or 0 for each in readings], float)
        # Unscaled, a position in the hundreds would lift the rounding above _NOTHING.
        self._last_position = max(1, position.max())
        self._variant, self._block, count = variant, block, len(self.variants)

        def within_blocks(column: Array) -> Array:
            return column - (np.bincount(block, column) / sizes)[block]

        order = np.array([within_blocks((position == 1).astype(float)), within_blocks(position / self._last_position)])
        logs = within_blocks(np.log([each.value for each in readings]))
        # Blocks that hold the same variants are of one kind. `shares` has the means of each kind's variant columns.
        kinds, kind = _kinds(variant, block, count)
        shares = kinds / kinds.sum(1, keepdims=True)

        def products_with(column: Array) -> Array:
            return np.concatenate([np.bincount(variant, column), order @ column])

        products = np.empty((count + 2, count + 2))
        products[:count, :count] = np.diag(np.bincount(variant)) - (kinds.T * np.bincount(kind)) @ shares
        products[count:] = [products_with(each) for each in order]
        products[:count, count:] = products[count:, :count].T
        self._fit(products, len(readings) - len(sizes))

        self._coefficients = self._inverse @ products_with(logs)
        fitted = within_blocks(self._coefficients[variant]) + self._coefficients[count:] @ order
        self.residuals = logs - fitted
        self.variance = float(self.residuals @ self.residuals) / max(1, self.freedom)
        self.leverages = 1 / sizes[block] + self._leverages_within(shares, kind[block], order)

    def _leverages_within(self, shares: Array, kind: NDArray[np.intp], order: Array) -> Array:
        """Each trial's row, times the inverse, times the row. A row is (its variant's 1 less `shares`, its order)."""
        count, variant, inverse = len(self.variants), self._variant, self._inverse
        shared = shares @ inverse[:count]
        of_variants = inverse[variant, variant] - 2 * shared[kind, variant] + (shared[:, :count] * shares).sum(1)[kind]
        across = ((inverse[variant, count:] - shared[kind, count:]).T * order).sum(0)
        of_order = (inverse[count:, count:] @ order * order).sum(0)
        return np.asarray(of_variants + 2 * across + of_order)

    def _fit(self, products: Array, trials_to_spare: int) -> None:
        """Chooses the columns of order, and inverts the columns' products with each other as far as they allow.

        A first-slot penalty is estimated once two degrees of freedom would be left, and a drift along the block once
        three would. Until then the balanced order keeps them out of the effect, and they widen its interval.
        """
        count, self.freedom = len(self.variants), -1
        steps = [(count, 0), (count + 1, 2), (count + 2, 3)]
        if trials_to_spare - len(products) >= 3:
            # The widest model is sure to be chosen.
            del steps[:-1]
        for width, needed in steps:
            scales, vectors = np.linalg.eigh(products[:width, :width])
            kept = scales > _NOTHING
            freedom = trials_to_spare - int(kept.sum())
            if freedom < needed and freedom != self.freedom:
                break
            self.freedom, self._width = freedom, width
            basis, inverted = vectors[:, kept], vectors[:, kept] / scales[kept]
            unknown = vectors[:, ~kept]
        self._inverse = np.zeros_like(products)
        self._inverse[: self._width, : self._width] = inverted @ basis.T
        #: Its columns are the sums of coefficients of which the trials say nothing.
        self._unknown = unknown

    def contrast(self, weights: Mapping[str, float]) -> Estimate | None:
        """None when the trials cannot tell it, as when the variants always ran in one order."""
        if any(name not in self.variants for name in weights):
            return None
        return self._estimate([self.variants[name] for name in weights], [*weights.values()])

    def _estimate(self, columns: list[int], weights: list[float]) -> Estimate | None:
        wanted = np.array(weights)
        if (untold := wanted @ self._unknown[columns]) @ untold > _NOTHING:
            return None
        error = math.sqrt(self.variance * max(0, wanted @ self._inverse[columns][:, columns] @ wanted))
        return Estimate(float(wanted @ self._coefficients[columns]), error, self.freedom)

    def every_contrast(self) -> tuple[Array, Array]:
        """Each variant less each other, and the errors of that. An effect that the trials cannot tell is NaN."""
        count = len(self.variants)

        def of_differences(products: Array) -> Array:
            return np.maximum(0, np.add.outer(products.diagonal(), products.diagonal()) - 2 * products)

        effects = np.subtract.outer(self._coefficients[:count], self._coefficients[:count])
        effects[of_differences(self._unknown[:count] @ self._unknown[:count].T) > _NOTHING] = np.nan
        return effects, np.sqrt(self.variance * of_differences(self._inverse[:count, :count]))

    def _residuals_of(self, name: str) -> Array:
        """By block. NaN where it did not run."""
        own, residuals = self._variant == self.variants[name], np.full(self._block.max() + 1, np.nan)
        residuals[self._block[own]] = self.residuals[own]
        return residuals

    def difference(self, variant: str, baseline: str) -> Estimate | None:
        """A pair that is noisier than the pool does not hide behind it: it gets its own noise, and less freedom."""
        if not (pooled := self.contrast({variant: 1, baseline: -1})):
            return None
        apart = self._residuals_of(variant) - self._residuals_of(baseline)
        apart = apart[~np.isnan(apart)]
        if len(self.variants) < 3 or len(apart) < 2 or self.variance < TINY**2:
            return pooled
        excess = max(1, float(apart @ apart) / 2 / (len(apart) - 1) / self.variance)
        freedom = max(self.freedom / excess**2, min(self.freedom, len(apart) - 1))
        return Estimate(pooled.effect, pooled.error * math.sqrt(excess), freedom)

    def without_a_noisy_variant(self) -> "Blocks | None":
        """When one is surely noisier than the rest, by an F test, it need not blur what they say of each other."""
        squares = np.bincount(self._variant, self.residuals**2)
        if len(squares) < 3 or squares.max() < 0.3 * squares.sum() or self.variance < TINY**2:
            return None
        noisiest = list(self.variants)[squares.argmax()]
        rest = Blocks([each for each in self.readings if each.variant != noisiest])
        if min(rest.freedom, own := self.freedom - rest.freedom) < 1:
            return None
        ratio = (squares.sum() - rest.variance * rest.freedom) / own / max(rest.variance, TINY**2)
        return rest if len(squares) * fdtrc(own, rest.freedom, ratio) < _SURELY else None

    def first_slot(self) -> float | None:
        """How much more the first trial of a block measures than the second. None when the trials cannot tell."""
        count = len(self.variants)
        columns = [*range(count, self._width)]
        found = self._estimate(columns, [1, -1 / self._last_position][: len(columns)]) if columns else None
        return found.effect if found else None


def _kinds(variant: NDArray[np.intp], block: NDArray[np.intp], variants: int) -> tuple[Array, NDArray[np.intp]]:
    """How often each kind of block holds each variant, and each block's kind."""
    held: list[list[int]] = [[] for _ in range(block.max() + 1)]
    order = variant.argsort()
    for at, name in zip(block[order].tolist(), variant[order].tolist(), strict=True):
        held[at].append(name)
    numbers: dict[tuple[int, ...], int] = {}
    kind = [numbers.setdefault(tuple(names), len(numbers)) for names in held]
    return np.array([np.bincount(names, minlength=variants) for names in numbers], float), np.array(kind)


@dataclass(frozen=True)
class Side:
    """A variant's trials that are not paired, on the logarithmic scale."""

    mean: float
    #: The variance of the mean.
    variance: float
    freedom: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Side":
        logs = [math.log(value) for value in values]
        mean, freedom = statistics.fmean(logs), len(logs) - 1
        squares = math.fsum((each - mean) ** 2 for each in logs)
        return cls(mean, squares / max(1, freedom) / len(logs) + TINY**4, freedom)


def welch(variant: Side, baseline: Side) -> Estimate:
    """With a single trial on a side, it has no degree of freedom."""
    effect, total = variant.mean - baseline.mean, variant.variance + baseline.variance
    if not (variant.freedom and baseline.freedom):
        return Estimate(effect, 0, 0)
    freedom = 1 / sum((side.variance / total) ** 2 / side.freedom for side in (variant, baseline))
    return Estimate(effect, math.sqrt(total), freedom)


def pooled(one: Sequence[float], other: Sequence[float]) -> Estimate:
    """The difference of two means, where both sides are equally noisy."""
    means, freedom = [statistics.fmean(side) for side in (one, other)], len(one) + len(other) - 2
    squares = math.fsum((each - mean) ** 2 for side, mean in zip((one, other), means, strict=True) for each in side)
    return Estimate(
        means[0] - means[1], math.sqrt(squares / max(1, freedom) * (1 / len(one) + 1 / len(other))), freedom
    )
