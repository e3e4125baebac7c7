"""What a reader keeps of one file. A trace has millions of events, so they are held in columns."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from perfsweep.measure.traces.names import Work
from perfsweep.stats.model import Array


class Spans:
    """Stretches of time in microseconds. Each has a name and a lane, which is a GPU or a thread."""

    def __init__(self) -> None:
        self.names: dict[tuple[str, bool], int] = {}
        self.lanes: dict[object, int] = {}
        self._numbers = array("d")

    def add(
        self, start: float, length: float, name: str, lane: object, *, aside: bool = False, launch: float = -1
    ) -> None:
        """`aside` is a copy on a GPU, or a user's label on a thread. `launch` is the id of the call that began it."""
        names, lanes = self.names, self.lanes
        self._numbers.extend(
            (
                start,
                start + length,
                names.setdefault((name, aside), len(names)),
                lanes.setdefault(lane, len(lanes)),
                launch,
            )
        )

    def __len__(self) -> int:
        return len(self._numbers) // 5

    @property
    def columns(self) -> Array:
        """Start, end, the name's number, the lane's number and the launch's id."""
        return np.frombuffer(self._numbers).reshape(-1, 5).T


@dataclass
class Total:
    us: float = 0
    calls: float = 0
    work: Work = Work.COMPUTE
    #: Of an operator on the CPU: its time by the outermost operator that called it.
    callers: Counter[str] = field(default_factory=Counter)


@dataclass
class Trace:
    file: Path
    rank: int | None = None
    #: Each GPU's name by its lane. Under None, that of the first.
    gpus: dict[object, str] = field(default_factory=dict)
    on_gpu: Spans = field(default_factory=Spans)
    on_cpu: Spans = field(default_factory=Spans)
    #: Pairs of a call's id and its time.
    calls: "array[float]" = field(default_factory=lambda: array("d"))
    launches: int = 0
    graph_launches: int = 0
    #: When each step began and ended on the CPU.
    steps: list[tuple[float, float]] = field(default_factory=list)
    #: From a table that has only totals, by the kernel's whole name.
    totals: dict[str, Total] = field(default_factory=dict)
