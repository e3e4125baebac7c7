"""The variant to use in a case, and the sentence that says why."""

import statistics
from collections.abc import Iterator, Sequence
from itertools import takewhile

from perfsweep.judge.advice import Advice
from perfsweep.judge.caveats import MEAN_DISAGREES
from perfsweep.judge.model import Choice, Gain
from perfsweep.judge.screening import Searched
from perfsweep.judge.side_metrics import trade_offs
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
        return _no_choice(whole, why)
    if len(whole.params) == 1 and not searched:
        return _the_only_one(whole, baseline)
    places = {name: at for at, name in enumerate(advice.contest.ranking)}
    sound.sort(key=lambda name: places.get(name, len(places)))
    winners = [name for name in sound if name != baseline and advice.findings[name].verdict == Verdict.FASTER]
    # Of two that are both faster, stalls may make the one with the better median the dearer.
    stalling = [
        name for name in winners if advice.by_mean and advice.by_mean.first_to_beat(name, [*{*winners} - {name}])
    ]
    pick = next((name for name in winners if name not in stalling), baseline)
    if searched and pick == baseline != searched.baseline:
        pick = next(name for name in sound if name == baseline or (_is_ahead(advice, name) and name not in stalling))
    # So may a rival that was never measured, and nothing is shown of a baseline that beat no one.
    unmeasured = [name for name in why if name not in whole.ruled_out and not whole.sides[name].measured]
    if pick == baseline and unmeasured and not searched:
        return _no_choice(whole, why)
    tied = [name for name in sound if name not in (pick, *stalling) and _is_tied(advice, name, pick)]
    if pick != baseline:
        lead = f", which {_claim(advice, pick, baseline)}" if pick in winners else ""
        clauses = _about_the_winner(advice, pick, tied, [*takewhile(lambda name: name != pick, winners)])
    else:
        is_measured = advice is not whole and len(sound) == 1 and _comparison(whole, pick).interval_pct
        lead = f", which {_claim(whole, pick, whole.feasible[0])}" if is_measured else ""
        clauses = _about_rivals(advice, [name for name in sound if name != pick])
        clauses += [each.aside for each in advice.about_limits(pick)]
    reason = f"{'Keep' if pick == whole.baseline else 'Use'} {pick}"
    if searched:
        ahead = [name for name in takewhile(lambda name: name != pick, searched.ranking) if name not in whole.params]
        if ahead and pick in searched.ranking and any(name in why for name in whole.params):
            reason += f", the best of its leaders ({_tried(searched)} tried)"
            clauses.append(f"{listed(ahead)} screened faster, but had no full blocks")
        else:
            reason += f", the best that was tried ({_tried(searched)})"
    reason += lead
    if rest := "; ".join([*clauses, *_passed_over(whole, why, pick)]):
        reason += f"; {rest}" if lead else f": {rest}"
    return Choice(whole.case, pick, tied, f"{reason}.", pick == whole.baseline)


def _no_choice(advice: Advice, why: dict[str, str]) -> Choice:
    if advice.ruled_out or any(row.value for row in advice.rows):
        told = "; ".join(_passed_over(advice, why, None))
    elif advice.searched:
        told = f"no variant has run a full block ({_tried(advice.searched)})"
    else:
        told = "nothing was measured"
    return Choice(advice.case, None, [], f"No choice: {told}.")


def _the_only_one(advice: Advice, name: str) -> Choice:
    rows, metric = advice.sides[name].measured, advice.metric
    value = quantity(statistics.geometric_mean(row.value or 0 for row in rows), metric.unit)
    reason = f"The {metric.words} of the only variant, {name}, is {value} in {count(len(rows), 'trial')}."
    asides = "".join(f" But {each.aside}." for each in advice.about_limits(name))
    return Choice(advice.case, name, [], reason + asides, name == advice.baseline)


def _about_the_winner(advice: Advice, pick: str, tied: Sequence[str], dearer: Sequence[str]) -> list[str]:
    clauses = []
    if costs := trade_offs(advice.comparisons[pick], advice.declared):
        clauses.append(f"but its {', and its '.join(costs)}")
    clauses += dict.fromkeys(each.aside for each in advice.caveats[pick] if each.aside)
    if tied:
        clauses.append(f"{listed(tied)} cannot be told from it")
    if dearer:
        clauses.append(f"{listed(dearer)} would cost more, because of stalls")
    return clauses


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
    return MEAN_DISAGREES in advice.findings[name].codes


def _comparison(advice: Advice, name: str) -> Comparison:
    return advice.findings[name].paid if _goes_by_mean(advice, name) else advice.findings[name].usual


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
    way = "slower" if advice.rules.sign * (found.change_pct or 0) > 0 else "faster"
    if found.change_pct is None:
        return "never ran beside it"
    if not found.interval_pct:
        need = "too few for a verdict" if found.n < advice.rules.fewest else "which all ran in one order"
        return f"seems {change}% {way} in {size}, {need}"
    margin, (low, high) = f"{advice.rules.margin_pct:.3g}%", found.interval_pct
    if low > 0 or high < 0:
        than = "" if baseline == "it" else f" than {baseline}"
        claim = f"is {change}% {way}{than} ({' to '.join(map(percent, sorted(map(abs, (low, high)))))}) in {size}"
    elif found.verdict == Verdict.EQUIVALENT:
        claim = f"is within {margin} of {baseline} in {size}"
    else:
        claim = f"cannot be told from {baseline} in {size}"
    by = ["throughput a GPU"] if advice.per_gpu else []
    if _goes_by_mean(advice, name):
        by.append("the mean step")
    if by:
        claim += f", by {listed(by)}"
    if found.verdict == Verdict.EQUIVALENT and (low > 0 or high < 0):
        claim += f", which is under the margin of {margin}"
    return claim


def _passed_over(advice: Advice, why: dict[str, str], pick: str | None) -> list[str]:
    """First those that a reader would have expected: the baseline, and what seems faster than the choice."""
    ranking = advice.contest.ranking if advice.feasible else []
    ahead = ranking[: ranking.index(pick)] if pick in ranking else []
    names = list(dict.fromkeys(name for name in (next(iter(advice.params)), *ahead, *why) if name in why))
    named = names if len(names) <= _MOST_NAMED + 1 else names[:_MOST_NAMED]
    told = [f"{name} {_seeming(advice, name)}{why[name]}" for name in named]
    if len(named) < len(names):
        told.append(f"{len(names) - len(named):,} more cannot be chosen")
    return told


def _seeming(advice: Advice, name: str) -> str:
    found = advice.comparisons.get(name)
    return (
        f"seems {percent(abs(found.change_pct or 0))}% faster, but "
        if found and found.verdict == Verdict.FASTER
        else ""
    )
