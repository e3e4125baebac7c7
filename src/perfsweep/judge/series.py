"""How a recorded run stands against the earlier nights. The fields are JSON: add to them, never rename them."""

from dataclasses import dataclass, field
from typing import Literal

#: `open` is a regression that an earlier night announced. `cleared` was a suspect until it was run again.
SeriesStatus = Literal["gap", "new", "steady", "cleared", "unconfirmed", "regression", "improvement", "open", "fixed"]


@dataclass(frozen=True)
class Cause:
    """The two nights between which a series moved, and what differs between them."""

    last_good_run: str
    last_good_at: str
    first_bad_run: str
    first_bad_at: str
    #: A phrase each.
    differences: list[str]
    #: Whether the commit, the image or an output of `prepare` is among them.
    new_build: bool
    #: How perfsweep itself differs between the two nights. A phrase each.
    upgrade: list[str] = field(default_factory=list)
    #: The options with which `bisect` finds the commit, by their names without dashes. Empty where it cannot.
    bisect: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Departure:
    """How far a night is from its level, and what is wrong with it."""

    value: float | None = None
    level: float | None = None
    #: None from a level of zero. Where it stalls, that of its mean step.
    change_pct: float | None = None
    #: Whether the change is that of throughput a GPU, because a step is no longer the same work.
    per_gpu: bool = False
    #: Whether it moved over several nights.
    creep: bool = False
    #: Keys of judge.caveats.CAVEATS: how it fails, trains wrongly, stalls or does other work. Each has a sentence.
    caveats: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: How its trials ended, if none of them ran well.
    failure: str | None = None
    cause: Cause | None = None
    #: Of an open regression: whether tonight is near the old level, but not yet beyond doubt.
    seems_fixed: bool = False


@dataclass(frozen=True)
class SeriesResult(Departure):
    series: str
    case: str
    variant: str
    status: SeriesStatus
    #: The earlier nights that had a value.
    nights: int
    cluster: str
    #: Whether the commit, image and outputs of `prepare` are the night before's. None when there are none.
    same_build: bool | None = None
    #: A regression of an earlier night that is still open, whatever tonight's status. A fault first, else the oldest.
    still_open: Departure | None = None
    #: The `change_pct` and the `cause` of that.
    open_pct: float | None = None
    open_cause: Cause | None = None
    #: Whether someone has accepted a change of it since the night before.
    accepted: bool = False
    #: Which of the sweep's `metrics` it follows, or which row of a benchmark's table. Neither for the measure.
    metric: str | None = None
    row: str | None = None

    @property
    def is_of_the_measure(self) -> bool:
        return not (self.metric or self.row)


@dataclass(frozen=True)
class Flip:
    """A variant that used to be faster than its baseline and is now slower, or the reverse."""

    series: str
    case: str
    baseline: str
    variant: str
    verdict: str
    change_pct: float
    confirmed: bool
    cause: Cause | None = None
