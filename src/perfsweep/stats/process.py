"""A Gaussian process over the variants of a sweep's cases. What is seen in one case informs the others."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy  # It loads `linalg` and `optimize` when they are first used, and only a search uses them.
from numpy.typing import NDArray

from perfsweep.stats.model import Array

Indices = NDArray[np.intp]

_MOST_WORDS = 64
#: The prior's standard deviations, of the logarithms of a length and of a weight.
_LENGTH_SPREAD, _WEIGHT_SPREAD = 0.7, 1.0
_JITTER = 1e-4


@dataclass(frozen=True)
class Space:
    """A row for each variant in each case. A parameter has one column for its numbers, and one for each word."""

    rows: Array
    #: Each column's parameter, and each row's case.
    parameter: Indices
    case: Indices

    @classmethod
    def of(cls, cases: Sequence[Sequence[Mapping[str, str]]]) -> "Space":
        every = [params for own in cases for params in own]
        names = dict.fromkeys(name for params in every for name in params)
        found = (_columns([params.get(name, "") for params in every]) for name in names)
        columns = [own for own in found if own] or [[np.zeros(len(every))]]
        return cls(
            np.column_stack([each for own in columns for each in own]),
            np.repeat(np.arange(len(columns)), [*map(len, columns)]),
            np.repeat(np.arange(len(cases)), [*map(len, cases)]),
        )


def _columns(values: Sequence[str]) -> list[Array]:
    """Numbers go by their logarithm, since sizes are mostly doubled. A list such as attn,mlp has each of its words."""
    if len(kinds := dict.fromkeys(values)) < 2:
        return []
    numbers = {each: float(each) for each in kinds if re.fullmatch(r"-?\d{1,18}(\.\d*)?([eE][-+]?\d\d?)?", each)}
    columns = []
    if len({*numbers.values()}) > 1:
        least = min(numbers.values())
        logs = {each: math.log(size) if least > 0 else math.log1p(size - least) for each, size in numbers.items()}
        low, high = min(logs.values()), max(logs.values())
        columns.append((np.array([logs.get(each, low) for each in values]) - low) / (high - low or 1) - 0.5)
    words = {each: [] if columns and each in numbers else each.split(",") for each in kinds}
    uses = Counter(word for each in values for word in words[each])
    # A word that only one variant has says nothing of any other.
    for word in (word for word, times in uses.most_common(_MOST_WORDS) if times > 1):
        has_it = np.array([word in words[each] for each in values], float)
        columns.append((has_it - has_it.mean()) / math.sqrt(2))
    return columns


@dataclass(frozen=True)
class Process:
    """The sum of four terms: a smooth one (Matern 5/2) and a linear one, each for all cases and for a case alone."""

    space: Space
    #: How far each parameter must move to matter, as a part of its range.
    lengths: Array
    #: The variances of the four terms, and that of the noise.
    weights: Array

    @classmethod
    def of(cls, space: Space, length: float, weights: Sequence[float]) -> "Process":
        return cls(space, np.full(space.parameter.max() + 1, length), np.array(weights, float))

    @property
    def noise(self) -> float:
        return float(self.weights[-1]) + _JITTER

    def covariance(self, one: Indices, other: Indices) -> Array:
        rows, (smooth, own_smooth, linear, own_linear, _) = self.space.rows, self.weights
        same = self.space.case[one, None] == self.space.case[other]
        near, _ = _matern(self._distances(one, other))
        return np.asarray(
            near * (smooth + own_smooth * same) + (rows[one] @ rows[other].T + 0.5) * (linear + own_linear * same)
        )

    def variances(self) -> Array:
        return np.asarray(self.weights[:2].sum() + ((self.space.rows**2).sum(1) + 0.5) * self.weights[2:4].sum())

    def fitted(self, seen: Indices, values: Array, noisiness: Array) -> "Process":
        """With the likeliest lengths and weights. Its own are the prior's, which keeps a few values from misleading."""
        count, rows = len(self.lengths), self.space.rows[seen]
        apart = [_squares(own, own) for own in (rows[:, self.space.parameter == at] for at in range(count))]
        same, linear = self.space.case[seen, None] == self.space.case[seen], rows @ rows.T + 0.5
        prior, eye = np.log([*self.lengths, *self.weights]), np.eye(len(seen))
        spread = np.repeat([_LENGTH_SPREAD, _WEIGHT_SPREAD], [count, len(self.weights)])

        def cost(logs: Array) -> tuple[float, Array]:
            scales, weights = np.exp(-2 * logs[:count]), np.exp(logs[count:])
            near, slope = _matern(np.tensordot(scales, apart, 1))
            shapes = near, near * same, linear, linear * same, np.diag(noisiness)
            terms = [weight * shape for weight, shape in zip(weights, shapes, strict=True)]
            factor = scipy.linalg.cho_factor(sum(terms) + _JITTER * eye, check_finite=False)
            inverse = scipy.linalg.cho_solve(factor, eye, check_finite=False)
            pulls, off = inverse @ values, (logs - prior) / spread
            surprise = inverse - np.outer(pulls, pulls)
            by_length = -np.tensordot(apart, surprise * slope * (weights[0] + weights[1] * same), 2) * scales
            slopes = np.array([*by_length, *((surprise * each).sum() / 2 for each in terms)])
            return (values @ pulls + off @ off) / 2 + np.log(factor[0].diagonal()).sum(), slopes + off / spread

        bounds = np.column_stack([prior - 4, prior + 4])
        best = scipy.optimize.minimize(
            cost, prior, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 20, "ftol": 1e-4}
        )
        return replace(self, lengths=np.exp(best.x[:count]), weights=np.exp(best.x[count:]))

    def _distances(self, one: Indices, other: Indices) -> Array:
        scale = self.lengths[self.space.parameter]
        return _squares(self.space.rows[one] / scale, self.space.rows[other] / scale)


class Posterior:
    """What a process expects of every row, once it has seen some."""

    def __init__(self, process: Process, seen: Indices, values: Array, noises: Array) -> None:
        self._process, self._all = process, np.arange(len(process.space.case))
        across = process.covariance(seen, self._all)
        self._known = across
        if len(seen):
            factor = scipy.linalg.cholesky(across[:, seen] + np.diag(noises), lower=True, check_finite=False)
            self._known = scipy.linalg.solve_triangular(factor, across, lower=True, check_finite=False)
            values = scipy.linalg.solve_triangular(factor, values, lower=True)
        self.mean: Array = values @ self._known
        self.variance: Array = np.maximum(0, process.variances() - (self._known**2).sum(0))
        self._expected: list[Array] = []

    def expect(self, row: int) -> None:
        """Takes it that this row will measure as predicted, so that the next choice looks elsewhere."""
        column = self._process.covariance(np.array([row]), self._all)[0] - self._known[:, row] @ self._known
        for earlier in self._expected:
            column -= earlier[row] * earlier
        self._expected.append(column / math.sqrt(self.variance[row] + self._process.noise))
        self.variance = np.maximum(0, self.variance - self._expected[-1] ** 2)


def _squares(one: Array, other: Array) -> Array:
    return np.asarray(np.maximum(0, (one**2).sum(1)[:, None] + (other**2).sum(1) - 2 * one @ other.T))


def _matern(squares: Array) -> tuple[Array, Array]:
    """Of squared distances: the correlation, and its derivative by them."""
    far = np.sqrt(5 * squares)
    fading = np.exp(-far)
    return (1 + far + far**2 / 3) * fading, -5 / 6 * (1 + far) * fading
