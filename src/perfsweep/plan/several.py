"""One sweep on several clusters."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from perfsweep.plan.grid import wanted_cases
from perfsweep.plan.plan import JobShape, Plan
from perfsweep.slurm.nodes import NodeSize
from perfsweep.sweep.model import Sweep
from perfsweep.sweep.values import Mistake, nearest

Value = TypeVar("Value")


class PlanOnClusters(Plan):
    """What is run is its `parts`. It has the cases of them all, and the first one's settings."""

    def __init__(self, sweep: Sweep, parts: Sequence[Plan]) -> None:
        first = parts[0]
        super().__init__(first.sweep, first.cluster, first.all_overrides, first.extensions)
        self.sweep, self._parts = sweep, parts
        self.credentials = {value: name for each in parts for value, name in each.credentials.items()}
        self.variants = {name: own for each in parts for name, own in each.variants.items()}
        self.cluster = first.cluster.model_copy(update={"name": ", ".join(each.cluster.name for each in parts)})
        self.cases = [replace(case, label=on(each, case.label)) for each in parts for case in each.cases]
        self.skipped = [replace(one, case=on(each, one.case)) for each in parts for one in each.skipped]

    @property
    def parts(self) -> Sequence[Plan]:
        return self._parts

    @cached_property
    def round(self) -> list[JobShape]:
        return [job for each in self.parts for job in each.round]

    @property
    def max_gpu_hours(self) -> float | None:
        hours = [each.max_gpu_hours for each in vars(self).get("_parts", ())]
        return None if None in hours else sum(filter(None, hours))

    def warnings(self, longest_job: int | None = None, sizes: Sequence[NodeSize] | None = None) -> Iterator[str]:
        yield from by_whom({each.cluster.name: [*each.warnings()] for each in self.parts})


def on(plan: Plan, label: str) -> str:
    """A case's label among those of several clusters."""
    return joined(cluster_label(plan.cluster.name), label)


def cluster_label(name: str) -> str:
    return f"cluster={name}"


def joined(*labels: str) -> str:
    return ",".join(filter(None, labels))


def by_whom(sentences: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Each sentence once. One that not all have begins with the names of those that have it."""
    for sentence in dict.fromkeys(each for own in sentences.values() for each in own):
        names = [name for name, own in sentences.items() if sentence in own]
        yield sentence if len(names) == len(sentences) else f"{', '.join(names)}: {sentence}"


def for_one_cluster(sweep: Sweep, names: Collection[str], every: Collection[str]) -> Sweep:
    """With the entries of `include` and `exclude` that hold there, and all its cases.

    `names` are this cluster's, as it was given and as it calls itself. `every` has those of all the clusters.
    """

    def here(entries: Sequence[Mapping[str, Value]], key: str) -> Iterator[dict[str, Value]]:
        for at, entry in enumerate(entries):
            if "cluster" in entry and (name := str(entry["cluster"])) not in every:
                raise Mistake(
                    f"the sweep has no cluster `{name}`. {nearest(name, every)}", "matrix", key, at, "cluster"
                )
            if "cluster" not in entry or entry["cluster"] in names:
                yield {name: value for name, value in entry.items() if name != "cluster"}

    rules = {"include": [*here(sweep.matrix.include, "include")], "exclude": [*here(sweep.matrix.exclude, "exclude")]}
    return sweep.model_copy(update={"matrix": sweep.matrix.model_copy(update=rules), "only_cases": []})


def narrowed(parts: Sequence[Plan], only: Sequence[str]) -> Iterator[Plan]:
    """With the cases that `only` names. A cluster that has none of them is left out."""
    wanted = {*wanted_cases([on(each, case.label) for each in parts for case in each.cases], only)}
    for each in parts:
        own = [case.label for case in each.cases if on(each, case.label) in wanted]
        if len(own) == len(each.cases):
            yield each
        elif own:
            yield Plan(each.sweep.model_copy(update={"only_cases": own}), each.cluster, each.all_overrides)
