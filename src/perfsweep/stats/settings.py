"""The settings that tell a case's variants apart, and which variants differ in only one of them."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple


class Change(NamedTuple):
    """A setting, and another value of it than the baseline's."""

    axis: str
    value: str


class Pair(NamedTuple):
    """Two variants that differ in one change alone."""

    without: str
    changed: str


class Settings:
    def __init__(self, params: Mapping[str, Mapping[str, str]]) -> None:
        """`params` are each variant's, the baseline first. One that lacks a parameter has the empty value."""
        self.baseline = next(iter(params))
        #: Of each parameter that varies, with numbers in their order.
        self.values: dict[str, list[str]] = {}
        for axis in dict.fromkeys(each for own in params.values() for each in own):
            values = dict.fromkeys(own.get(axis, "") for own in params.values())
            if len(values) > 1:
                self.values[axis] = sorted(values, key=_size)
        self.of = {name: {axis: own.get(axis, "") for axis in self.values} for name, own in params.items()}
        self._names = {tuple(own.values()): name for name, own in reversed(self.of.items())}

    @property
    def changes(self) -> list[Change]:
        base = self.of[self.baseline]
        return [Change(axis, value) for axis, own in self.values.items() for value in own if value != base[axis]]

    def changes_of(self, name: str) -> list[Change]:
        return [Change(axis, value) for axis, value in self.of[name].items() if value != self.of[self.baseline][axis]]

    def changed(self, name: str, axis: str, value: str) -> str | None:
        """The variant that is like this one, but for that value. None if the case has no such variant."""
        return self._names.get(tuple((self.of[name] | {axis: value}).values()))

    def pair(self, change: Change, rest: str) -> Pair | None:
        """With the other settings as in the variant `rest`."""
        without = self.changed(rest, change.axis, self.of[self.baseline][change.axis])
        changed = self.changed(rest, *change)
        return Pair(without, changed) if without and changed else None

    def neighbours(self, name: str) -> Iterator[str]:
        """Those that differ from it in one setting alone: by any word, or by the next number."""
        for axis, values in self.values.items():
            here = values.index(self.of[name][axis])
            for at, value in enumerate(values):
                are_numbers = math.isfinite(as_number(value) + as_number(values[here]))
                if at == here or (are_numbers and abs(at - here) > 1):
                    continue
                if other := self.changed(name, axis, value):
                    yield other


def as_number(value: str) -> float:
    """NaN for a word."""
    try:
        return float(value)
    except ValueError:
        return math.nan


def _size(value: str) -> float:
    return -math.inf if math.isnan(size := as_number(value)) else size
