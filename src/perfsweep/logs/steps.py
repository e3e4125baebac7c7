"""What a log format finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """One line of progress. What the line lacks is None."""

    step: int
    #: The step at which training means to end.
    last: int | None = None
    step_time_s: float | None = None
    tflops_per_gpu: float | None = None
    loss: float | None = None
    #: The line, when it shows a loss or gradient that is not finite.
    diverged: str | None = None


def line_at(text: str, position: int) -> str:
    """The line round this position, cut to a length that a person can read."""
    start = max(text.rfind("\n", 0, position) + 1, position - 120)
    end = text.find("\n", position)
    return text[start : min(len(text) if end < 0 else end, start + 400)].strip()
