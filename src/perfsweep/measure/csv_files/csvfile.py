"""A table as people and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from perfsweep.errors import InputError

MOST_BYTES = 32 << 20

_LINES_ABOVE = 20
_NOTHING = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"([-+]?[\d.,' ]*\d[.,]?(?:[eE][-+]?\d+)?) ?([^\W\d]\S*|%)?")
#: Two labels that differ only by these were probably meant as one.
_SLIGHT = re.compile(r"[\x00-\x20\u200b]|[.,;]$")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    file: Path | str
    delimiter: str
    #: Each row's line in the file.
    lines: list[int]
    #: Only those that the file has, of the ones that were asked for.
    columns: dict[str, list[str]]

    def mistake(self, row: int, words: str) -> InputError:
        return InputError(f"{self.file}:{self.lines[row]}: {words}")

    def labels(self, name: str) -> list[str]:
        """Empty texts without the column. A label may be left out of all rows, but not of some."""
        cells = self.columns.get(name, [""] * len(self.lines))
        if any(cells) and "" in cells:
            cure = "Fill it in, or remove the row if it holds totals or units."
            if cells.count("") == len(cells) - 1 > 1:
                row = cells.index(max(cells))
                raise self.mistake(row, f"only this row has a `{name}`. Remove the row if it holds totals or units.")
            raise self.mistake(cells.index(""), f"`{name}` is empty here, and not in other rows. {cure}")
        spellings: dict[str, str] = {}
        for cell in dict.fromkeys(cells):
            if (other := spellings.setdefault(_SLIGHT.sub("", cell.casefold()), cell)) != cell:
                raise self.mistake(cells.index(cell), f"`{cell}` and `{other}` may be one {name} or two. Rename one.")
        return cells

    def numbers(self, name: str) -> list[float | None]:
        """None where there is none. The column as a whole shows whether its decimal mark is a point or a comma."""
        texts: dict[int, str] = {}
        units: dict[str, int] = {}
        for row, cell in enumerate(self.columns[name]):
            if cell.lower() not in _NOTHING:
                if not (found := _NUMBER.fullmatch(cell.replace("\u2212", "-").replace("\u2019", "'"))):
                    raise self.mistake(row, f"`{cell[:60]}` is not a number. Correct it, or leave the cell empty.")
                texts[row] = found[1]
                units.setdefault(found[2] or "no unit", row)
        if len(units) > 1:
            raise self.mistake([*units.values()][1], f"`{name}` mixes {' and '.join(units)}. Give all in one unit.")
        mark = self._decimal_mark(texts)
        grouping = "[.' ]" if mark == "," else "[,' ]"
        whole = re.compile(rf"[-+]?(?:\d*|\d{{1,3}}(?:{grouping}\d{{3}})+)(?:\{mark}\d*)?(?:[eE][-+]?\d+)?")
        to_python = str.maketrans(mark, ".", grouping[1:-1])
        values: list[float | None] = [None] * len(self.lines)
        for row, text in texts.items():
            if not whole.fullmatch(text) or not math.isfinite(value := float(text.translate(to_python))):
                raise self.mistake(row, f"`{text[:60]}` is not a number like the others. Write it as 1234{mark}5.")
            values[row] = value
        return values

    def _decimal_mark(self, texts: dict[int, str]) -> str:
        unsure: dict[str, int] = {}
        for row, text in texts.items():
            marks = re.findall("[.,]", text)
            if _COULD_BE_THOUSANDS.fullmatch(text):
                unsure.setdefault(marks[0], row)
            elif marks and marks.count(marks[-1]) == 1:
                return str(marks[-1])
            elif marks:
                return "," if marks[-1] == "." else "."
        usual = "," if self.delimiter == ";" else "."
        if unsure.keys() <= {usual}:
            return usual
        # With one mark in every value, the wrong choice would only change their unit.
        if len(unsure) == 1 and all(next(iter(unsure)) in text for text in texts.values()):
            return next(iter(unsure))
        row = unsure["." if usual == "," else ","]
        raise self.mistake(row, f"`{texts[row]}` may have decimals or thousands. Save it with no thousands separator.")


def plain(text: str) -> str:
    """Without a terminal's colour codes, and with one form of each character that has several."""
    return unicodedata.normalize("NFKC", re.sub(r"\x1b\[[\d;]*m", "", text))


def read_table(file: Path, required: Sequence[str], optional: Collection[str]) -> Table:
    try:
        with file.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise InputError(f"{file}: is over {MOST_BYTES >> 20} MiB. Split it.")
        return _parse(file, plain(data.decode("utf-8-sig")), required, optional)
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror}). Check the path.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{file}: is not CSV in UTF-8 ({error}). Save it as `CSV UTF-8`.") from error


