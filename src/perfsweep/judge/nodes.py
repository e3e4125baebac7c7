"""Was it the variant, or the node? A node is to blame for what happens to every variant there, and nowhere else."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from perfsweep.measure.observation import Observation
from perfsweep.slurm.queue import fold_nodes
from perfsweep.wording import listed, percent

#: Nodes differ by a few percent anyway, which pairing takes out.
_SLOW = math.log(1.15)
#: In standard deviations of the blocks elsewhere.
_FAR = 6


@dataclass(frozen=True)
class Spoilt:
    """A block of a case that says nothing of its variants."""

    block: int
    variants: list[str]
    nodes: list[str]
    sentence: str


def failed_only_there(trials: Sequence[Observation]) -> Iterator[Spoilt]:
    """Of one case. Nothing ran well on such a node, and what failed there has run well elsewhere."""
    sound = {node for trial in trials if trial.value for node in trial.nodes}
    able = {trial.variant for trial in trials if trial.value}
    failures: dict[str, list[Observation]] = defaultdict(list)
    for trial in trials:
        if trial.failure and trial.variant in able:
            for node in {*trial.nodes} - sound:
                failures[node].append(trial)
    needed = min(2, len(able))
    bad = {node for node, own in failures.items() if len(own) > 1 and len({each.variant for each in own}) >= needed}
    for (block, nodes), own in _by_place([trial for trial in trials if trial.failure]).items():
        if blamed := [node for node in nodes if node in bad]:
            names = [trial.variant for trial in own]
            yield Spoilt(block, names, blamed, f"{listed(names)} failed only on {fold_nodes(blamed)}")


def slow_only_there(trials: Sequence[Observation]) -> Iterator[Spoilt]:
    """Of one case: the blocks in which every variant was far slower than in most blocks, on nodes of their own."""
    blocks = {place: own for place, own in _by_place([each for each in trials if each.value]).items() if len(own) > 1}
    if len(blocks) < 3:
        return
    times = defaultdict(list)
    for trial in (trial for own in blocks.values() for trial in own):
        times[trial.variant].append(_time(trial))
    usual = {name: statistics.median_low(own) for name, own in times.items()}
    behind = {place: min(_time(trial) - usual[trial.variant] for trial in own) for place, own in blocks.items()}
    normal = {place: excess for place, excess in behind.items() if excess < _SLOW}
    if len(normal) < 2:
        return
    sound = {node for _, nodes in normal for node in nodes}
    far = max(_SLOW, _FAR * statistics.stdev(normal.values()))
    for (block, nodes), excess in behind.items():
        if excess >= far and (blamed := [node for node in nodes if node not in sound]):
            names = [trial.variant for trial in blocks[block, nodes]]
            slower = percent(100 * math.expm1(excess))
            yield Spoilt(
                block, names, blamed, f"{listed(names)} ran {slower}% slower on {fold_nodes(blamed)} than elsewhere"
            )


def _time(trial: Observation) -> float:
    return math.log(trial.value or 1) * (-1 if trial.metric.higher_is_better else 1)


def _by_place(trials: Sequence[Observation]) -> dict[tuple[int, tuple[str, ...]], list[Observation]]:
    found = defaultdict(list)
    for trial in trials:
        if trial.nodes and trial.block is not None:
            found[trial.block, tuple(trial.nodes)].append(trial)
    return found
