"""The records of a result file that is text: JSON, JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from perfsweep.outcomes import Failure, NoValue
from perfsweep.wording import listed

MOST_KEYS = 60
_BETWEEN_DOCUMENTS = re.compile(r"\s*")


def numbers_in(name: str, key: str, records: Sequence[tuple[Any, list[Any]]]) -> list[float]:
    values = [value for _, own in records for value in own]
    if values[-1] is None:
        raise NoValue(Failure.INCOMPLETE, f"{name} ends with no number under `{key}`")
    return [number_of(name, key, value) for value in values if value is not None]


def read_records(file: Path, name: str) -> list[Any]:
    if not (text := file.read_text(encoding="utf-8-sig", errors="replace").strip()):
        raise NoValue(Failure.INCOMPLETE, f"{name} is empty")
    is_json = text[0] in "{[" or name.endswith((".json", ".jsonl"))
    try:
        return [*(_documents(text) if is_json else _rows(text))]
    except (ValueError, RecursionError, csv.Error) as error:
        kind = "JSON" if is_json else "CSV"
        raise NoValue(Failure.INCOMPLETE, f"{name} is cut short, or is not {kind} in UTF-8 ({error})") from None


def _documents(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while at < len(text):
        document, at = decoder.raw_decode(text, at)
        at = gap.end() if (gap := _BETWEEN_DOCUMENTS.match(text, at)) else at
        yield document


def _rows(text: str) -> Iterator[dict[str, str]]:
    text = re.sub(r"\A(?:#[^\n]*\n)+(?=[^\n]*\n)", "", text)
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    names = [name.strip() for name in next(reader)]
    rows = [(reader.line_num, cells) for row in reader if any(cells := [*map(str.strip, row)]) and cells != names]
    if len({*filter(None, names)}) < len([*filter(None, names)]):
        raise ValueError("two columns have one name")
    if not rows:
        raise ValueError("it has only a heading")
    for line, cells in rows:
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise ValueError(f"line {line} has {len(cells)} cells, and the heading has {len(names)}")
        yield dict(zip(names, cells, strict=False))


def values_at(part: Any, key: str, depth: int = 0) -> Iterator[Any]:
    """A name may itself hold a dot, as p99.9 does. A list is passed through, unless the key gives a place in it."""
    if depth > 20:
        return
    if isinstance(part, list):
        place, _, rest = key.partition(".")
        if re.fullmatch(r"-?\d{1,9}", place, re.ASCII):
            part, key = part[int(place) :][:1] if int(place) >= -len(part) else [], rest
        for each in part:
            yield from values_at(each, key, depth + 1)
    elif not key:
        yield from [part] if part != "" else []
    elif isinstance(part, dict):
        starts = [key[: dot.start()] for dot in re.finditer(r"\.|$", key)]
        names = {each.lower(): each for each in part} if not any(each in part for each in starts) else {}
        if start := next((each for each in reversed(starts) if each in part or each.lower() in names), None):
            yield from values_at(part[names.get(start.lower(), start)], key[len(start) + 1 :], depth + 1)


def keys_of(part: Any, path: str = "", depth: int = 0) -> Iterator[str]:
    if isinstance(part, dict) and depth < 6:
        for name, each in part.items():
            yield from keys_of(each, f"{path}.{name}" if path else name, depth + 1)
    elif isinstance(part, list) and part and depth < 6:
        for each in (part[0], part[-1]):
            yield from keys_of(each, path, depth + 1)
    elif path:
        yield path


def number_of(name: str, key: str, value: Any) -> float:
    try:
        return float(str(value))
    except ValueError:
        has = f"holds {listed([*map(str, value)], MOST_KEYS)}" if isinstance(value, dict) else f"is {str(value)[:80]!r}"
        raise NoValue(Failure.INCOMPLETE, f"`{key}` in {name} {has}, and is not a number") from None
