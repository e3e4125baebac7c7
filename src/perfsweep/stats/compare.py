"""Which variants of a case are faster, and which need another block? The sample is the trial, never the step."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from perfsweep.stats import node_sets, stalls
from perfsweep.stats.looks import level_of_a_look
from perfsweep.stats.model import TINY, Blocks, Estimate, Reading, Side, percent, welch
from perfsweep.wording import count

FEWEST_TRIALS = 3
#: The share of the error rate that is spent where noise is pooled over variants. The rest is for one that is noisier
#: than its few trials show.
_POOLED_SHARE = 0.5
#: Unpaired, the allowance for nodes is most of an interval, and each look is a new chance for the trials' noise to
#: carry the effect past it. So the allowance gets only this share of the error rate.
_UNPAIRED_SHARE = 0.8
_MOST_FORESEEN = 200
#: Each extension makes the next one dearer, so it is sized to bring its verdict four times in five.
_SPARE_ERRORS = 0.84
#: Earlier runs are not used when their noise would give tonight's this seldom.
_UNLIKE_EARLIER = 0.05


class Verdict(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    EQUIVALENT = "equivalent"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class KnownNoise:
    """Of one trial within its block, on the logarithmic scale, from earlier runs of the same case."""

    variance: float
    freedom: float


@dataclass(frozen=True)
class LaterLook:
    """One more look, at the blocks that an extension adds to a case."""

    #: The number of the last block before them, and how many variants join the case with them.
    after: int
    newcomers: int = 0


@dataclass(frozen=True)
class Rules:
    paired: bool = True
    margin_pct: float = 1.0
    #: Megatron-Bridge's own tests allow a final loss 5% from the golden one.
    loss_tolerance_pct: float = 5.0
    higher_is_better: bool = False
    #: The numbers of blocks at the first look and at the last. Two equal numbers are a single look.
    looks: tuple[int, int] = (FEWEST_TRIALS, FEWEST_TRIALS)
    #: With fewer pairs there is no interval.
    fewest: int = FEWEST_TRIALS
    #: Narrows the intervals of paired blocks, and allows a look after two.
    known: KnownNoise | None = None
    #: The chance that any interval of a case, at any look, misses.
    alpha: float = 0.05
    #: Of unpaired sides that ran on different nights: the noise of their difference that no trial of theirs shows.
    unseen: KnownNoise | None = None
    #: None where there is no run to extend.
    later: tuple[LaterLook, ...] | None = None

    @property
    def sign(self) -> int:
        """1 where more is slower."""
        return -1 if self.higher_is_better else 1

    def level(self, intervals: int, n: int = FEWEST_TRIALS, block: int = 0) -> float:
        """The chance of missing that each of a family of intervals may have after n pairs, the last in `block`."""
        alpha, share = self.alpha / max(1, intervals), _POOLED_SHARE if self.paired and intervals > 1 else 1
        if later := sum(each.after < block for each in self.later or ()):
            # 1/2, 1/6, 1/12 and so on: all the later looks together spend less than `alpha` once more.
            return alpha * share / (later * (later + 1))
        first, last = (max(self.fewest, each) for each in self.looks)
        return level_of_a_look(alpha * share, 2 if self.known else first, last)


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


class Look:
    """The trials up to some block, less a stall that is beyond doubt."""

    def __init__(self, readings: Sequence[Reading], rules: Rules) -> None:
        self._rules = rules
        self.last_block = max((each.block for each in readings), default=0)
        self.blocks = Blocks(readings) if rules.paired and readings else None
        self.stall = stalls.find(readings, self.blocks, rules.sign)
        if self.stall and self.stall.set_aside:
            readings = [each for each in readings if each is not self.stall.reading]
            self.blocks = self.blocks and Blocks(readings)
        self._calm = self.blocks and self.blocks.without_a_noisy_variant()
        self._own: dict[str, list[Reading]] = {}
        for each in readings:
            self._own.setdefault(each.variant, []).append(each)
        self._ran_in = {name: {each.block for each in own} for name, own in self._own.items()}
        self._sides = {} if rules.paired else {name: Side.of(self.values(name)) for name in self._own}

    @cached_property
    def without_order(self) -> Blocks | None:
        return self.blocks and Blocks([replace(each, position=None) for each in self.blocks.readings])

    def size(self, one: str, other: str) -> int:
        """Whole pairs, or the smaller side."""
        if one not in self._own or other not in self._own:
            return 0
        if not self._rules.paired:
            return min(map(len, self._at_one_time(one, other)))
        return self.pairs(one, other) + self._through_others(one, other)

    def _at_one_time(self, one: str, other: str) -> list[list[float]]:
        """Each side's values of the times at which both ran: the run itself, and each of its extensions."""
        starts = [each.after for each in self._rules.later or ()]
        timed = [[(bisect_left(starts, each.block), each.value) for each in self._own[name]] for name in (one, other)]
        shared = {time for time, _ in timed[0]} & {time for time, _ in timed[1]}
        return [[value for time, value in own if time in shared] for own in timed]

    def leaves_some_out(self, one: str, other: str) -> bool:
        return sum(map(len, self._at_one_time(one, other))) < len(self._own[one]) + len(self._own[other])

    def pairs(self, one: str, other: str) -> int:
        return len(self._ran_in.get(one, set()) & self._ran_in.get(other, set()))

    def _through_others(self, one: str, other: str) -> int:
        """Two variants that hardly met are compared through those that each ran with, as when blocks were cut."""
        pairs, fewest = self.pairs(one, other), self._rules.fewest
        apart = min(len(self._ran_in[one]), len(self._ran_in[other])) - pairs
        is_linked = pairs < fewest <= apart and self.blocks and self.blocks.contrast({one: 1, other: -1})
        return apart if is_linked else 0

    def unbeaten(self, level: float) -> tuple[list[str], NDArray[np.bool_]]:
        """The variants, and a table of them that is true where the column's does not beat the row's at this level."""
        if self.blocks:
            names, freedom = [*self.blocks.variants], self.blocks.freedom
            effects, errors = self.blocks.every_contrast()
        else:
            names, sides = [*self._sides], self._sides.values()
            means, variances = [side.mean for side in sides], [side.variance for side in sides]
            effects, errors = np.subtract.outer(means, means), np.sqrt(np.add.outer(variances, variances))
            # No pair has more freedom, so no pair's interval is narrower.
            freedom = 2 * max((side.freedom for side in sides), default=0)
        return names, self._rules.sign * effects <= errors * Estimate(0, 1, max(1, freedom)).half_width(level)

    def values(self, name: str) -> list[float]:
        return [each.value for each in self._own.get(name, [])]

    def difference(self, variant: str, baseline: str) -> Estimate | None:
        """Its `freedom` is 0 when there are too few trials for an interval."""
        found = self._as_seen(variant, baseline)
        return found and self.for_any_nodes(found, variant, baseline)

    def for_any_nodes(self, found: Estimate, *pair: str) -> Estimate:
        """A figure that never moves is not the nodes' doing. Between two runs, `unseen` allows for them."""
        if found.error < TINY or self._rules.unseen:
            return found
        variance = node_sets.unseen_variance(*map(self.nodes, pair), paired=self._rules.paired)
        chance = self._rules.alpha / max(1, len(self._own) - 1)
        if not self._rules.paired:
            chance *= _UNPAIRED_SHARE
        return replace(found, allowance=node_sets.allowance(variance, chance))

    def nodes(self, name: str) -> list[Sequence[str]]:
        """Of each of its trials."""
        return [each.nodes for each in self._own.get(name, [])]

    def _as_seen(self, variant: str, baseline: str) -> Estimate | None:
        if not (n := self.size(variant, baseline)):
            return None
        if self.blocks:
            found = (self._calm and self._calm.difference(variant, baseline)) or self.blocks.difference(
                variant, baseline
            )
        else:
            found = _widened(welch(*map(Side.of, self._at_one_time(variant, baseline))), self._rules.unseen)
        known = self._rules.known if self.blocks and self.blocks.freedom and n >= 2 else None
        if found and known:
            return _moderated(found, known, n)
        if not found or n >= self._rules.fewest:
            return found
        return replace(found, freedom=0)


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

    def undecided(self, ruled_out: Collection[str] = ()) -> list[str]:
        """The variants that are worth another block: inconclusive, and not beaten by a winner that could be chosen."""
        unsure = [name for name, each in self.comparisons.items() if each.verdict == Verdict.INCONCLUSIVE]
        winners = [name for name, each in self.comparisons.items() if each.verdict == Verdict.FASTER]
        winners = [name for name in winners if name not in ruled_out]
        return [name for name in unsure if not self.first_to_beat(name, winners)]

    def close_leaders(self, ruled_out: Collection[str] = ()) -> list[str]:
        """The fastest winner, and those that more blocks could still tell from it. Empty when it stands alone."""
        winners = [name for name in self.ranking if name in self.comparisons and name not in ruled_out]
        winners = [name for name in winners if self.comparisons[name].verdict == Verdict.FASTER]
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
        fate = "It is left out, as a stall." if stall.set_aside else "It counts, and widens the interval."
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


