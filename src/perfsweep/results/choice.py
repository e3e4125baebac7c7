"""The variant to use in a case, and the sentence that says why."""

import statistics
from collections.abc import Iterator, Sequence
from itertools import takewhile

from perfsweep.results.advice import Advice
from perfsweep.results.caveats import MEAN_DISAGREES
from perfsweep.results.model import Choice, Gain
from perfsweep.results.screening import Searched
from perfsweep.results.side_metrics import trade_offs
from perfsweep.stats.compare import Comparison, Verdict
from perfsweep.wording import count, listed, percent, quantity

_MOST_NAMED = 2


def choose(whole: Advice) -> Choice:
    advice, searched = whole.among_the_rest or whole, whole.searched
    sound = [name for name in advice.feasible if advice.sides[name].measured and name not in advice.ruled_out]
    baseline = next(iter(advice.feasible), "")
    why = {name: "has no data" for name in whole.feasible if not whole.sides[name].measured}
    why |= {name: words for name, words in (whole.ruled_out | advice.ruled_out).items() if name not in sound}
    # A baseline that was never measured, through no fault of its own, may be the fastest of all.
    if baseline not in sound:
        told = _passed_over(whole, why, None) if whole.ruled_out or any(row.value for row in whole.rows) else []
        nothing = f"no variant has run a full block ({_tried(searched)})" if searched else "nothing was measured"
        return Choice(whole.case, None, [], f"No choice: {'; '.join(told) or nothing}.")
    if len(whole.params) == 1 and not searched:
        rows, metric = whole.sides[baseline].measured, whole.metric
        value = quantity(statistics.geometric_mean(row.value or 0 for row in rows), metric.unit)
        reason = f"The {metric.words} of the only variant, {baseline}, is {value} in {count(len(rows), 'trial')}."
        asides = "".join(f" But {each.aside}." for each in whole.about_limits(baseline))
        return Choice(whole.case, baseline, [], reason + asides)
    places = {name: at for at, name in enumerate(advice.contest.ranking)}
    sound.sort(key=lambda name: places.get(name, len(places)))
    winners = [name for name in sound if name != baseline and _comparison(advice, name).verdict == Verdict.FASTER]
    # Of two that are both faster, stalls may make the one with the better median the dearer.
    stalling = [
        name for name in winners if advice.by_mean and advice.by_mean.first_to_beat(name, [*{*winners} - {name}])
    ]
    pick = next((name for name in winners if name not in stalling), baseline)
    if searched and pick == baseline != searched.baseline:
        pick = next(name for name in sound if name == baseline or (_is_ahead(advice, name) and name not in stalling))
    tied = [name for name in sound if name not in (pick, *stalling) and _is_tied(advice, name, pick)]
    verb = "Keep" if pick == (searched.baseline if searched else next(iter(whole.params))) else "Use"
    if pick != baseline:
        lead = f", which {_claim(advice, pick, baseline)}" if pick in winners else ""
        clauses = (
            [f"but its {', and its '.join(costs)}"]
            if (costs := trade_offs(advice.comparisons[pick], advice.declared))
            else []
        )
        clauses += dict.fromkeys(each.aside for each in advice.caveats[pick] if each.aside)
        clauses += [f"{listed(tied)} cannot be told from it"] * bool(tied)
        dearer = [*takewhile(lambda name: name != pick, winners)]
        clauses += [f"{listed(dearer)} would cost more, because of stalls"] * bool(dearer)
    else:
        is_measured = advice is not whole and len(sound) == 1 and _comparison(whole, pick).interval_pct
        lead = f", which {_claim(whole, pick, whole.feasible[0])}" if is_measured else ""
        clauses = _about_rivals(advice, [name for name in sound if name != pick])
        clauses += [each.aside for each in advice.about_limits(pick)]
    best = ""
    if searched:
        ahead = [name for name in takewhile(lambda name: name != pick, searched.ranking) if name not in whole.params]
        ahead = ahead if pick in searched.ranking and any(name in why for name in whole.params) else []
        best = (
            f", the best {'of its leaders' if ahead else 'that was tried'} ({_tried(searched)}{' tried' * bool(ahead)})"
        )
        clauses += [f"{listed(ahead)} screened faster, but had no full blocks"] * bool(ahead)
    rest = "; ".join([*clauses, *_passed_over(whole, why, pick)])
    return Choice(whole.case, pick, tied, f"{verb} {pick}{best}{lead}{rest and ('; ' if lead else ': ')}{rest}.")


