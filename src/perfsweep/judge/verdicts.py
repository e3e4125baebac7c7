"""The answers for all cases as results, alike for a run and for `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from perfsweep.judge.advice import Advice
from perfsweep.judge.choice import choose, gains
from perfsweep.judge.curves import curves
from perfsweep.judge.model import AxisResult, NoiseResult, Ranking
from perfsweep.stats import axes, nodes, noise


def answers(cases: Sequence[Advice], params: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
    """The fields of Results that follow from the advice alone. `params` are each variant's own."""
    judged, drawn = [part for each in cases for part in each.judged], [one for each in cases for one in curves(each)]
    choices = [*map(choose, judged)]
    for at, choice in enumerate(choices):
        if crossing := [each for each in drawn if each.case == choice.case and each.crossovers]:
            told = " ".join(f"{each.name}: {each.summary}" for each in crossing[:3])
            choices[at] = replace(
                choice, reason=f"{choice.reason} But that is an average over sizes that disagree. {told}"
            )
    return {
        "variants": [each.variant(name) for each in judged for name in each.params],
        "comparisons": [comparison for each in judged for comparison in each.comparisons.values()],
        "choices": choices,
        "gains": [*gains(judged, choices)],
        "curves": drawn,
        "rankings": rankings(judged),
        "axes": axis_effects(judged, params),
        "slow_nodes": slow_nodes(cases),
    }


def rankings(cases: Sequence[Advice]) -> list[Ranking]:
    return [
        Ranking(
            each.case, each.contest.ranking, [name for name in each.contest.ranking if name not in each.contest.beaten]
        )
        for each in cases
        if any(comparison.interval_pct for comparison in each.comparisons.values())
    ]


def axis_effects(cases: Sequence[Advice], params: Mapping[str, Mapping[str, str]]) -> list[AxisResult]:
    """Without the variants that cannot be chosen: their figures would pass into the effect with no caveat."""
    return [
        AxisResult(each.case, **asdict(effect))
        for each in cases
        if len(each.feasible) > 3
        for effect in axes.effects(each.contest, params, each.ruled_out)
    ]


def noises(cases: Sequence[Advice], rivals: int = 0) -> list[NoiseResult]:
    """`rivals` is how many variants the real sweep compares with its baseline, when that is not these."""
    return [
        NoiseResult(
            case=each.case,
            trial_pct=found.trial_pct,
            allocation_pct=found.allocation_pct,
            first_slot_pct=found.first_slot_pct,
            freedom=found.freedom,
            smallest_effect_pct=noise.smallest_effect_pct(found, each.rules, rivals or each.contest.rivals),
        )
        for each in cases
        if each.feasible and each.contest.readings and (found := noise.of_contest(each.contest))
    ]


def slow_nodes(cases: Sequence[Advice]) -> list[nodes.SlowNodes]:
    placed = [
        nodes.Placed(
            row.case, row.variant, row.block or 0, row.value, row.nodes, -1 if row.metric.higher_is_better else 1
        )
        for each in cases
        for row in each.rows
        if row.value and row.nodes
    ]
    return nodes.slow_nodes(placed)
