"""A table as people and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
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
    file: Path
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


def _parse(file: Path, text: str, required: Sequence[str], optional: Collection[str]) -> Table:
    delimiter, first, names = _heading(file, text, required)
    if doubled := [name for name in (*required, *optional) if names.count(name) > 1]:
        raise InputError(f"{file}:{first}: two columns are called `{doubled[0]}`. Rename one.")
    table = Table(file, delimiter, [], {name: [] for name in (*required, *optional) if name in names})
    places = [(cells, names.index(name)) for name, cells in table.columns.items()]
    width = max(at for at, name in enumerate(names, 1) if name)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [" ".join(cell.split()) for cell in row] + [""] * (width - len(row))
        if reader.line_num <= first or not any(cells) or cells[0].startswith(("# ", "```")) or _names(cells) == names:
            continue
        if any(cells[max(width, len(names)) :]):
            raise InputError(
                f"{file}:{reader.line_num}: has more cells than the heading. If `{delimiter}` is part of a number or "
                "a name, put that in quotes."
            )
        table.lines.append(reader.line_num)
        for column, at in places:
            column.append(cells[at])
    if not table.lines:
        raise InputError(f"{file}: has a heading and no rows. Add some.")
    return table


def _heading(file: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, the heading's line and its names. There may be a title above it."""
    lines = io.StringIO(text[:200_000], newline=None).readlines()[:_LINES_ABOVE]
    for number, line in enumerate(lines, 1):
        # A table of one column has no delimiter, and its commas are then part of its numbers.
        for delimiter in "\t;,":
            names = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
            if set(required) <= set(names):
                return delimiter, number, names
    found = next((line.strip()[:80] for line in lines if line.strip()), "")
    wanted = " and ".join(f"`{name}`" for name in required)
    seen = f"It starts with `{found}`." if found.isprintable() and found else "Save it as `CSV UTF-8`."
    raise InputError(f"{file}: needs a heading with {wanted}, between commas, semicolons or tabs. {seen}")


def _names(cells: Sequence[str]) -> list[str]:
    """`Value (ms)` is `value`, and `Job ID` is `job_id`."""
    return ["_".join(re.sub(r"\s*[(\[].*", "", cell).lower().split()) for cell in cells]
