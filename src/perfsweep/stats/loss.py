"""Does a variant train as the baseline does? One that is faster and trains wrongly is no win."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

#: The chance that noise alone parts the curves of two seeds, in each stretch that is looked at.
_CHANCE = 0.002
#: Mock data is learnt by heart. Below this share of the first loss, the tolerance stops shrinking.
_LEARNT = 0.02
#: With another batch, a variant may take this many times longer to reach a loss.
_SLOWEST = 4
#: A trial is astray when it is this many times further from the others than they may be from each other.
_ASTRAY = 4

#: By step, in order.
Curve = Mapping[int, float]


@dataclass(frozen=True)
class Departure:
    """The two sides' usual losses from a step on."""

    step: int
    baseline: float
    variant: float


def departure(baseline: Sequence[Curve], variant: Sequence[Curve], tolerance: float) -> Departure | None:
    """Over the second half of the steps that both have, and over their end. None when the variant keeps close."""
    end = min(max(curve) for curve in (*baseline, *variant))
    steps = min(([step for step in curve if step <= end] or [min(curve)] for curve in (*baseline, *variant)), key=len)
    if any(len(curve) > 1 and min(curve) > min(end, steps[-1]) for curve in (*baseline, *variant)):
        return far_behind(baseline, variant, tolerance, 1)
    # A loss that is printed seldom is that of its step in some programs, and the mean since the line before in others.
    found = None
    for read in (_since_the_last, _at):
        theirs, ours = ([read(curve, steps) for curve in side] for side in (baseline, variant))
        if not (found := _departure(steps, theirs, ours, tolerance)):
            break
    return found


def _at(curve: Curve, steps: Sequence[int]) -> list[float]:
    return [*map(float, np.interp(steps, [*curve], [*curve.values()]))]


def _since_the_last(curve: Curve, steps: Sequence[int]) -> list[float]:
    stretches: list[list[float]] = [[] for _ in steps]
    for step, loss in curve.items():
        if step <= steps[-1]:
            stretches[bisect_left(steps, step)].append(loss)
    return [statistics.fmean(own or [loss]) for own, loss in zip(stretches, _at(curve, steps), strict=True)]


def _departure(
    steps: Sequence[int], baseline: Sequence[list[float]], variant: Sequence[list[float]], tolerance: float
) -> Departure | None:
    """The variant's usual trial must keep close, and each of its trials within twice as far."""
    theirs, usual = ([*map(statistics.median, zip(*side, strict=True))] for side in (baseline, variant))
    for ours, times in ((usual, 1), *((each, 2) for each in variant if each != usual)):
        apart = [own - other for own, other in zip(ours, theirs, strict=True)]
        for start in (len(steps) // 2, max(0, len(steps) - max(3, len(steps) // 20))):
            level = statistics.median(theirs[start:])
            # Where the loss still falls steeply, being a little behind in steps is no departure.
            slope = abs(theirs[-1] - theirs[start]) / max(1, steps[-1] - steps[start])
            allowed = tolerance * max(abs(level), _LEARNT * abs(theirs[0]), slope * (steps[start] - steps[0]))
            if (gap := abs(statistics.median(apart[start:]))) <= times * allowed:
                continue
            by_chance = _by_chance(apart[len(steps) // 5 :], len(steps) - start)
            spread = _spread([statistics.median(each[start:]) for each in baseline], max(allowed, by_chance))
            if gap > times * (max(allowed, by_chance) + spread):
                return Departure(steps[start], level, statistics.median(ours[start:]))
    return None


def _spread(levels: Sequence[float], allowed: float) -> float:
    """Of the baseline's own trials. One that went astray excuses nothing."""
    middle = statistics.median(levels)
    *rest, farthest = sorted(levels, key=lambda level: abs(level - middle))
    if len(rest) > 1 and abs(farthest - middle) > _ASTRAY * (max(rest) - min(rest) + allowed):
        return max(rest) - min(rest)
    return max(levels) - min(levels)


def far_behind(baseline: Sequence[Curve], variant: Sequence[Curve], tolerance: float, pace: float) -> Departure | None:
    """For curves that cannot be laid on each other. `pace` is a step of the variant in steps of the baseline."""
    last, their_last = (min(max(curve) for curve in side) for side in (variant, baseline))
    ours, late = _between(variant, 0.75 * last, last), _between(baseline, 0.75 * their_last, their_last)
    early = _between(baseline, 0, max(last * min(1, pace) / _SLOWEST, *map(min, baseline)))
    own_end, start, end = map(statistics.median, (ours, early, late))
    # A larger batch has a smoother loss.
    size = 1 / (len(variant) / len(ours) + max(1, pace) * len(baseline) / len(early))
    allowed = max(4 * tolerance * abs(start), _by_chance([*variant[0].values()], size))
    own_start = statistics.median(curve[min(curve)] for curve in variant)
    is_stuck = end < start - allowed and own_end > max(start, own_start * (1 - tolerance / 2))
    # In reinforcement learning the loss may rise, and a larger batch is then further up.
    risen = max(0, end - start) * _SLOWEST * max(1, pace)
    if is_stuck or own_end > start + risen + allowed:
        return Departure(math.ceil(0.75 * last), end, own_end)
    return None


def _between(side: Sequence[Curve], first: float, last: float) -> list[float]:
    """Of each trial, at least its nearest loss."""
    found = []
    for curve in side:
        nearest = curve[min(curve, key=lambda step: abs(step - last))]
        found += [loss for step, loss in curve.items() if first <= step <= last] or [nearest]
    return found


def _by_chance(values: Sequence[float], size: float) -> float:
    """How far the median of so many values may be off, when they are as rough as these."""
    noise, freedom = _roughness(values)
    return 1.25 * noise / math.sqrt(size) * float(stdtrit(freedom, 1 - _CHANCE / 2))


def _roughness(values: Sequence[float]) -> tuple[float, float]:
    """The noise of one value and its degrees of freedom. It is taken from second differences, which no trend moves."""
    bends = [abs(one - 2 * two + three) for one, two, three in zip(values, values[1:], values[2:], strict=False)]
    if not bends:
        return 0, 1
    return 1.48 * statistics.median(bends) / math.sqrt(6), max(3, len(bends) / 3)
