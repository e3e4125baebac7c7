"""The numbers of a log in no known format, each with the words that name it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_LONGEST_LINE = 2_000
_CAPTURE = r"(\d(?:[\d.,e+-]*\d)?)"
#: Dates, times of day, places in source files, addresses, and counts such as 3/50.
_NO_FIGURE = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?|\.\w{1,3}:\d+|(?<=\w):\d+(?=\]| -)|\d+(?:\.\d+){2,}"
    r"|(?<![\d.])\d+ ?/ *\d+(?![\d.])"
)
_NUMBER = re.compile(r"(?<![\w.@/#+-])(?:[1-9]\d{0,2}(?:,\d{3})+(?![\d])|\d+)(?:\.\d+)?(?:e[-+]?\d+)?(?!\d|\.\d)")
_LABEL = re.compile(
    r"""(?<![\w/@.-])(?P<label>(?:[A-Za-z_]+ ){0,3}[A-Za-z][\w/@.-]*(?: ?\([A-Za-z/%]+\))?)"""
    r"""(?P<gap>['"]? *[:=]\s*['"]?|\s+)$""",
    re.ASCII,
)
_UNIT = re.compile(
    r" ?(?P<unit>(?P<ratio>[A-Za-z]*(?:/[A-Za-z]+)+|[A-Za-z]+ per (?:sec(?:ond)?|step|iter(?:ation)?|batch))"
    r"|%(?: (?:\w+ )?MFU)?|[mun]?s|m?secs?|seconds|[KMGT]i?B|[TG]FLOP[Ss]?)(?![\w/])(?!\s*[:=])",
    re.ASCII,
)
#: What comes before the rate in a bar of tqdm's: the time so far, and the time left.
_BAR = re.compile(r"\[[\d:]+(?:<[\d:?]+)?, *$")
_WORD = re.compile(r"(?<![\w-])[A-Za-z][A-Za-z_]+(?![\w-])", re.ASCII)
#: Words that come and go on one kind of line.
_PASSING = re.compile(r"nan\w?|inf|Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[AP]M")


@dataclass(frozen=True)
class Figure:
    """What the numbers have in common that are one figure, printed again and again."""

    label: str
    #: What stands between the label and the number, as a pattern.
    gap: str
    unit: str
    #: The words before it on its line. They tell the time of a training step from that of a test.
    lead: tuple[str, ...]
    is_a_bars_rate: bool = False

    @property
    def pattern(self) -> str:
        if self.is_a_bars_rate:
            thing = self.unit.removesuffix("/s")
            return rf"([\d.]+ ?(?:{thing}/s|s/{thing}))"
        before = rf"\b{_escaped(self.label)}{self.gap}" if self.label else ""
        if not self.unit:
            return before + _CAPTURE
        # `s` is not the start of `samples`.
        end = r"\b" if self.unit[-1].isalpha() else ""
        return f"{before}{_CAPTURE} ?{_escaped(self.unit)}{end}"


@dataclass(frozen=True)
class Sighting:
    figure: Figure
    #: Where its number starts in the text.
    at: int
    value: float
    #: As it was printed, with its label and unit.
    text: str


def sightings(text: str) -> Iterator[Sighting]:
    """Of a figure that one line has twice, as with a running average in brackets, only the first."""
    for line in re.finditer(r"[^\n]+", text):
        if len(line[0]) <= _LONGEST_LINE:
            found: dict[tuple[str, str], Sighting] = {}
            for each in _in_line(line[0], line.start()):
                found.setdefault((each.figure.label, each.figure.unit), each)
            yield from found.values()


def _in_line(line: str, offset: int) -> Iterator[Sighting]:
    masked, since = _NO_FIGURE.sub(lambda found: "\0" * len(found[0]), line), 0
    words = [each for each in _WORD.finditer(line) if not _PASSING.fullmatch(each[0])][:12]
    for number in _NUMBER.finditer(masked):
        start, end = number.span()
        label = _LABEL.search(masked, max(since, start - 100), start)
        unit = _UNIT.match(masked, end)
        # In `loss 3.1 tok/s 500`, the rate is the name of the next number.
        if unit and label and unit["ratio"] and re.match(r" \S+ +\d", masked[end:]):
            unit = None
        since = unit.end() if unit else end
        if not (label or unit) or masked[since : since + 1].isalpha():
            continue
        begins, value = label.start() if label else start, float(number[0].replace(",", ""))
        lead = tuple(each[0] for each in words if each.end() <= begins)
        if (
            unit
            and _BAR.search(line, max(0, start - 40), start)
            and (rate := re.fullmatch(r"(\w+)/s|s/(\w+)", unit["unit"]))
        ):
            figure = Figure("", "", f"{rate[1] or rate[2]}/s", lead, is_a_bars_rate=True)
        elif label:
            figure = Figure(label["label"], _gap(label["gap"]), unit["unit"] if unit else "", lead)
        elif unit:
            figure = Figure("", "", unit["unit"], lead)
        yield Sighting(figure, offset + start, value, " ".join(line[begins:since].split()))


def _gap(text: str) -> str:
    """A column's padding changes with the width of its number."""
    if text.isspace():
        return r"[ \t]+" if "\t" in text else " +"
    before, sign, after = re.split("([:=])", text)
    padding = r"\s*" if "\t" in after else " *"
    return re.sub(" +", " *", before) + sign + padding + after.strip()


def _escaped(text: str) -> str:
    return re.sub(r"[.()]", r"\\\g<0>", text)
