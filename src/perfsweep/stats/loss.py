"""Does a variant train as the baseline does? One that is faster and trains wrongly is no win."""

import statistics
from collections.abc import Mapping, Sequence

#: Megatron-Bridge's own tests allow a final loss this far from the golden one.
TOLERANCE = 0.05

Curve = Mapping[int, float]


def departure(baseline: Sequence[Curve], variant: Sequence[Curve]) -> tuple[int, float, float] | None:
    """The step at which the variant's mean curve is furthest off, and the two losses there. None when it keeps close.

    The first fifth is left out, and so is what the baseline's own trials differ by. A single spike is no departure.
    """
    if not baseline or not variant:
        return None
    steps = sorted(set.intersection(*(set(curve) for curve in (*baseline, *variant))))
    steps = steps[len(steps) // 5 :]
    off = []
    for step in steps:
        theirs, ours = [curve[step] for curve in baseline], statistics.fmean(curve[step] for curve in variant)
        mean = statistics.fmean(theirs)
        # Below a loss of 1, as on mock data that has been learnt by heart, the tolerance stops shrinking.
        if abs(ours - mean) > TOLERANCE * max(abs(mean), 1) + max(theirs) - min(theirs):
            off.append((step, mean, ours))
    ends_off = steps and {step for step, _, _ in off} >= set(steps[-2:])
    if ends_off or len(off) > max(1, len(steps) / 10):
        return max(off, key=lambda each: abs(each[2] - each[1]))
    return None
