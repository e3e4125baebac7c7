"""Did the variant train as well as the baseline?"""

from collections.abc import Iterator

from perfsweep.judge.caveats import Caveat, Side
from perfsweep.measure.observation import BATCH, LENGTH
from perfsweep.stats import loss

#: fp16 skips a step now and then, to try a larger loss scale.
_MOST_SKIPPED = 0.05


def about_training(baseline: Side, variant: Side, tolerance_pct: float) -> Iterator[Caveat]:
    faults = [*_about_skipping(baseline, variant), *_about_skipping(variant, baseline), *_lost_loss(baseline, variant)]
    yield from faults or _about_loss(baseline, variant, tolerance_pct / 100)


def _about_skipping(side: Side, other: Side) -> Iterator[Caveat]:
    own, theirs = (max(row.skipped for row in each.measured) for each in (side, other))
    if own > min(0.5, theirs + _MOST_SKIPPED):
        words = f"skipped {own:.0%} of its steps"
        sentence = f"{side.name} {words}. A skipped step trains nothing, and is quicker. Look for an overflow."
        yield Caveat(sentence, "not_training", {side.name: words}, about=side.name)


def _lost_loss(baseline: Side, variant: Side) -> Iterator[Caveat]:
    """How far a trial printed its loss is held against how far it ran."""
    if not all(row.losses for row in baseline.measured):
        return
    usual = baseline.measured[0]
    if not all(row.losses for row in variant.measured):
        words = "prints no loss"
    else:
        reaches = [
            min(row.losses[-1][0] / (row.last_step or 1) for row in side.measured) for side in (baseline, variant)
        ]
        # A loss that is printed seldom may stop short of the end by its interval.
        every = max(row.losses[-1][0] / len(row.losses) / (row.last_step or 1) for row in variant.measured)
        is_like = usual.last_step and usual.log_format == variant.measured[0].log_format
        if not is_like or reaches[1] + every >= 0.9 * min(1, reaches[0]):
            return
        words = "stops printing its loss"
    sentence = f"{variant.name} {words}, unlike {baseline.name}, so nothing shows that it trains."
    yield Caveat(sentence, "not_training", {variant.name: words}, about=variant.name)


def _about_loss(baseline: Side, variant: Side, tolerance: float) -> Iterator[Caveat]:
    theirs, ours = (
        [{int(at): each for at, each in row.losses} for row in side.measured if row.losses]
        for side in (baseline, variant)
    )
    if not (theirs and ours):
        return
    sizes = [side.measured[0].sizes for side in (baseline, variant)]
    ratios = [sizes[1][name] / sizes[0][name] for name in {BATCH, LENGTH}.intersection(*sizes)]
    have_met = set.intersection(*(set(curve) for curve in (*theirs, *ours)))
    if have_met and all(ratio == 1 for ratio in ratios):
        off = loss.departure(theirs, ours, tolerance)
    else:
        off = loss.far_behind(theirs, ours, tolerance, min([1, *ratios]))
    if off:
        yield Caveat(
            f"Its loss leaves the baseline's: {off.variant:.4g} against {off.baseline:.4g} from step {off.step} on. "
            "Check that it trains rightly. `loss_tolerance` sets how far it may be off.",
            "loss_differs",
            {variant.name: "has a loss that leaves the baseline's"},
            about=variant.name,
        )
