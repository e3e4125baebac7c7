"""An explanation. The fields are the JSON of `explain`, and are stored: add only fields that have a default."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Parts:
    """Of a step, which they add up to. Where there is no GPU, `idle_us` is the time outside every operator."""

    compute_us: float
    #: Communication that no computing hides.
    exposed_comm_us: float
    copies_us: float
    #: None for a table of totals, which does not say when anything ran.
    idle_us: float | None


@dataclass(frozen=True)
class SlowRank:
    """The rank or ranks that the others wait for, how long a step they wait, and the part that is longer there."""

    rank: str
    wait_us: float
    because: Literal["compute", "copies", "idle"]


@dataclass(frozen=True)
class Side:
    name: str
    #: None for a profile of the CPU alone, or one that does not name its GPU.
    gpu: str | None
    #: These five are plain totals, over every event of its files.
    kernels: int
    kernel_us: float
    comm_us: float
    launches: int
    graph_launches: int
    #: 0 when none is marked. The whole profile then counts as one.
    steps: int
    step_us: float | None
    ranks: int = 1
    slow_rank: SlowRank | None = None
    files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class KernelChange:
    """For a step of each side. Where there is no GPU, it is an operator without those that it calls."""

    name: str
    us: tuple[float, float]
    calls: tuple[float, float]
    #: The second side's less the first's.
    change_us: float
    status: Literal["changed", "appeared", "vanished"]
    #: The operator that the script called, where that is another.
    inside: str | None = None


@dataclass(frozen=True)
class Explanation:
    summary: str
    sides: tuple[Side, Side]
    #: One for each side.
    parts: tuple[Parts, Parts]
    #: The largest change first.
    kernels: list[KernelChange]
    warnings: list[str]
    #: Whether neither side has any work of a GPU.
    cpu_only: bool = False
