"""The last tries of a search go to the variants that are one change from its winner, or from its baseline."""

import math
from collections.abc import Iterable
from functools import cached_property

from perfsweep.judge.screening import CLOSE_PCT, Screening
from perfsweep.stats.search import Grid
from perfsweep.stats.settings import Change, Pair
from perfsweep.sweep.search import MOST_TOGETHER, TRIES_A_CHANGE

#: The most of the tries that go to looking around, and of those that only the ablation may have.
_SHARE, _ABLATIONS_SHARE = 1 / 4, 1 / 8
#: Where every change is to be explained, a new winner needs all its neighbours tried, so there must be room for two.
_SHARE_IF_THOROUGH = 0.6
#: Before a search has had so many tries for each setting, its winner is not worth looking around.
_TRIES_A_SETTING = 3


class LookingAround:
    def __init__(self, screening: Screening, tries: int) -> None:
        self._screening, self._settings, self._tries = screening, screening.settings, tries
        self._baseline, self._winner = screening.baseline, screening.winner
        #: Whether there are tries enough to explain every change, and not only the winner's own.
        self._is_thorough = len(self._settings.changes) * TRIES_A_CHANGE <= tries

    def next_round(self, size: int) -> Grid:
        """What to choose the next variants from. `size` is the most that a round may have."""
        grid, left = self._screening.grid, self._tries - len(self._screening.rows)
        size = min(size, left)
        if self._is_thorough and self._baseline not in self._screening.unfit:
            alone = (self._settings.changed(self._baseline, *each) for each in self._settings.changes)
            if first := self._untried([self._baseline, *filter(None, alone), *self._furthest()]):
                return grid(size, first)
        if not self._winner:
            return grid(size)
        owed, near = self._untried(self.ablation), self._untried(self._settings.neighbours(self._winner))
        if (before := left - self._kept_back(len({*owed, *near}))) > 0:
            return grid(min(size, before), near=near)
        spare = left - min(len(owed), int(_ABLATIONS_SHARE * self._tries))
        if spare > 0 and near:
            return grid(min(size, spare, len(near)), near)
        return grid(min(size, len(owed)), owed[:size]) if owed else grid(size)

    @cached_property
    def pairs(self) -> list[Pair]:
        """Those that show what each change is worth, the most telling first.

        There are none where the baseline does not run, since nothing is then a change to it.
        """
        if (
            not (winner := self._winner)
            or self._baseline not in self._screening.speeds
            or len(self._settings.values) < 2
        ):
            return []
        own = self._settings.changes_of(winner)
        changes = [*own, *(each for each in self._settings.changes if self._is_thorough and each not in own)]
        at_winner, alone = ([self._settings.pair(each, rest) for each in changes] for rest in (winner, self._baseline))
        surprising = sorted(changes, key=lambda each: -abs(self._surprise(each, winner)))[:MOST_TOGETHER]
        together = [self._with_its_partner(each, winner) for each in surprising]
        found = [*together, *at_winner, *alone]
        return [*dict.fromkeys(filter(None, found))]

    @property
    def ablation(self) -> list[str]:
        return [*dict.fromkeys(name for pair in self.pairs for name in pair)]

    def _kept_back(self, wanted: int) -> int:
        """How many of the tries are for looking around, when `wanted` would complete that."""
        if self._is_thorough:
            return int(_SHARE_IF_THOROUGH * self._tries)
        most = min(int(_SHARE * self._tries), self._tries - _TRIES_A_SETTING * len(self._settings.values))
        return max(0, min(wanted, most))

    def _furthest(self) -> list[str]:
        """A variant with every setting changed. It gives away changes that each hurt alone, and help together."""
        return [max(self._settings.of, key=lambda name: len(self._settings.changes_of(name)))]

    def _with_its_partner(self, change: Change, winner: str) -> Pair | None:
        """For a change that does one thing alone and another in the winner: the baseline with it and one more.

        The winner's changes are tried in turn, until one accounts for the difference.
        """
        surprise = self._surprise(change, winner)
        if abs(surprise) < math.log1p(CLOSE_PCT / 100):
            return None
        others = [each for each in self._settings.changes_of(winner) if each.axis != change.axis]
        # Where two changes of the winner interact, both are a surprise, and by as much.
        for other in sorted(others, key=lambda each: abs(self._surprise(each, winner) - surprise)):
            rest = self._settings.changed(self._baseline, *other)
            if not (rest and (pair := self._settings.pair(change, rest))):
                continue
            if self._untried(pair) or self._surprise(change, rest) / surprise > 0.5:
                return pair
        return None

    def _surprise(self, change: Change, rest: str) -> float:
        """How much more it gains beside these other settings than alone. Zero unless all four trials have a value."""
        there, alone = (self._gain(self._settings.pair(change, each)) for each in (rest, self._baseline))
        return 0 if there is None or alone is None else there - alone

    def _gain(self, pair: Pair | None) -> float | None:
        speeds = self._screening.speeds
        return math.log(speeds[pair.changed] / speeds[pair.without]) if pair and {*pair} <= speeds.keys() else None

    def _untried(self, names: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if name not in self._screening.rows]
