"""The records of a result file that is text: JSON, JSON Lines or CSV."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from perfsweep.errors import InputError
from perfsweep.measure.csv_files.csvfile import Table, column_of, whole_table
from perfsweep.outcomes import Failure, NoValue
from perfsweep.wording import listed

MOST_KEYS = 60
_BETWEEN_DOCUMENTS = re.compile(r"\s*")


def numbers_in(name: str, key: str, records: Sequence[tuple[Any, list[Any]]]) -> list[float]:
    values = [value for _, own in records for value in own]
    if values[-1] is None:
        raise NoValue(Failure.INCOMPLETE, f"{name} ends with no number under `{key}`")
    return [number_of(name, key, value) for value in values if value is not None]


def read_records(file: Path, name: str, key: str, by: str | None = None) -> list[Any]:
    """`key` and `by` say which columns of a CSV file are wanted."""
    if not (text := file.read_text(encoding="utf-8-sig", errors="replace")).strip():
        raise NoValue(Failure.INCOMPLETE, f"{name} is empty")
    try:
        if re.match(r"\s*[{\[]", text) or name.endswith((".json", ".jsonl")):
            return [*_documents(text.strip())]
        return _rows(name, text, key, by)
    except InputError as error:
        raise NoValue(Failure.INCOMPLETE, str(error).removesuffix(".")) from None
    except (ValueError, RecursionError) as error:
        raise NoValue(Failure.INCOMPLETE, f"{name} is cut short, or is not JSON in UTF-8 ({error})") from None


def _documents(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while at < len(text):
        document, at = decoder.raw_decode(text, at)
        at = gap.end() if (gap := _BETWEEN_DOCUMENTS.match(text, at)) else at
        yield document


def _rows(name: str, text: str, key: str, by: str | None) -> list[dict[str, Any]]:
    table = whole_table(name, text, key)
    columns: dict[str, Sequence[Any]] = dict(table.columns)
    if column := column_of(table, key):
        numbers = _numbers(table, column)
        if column == [*columns][-1] and re.search(r"\d[.,]?(?:[eE][-+]?)?\Z", text[-9:]) and table.columns[column][-1]:
            _check_last_number(table, column, numbers, are_steps=not by)
        del columns[column]
        columns[key] = ["" if number is None else number for number in numbers]
    if by and (column := column_of(table, by)):
        columns[by] = table.columns[column]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _numbers(table: Table, column: str) -> list[float | None]:
    """In a person's table, NaN is an empty cell. In a program's it is a result."""
    cells = table.columns[column]
    if any(re.fullmatch(r"(?i)[-+]?(?:nan|inf|infinity)", cell) for cell in cells):
        raise NoValue(Failure.NAN, f"`{column}` in {table.file} is not finite")
    return table.numbers(column)


def _check_last_number(table: Table, column: str, numbers: Sequence[float | None], *, are_steps: bool) -> None:
    """The file ends in this number, with no line break. Only earlier steps can show that the number is whole."""
    *_, before, last = ["", *table.columns[column]]
    earlier = [number for number in numbers[:-1] if number]
    if are_steps and earlier and (len(last) >= len(before) or (numbers[-1] or 0) >= 0.9 * min(earlier)):
        return
    detail = f"{table.file} ends with `{last}` and no line break, so it may be cut short inside that number"
    raise NoValue(Failure.INCOMPLETE, f"{detail}. Have the program end its last line, and close the file")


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
