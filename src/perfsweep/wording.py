"""Numbers and lists as they stand in a sentence."""

import logging
import math
from collections.abc import Sequence
from contextvars import ContextVar

#: What a line of the log begins with in a terminal, where the lines of several clusters mix.
speaker: ContextVar[str] = ContextVar("speaker", default="")
#: The log of each job's ordinary progress. Prefect's UI shows it, and the command line counts the jobs instead.
job_log = logging.getLogger("perfsweep.jobs")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(value: float, sign: str = "") -> str:
    """With a second decimal near zero, where the sign decides the verdict."""
    return f"{value:{sign}.{2 if abs(value) < 0.1 else 1}f}"


def quantity(value: float, unit: str, largest: float = 0) -> str:
    return " ".join(scaled(value, unit, largest)).strip()


def scaled(value: float, unit: str, largest: float = 0) -> tuple[str, str]:
    """Four figures, and the unit that suits the largest of its neighbours."""
    if not value:
        return "0", unit
    largest = max(largest, abs(value))
    if unit == "s" and _to_four_figures(largest) < 1:
        value, largest, unit = value * 1_000, largest * 1_000, "ms"
    decimals = max(0, 3 - math.floor(math.log10(_to_four_figures(max(abs(value), largest / 10)))))
    return f"{value:,.{decimals}f}", unit


def _to_four_figures(value: float) -> float:
    return float(f"{value:.4g}")


def in_time(microseconds: float) -> str:
    """With one decimal below 100."""
    value, unit = microseconds, "\u00b5s"
    for larger in ("ms", "s"):
        if abs(value) >= 1_000:
            value, unit = value / 1_000, larger
    return f"{value:,.1f} {unit}" if abs(value) < 100 else f"{value:,.0f} {unit}"


def in_bytes(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1_024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def row_name(value: str, column: str) -> str:
    """Of a benchmark's table, whose `size` is that of a message."""
    return in_bytes(int(value)) if column == "size" and value.isdecimal() and len(value) < 19 else value


def listed(names: Sequence[str], most: int = 3) -> str:
    """As in `a, b and c`, or `a, b and 5 more`."""
    shown = [*names] if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
