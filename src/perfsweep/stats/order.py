"""Does a variant's effect depend on the order within a block, as when one trial warms a cache for the next?

A penalty for running first that all variants share does no harm: the balanced order takes it out.
"""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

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
        self._set_aside = stall if stall and stall.set_aside and stall.reading.position == 1 else None
        self._blocks, self._smallest = blocks, max(_SMALLEST, math.log1p(margin_pct / 100))
        #: By variant and block: the position, the logarithm of the value, and the residual.
        self._trials: dict[str, dict[int, tuple[int, float, float]]] = {name: {} for name in blocks.variants}
        for each, residual in zip(blocks.readings, blocks.residuals.tolist(), strict=True):
            if each.position:
                self._trials[each.variant][each.block] = each.position, math.log(each.value), residual

    def dependence(self, variant: str, baseline: str) -> Dependence | None:
        own, theirs = self._trials[variant], self._trials[baseline]
        changes = self._changes(variant, baseline)
        if found := self._taken_for_a_stall(variant, changes):
            return found
        before = {block for block in changes if own[block][0] < theirs[block][0]}
        splits = [(variant, False, before)]
        if has_others := len(self._trials) > 2:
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
            if has_others and not self._shows_in_residuals(mover, early):
                continue
            if gap := has_others and self._against_the_others(mover, early):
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
        changes = self._changes(variant, baseline)
        first, later = _split(changes, [block for block in changes if self._trials[variant][block][0] == 1])
        if len(first) > 1 or not later or abs(effect := statistics.fmean(later)) < _WORTH_BLOCKS:
            return False
        # A single trial may have stalled, so one that loses half the effect takes a second.
        return not first or first[0] / effect < 0.5

    def _changes(self, variant: str, baseline: str) -> dict[int, float]:
        own, theirs = self._trials[variant], self._trials[baseline]
        return {block: own[block][1] - theirs[block][1] for block in own if block in theirs}

    def _taken_for_a_stall(self, variant: str, changes: Mapping[int, float]) -> Dependence | None:
        """Among many variants it may have run first only once. A stall would hardly undo its gain so exactly."""
        stall = self._set_aside
        if (
            not stall
            or stall.reading.variant != variant
            or any(each[0] == 1 for each in self._trials[variant].values())
        ):
            return None
        late = statistics.fmean(changes.values())
        early = late + math.log1p(stall.change_pct / 100)
        is_undone = abs(early) < abs(late) / 3 and abs(early - late) > self._smallest
        return Dependence(variant, True, percent(early), percent(late), True, False) if is_undone else None

    def _shows_in_residuals(self, name: str, early: Collection[int]) -> bool:
        gap = pooled(*_split({block: each[2] for block, each in self._trials[name].items()}, early))
        return abs(gap.effect) > gap.half_width(5 * _SURELY)

    def _against_the_others(self, name: str, early: Collection[int]) -> Estimate | None:
        """Its early trials less its late ones, beyond what order does to all. The other variants show the nodes."""

        def apart(each: Reading) -> Reading:
            return replace(each, variant=f"\0{name}") if each.variant == name and each.block in early else each

        found = Blocks([*map(apart, self._blocks.readings)]).contrast({f"\0{name}": 1, name: -1})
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


def _split(by_block: Mapping[int, float], early: Collection[int]) -> tuple[Sequence[float], Sequence[float]]:
    return [by_block[block] for block in early], [each for block, each in by_block.items() if block not in early]
