"""Does a variant train as the baseline does? One that is faster and trains wrongly is no win."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.special import stdtrit

#: The chance that noise alone parts the curves of two seeds, in each stretch that is looked at.
_CHANCE = 0.002
#: Mock data is learnt by heart. Below this share of the first loss, the tolerance stops shrinking.
_LEARNT = 0.02
#: With another batch, a variant may take this many times longer to reach a loss.
_SLOWEST = 4

Curve = Mapping[int, float]


@dataclass(frozen=True)
class Departure:
    """The two sides' usual losses from a step on."""

    step: int
    baseline: float
    variant: float


def departure(baseline: Sequence[Curve], variant: Sequence[Curve], tolerance: float) -> Departure | None:
    """Over the second half of the steps that both have, and over their end. None when the variant keeps close."""
    steps = sorted(set.intersection(*(set(curve) for curve in (*baseline, *variant))))
    if not steps:
        return None
    theirs, ours = ([statistics.fmean(curve[step] for curve in side) for step in steps] for side in (baseline, variant))
    apart = [own - other for own, other in zip(ours, theirs, strict=True)]
    noise, freedom = _roughness(apart[len(steps) // 5 :])
    for start in (len(steps) // 2, max(0, len(steps) - max(3, len(steps) // 20))):
        level, size = statistics.median(theirs[start:]), len(steps) - start
        # Where the loss still falls steeply, being a little behind in steps is no departure.
        slope = abs(theirs[-1] - theirs[start]) / max(1, steps[-1] - steps[start])
        allowed = tolerance * max(abs(level), _LEARNT * abs(theirs[0]), slope * (steps[start] - steps[0]))
        of_trials = [statistics.median(curve[step] for step in steps[start:]) for curve in baseline]
        by_chance = 1.25 * noise / math.sqrt(size) * float(stdtrit(freedom, 1 - _CHANCE / 2))
        if abs(statistics.median(apart[start:])) > max(allowed, by_chance) + max(of_trials) - min(of_trials):
            return Departure(steps[start], level, statistics.median(ours[start:]))
    return None


def far_behind(baseline: Sequence[Curve], variant: Sequence[Curve], tolerance: float, pace: float) -> Departure | None:
    """For curves that cannot be laid on each other. `pace` is a step of the variant in steps of the baseline."""
    last = min(max(curve) for curve in variant)
    ours = statistics.median(loss for curve in variant for step, loss in curve.items() if step >= 0.75 * last)
    until = last * min(1, pace) / _SLOWEST
    early = [loss for curve in baseline for step, loss in curve.items() if step <= max(until, min(curve))]
    theirs = statistics.median(early)
    has_fallen = min(min(curve.values()) for curve in baseline) < theirs - 4 * tolerance * abs(theirs)
    own_start = statistics.median(curve[min(curve)] for curve in variant)
    is_stuck = has_fallen and ours > max(theirs, own_start * (1 - tolerance / 2))
    if is_stuck or ours > theirs + 4 * tolerance * abs(theirs):
        return Departure(math.ceil(0.75 * last), statistics.median(curve[max(curve)] for curve in baseline), ours)
    return None


def _roughness(values: Sequence[float]) -> tuple[float, float]:
    """The noise of one value and its degrees of freedom. It is taken from second differences, which no trend moves."""
    bends = [abs(one - 2 * two + three) for one, two, three in zip(values, values[1:], values[2:], strict=False)]
    if not bends:
        return 0, 1
    return 1.48 * statistics.median(bends) / math.sqrt(6), max(3, len(bends) / 3)
