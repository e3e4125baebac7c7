"""Whether the records of a result file are the steps of one benchmark, or a table of several."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any

from perfsweep.measure.logs.records import MOST_KEYS, keys_of, values_at

_MOST_RECORDS = 500
_STEP = re.compile(r"(?:global_|train_)?(?:step|iter|iteration)")
#: A number that is a setting of the benchmark, where the rows go through its values in order.
_SETTING = re.compile(
    r"(?!total|consumed|cumulative)(?:\w+_)?(?:size|bytes|batch|m?bs|len|length|seqlen|dim|concurrency|request_rate"
    r"|threads|workers|gpus|nodes|layers|model|[tpd]p)"
)
#: Text that tells of a step, and does not say what was measured.
_OF_A_STEP = re.compile(
    r"(?:(?:request|req|run|trial|job|sample)_?)?(?:uu)?id|(?:\w+_)?(?:date|time|timestamp|texts?|prompts?|errors?)"
)
_FIGURE = re.compile(r"(?i)[-+]?(?:[\d.,' ]*\d(?:e[-+]?\d+)?|nan|inf) ?(?:[mun\u03bc]?s|%|[kmgt]i?b(?:/s)?|w|mhz)?")
_CLOCK = re.compile(r"\d:\d\d|\d{4}-\d\d-\d\d")


def label_of(records: Sequence[Any], key: str) -> tuple[str, list[str]] | None:
    """A key that says what each number under `key` is of, with its values. None if the numbers are steps."""
    rows = len(_cells(records, key))
    names = [name for name in islice(dict.fromkeys(keys_of(records[0])), MOST_KEYS) if name.lower() != key.lower()]
    columns = {name: cells for name in names if rows > 1 and len(cells := _cells(records, name)) == rows}
    if any(_STEP.fullmatch(_word(name)) and _rise(cells) and len({*cells}) == rows for name, cells in columns.items()):
        return None
    differing = {name: cells for name, cells in columns.items() if len({*cells}) > 1}
    labels = [name for name, cells in differing.items() if _is_text(name, cells)]
    labels += [name for name, cells in differing.items() if _SETTING.fullmatch(_word(name)) and _are_in_order(cells)]
    return (labels[0], [*dict.fromkeys(columns[labels[0]])]) if labels else None


def _cells(records: Sequence[Any], key: str) -> list[str]:
    values = (value for record in records for value in values_at(record, key))
    return [str(value) for value in islice(values, _MOST_RECORDS)]


def _word(name: str) -> str:
    """`args.Batch Size (MB)` is `batch_size`."""
    return "_".join(re.split(r"[\s/-]+", re.sub(r"\s*[(\[].*", "", name.rpartition(".")[2]).lower()))


def _is_text(name: str, cells: Sequence[str]) -> bool:
    words = [cell for cell in cells if cell not in ("None", "-", "N/A") and not _FIGURE.fullmatch(cell[:80])]
    return bool(words) and not _OF_A_STEP.fullmatch(_word(name)) and not _CLOCK.search(words[0])


def _rise(cells: Sequence[str]) -> bool:
    if not all(re.fullmatch(r"\d{1,18}(?:\.0)?", cell, re.ASCII) for cell in cells):
        return False
    return all(float(before) <= float(after) for before, after in pairwise(cells))


def _are_in_order(cells: Sequence[str]) -> bool:
    """Sizes with a unit, such as 4KB and 1MB, are taken to be."""
    return _rise(cells) or _rise(cells[::-1]) or all(cell[-1].isalpha() for cell in cells)