def whole_table(name: str, text: str, wanted: str) -> Table:
    """Every column, under its heading as written. The heading is the line that has `wanted`, or else the widest.

    A program wrote it, so a row that lacks cells was cut short.
    """
    text = plain(text)
    try:
        heading = _heading(text, _names([plain(wanted)])) or _heading(text, [])
        rows = [*_rows(name, text, heading, strict=True)] if heading else []
    except csv.Error as error:
        raise InputError(f"{name} is cut short, or is not CSV in UTF-8 ({error}).") from error
    if not (heading and rows):
        raise InputError(f"{name} is cut short: it has only a heading.")
    for line, cells in rows:
        if len(cells) < heading.width:
            raise InputError(f"{name} is cut short: line {line} has {len(cells)} of {heading.width} cells.")
    if doubled := [each for each, times in Counter(heading.cells).items() if each and times > 1]:
        raise InputError(f"{name}:{heading.line}: two columns are called `{doubled[0]}`. Rename one.")
    columns = {each: [cells[at] for _, cells in rows] for at, each in enumerate(heading.cells) if each}
    return Table(name, heading.delimiter, [line for line, _ in rows], columns)


def column_of(table: Table, wanted: str) -> str | None:
    """The one heading that means it: `rate` is `Rate`, or else `Rate (tok/s)`."""
    wanted = " ".join(plain(wanted).split())
    for form in (str, str.casefold, lambda each: _names([each])[0] if "(" not in wanted else each):
        if len(found := [each for each in table.columns if form(each) == form(wanted)]) == 1:
            return found[0]
    return None


@dataclass(frozen=True)
class _Heading:
    delimiter: str
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        return max((at for at, cell in enumerate(self.cells, 1) if cell), default=0)


def _parse(file: Path, text: str, required: Sequence[str], optional: Collection[str]) -> Table:
    if not (heading := _heading(text, required)):
        found = next((line.strip()[:80] for line in _first_lines(text) if line.strip()), "")
        wanted = " and ".join(f"`{name}`" for name in required)
        seen = f"It starts with `{found}`." if found.isprintable() and found else "Save it as `CSV UTF-8`."
        raise InputError(f"{file}: needs a heading with {wanted}, between commas, semicolons or tabs. {seen}")
    names = _names(heading.cells)
    if doubled := [name for name in (*required, *optional) if names.count(name) > 1]:
        raise InputError(f"{file}:{heading.line}: two columns are called `{doubled[0]}`. Rename one.")
    if not (rows := [*_rows(file, text, heading)]):
        raise InputError(f"{file}: has a heading and no rows. Add some.")
    places = {name: names.index(name) for name in (*required, *optional) if name in names}
    columns = {name: [cells[at] if at < len(cells) else "" for _, cells in rows] for name, at in places.items()}
    return Table(file, heading.delimiter, [line for line, _ in rows], columns)


def _rows(file: Path | str, text: str, heading: _Heading, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each with its line. Empty rows, comments and repeats of the heading are passed over."""
    names = _names(heading.cells[: heading.width])
    lines = islice(io.StringIO(text, newline=None), heading.line, None)
    reader = csv.reader(lines, delimiter=heading.delimiter, skipinitialspace=True, strict=strict)
    for row in reader:
        cells, line = [" ".join(cell.split()) for cell in row], heading.line + reader.line_num
        if not any(cells) or cells[0].startswith(("# ", "```")) or _names(cells[: len(names)]) == names:
            continue
        if any(cells[len(heading.cells) :]):
            raise InputError(
                f"{file}:{line}: has more cells than the heading. If `{heading.delimiter}` is part of a number or "
                "a name, put that in quotes."
            )
        yield line, cells


def _heading(text: str, required: Sequence[str]) -> _Heading | None:
    """There may be a title above it. Of the lines that have these names, it is the first of the widest."""
    found = []
    for number, line in enumerate(_first_lines(text), 1):
        # A table of one column has no delimiter, and its commas are then part of its numbers.
        for delimiter in "\t;,":
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            cells = [" ".join(cell.split()) for cell in row]
            if any(cells) and set(required) <= set(_names(cells)):
                found.append(_Heading(delimiter, number, cells))
    return max(found, key=lambda each: each.width, default=None)


def _first_lines(text: str) -> list[str]:
    return io.StringIO(text[:200_000], newline=None).readlines()[:_LINES_ABOVE]


def _names(cells: Sequence[str]) -> list[str]:
    """`Value (ms)` is `value`, and `Job ID` is `job_id`."""
    return ["_".join(re.sub(r"\s*[(\[].*", "", cell).lower().split()) for cell in cells]
