"""Finds nodes that are slow in block after block."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from perfsweep.stats.model import percent

_SMALLEST = math.log(1.02)


@dataclass(frozen=True)
class Placed:
    """A trial, and where it ran."""

    case: str
    variant: str
    block: int
    value: float
    nodes: Sequence[str]


@dataclass(frozen=True)
class SlowNodes:
    #: Several when they always ran together, and so cannot be told apart.
    nodes: list[str]
    blocks: int
    change_pct: float


def slow_nodes(trials: Sequence[Placed], sign: int) -> list[SlowNodes]:
    """Each of a node's blocks must be slower than the same variants elsewhere, by 2% and by more than those differ.

    `sign` is 1 where more is slower.
    """
    alike, used = defaultdict(list), defaultdict(list)
    for at, trial in enumerate(trials):
        alike[trial.case, trial.variant].append(at)
        for node in trial.nodes:
            used[node].append(at)
    together = defaultdict(list)
    for node, places in used.items():
        together[frozenset(places)].append(node)
    found = {}
    for here in together:
        excesses, spreads, others = defaultdict(list), [0.0], set()
        for key in {(trials[at].case, trials[at].variant) for at in here}:
            if elsewhere := [sign * math.log(trials[at].value) for at in alike[key] if at not in here]:
                usual = statistics.median(elsewhere)
                spreads += [abs(each - usual) for each in elsewhere]
                others |= {(key[0], trials[at].block) for at in alike[key] if at not in here}
                for at in here.intersection(alike[key]):
                    excesses[key[0], trials[at].block].append(sign * math.log(trials[at].value) - usual)
        by_block = [min(each) for each in excesses.values()]
        if min(len(by_block), len(others)) > 1 and min(by_block) > max(_SMALLEST, 6 * statistics.median_high(spreads)):
            found[here] = SlowNodes(together[here], len(by_block), abs(percent(sign * statistics.median(by_block))))
    # A node that only ever ran beside a slow one is not to blame.
    return [each for here, each in found.items() if not any(here < other for other in found)]
