"""What a run takes from the history as it begins. It is stored with the run, so that a resumed one decides alike."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

from perfsweep.history.suspects import OPPOSITE
from perfsweep.plan.plan import Plan
from perfsweep.plan.series import metric_series_id, series_ids, watched_metrics
from perfsweep.stats import night, noise
from perfsweep.stats.compare import FEWEST_TRIALS
from perfsweep.stats.night import Finding, Night
from perfsweep.store import history
from perfsweep.store.database import Store
from perfsweep.store.tables import Run


def recall(store: Store, plan: Plan, run: Run) -> dict[str, Any]:
    """Returns `noise`, each case's earlier noise if `repeats.min` is below 3, and `series` for a recorded run."""
    wants_noise = plan.sweep.repeats.min < FEWEST_TRIALS and plan.sweep.repeats.max > 1
    if not (wants_noise or run.recorded):
        return {}
    with store.session() as session:
        found = history.earlier(session, plan, run.created_at)
    ids, recalled = series_ids(plan), dict[str, Any](noise={})
    for case in plan.cases:
        own = {name: found[ids[case.label, name]] for name in case.variants}
        # Earlier noise is used only if every variant has some on record: a new variant may be noisier.
        noises = [
            [(each.noise_pct, each.noise_freedom) for each in rows if each.noise_freedom] for rows in own.values()
        ]
        known = [each for each in map(noise.known_from, noises) if each]
        if wants_noise and len(known) == len(own):
            recalled["noise"][case.label] = asdict(max(known, key=lambda each: each.variance))
        if run.recorded:
            of_measure, of_metric = night.shares(len(watched := watched_metrics(plan)))
            of_case = {name: _of_series(usable(rows), plan.sweep.margin, of_measure) for name, rows in own.items()}
            for name, variant in case.variants.items():
                points = {each: usable(found[metric_series_id(plan, case, variant, each)]) for each in watched}
                of_case[name]["metrics"] = {
                    each: _of_series(points[each], plan.sweep.margin, of_metric) for each in watched
                }
            recalled.setdefault("series", {})[case.label] = of_case
    return recalled


def usable(points: Sequence[history.PointRow]) -> list[history.PointRow]:
    """The recorded nights that have a value, except those with a suspected change that no rerun settled."""
    return [each for each in points if each.recorded and each.value and each.finding != Finding.SUSPECT]


def as_nights(points: Sequence[history.PointRow]) -> list[Night]:
    return [Night(math.log(each.value), each.variance, each.starts_level) for each in points]


def _of_series(nights: Sequence[history.PointRow], margin_pct: float, share: float) -> dict[str, Any]:
    expected = night.expect(as_nights(nights), margin_pct, share)
    compared = [each for each in nights[-night.MOST_NIGHTS :] if each.verdict]
    compared = [each for each in compared if each.baseline == compared[-1].baseline]
    return {
        "nights": len(nights),
        "metric": nights[-1].metric if nights else None,
        "expected": expected and asdict(expected),
        "baseline": compared[-1].baseline if compared else None,
        "verdict": _usual_verdict(compared),
    }


def _usual_verdict(nights: Sequence[history.PointRow]) -> str | None:
    """The latest `faster` or `slower` that was confirmed or seen twice in a row. Under 3 nights, once is enough."""
    for later, before in pairwise([*reversed(nights), None]):
        held = later and (later.flipped or len(nights) < 3 or (before and before.verdict == later.verdict))
        if later and held and later.verdict in OPPOSITE:
            return str(later.verdict)
    return None
