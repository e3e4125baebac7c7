"""In a grid of variants, what each parameter does by itself."""

import math
import statistics
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from perfsweep.stats.compare import Contest, Verdict, verdict_of
from perfsweep.stats.model import Estimate, percent


@dataclass(frozen=True)
class AxisEffect:
    """Of one value against the baseline's, averaged over the settings of the other parameters."""

    axis: str
    baseline: str
    value: str
    change_pct: float
    interval_pct: tuple[float, float]
    verdict: Verdict
    #: The least and the most at any one setting of the others. Far apart, they say that the parameters interact.
    range_pct: tuple[float, float]


def effects(
    contest: Contest, params: Mapping[str, Mapping[str, str]], left_out: Collection[str] = ()
) -> list[AxisEffect]:
    """`params` are each variant's. Empty unless they form a grid of two axes or more."""
    ranked = [name for name in contest.variants if name in contest.ranking and name not in left_out]
    by_params = {frozenset(params[name].items()): name for name in ranked}
    base = params[contest.variants[0]]
    pairs: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for axis in base:
        for name in ranked:
            twin = by_params.get(frozenset({**params[name], axis: base[axis]}.items()))
            if twin and twin != name and axis in params[name]:
                pairs.setdefault((axis, params[name][axis]), []).append((name, twin))
    pairs = {key: each for key, each in pairs.items() if len(each) > 1}
    found = []
    for (axis, value), each in pairs.items():
        look = contest.look(*ranked)
        singles = [one for pair in each if (one := look.difference(*pair)) and one.freedom]
        if len(singles) < len(each) or min(look.size(*pair) for pair in each) < contest.rules.fewest:
            continue
        if look.blocks:
            mean = look.blocks.contrast(
                {name: sign / len(each) for pair in each for name, sign in zip(pair, (1, -1), strict=True)}
            )
        else:
            error = math.hypot(*(one.error for one in singles)) / len(each)
            mean = Estimate(statistics.fmean(one.effect for one in singles), error, min(one.freedom for one in singles))
        if mean:
            interval = mean.interval_pct(contest.rules.level(len(pairs), block=look.last_block))
            changes = [percent(one.effect) for one in singles]
            verdict, spread = verdict_of(interval, contest.rules), (min(changes), max(changes))
            found.append(AxisEffect(axis, base[axis], value, percent(mean.effect), interval, verdict, spread))
    return found
