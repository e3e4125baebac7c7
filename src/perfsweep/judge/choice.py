"""The variant to use in a case, and the sentences that say why. Each has one finding."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from perfsweep.judge.advice import Advice
from perfsweep.judge.caveats import MEAN_DISAGREES
from perfsweep.judge.model import Choice, Gain
from perfsweep.judge.names import as_sentence
from perfsweep.judge.screening import Searched
from perfsweep.judge.side_metrics import trade_offs
from perfsweep.plan.grid import params_in
from perfsweep.stats.compare import Comparison
from perfsweep.stats.rules import Verdict
from perfsweep.wording import count, listed, percent, quantity

_MOST_NAMED = 2
#: Names that are longer than this together are counted.
_MOST_LETTERS = 80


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
    if searched and pick == baseline and baseline != searched.baseline:
        pick = next(name for name in sound if name == baseline or (_is_ahead(advice, name) and name not in stalling))
    # A search's ablation is of its winner, so that is not given up for one that is no better.
    winner = searched.winner if searched and searched.baseline == baseline else None
    if winner and winner in winners and winner not in stalling and _is_as_good(advice, winner, pick):
        pick = winner
    # A rival that was never measured may be the fastest too, and nothing is shown of a baseline that beat no one.
    unmeasured = [name for name in why if name not in whole.ruled_out and not whole.sides[name].measured]
    if pick == baseline and unmeasured and not searched:
        return _no_choice(whole, why)
    tied = [name for name in sound if name not in (pick, *stalling) and _is_tied(advice, name, pick)]
    grounds = _passed_over(whole, why, pick)
    if pick != baseline:
        lead = f", which {_claim(advice, pick, baseline)}" if pick in winners else ""
        dearer = [name for name in takewhile(lambda name: name != pick, winners) if name in stalling]
        more = _about_the_winner(advice, pick, tied, dearer, whole.shown)
    else:
        is_measured = advice is not whole and len(sound) == 1 and _comparison(whole, pick).interval_pct
        lead = f", which {_claim(whole, pick, whole.feasible[0])}" if is_measured else ""
        grounds = [*_about_rivals(advice, [name for name in sound if name != pick]), *grounds]
        more = _reservations([each.aside for each in advice.about_limits(pick)])
    if grounds and not lead:
        lead = f": {grounds.pop(0)}"
    first = f"{'Keep' if pick == whole.baseline else 'Use'} {pick}"
    if searched:
        ahead = [name for name in takewhile(lambda name: name != pick, searched.ranking) if name not in whole.params]
        if ahead and pick in searched.ranking and any(name in why for name in whole.params):
            first += f", the best of its leaders ({_tried(searched)} tried)"
            more.append(f"{_some(ahead, whole.shown)} screened faster, but had no full blocks")
        else:
            first += f", the best that was tried ({_tried(searched)})"
    reason = " ".join(as_sentence(each, whole.shown) for each in (first + lead, *more, *grounds))
    return Choice(whole.case, pick, tied, reason, pick == whole.baseline)


def _no_choice(advice: Advice, why: dict[str, str]) -> Choice:
    if advice.ruled_out or any(row.value for row in advice.rows):
        first, *more = _passed_over(advice, why, None) or [""]
    elif advice.searched:
        first, more = f"no variant has run a full block ({_tried(advice.searched)})", []
    else:
        first, more = "nothing was measured", []
    return Choice(
        advice.case, None, [], " ".join(as_sentence(each, advice.shown) for each in (f"No choice: {first}", *more))
    )


def _the_only_one(advice: Advice, name: str) -> Choice:
    rows, metric = advice.sides[name].measured, advice.metric
    value = quantity(statistics.geometric_mean(row.value or 0 for row in rows), metric.unit)
    reason = f"The {metric.words} of the only variant, {name}, is {value} in {count(len(rows), 'trial')}."
    asides = "".join(f" But {each.aside}." for each in advice.about_limits(name))
    return Choice(advice.case, name, [], reason + asides, name == advice.baseline)


def _about_the_winner(
    advice: Advice, pick: str, tied: Sequence[str], dearer: Sequence[str], shown: Mapping[str, str]
) -> list[str]:
    costs = [f"its {each}" for each in trade_offs(advice.comparisons[pick], advice.declared)]
    asides = [each.aside for each in advice.caveats[pick] if each.aside]
    if pick == advice.unproven_winner:
        asides.append("it has yet to show that gain when it runs first")
    said = _reservations([*costs, *dict.fromkeys(asides)])
    changes = {name: len(params_in(shown[name])) for name in (pick, *tied) if name in shown}
    simplest = min(changes, key=changes.__getitem__, default=pick)
    if pick in changes and simplest != pick:
        said.append(f"{simplest} has fewer changes, and cannot be told from it")
    elif tied:
        said.append(f"{_some(tied, shown)} cannot be told from it")
    if dearer:
        said.append(f"{_some(dearer, shown)} would cost more, because of stalls")
    return said


def _reservations(clauses: Sequence[str]) -> list[str]:
    return [f"{'Also,' if at else 'But'} {each}" for at, each in enumerate(clauses)]


def _some(names: Sequence[str], shown: Mapping[str, str]) -> str:
    is_short = len(listed([shown.get(name, name) for name in names])) <= _MOST_LETTERS
    return listed(names) if is_short or len(names) == 1 else count(len(names), "other variant")


def gains(cases: Sequence[Advice], choices: Sequence[Choice]) -> Iterator[Gain]:
    return filter(None, map(_gain, cases, choices))


def _gain(whole: Advice, choice: Choice) -> Gain | None:
    """Against the baseline's stand-in, or against the baseline where the stand-in is the choice."""
    for advice in (whole.among_the_rest or whole, whole):
        if not choice.variant or choice.variant == (against := advice.feasible[0]):
            continue
        if whole.searched and whole.searched.baseline != against:
            continue
        if not (found := _comparison(advice, choice.variant)).interval_pct:
            return None
        low, high = sorted(-advice.rules.sign * end for end in found.interval_pct)
        return Gain(whole.case, against, -advice.rules.sign * (found.change_pct or 0), (low, high))
    return None


def _tried(searched: Searched) -> str:
    return f"{searched.tried:,} of {searched.of:,}"


def _is_ahead(advice: Advice, name: str) -> bool:
    found = _comparison(advice, name)
    return bool(found.interval_pct) and advice.rules.sign * (found.change_pct or 0) < 0


def _comparison(advice: Advice, name: str) -> Comparison:
    return advice.findings[name].deciding


def _is_tied(advice: Advice, name: str, pick: str) -> bool:
    found = [_comparison(advice, each) for each in (name, pick) if each != advice.feasible[0]]
    if not all(each.interval_pct for each in found):
        return False
    if len(found) == 1:
        return found[0].verdict in (Verdict.EQUIVALENT, Verdict.INCONCLUSIVE)
    return not any(each.first_to_beat(name, [pick]) for each in (advice.contest, advice.by_mean) if each)


def _is_as_good(advice: Advice, name: str, pick: str) -> bool:
    ours, theirs = (100 + (_comparison(advice, each).change_pct or 0) for each in (name, pick))
    return _is_tied(advice, name, pick) and 100 * abs(ours / theirs - 1) <= advice.rules.margin_pct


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
    if MEAN_DISAGREES in advice.findings[name].codes:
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
    if found and found.verdict == Verdict.FASTER:
        return f"seems {percent(abs(found.change_pct or 0))}% faster, but "
    return ""
