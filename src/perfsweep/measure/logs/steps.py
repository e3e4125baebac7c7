"""What a log format finds."""

import math
from dataclasses import dataclass, field
from typing import Any

#: As Python's float() reads it.
NUMBER = r"[-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|(?i:nan|inf))"


@dataclass(frozen=True)
class Step:
    """One line of progress. What the line lacks is None."""

    step: int
    #: The step at which training means to end.
    last: int | None = None
    step_time_s: float | None = None
    tflops_per_gpu: float | None = None
    tokens_per_s: float | None = None
    mfu_pct: float | None = None
    loss: float | None = None
    #: The line, when it shows a loss or gradient that is not finite.
    diverged: str | None = None
    #: The number that llmb-run goes by, for a line that it reads. NeMo's starts again with each epoch.
    iteration: int | None = None
    samples_per_s: float | None = None
    tokens_per_s_per_gpu: float | None = None
    #: How many steps the optimizer skipped since the line before, as it does when a gradient overflows.
    skipped: int | None = None


@dataclass
class Collective:
    """One program of nccl-tests. A script may run several."""

    name: str
    #: In GB/s. None until its table has ended.
    bus_bandwidth: float | None = None


@dataclass
class Findings:
    """What one format has found so far. A format's `read` adds to it, a piece of the log at a time."""

    #: In the order printed, with repeats.
    printed: list[Step] = field(default_factory=list)
    #: Step time and TFLOPS from lines that have no step number. The k-th belongs to the k-th step printed.
    unnumbered: list[tuple[float, float]] = field(default_factory=list)
    #: From lines of their own, where the steps have no loss.
    losses: list[Step] = field(default_factory=list)
    #: Figures of the whole run: those of `logs.metrics`, and `gpus`, `total_steps` and `log_interval`. `resumed_at` is
    #: the steps that a checkpoint had done. A server's `requests`, `input_tokens` and `output_tokens` are totals.
    figures: dict[str, float] = field(default_factory=dict)
    #: Rows of a benchmark that has a table and no steps.
    table: list[dict[str, Any]] = field(default_factory=list)
    collectives: list[Collective] = field(default_factory=list)
    #: A line by which the workload says that its own results are wrong.
    wrong: str | None = None
    #: Why the log gives no speed, and the cure, where its format knows.
    no_speed: str | None = None
    #: How many lines gave a figure of the whole run.
    summaries: int = 0
    #: Whether the log has reached its closing summary. None for a format that prints none.
    ended: bool | None = None

    @property
    def measurements(self) -> int:
        averages = sum(each.bus_bandwidth is not None for each in self.collectives)
        return max(len(self.printed), len(self.unnumbered), len(self.table), averages, self.summaries)

    def note_memory(self, gigabytes: float, kind: str = "peak_memory_gb") -> None:
        self.figures[kind] = max(gigabytes, self.figures.get(kind, 0))


def all_finite(*numbers: float | None) -> bool:
    return all(math.isfinite(number or 0) for number in numbers)


def line_at(text: str, position: int) -> str:
    """The line round this position, cut to a length that a person can read."""
    start = max(text.rfind("\n", 0, position) + 1, position - 200)
    end = text.find("\n", position)
    return text[start : min(len(text) if end < 0 else end, start + 400)].strip()