def gains(cases: Sequence[Advice], choices: Sequence[Choice]) -> Iterator[Gain]:
    for whole, choice in zip(cases, choices, strict=True):
        for advice in (whole.among_the_rest or whole, whole):
            if choice.variant and choice.variant != advice.feasible[0]:
                is_against_a_leader = whole.searched and whole.searched.baseline != advice.feasible[0]
                if is_against_a_leader:
                    continue
                if (found := _comparison(advice, choice.variant)).interval_pct:
                    low, high = sorted(-advice.rules.sign * end for end in found.interval_pct)
                    yield Gain(
                        whole.case, advice.feasible[0], -advice.rules.sign * (found.change_pct or 0), (low, high)
                    )
                break


def _tried(searched: Searched) -> str:
    return f"{searched.tried:,} of {searched.of:,}"


def _is_ahead(advice: Advice, name: str) -> bool:
    found = _comparison(advice, name)
    return bool(found.interval_pct) and advice.rules.sign * (found.change_pct or 0) < 0


def _goes_by_mean(advice: Advice, name: str) -> bool:
    return MEAN_DISAGREES in advice.comparisons[name].caveats


def _comparison(advice: Advice, name: str) -> Comparison:
    return (advice.by_mean if advice.by_mean and _goes_by_mean(advice, name) else advice.contest).comparisons[name]


def _is_tied(advice: Advice, name: str, pick: str) -> bool:
    found = [_comparison(advice, each) for each in (name, pick) if each != advice.feasible[0]]
    if not all(each.interval_pct for each in found):
        return False
    if len(found) == 1:
        return found[0].verdict in (Verdict.EQUIVALENT, Verdict.INCONCLUSIVE)
    return not any(each.first_to_beat(name, [pick]) for each in (advice.contest, advice.by_mean) if each)


def _about_rivals(advice: Advice, rivals: Sequence[str]) -> list[str]:
    """Where none of them is shown to be faster than the baseline. They come with the fastest first."""
    if not rivals:
        return []
    nearest = f"{rivals[0]} {_claim(advice, rivals[0], 'it')}"
    if len(rivals) == 1:
        return [nearest]
    if all(_comparison(advice, name).verdict == Verdict.SLOWER for name in rivals):
        return [f"it is the fastest of {len(rivals) + 1}, and even {nearest}"]
    return [f"none of {len(rivals)} others is shown to be faster, and {nearest}"]


def _claim(advice: Advice, name: str, baseline: str) -> str:
    found = _comparison(advice, name)
    size = count(found.n, "paired block") if advice.rules.paired else f"{count(found.n, 'trial')} a side"
    change = percent(abs(found.change_pct or 0))
    if not found.interval_pct:
        way = "slower" if advice.rules.sign * (found.change_pct or 0) > 0 else "faster"
        need = "too few for a verdict" if found.n < advice.rules.fewest else "which all ran in one order"
        return f"seems {change}% {way} in {size}, {need}" if found.change_pct is not None else "never ran beside it"
    if found.verdict in (Verdict.FASTER, Verdict.SLOWER):
        low, high = sorted(map(abs, found.interval_pct))
        claim = (
            f"is {change}% {found.verdict} than {baseline}".removesuffix(" than it")
            + f" ({percent(low)} to {percent(high)})"
        )
    elif found.verdict == Verdict.EQUIVALENT:
        claim = f"is within {advice.rules.margin_pct:.3g}% of {baseline}"
    else:
        claim = f"cannot be told from {baseline}"
    by = ["throughput a GPU"] * advice.per_gpu + ["the mean step"] * _goes_by_mean(advice, name)
    return f"{claim} in {size}" + (f", by {listed(by)}" if by else "")


def _passed_over(advice: Advice, why: dict[str, str], pick: str | None) -> list[str]:
    """First those that a reader would have expected: the baseline, and what seems faster than the choice."""
    ranking = advice.contest.ranking if advice.feasible else []
    ahead = ranking[: ranking.index(pick)] if pick in ranking else []
    names = list(dict.fromkeys(name for name in (next(iter(advice.params)), *ahead, *why) if name in why))
    named = names if len(names) <= _MOST_NAMED + 1 else names[:_MOST_NAMED]
    more = [f"{len(names) - len(named):,} more cannot be chosen"] * (len(named) < len(names))
    return [*(f"{name} {_seeming(advice, name)}{why[name]}" for name in named), *more]


def _seeming(advice: Advice, name: str) -> str:
    found = advice.comparisons.get(name)
    return (
        f"seems {percent(abs(found.change_pct or 0))}% faster, but "
        if found and found.verdict == Verdict.FASTER
        else ""
    )
