"""Does a variant's effect depend on the order within a block, as when one trial warms a cache for the next?

A penalty for running first that all variants share does no harm: the balanced order takes it out.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from perfsweep.stats.model import TINY, Blocks, Estimate, Reading, percent, pooled
from perfsweep.stats.stalls import Stall

#: The chances that noise alone shows a dependence, and that it shows one surely enough to stop running blocks.
_CHANCE, _SURELY = 0.019, 0.001
#: Less than this is never a dependence, however small the margin.
_SMALLEST = math.log(1.01)
#: Below this effect, more blocks could not tell a dependence from the usual noise between nodes.
_WORTH_BLOCKS = math.log(1.015)


@dataclass(frozen=True)
class Dependence:
    #: The variant whose place in the block matters, and whether that is being first or being before the other.
    mover: str
    by_first_slot: bool
    #: The change in the blocks in which it ran early, and in the rest.
    early_pct: float
    late_pct: float
    #: False when a shared penalty for running first would explain the trials too.
    is_shown: bool
    #: Whether more blocks could change `is_shown`.
    is_open: bool


class Orders:
    def __init__(self, blocks: Blocks, margin_pct: float, stall: Stall | None) -> None:
        self._has_others = len(blocks.variants) > 2
        self._blocks, self._smallest = blocks, max(_SMALLEST, math.log1p(margin_pct / 100))
        #: By variant and block: the position, the logarithm of the value, and the residual.
        self._trials: dict[str, dict[int, tuple[int, float, float]]] = {name: {} for name in blocks.variants}
        #: The same trials, and a stall that was set aside at the start of a block. It may be what we look for.
        self._with_the_stall: dict[str, dict[int, Reading]] = defaultdict(dict)
        if stall and stall.set_aside and stall.reading.position == 1:
            self._with_the_stall[stall.reading.variant][stall.reading.block] = stall.reading
        for each, residual in zip(blocks.readings, blocks.residuals.tolist(), strict=True):
            if each.position:
                self._trials[each.variant][each.block] = each.position, math.log(each.value), residual
                self._with_the_stall[each.variant][each.block] = each

    def dependence(self, variant: str, baseline: str) -> Dependence | None:
        if found := self._lost_when_first(variant, baseline):
            return found
        own, theirs = self._trials[variant], self._trials[baseline]
        changes = {block: own[block][1] - theirs[block][1] for block in own if block in theirs}
        before = {block for block in changes if own[block][0] < theirs[block][0]}
        splits = [(variant, False, before)]
        if self._has_others:
            splits += [
                (name, True, {block for block in changes if self._trials[name][block][0] == 1})
                for name in (variant, baseline)
            ]
        for mover, by_first_slot, early in splits:
            if min(len(early), len(changes) - len(early)) < 2:
                continue
            sides = _split(changes, early)
            apart, effect = pooled(*sides), statistics.fmean(map(statistics.fmean, sides))
            if abs(apart.effect) < max(self._smallest, abs(effect)):
                continue
            # By the variant's own noise first, which may be more than the others'.
            if self._has_others and not self._shows_in_residuals(mover, early):
                continue
            if gap := self._has_others and self._against_the_others(mover, early):
                is_shown, is_open = self._is_large(gap, effect, _SURELY), False
            elif by_first_slot or abs(apart.effect) <= apart.half_width(0.1):
                continue
            else:
                totals = {block: own[block][1] + theirs[block][1] for block in changes}
                is_shown, is_open = self._by_levels(pooled(*_split(totals, early)), effect, apart.effect)
            if is_shown or is_open:
                early_pct, late_pct = (percent(statistics.fmean(side)) for side in sides)
                return Dependence(mover, by_first_slot, early_pct, late_pct, is_shown, is_open)
        return None

    def is_unproven_when_first(self, variant: str, baseline: str) -> bool:
        """Whether it has yet to show its effect at the start of a block. Among many variants, few ever start one."""
        first, later = self._first_and_later(variant, baseline)
        found = self._blocks.contrast({variant: 1, baseline: -1})
        if len(first) > 1 or not (later and found) or abs(found.effect) < _WORTH_BLOCKS:
            return False
        # A single trial may have stalled, so one that loses half the effect takes a second.
        return not first or first[0] / found.effect < 0.5

    def _first_and_later(self, variant: str, baseline: str) -> tuple[Sequence[float], Sequence[float]]:
        """Its changes against the baseline in the blocks that it began, and in the rest."""
        own, theirs = self._with_the_stall[variant], self._with_the_stall[baseline]
        changes = {block: math.log(own[block].value / theirs[block].value) for block in own if block in theirs}
        return _split(changes, [block for block in changes if own[block].position == 1])

    def _lost_when_first(self, variant: str, baseline: str) -> Dependence | None:
        """Holds its starts of a block against the baseline's. One start can show it, whatever the others do."""
        first, later = self._first_and_later(variant, baseline)
        if not (first and later and self._has_others):
            return None
        late = statistics.fmean(later)
        if abs(late) < self._smallest or any(each / late > 0.5 for each in first):
            return None
        gap = self._with_starts_apart.contrast({_apart(variant): 1, _apart(baseline): -1, variant: -1, baseline: 1})
        if not (gap and gap.freedom and self._is_large(gap, late + gap.effect / 2, _SURELY)):
            return None
        early = late + gap.effect
        # A single trial may have stalled, but a stall would hardly undo the effect so exactly.
        if early / late > 1 / 3 or (len(first) == 1 and early / late < -1 / 3):
            return None
        return Dependence(variant, True, percent(early), percent(late), True, False)

    @cached_property
    def _with_starts_apart(self) -> Blocks:
        """Each variant's first-slot trials count as another variant, so they add nothing to the noise."""
        trials = (each for own in self._with_the_stall.values() for each in own.values())
        return Blocks([replace(each, variant=_apart(each.variant)) if each.position == 1 else each for each in trials])

    def _shows_in_residuals(self, name: str, early: Collection[int]) -> bool:
        gap = pooled(*_split({block: each[2] for block, each in self._trials[name].items()}, early))
        return abs(gap.effect) > gap.half_width(5 * _SURELY)

    def _against_the_others(self, name: str, early: Collection[int]) -> Estimate | None:
        """Its early trials less its late ones, beyond what order does to all. The other variants show the nodes."""

        def apart(each: Reading) -> Reading:
            return replace(each, variant=_apart(name)) if each.variant == name and each.block in early else each

        found = Blocks([*map(apart, self._blocks.readings)]).contrast({_apart(name): 1, name: -1})
        return found if found and found.freedom else None

    def _by_levels(self, gap: Estimate, effect: float, apart: float) -> tuple[bool, bool]:
        """Within blocks, two variants cannot show it. But a shared penalty adds as much to AB as to BA, in total."""
        if self._is_large(gap, effect, _SURELY):
            return True, False
        is_in_one_order = abs(effect) > _WORTH_BLOCKS and abs(apart) < 4 * abs(effect)
        is_ruled_out = abs(gap.effect) + gap.half_width(3 * _SURELY) < 2 * abs(effect)
        # One variant's gain moves the totals as far as it moves the changes. A gap far beyond that is the nodes'.
        is_shown = self._is_large(gap, effect, _CHANCE) and abs(gap.effect) < 1.5 * abs(apart)
        is_shown = is_shown and abs(effect) > self._smallest / 2
        return is_shown, is_in_one_order and not is_ruled_out

    def _is_large(self, gap: Estimate, effect: float, chance: float) -> bool:
        """A gap as large as the effect leaves half of that in one order."""
        return abs(gap.effect) > max(self._smallest, abs(effect), gap.half_width(chance) + TINY)


def _apart(name: str) -> str:
    """A name that no variant has."""
    return f"\0{name}"


def _split(by_block: Mapping[int, float], early: Collection[int]) -> tuple[Sequence[float], Sequence[float]]:
    return [by_block[block] for block in early], [each for block, each in by_block.items() if block not in early]