def _widened(found: Estimate, unseen: KnownNoise | None) -> Estimate:
    """With Satterthwaite's degrees of freedom."""
    if not (unseen and found.freedom):
        return found
    variance = found.error**2 + unseen.variance
    freedom = variance**2 / (found.error**4 / found.freedom + unseen.variance**2 / unseen.freedom)
    return Estimate(found.effect, math.sqrt(variance), freedom)


def _moderated(found: Estimate, known: KnownNoise, n: int) -> Estimate:
    """Smyth's moderated t (2004): the earlier noise counts as so many more degrees of freedom of tonight's."""
    expected = max(known.variance * 2 / n, TINY**2)
    if fdtrc(found.freedom, known.freedom, found.error**2 / expected) < _UNLIKE_EARLIER:
        return found
    freedom = found.freedom + known.freedom
    variance = (found.error**2 * found.freedom + expected * known.freedom) / freedom
    return Estimate(found.effect, math.sqrt(variance), freedom)


def verdict_of(interval_pct: tuple[float, float], rules: Rules) -> Verdict:
    low, high = interval_pct
    if -rules.margin_pct <= low and high <= rules.margin_pct:
        return Verdict.EQUIVALENT
    if low > 0 or high < 0:
        return Verdict.FASTER if (low > 0) == rules.higher_is_better else Verdict.SLOWER
    return Verdict.INCONCLUSIVE
