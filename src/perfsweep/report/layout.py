"""The look that all of the terminal's tables and counts share."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text


def table(*headings: str, numeric: Sequence[str] = ()) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="bold")
    for heading in headings:
        is_number = heading in numeric
        made.add_column(Text(heading), justify="right" if is_number else "left", overflow="fold", no_wrap=is_number)
    return made


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
