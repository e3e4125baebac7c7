"""Finds the one trial that is far slower than the others say that it should be."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from perfsweep.stats.model import TINY, Blocks, Reading, percent

#: The chance that noise alone has a trial of a case set aside.
_CHANCE = 0.001
_SMALLEST = math.log(1.03)
#: In standard errors: enough to be named.
_SUSPICIOUS = 8
_FEWEST_LEFT = 3


@dataclass(frozen=True)
class Stall:
    reading: Reading
    #: Against what the other trials predict for it.
    change_pct: float
    #: Whether it is surely not noise, and its variant has enough trials without it.
    set_aside: bool
    #: How many more are like it.
    others: int = 0


def find(readings: Sequence[Reading], blocks: Blocks | None, sign: int) -> Stall | None:
    """By the externally studentised residual. `blocks` is None when unpaired; `sign` is 1 where more is slower."""
    logs = defaultdict(list)
    for each in readings:
        logs[each.variant].append(math.log(each.value))
    usual = {name: statistics.median(values) for name, values in logs.items()}
    suspects = []
    for each, excess, t, freedom in _paired(blocks) if blocks else _unpaired(readings, logs):
        # A slow trial and its pair's fast one look alike from inside the block.
        unusual = sign * (math.log(each.value) - usual[each.variant])
        if min(sign * excess, 2 * unusual) >= _SMALLEST and t >= _SUSPICIOUS:
            suspects.append((float(f"{min(t, 1e4):.3g}"), unusual, freedom, excess, each))
    if not suspects:
        return _several(readings, sign, paired=bool(blocks))
    t, _, freedom, excess, each = max(suspects, key=lambda suspect: suspect[:2])
    sure = len(readings) * stdtr(freedom, -t) < _CHANCE and len(logs[each.variant]) > _FEWEST_LEFT
    return Stall(each, percent(excess), bool(sure))


def _several(readings: Sequence[Reading], sign: int, *, paired: bool) -> Stall | None:
    """Two stalls hide each other from that test. They may be the variant's nature, so they are named and they count."""
    if len(readings) < 5 or np.ptp(np.log([each.value for each in readings])) < 3 * _SMALLEST:
        return None
    logs = defaultdict(list)
    for each in readings:
        logs[each.variant].append(sign * math.log(each.value))
    levels = {name: statistics.median(own) for name, own in logs.items()}
    excesses = [(sign * math.log(each.value) - levels[each.variant], each) for each in readings]
    # Against the trial of its block that is least behind its variant's level, which takes out what the nodes add.
    least: dict[int, float] = {}
    if paired:
        for own, each in excesses:
            least[each.block] = min(own, least.get(each.block, math.inf))
    behind = defaultdict(list)
    for own, each in excesses:
        behind[each.variant].append((own - least.get(each.block, 0), each))
    usual = {name: statistics.median(own for own, _ in pairs) for name, pairs in behind.items()}
    slowness = [(own - usual[name], each) for name, pairs in behind.items() for own, each in pairs]
    far = max(3 * _SMALLEST, 2 * _SUSPICIOUS * float(np.quantile([0, *(abs(own) for own, _ in slowness)], 0.6)))
    if len(found := [pair for pair in slowness if pair[0] > far]) < 2:
        return None
    excess, worst = max(found, key=lambda pair: pair[0])
    return Stall(worst, percent(sign * excess), False, len(found) - 1)


def _paired(blocks: Blocks) -> Iterator[tuple[Reading, float, float, int]]:
    """Each trial with its excess, that in standard errors, and their degrees of freedom."""
    if (freedom := blocks.freedom - 1) < 1:
        return
    rooms = 1 - blocks.leverages
    for at in np.flatnonzero((rooms > 1e-6) & (np.abs(blocks.residuals) >= _SMALLEST * rooms)).tolist():
        residual, room = float(blocks.residuals[at]), float(rooms[at])
        others = max(blocks.variance * blocks.freedom - residual**2 / room, TINY**2) / freedom
        yield blocks.readings[at], residual / room, abs(residual) / math.sqrt(others * room), freedom


def _unpaired(readings: Sequence[Reading], logs: dict[str, list[float]]) -> Iterator[tuple[Reading, float, float, int]]:
    sides = {name: (len(own), float(np.mean(own)), float(np.var(own)) * len(own)) for name, own in logs.items()}
    for each in readings:
        n, mean, squares = sides[each.variant]
        if n > 2:
            residual, room = math.log(each.value) - mean, 1 - 1 / n
            others = max(squares - residual**2 / room, TINY**2) / (n - 2)
            yield each, residual / room, abs(residual) / math.sqrt(others * room), n - 2
