"""Which variants of a case are faster, and which need another block? The sample is the trial, never the step."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from perfsweep.stats import node_sets
from perfsweep.stats.look import Look
from perfsweep.stats.model import TINY, Estimate, Reading, percent
from perfsweep.stats.rules import LaterLook, Rules, Verdict, verdict_of
from perfsweep.wording import count

_MOST_FORESEEN = 200
#: Each extension makes the next one dearer, so it is sized to bring its verdict four times in five.
_SPARE_ERRORS = 0.84


@dataclass(frozen=True)
class Comparison:
    n: int
    change_pct: float | None
    interval_pct: tuple[float, float] | None
    verdict: Verdict
    warnings: tuple[str, ...] = ()
    #: When inconclusive: how many more blocks a verdict would likely take. None when that cannot be said.
    more_blocks: int | None = None
    #: On how many sets of nodes it rests. None where the nodes are not known.
    node_sets: int | None = None


class Contest:
    """`variants` starts with the baseline. `declared` is how many the case began with, if some have dropped out.

    Readings of any other variant only link the blocks.
    """

    def __init__(self, readings: Sequence[Reading], variants: Sequence[str], rules: Rules, declared: int = 0) -> None:
        self.readings, self.variants, self.rules = readings, variants, rules
        self.rivals = max(declared, len(variants)) - 1
        self._last = dict.fromkeys(variants, 0)
        for each in readings:
            self._last[each.variant] = max(self._last.get(each.variant, 0), each.block)
        self._looks: dict[int, Look] = {}

    def between(self, baseline: str, variant: str) -> "Contest":
        """Any two of its variants, by all that its trials say and with intervals as wide as its own."""
        pair = Contest((), [baseline, variant], self.rules, self.rivals + 1)
        pair.readings, pair._last, pair._looks = self.readings, self._last, self._looks
        return pair

    def look(self, *names: str) -> Look:
        """The trials up to these variants' last block, so that others' later blocks cannot change their verdict."""
        until = max(self._last[name] for name in names)
        if until not in self._looks:
            self._looks[until] = Look([each for each in self.readings if each.block <= until], self.rules)
        return self._looks[until]

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        return {name: replace(self._compare(name), node_sets=self._count_sets(name)) for name in self.variants[1:]}

    def _count_sets(self, name: str) -> int | None:
        """Of the side that has fewer."""
        look = self.look(name, self.variants[0])
        return min(node_sets.count_sets(look.nodes(each)) for each in (name, self.variants[0])) or None

    def outlook(self, name: str, undecided: Collection[str], ruled_out: Collection[str] = ()) -> str | None:
        """For an inconclusive variant that has an interval: what more blocks would bring."""
        each = self.comparisons[name]
        if each.verdict != Verdict.INCONCLUSIVE or not each.interval_pct:
            return None
        if name not in undecided:
            better = self.first_to_beat(name, [each for each in self.ranking if each not in (name, *ruled_out)])
            return f"It cannot win, so it needs no more blocks: {better} is faster." if better else None
        unit = "block" if self.rules.paired else "repeat"
        if each.more_blocks:
            return f"A verdict would likely take {count(each.more_blocks, f'more {unit}')}."
        found = self.look(name).difference(name, self.variants[0])
        if found and found.allowance >= self._room(found):
            return f"More {unit}s on the same nodes would bring no verdict. Run it on others, or widen the margin."
        return f"A verdict would likely take over {_MOST_FORESEEN} more {unit}s. A wider margin would bring one sooner."

    @cached_property
    def ranking(self) -> list[str]:
        """The variants that have a figure, the fastest first."""
        changes = {name: each.change_pct for name, each in self.comparisons.items() if each.change_pct is not None}
        changes = {self.variants[0]: 0.0} | changes if changes else {}
        return sorted(changes, key=lambda name: self.rules.sign * changes[name])

    @cached_property
    def beaten(self) -> dict[str, str]:
        """Each variant that cannot be the best, with one that beats it: Gupta's subset selection (1965)."""
        found = {}
        for place, name in enumerate(self.ranking):
            if better := self.first_to_beat(name, self.ranking[:place]):
                found[name] = better
        return found

    def winners(self, ruled_out: Collection[str] = ()) -> list[str]:
        """Those that are faster than the baseline and could be chosen, the fastest first."""
        rivals = [name for name in self.ranking if name in self.comparisons and name not in ruled_out]
        return [name for name in rivals if self.comparisons[name].verdict == Verdict.FASTER]

    def undecided(self, ruled_out: Collection[str] = ()) -> list[str]:
        """The variants that are worth another block: inconclusive, and not beaten by a winner that could be chosen."""
        unsure = [name for name, each in self.comparisons.items() if each.verdict == Verdict.INCONCLUSIVE]
        winners = self.winners(ruled_out)
        return [name for name in unsure if not self.first_to_beat(name, winners)]

    def close_leaders(self, ruled_out: Collection[str] = ()) -> list[str]:
        """The fastest winner, and those that more blocks could still tell from it. Empty when it stands alone."""
        winners = self.winners(ruled_out)
        close = [
            name
            for at, name in enumerate(winners[1:], 1)
            if not self.first_to_beat(name, winners[:at]) and not self._are_equivalent(name, winners[0])
        ]
        return [winners[0], *close] if close else []

    def _are_equivalent(self, one: str, other: str) -> bool:
        for look in dict.fromkeys((self.look(one), self.look(one, other))):
            found, level = look.difference(one, other), self._level(look, look.size(one, other))
            if found and found.freedom and verdict_of(found.interval_pct(level), self.rules) == Verdict.EQUIVALENT:
                return True
        return False

    def first_to_beat(self, name: str, others: list[str]) -> str | None:
        if not others:
            return None
        return next((each for each in others if each in self._threats[name] and self._beats(each, name)), None)

    @cached_property
    def _threats(self) -> dict[str, set[str]]:
        """For each variant, those that may beat it. `_beats` decides, but is too slow for all pairs of 500 variants."""
        if self.rules.known or len(self.variants) < 3 or (self.rules.later and not self.rules.paired):
            return {name: set(self.variants) for name in self.variants}
        places = {name: at for at, name in enumerate(self._last)}
        may_beat = np.zeros((len(places), len(places)), bool)
        for look in {self.look(name) for name in self.variants}:
            names, safe = look.unbeaten(self._one_sided_level(look, self.rules.fewest))
            own = np.array([places[name] for name in names], int)
            may_beat[np.ix_(own, own)] |= ~safe
        return {name: set(compress(places, may_beat[at].tolist())) for name, at in places.items()}

    def _level(self, look: Look, n: int) -> float:
        """Variants that joined after a look do not widen its intervals."""
        to_come = sum(each.newcomers for each in self.rules.later or () if each.after >= look.last_block)
        return self.rules.level(self.rivals - to_come, n, look.last_block)

    def _one_sided_level(self, look: Look, n: int) -> float:
        """The best variant is lost only when another seems better than it."""
        return self._level(look, n) * (2 if self.rivals > 1 else 1)

    def _beats(self, better: str, worse: str) -> bool:
        for look in dict.fromkeys((self.look(worse), self.look(worse, better))):
            if (n := look.size(worse, better)) < self.rules.fewest and not self.rules.known:
                continue
            # With the pooled noise: the pair's own stops improving when one of the two is decided.
            pooled = look.blocks and n >= self.rules.fewest and look.blocks.contrast({worse: 1, better: -1})
            found = look.for_any_nodes(pooled, worse, better) if pooled else look.difference(worse, better)
            level = self._one_sided_level(look, n)
            if found and found.freedom and self.rules.sign * found.effect > found.half_width(level) + TINY:
                return True
        return False

    def _compare(self, name: str) -> Comparison:
        rules, look = self.rules, self.look(name)
        if rules.paired and look.size(name, self.variants[0]) < rules.fewest:
            look = max(look, self.look(name, self.variants[0]), key=lambda each: each.size(name, self.variants[0]))
        n, found = look.size(name, self.variants[0]), look.difference(name, self.variants[0])
        warnings = list(self._about_stall(look, name))
        if n and not found and look.without_order:
            found = look.without_order.difference(name, self.variants[0])
            if found and n >= rules.fewest:
                warnings.append(
                    "The variants always ran in the same order, so a cold cache or a drift would look the same. "
                    "Add blocks in another order."
                )
            found = found and replace(found, freedom=0)
        if not found or not found.freedom:
            if n < rules.fewest:
                unit = "pairs" if rules.paired else "trials a side"
                warnings.insert(0, f"Too few {unit} for a verdict: {n}, where {rules.fewest} are needed.")
            return Comparison(n, percent(found.effect) if found else None, None, Verdict.INCONCLUSIVE, tuple(warnings))
        low, high = found.interval_pct(self._level(look, n))
        if (earlier := self._beside_the_baseline(name)) and earlier[0] < percent(found.effect) < earlier[1]:
            low, high = max(low, earlier[0]), min(high, earlier[1])
        if rules.paired and look.pairs(name, self.variants[0]) < n:
            warnings.append("It ran in other blocks than its baseline, and is compared through the variants in both.")
        if not rules.paired and look.leaves_some_out(name, self.variants[0]):
            warnings.append("Only trials that ran at the same time are compared. The two sides' figures are of all.")
        if found.error < TINY:
            warnings.append(
                "Every repeat gave the same figure, so the interval has no width. The log may round too coarsely."
            )
        if n < rules.fewest:
            warnings.append("Two blocks say little of the noise, so that of this case's earlier runs is used.")
        verdict = verdict_of((low, high), rules)
        if verdict in (Verdict.FASTER, Verdict.SLOWER) and min(abs(low), abs(high)) < rules.margin_pct:
            warnings.append(f"The difference is real, but may be smaller than the margin of {rules.margin_pct:.3g}%.")
        more = self._more_blocks(found, n) if verdict == Verdict.INCONCLUSIVE else None
        return Comparison(n, percent(found.effect), (low, high), verdict, tuple(warnings), more)

    def _beside_the_baseline(self, name: str) -> tuple[float, float] | None:
        """For a leader that went on without the baseline: its interval until then. The looks' intervals all hold."""
        baseline, rules = self.variants[0], self.rules
        if self._last[name] <= self._last[baseline] or rules.looks[0] == rules.looks[1]:
            return None
        found = (look := self.look(baseline)).difference(name, baseline)
        return found.interval_pct(self._level(look, look.size(name, baseline))) if found and found.freedom else None

    def _about_stall(self, look: Look, name: str) -> Iterator[str]:
        if not (stall := look.stall) or stall.reading.variant not in (name, self.variants[0]):
            return
        trial = stall.reading
        which = f"{trial.variant} in block {trial.block}" if trial.block else f"The {trial.value:g} of {trial.variant}"
        more = f", and {stall.others} more nearly so" if stall.others else ""
        fate = "It is left out of the change." if stall.set_aside else "It counts, and widens the interval."
        yield f"{which} is {abs(stall.change_pct):.1f}% slower than the other trials predict{more}. {fate}"

    def _room(self, found: Estimate) -> float:
        """The widest half of an interval that gives a verdict."""
        return max(abs(found.effect), math.log1p(self.rules.margin_pct / 100) - abs(found.effect))

    def _more_blocks(self, found: Estimate, n: int) -> int | None:
        """Until the interval would exclude zero or fit the margin, if the effect and the noise are as they seem."""
        room = self._room(found)
        level, spare = self.rules.level(self.rivals), 0.0
        if self.rules.later is not None:
            last = max([*self._last.values(), *(each.after for each in self.rules.later)])
            level = replace(self.rules, later=(*self.rules.later, LaterLook(last))).level(self.rivals, n, last + 1)
            spare = _SPARE_ERRORS

        def is_enough(more: int) -> bool:
            then = Estimate(0, found.error * math.sqrt(n / (n + more)), found.freedom + more, found.allowance)
            return then.half_width(level) + spare * then.error < room

        more = bisect_left(range(1, _MOST_FORESEEN + 1), True, key=is_enough) + 1
        return more if more <= _MOST_FORESEEN else None
