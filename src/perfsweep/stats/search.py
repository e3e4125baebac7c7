"""Which variants to try next: those that are expected to improve most on the best so far, and are likely to fit."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtr

from perfsweep.stats.model import Array
from perfsweep.stats.process import Indices, Posterior, Process, Space

#: Each model's prior: its length, and the weights of its terms. Memory is nearly linear in the logarithms of sizes.
_SPEED, _FIT, _MEMORY = (
    (0.6, (0.5, 0.3, 0.3, 0.1, 0.03)),
    (0.7, (4, 1, 40, 2, 0)),
    (1.0, (0.05, 0.01, 1, 0.05, 0)),
)
#: Above 1, because a variant that does not fit teaches nothing of speed.
_CAUTION = 1.5
#: A variant must promise so many times as much as those near the winner, to be tried before them.
_NEAR_FIRST = 2
#: The chance to fit of a variant that is offered to a person.
_LIKELY = 0.7
#: The cost grows with the cube of the number of trials that a model holds, and of those that it is fitted to.
_MOST_HELD, _MOST_FITTED = 400, 120


@dataclass(frozen=True)
class Seen:
    """What a trial showed of a variant."""

    #: More is better. None when it crashed.
    speed: float | None
    #: False when it crashed or broke a limit.
    fits: bool
    #: What it used, or infinity when it ran out.
    memory: float | None = None


@dataclass(frozen=True)
class Grid:
    """One case. Variants go by their places in `params`."""

    params: Sequence[Mapping[str, str]]
    #: None for a trial that showed nothing, as after a fault of the cluster.
    tried: Mapping[int, Seen | None]
    #: How many to try next.
    wanted: int
    #: Those to choose from, while any of them is untried.
    among: Collection[int] = ()
    #: Those to prefer, unless another promises much more.
    near: Collection[int] = ()


def suggest(grids: Sequence[Grid], seed: int) -> list[tuple[int, int]]:
    """Pairs of a grid's place and a variant's, the grids taking turns. A grid begins with its first variant."""
    space, starts = Space.of([each.params for each in grids]), np.cumsum([0, *(len(each.params) for each in grids)])
    tried = {int(starts[at]) + row: each for at, grid in enumerate(grids) for row, each in grid.tried.items()}
    seen = {row: each for row, each in sorted(tried.items()) if each}
    process, speed, to_beat = _speed(space, seen)
    appeal = (_chance_to_fit(space, seen) * _chance_of_room(space, seen)) ** _CAUTION
    if sum(bool(each.speed) for each in seen.values()) < 2:
        # There is nothing to go by but variety. NumPy promises that this generator's stream never changes.
        appeal *= np.exp(np.random.RandomState([seed, len(tried)]).normal(0, 0.3, len(appeal)))
        for row in _thinned([*seen], _MOST_FITTED):
            speed.expect(row)
    appeal[[starts[at] + row for at, grid in enumerate(grids) for row in grid.near]] *= _NEAR_FIRST
    is_open, chosen = np.ones(len(appeal), bool), []
    is_open[[*tried]] = False
    for turn in range(max(each.wanted for each in grids)):
        for at, grid in enumerate(grids):
            own = slice(starts[at], starts[at + 1])
            if turn >= grid.wanted or not is_open[own].any():
                continue
            spread = np.sqrt(speed.variance[own] + process.noise / 100)
            lead = (speed.mean[own] - to_beat[at]) / spread
            gain = spread * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / math.sqrt(2 * math.pi))
            preferred = [each for each in grid.among if is_open[starts[at] + each]]
            rows = np.array(preferred) if preferred else np.flatnonzero(is_open[own])
            row = 0 if is_open[own].all() else int(rows[(gain * appeal[own])[rows].argmax()])
            is_open[starts[at] + row] = False
            speed.expect(starts[at] + row)
            chosen.append((at, row))
    return chosen


def worth_a_try(grid: Grid) -> int | None:
    """The most promising of `grid.among` that is likely to fit. None if there is no such variant."""
    space, seen = Space.of([grid.params]), {row: each for row, each in sorted(grid.tried.items()) if each}
    chances = _chance_to_fit(space, seen) * _chance_of_room(space, seen)
    likely = [row for row in grid.among if chances[row] >= _LIKELY]
    return suggest([replace(grid, wanted=1, among=likely)], 0)[0][1] if likely else None


def _speed(space: Space, seen: Mapping[int, Seen]) -> tuple[Process, Posterior, Array]:
    """The model of speed as a part of its case's best, and for each case what is to be beaten."""
    process, cases = Process.of(space, *_SPEED), space.case.max() + 1
    rows = np.array([row for row, each in seen.items() if each.speed], int)
    if len(rows) < 2:
        return process, Posterior(process, rows[:0], np.empty(0), np.empty(0)), np.zeros(cases)
    speeds, fastest = np.array([seen[row].speed for row in rows], float), np.zeros(cases)
    np.maximum.at(fastest, space.case[rows], speeds)
    shares = speeds / fastest[space.case[rows]]
    values = (shares - shares.mean()) / max(shares.std(), 0.02)
    # A slow variant need not be modelled closely, and may have been slow by accident.
    noisiness = 1 + (values.max() - values) ** 2
    few, held = (_best_and_some(values, most) for most in (_MOST_FITTED, _MOST_HELD))
    process = process.fitted(rows[few], values[few], noisiness[few])
    posterior = Posterior(process, rows[held], values[held], process.noise * noisiness[held])
    # In a case where nothing has fitted yet, anything that does is a gain.
    to_beat, fits = np.full(cases, posterior.mean.min() - 2), np.array([seen[row].fits for row in rows])
    np.maximum.at(to_beat, space.case[rows[fits]], values[fits])
    return process, posterior, to_beat


