"""Is a variant faster than the baseline? The sample is the trial, never the step, and the scale is logarithmic."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

CONFIDENCE = 0.95
FEWEST_TRIALS = 3


class Verdict(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    EQUIVALENT = "equivalent"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Comparison:
    n: int
    change_pct: float | None
    interval_pct: tuple[float, float] | None
    verdict: Verdict
    warnings: tuple[str, ...] = ()


def compare(
    baseline: Mapping[int, float],
    variant: Mapping[int, float],
    *,
    paired: bool,
    margin_pct: float = 1.0,
    higher_is_better: bool = False,
    chances: int = 1,
) -> Comparison:
    """Compare positive values, each keyed by its block: by a paired t interval, or unpaired by Welch's.

    `chances` counts the intervals that must all hold together: the variants compared times the looks taken.
    Each gets an equal share of the 5% (Bonferroni).
    """
    if paired:
        samples = [[math.log(variant[block] / baseline[block]) for block in baseline if block in variant]]
    else:
        samples = [
            [math.log(value) for value in variant.values()],
            [-math.log(value) for value in baseline.values()],
        ]
    n = min(map(len, samples))
    effect = sum(map(statistics.fmean, samples)) if n else None
    if effect is None or n < FEWEST_TRIALS:
        unit = "pairs" if paired else "trials a side"
        warning = f"Too few {unit} for a verdict: {n}, where {FEWEST_TRIALS} are needed."
        return Comparison(n, None if effect is None else _percent(effect), None, Verdict.INCONCLUSIVE, (warning,))
    half_width = _half_width(samples, (1 - CONFIDENCE) / chances)
    low, high = _percent(effect - half_width), _percent(effect + half_width)
    warnings = []
    if half_width < 1e-12:
        warnings.append(
            "Every repeat gave the same figure, so the interval has no width. The log may round too coarsely."
        )
    if -margin_pct <= low and high <= margin_pct:
        verdict = Verdict.EQUIVALENT
    elif low > 0 or high < 0:
        verdict = Verdict.FASTER if (low > 0) == higher_is_better else Verdict.SLOWER
        if min(abs(low), abs(high)) < margin_pct:
            warnings.append(f"The difference is real, but may be smaller than the margin of {margin_pct:g}%.")
    else:
        verdict = Verdict.INCONCLUSIVE
    return Comparison(n, _percent(effect), (low, high), verdict, tuple(warnings))


def _half_width(samples: list[list[float]], alpha: float) -> float:
    """Of the interval for the sum of the samples' means. With one sample, Welch's degrees of freedom are n - 1."""
    from scipy.special import stdtrit  # Slow to import, and most commands never need it.

    variances = [statistics.variance(sample) / len(sample) for sample in samples]
    if (total := sum(variances)) < 1e-26:
        return 0.0
    freedom = 1 / sum((each / total) ** 2 / (len(sample) - 1) for each, sample in zip(variances, samples, strict=True))
    return float(stdtrit(freedom, 1 - alpha / 2)) * math.sqrt(total)


def _percent(log_ratio: float) -> float:
    return 100 * math.expm1(min(log_ratio, 500))
