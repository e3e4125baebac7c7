"""A sweep on a cluster, worked out: its cases, their variants, and the jobs that a block becomes."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from perfsweep.slurm.options import in_force
from perfsweep.slurm.times import say_time
from perfsweep.sweep import grid
from perfsweep.sweep.allocation import Allocation, allocate
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.model import Sweep
from perfsweep.sweep.order import balanced
from perfsweep.sweep.values import Mistake, read_time_limit

#: Seconds added to a job for each trial, so that the job, not Slurm, ends a trial that overruns.
CLEAN_UP_SECONDS = 30

_MEANINGFUL = ("gpus", "time", "image", "mounts")


@dataclass(frozen=True)
class Variant:
    """One variant in one case, with all of its parameters."""

    name: str
    number: int
    params: dict[str, str]
    allocation: Allocation
    seconds: int | None


@dataclass(frozen=True)
class Case:
    label: str
    number: int
    params: dict[str, str]
    #: By name, the baseline first.
    variants: dict[str, Variant]


@dataclass(frozen=True)
class JobShape:
    """The variants that one job runs, in their order."""

    variants: tuple[Variant, ...]
    paired: bool
    seconds: int | None

    @property
    def allocation(self) -> Allocation:
        return self.variants[0].allocation

    @property
    def gpu_hours(self) -> float | None:
        return self.allocation.gpus * self.seconds / 3_600 if self.seconds else None


class Plan:
    def __init__(self, sweep: Sweep, cluster: Cluster, overrides: Mapping[str, str] | None = None) -> None:
        self.sweep = sweep
        self.cluster = cluster
        self.overrides = dict(overrides or {})
        self.options = in_force(cluster.slurm | sweep.slurm)
        self.variants = grid.variants(sweep)
        self._check_names()
        self.cases = [self._case(number, *found) for number, found in enumerate(grid.cases(sweep), 1)]
        if sweep.budget_gpu_hours and self.max_gpu_hours is None:
            raise Mistake("a budget needs a time limit. Add `slurm: {time: 20:00}`", "budget_gpu_hours")

    def unpaired_because(self, case: Case, longest_job: int | None = None) -> str | None:
        """Why the variants of this case cannot share a job. None when they do."""
        variants = list(case.variants.values())
        if self.sweep.pairing == "none":
            return "`pairing` is none"
        if len({variant.allocation for variant in variants}) > 1:
            return "its variants need different allocations"
        limit, needed = self._limit(longest_job), _job_seconds(variants)
        if len(variants) > 1 and limit and needed and needed > limit:
            return f"a block takes up to {say_time(needed)}, and a job may take {say_time(limit)}"
        return None

    def jobs(self, case: Case, block: int, names: Sequence[str], longest_job: int | None = None) -> list[JobShape]:
        """The jobs that run these variants once. `longest_job` is the partition's limit in seconds, once known."""
        order = balanced([variant for name, variant in case.variants.items() if name in names], block)
        paired = not self.unpaired_because(case, longest_job)
        shapes = []
        for variants in [order] if paired else [[variant] for variant in order]:
            seconds, limit = _job_seconds(variants), self._limit(longest_job)
            # A trial may take all that the partition allows: only the time for cleaning up is given up.
            if seconds and limit and seconds > limit >= sum(variant.seconds or 0 for variant in variants):
                seconds = limit
            shapes.append(JobShape(tuple(variants), paired, seconds))
        return shapes

    @cached_property
    def round(self) -> list[JobShape]:
        """The jobs of one block of every case."""
        return [job for case in self.cases for job in self.jobs(case, 1, list(case.variants))]

    @property
    def max_gpu_hours(self) -> float | None:
        """At the most repeats, without retries. None without a time limit."""
        hours = [job.gpu_hours for job in self.round]
        return None if None in hours else sum(filter(None, hours)) * self.sweep.repeats.max

    def warnings(self, longest_job: int | None = None) -> Iterator[str]:
        if self.max_gpu_hours is None:
            yield "With no time limit, each job gets the partition's default. Give a trial one: `slurm: {time: 20:00}`."
        for name in self.overrides:
            used = re.search(rf"\b{name.upper()}\b", self.sweep.workload.script) or name in _MEANINGFUL
            if not used and not any(name in layer for layer in self._layers()[:-1]):
                yield f"--set {name}: the sweep has no such parameter, and its script does not name ${name.upper()}."
            if any(name in own for own in self.variants.values()) or any(name in case.params for case in self.cases):
                yield f"--set {name} replaces a parameter that the sweep varies, so it no longer varies."
        unpaired: dict[str, list[str]] = {}
        for case in self.cases:
            if self.sweep.pairing != "none" and (reason := self.unpaired_because(case, longest_job)):
                unpaired.setdefault(reason, []).append(case.label)
        for reason, labels in unpaired.items():
            which = "The sweep" if len(labels) == len(self.cases) else f"Case {'; '.join(labels)}"
            yield f"{which} runs unpaired, a job a trial: {reason}. Differences between nodes then widen the intervals."

    def _limit(self, longest_job: int | None) -> int | None:
        return min(filter(None, (longest_job, self.cluster.max_time)), default=None)

    def _case(self, number: int, own: dict[str, str], names: list[str]) -> Case:
        image = {"image": self.sweep.workload.image} if self.sweep.workload.image else {}
        variants = {}
        for index, name in enumerate(names, 1):
            params = self.cluster.params | image | self.sweep.params | own | self.variants[name] | self.overrides
            try:
                allocation = allocate(params, self.options, self.cluster)
            except Mistake as mistake:
                raise Mistake(
                    str(mistake), *(self._place_of("gpus") if mistake.place == ("gpus",) else mistake.place)
                ) from mistake
            time = params.get("time") or self.options.get("time")
            variants[name] = Variant(name, index, params, allocation, read_time_limit(time) if time else None)
        return Case(grid.label(own), number, own, variants)

    def _place_of(self, name: str) -> tuple[str, ...]:
        """Where in the sweep file a parameter is set last."""
        if name in self.sweep.variant_axes:
            return "variants", name
        for variant, own in self.variants.items():
            if name in own:
                return "variants", variant, name
        included = any(name in entry for entry in self.sweep.matrix.include)
        return "matrix" if name in self.sweep.matrix.axes or included else "params", name

    def _layers(self) -> list[Mapping[str, object]]:
        """Everything that names parameters, --set last."""
        sweep = self.sweep
        cases: list[Mapping[str, object]] = [sweep.matrix.axes, *sweep.matrix.include]
        return [self.cluster.params, sweep.params, *cases, *self.variants.values(), self.overrides]

    def _check_names(self) -> None:
        spelling: dict[str, str] = {}
        for name in (name for layer in self._layers() for name in layer):
            if (other := spelling.setdefault(name.upper(), name)) != name:
                raise Mistake(
                    f"`{name}` and `{other}` would both be ${name.upper()}. Spell them alike",
                    *self._place_of(name),
                )
            if name.upper() in self.sweep.secrets:
                raise Mistake(
                    f"`{name}` is also under `secrets`, and a parameter is not secret. Remove it here",
                    *self._place_of(name),
                )


def _job_seconds(variants: Sequence[Variant]) -> int | None:
    """In whole minutes, as Slurm counts. None when a trial has no limit."""
    if any(variant.seconds is None for variant in variants):
        return None
    return 60 * math.ceil(sum((variant.seconds or 0) + CLEAN_UP_SECONDS for variant in variants) / 60)