def _chance_to_fit(space: Space, seen: Mapping[int, Seen]) -> Array:
    """A Gaussian process classifier, by Laplace's approximation."""
    if all(each.fits for each in seen.values()):
        return np.ones(len(space.case))
    process, rows = Process.of(space, *_FIT), _thinned([*seen], _MOST_HELD)
    fits, covariance = np.array([seen[row].fits for row in rows]), process.covariance(rows, rows)
    odds = np.zeros(len(rows))
    for _ in range(15):
        chance = expit(odds)
        noises = 1 / (chance * (1 - chance) + 1e-6)
        working = odds + (fits - chance) * noises
        odds = covariance @ np.linalg.solve(covariance + np.diag(noises), working)
    found = Posterior(process, rows, working, noises)
    return np.asarray(expit(found.mean / np.sqrt(1 + math.pi / 8 * found.variance)))


def _chance_of_room(space: Space, seen: Mapping[int, Seen]) -> Array:
    """Once a variant has run out of memory: the chance of needing little more than the fullest that did not."""
    known = {row: each.memory for row, each in seen.items() if each.memory}
    used = [each for each in known.values() if math.isfinite(each)]
    if not 2 < len(used) < len(known):
        return np.ones(len(space.case))
    rows = _thinned([*known], _MOST_HELD)
    fullness = np.array([known[row] for row in rows]) / max(used)
    # One that ran out is taken to have needed about 1.3 times as much, with a wide margin of error.
    noises = np.where(np.isfinite(fullness), 0.005, 0.3)
    found = Posterior(Process.of(space, *_MEMORY), rows, np.log(np.minimum(fullness, 1.3)), noises)
    return np.asarray(ndtr((0.1 - found.mean) / np.sqrt(found.variance + 0.02)) ** (1 / _CAUTION))


def _best_and_some(values: Array, most: int) -> Indices:
    order = np.argsort(-values, kind="stable")
    return np.concatenate([order[: most // 2], _thinned(order[most // 2 :].tolist(), most // 2)])


def _thinned(rows: Sequence[int], most: int) -> Indices:
    return np.array([rows[round(at)] for at in np.linspace(0, len(rows) - 1, min(len(rows), most))], int)
