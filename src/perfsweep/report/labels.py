"""Long names that differ in a few places, such as te-tp4-pp4-selective and te-tp8-pp4-selective."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby, takewhile

from perfsweep.credentials.blotting import blot

#: Names up to this long are read at a glance.
_SHORT = 20
_GAP = "\u2026"


def in_parts(names: Iterable[str]) -> dict[str, list[tuple[str, bool]]]:
    """Each name in its stretches, each with whether every name has it."""
    words = {name: re.findall(r"[^-_,/: ]+[-_,/: ]*|[-_,/: ]+", blot(name)) for name in names}
    if len(words) < 2 or max(map(len, words)) <= _SHORT:
        return {name: [(blot(name), False)] for name in words}
    shared = set.intersection(*({*map(_bare, own)} for own in words.values()))
    return {
        name: [("".join(run), is_shared) for is_shared, run in groupby(own, lambda word: _bare(word) in shared)]
        for name, own in words.items()
    }


def short(names: Iterable[str], fit: Callable[[str], str] = str, shown: Mapping[str, str] = {}) -> dict[str, str]:
    """A label for each name, and no two alike. `fit` cuts a label to the room that there is.

    `shown` has the names that are already shorter, for being only what differs from the baseline.
    """
    labels = {
        name: "".join(_GAP if is_shared else _bare(text) for text, is_shared in parts)
        for name, parts in in_parts(names).items()
    }
    labels = {name: blot(name) if label == _GAP else label for name, label in labels.items()}
    labels |= {name: blot(shown[name]) for name in labels if name in shown}
    start = len([*takewhile(lambda letters: len({*letters}) == 1, zip(*map(blot, labels), strict=False))])
    tails = {name: _GAP + blot(name)[start:] if start else blot(name) for name in labels}
    for candidates in (labels, tails):
        fitted = {name: fit(label) for name, label in candidates.items()}
        if len({*fitted.values()}) == len(fitted):
            return fitted
    uses = Counter(fitted.values())
    return {
        name: fit(f"{label} #{number}") if uses[label] > 1 else label
        for number, (name, label) in enumerate(fitted.items(), 1)
    }


def _bare(word: str) -> str:
    return word.rstrip("-_,/: ")
