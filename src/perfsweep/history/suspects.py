"""Compares a recorded run with earlier nights, to find the suspected changes that need a rerun."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from perfsweep.judge.case import CaseTrials
from perfsweep.plan.series import watched_metrics
from perfsweep.stats import night
from perfsweep.stats.compare import FEWEST_TRIALS, Contest, Verdict
from perfsweep.stats.night import Expectation, Finding, Judgement
from perfsweep.store.tables import Run

#: The blocks that run a case's suspects again.
RERUNS = FEWEST_TRIALS
OPPOSITE = {Verdict.FASTER: Verdict.SLOWER, Verdict.SLOWER: Verdict.FASTER}


@dataclass(frozen=True)
class Check:
    """Of one variant."""

    nights: int
    expected: Expectation | None
    #: None without a value.
    judgement: Judgement | None
    #: When its verdict is the opposite of what it used to be: a suspect, cleared, or a step.
    flip: Finding | None

    @property
    def is_suspect(self) -> bool:
        return Finding.SUSPECT in (self.flip, self.judgement and self.judgement.finding)


def can_have_any(run: Run) -> bool:
    cases = (run.history or {}).get("series", {}).values()
    return any(each["expected"] or each["verdict"] for case in cases for each in case.values())


def check(run: Run, first: CaseTrials, again: CaseTrials | None = None) -> dict[str, Check]:
    checks, recalled = {}, (run.history or {}).get("series", {}).get(first.case.label, {})
    for name in first.case.variants:
        past = recalled.get(name, {})
        alike = past.get("metric") == first.advice.variant(name).metric
        values, reruns = (each.values(name).values() if each else () for each in (first, again))
        flip = None
        if name in first.feasible[1:] and past.get("verdict") and past["baseline"] == first.baseline:
            flip = _flip(name, OPPOSITE[past["verdict"]], first, again)
        checks[name] = _judged(past if alike else past | {"expected": None}, values, reruns, flip)
    return checks


def check_metrics(run: Run, first: CaseTrials, again: CaseTrials | None = None) -> dict[tuple[str, str], Check]:
    """Of the metrics beside the measure, by the variant and the metric."""
    checks, recalled = {}, (run.history or {}).get("series", {}).get(first.case.label, {})
    for name in first.case.variants:
        for metric in watched_metrics(first.plan):
            past = recalled.get(name, {}).get("metrics", {}).get(metric, {})
            values, reruns = (each.values_of(name, metric) if each else () for each in (first, again))
            checks[name, metric] = _judged(past, values, reruns)
    return checks


def to_run_again(run: Run, first: CaseTrials) -> list[str]:
    checks = check(run, first)
    also = [first.baseline] if any(each.flip for each in checks.values()) else []
    also += [name for (name, _), each in check_metrics(run, first).items() if each.is_suspect]
    return [name for name, each in checks.items() if each.is_suspect or name in also]


def _judged(
    past: Mapping[str, Any], values: Collection[float], reruns: Collection[float], flip: Finding | None = None
) -> Check:
    expected = Expectation(**past["expected"]) if past.get("expected") else None
    again = [*map(math.log, reruns)] if len(reruns) > 1 else []
    judgement = night.judge(expected, [*map(math.log, values)], again) if values else None
    return Check(past.get("nights", 0), expected, judgement, flip)


def _flip(name: str, opposite: Verdict, first: CaseTrials, again: CaseTrials | None) -> Finding | None:
    if first.advice.comparisons[name].verdict != opposite:
        return None
    pair = [first.feasible[0], name]
    if not again or not all(map(again.counted, pair)) or again.infeasible:
        return Finding.SUSPECT
    # One look, and one-sided: the direction was named before these blocks were run.
    rules = replace(again.advice.rules, margin_pct=0, looks=(RERUNS, RERUNS), known=None, alpha=0.1)
    found = Contest([each for each in again.advice.contest.readings if each.variant in pair], pair, rules).comparisons[
        name
    ]
    if found.verdict == opposite:
        return Finding.STEP
    leans_so = (rules.sign * (found.change_pct or 0) > 0) == (opposite == Verdict.SLOWER)
    return Finding.SUSPECT if leans_so else Finding.CLEARED
