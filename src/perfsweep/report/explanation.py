"""An explanation as tables and a chart, for the terminal, Markdown and HTML."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from itertools import pairwise

from rich.console import RenderableType
from rich.text import Text

from perfsweep.judge.model import ProfileResult, Results
from perfsweep.measure.traces.explaining import EVIDENCE, about_slow_rank
from perfsweep.measure.traces.model import Explanation
from perfsweep.report import svg
from perfsweep.report.layout import Cell, Sheet, draw
from perfsweep.wording import count, in_time

_MOST_CHANGED, _MOST_NEW, _LONGEST_NAME = 8, 5, 90
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d0d7de")
_SHADES, _STYLES = "\u2588\u2593\u2592\u2591", ("blue", "yellow", "green", "dim")
_WIDTH, _COLUMNS = 560, 50


@dataclass(frozen=True)
class Shown:
    summary: str
    warnings: list[str]
    remarks: list[str]
    parts: Sheet
    kernels: Sheet | None
    chart: str
    #: The colour of each part.
    legend: dict[str, str]


def shown(found: Explanation) -> Shown:
    waits = [f"In {side.name}, {words}." for side in found.sides if (words := about_slow_rank(side))]
    legend = dict(zip(_part_names(found), _COLOURS, strict=True))
    return Shown(
        found.summary, found.warnings, [*waits, EVIDENCE], _parts(found), _kernels(found), _chart(found), legend
    )


def heading(profile: ProfileResult) -> str:
    return "Where the time goes" + (f" in {profile.case}" if profile.case else "")


def latest(results: Results) -> list[ProfileResult]:
    """A profile that gave no explanation is left out once there is a later one of its case."""
    last = {(each.case, each.series): each for each in results.profiles}
    return [each for each in results.profiles if each.explanation or each is last[each.case, each.series]]


def for_the_terminal(found: Explanation) -> list[list[RenderableType]]:
    each = shown(found)
    return [
        [Text(each.summary, "bold")],
        [Text(warning, "yellow") for warning in each.warnings],
        [*_bars(found)],
        *draw(each.parts),
        *draw(each.kernels),
        [*map(Text, each.remarks)],
    ]


def _part_names(found: Explanation) -> tuple[str, ...]:
    return "compute", "exposed communication", "copies", "outside operators" if found.cpu_only else "idle GPU"


def _headings(found: Explanation) -> list[str]:
    """A side may be called as another column is."""
    return [
        f"{side.name} " if side.name in ("change", "calls", "kernel", "operator") else side.name for side in found.sides
    ]


def _change(microseconds: float) -> Cell:
    return Cell(f"{'+' * (microseconds > 0)}{in_time(microseconds)}" if abs(microseconds) >= 0.05 else "")


def _parts(found: Explanation) -> Sheet:
    (one, other), names = found.sides, _headings(found)
    sheet = Sheet(["a step" if one.steps or other.steps else "the profile", *names, "change"], [*names, "change"])
    rows = [*zip(_part_names(found), *map(astuple, found.parts), strict=True), ("in all", one.step_us, other.step_us)]
    for name, before, after in rows:
        if before or after:
            figures = (
                Cell("unknown" if each is None else in_time(each) if each else "none") for each in (before, after)
            )
            sheet.rows.append([Cell(name), *figures, Cell("") if None in (before, after) else _change(after - before)])
    about = [
        ", ".join(
            filter(
                None,
                [side.gpu, count(side.ranks, "rank") * (side.ranks > 1), count(side.steps, "step") * bool(side.steps)],
            )
        )
        for side in found.sides
    ]
    said = (
        about[:1]
        if about[0] == about[1]
        else [f"{side.name}: {each}" for side, each in zip(found.sides, about, strict=True) if each]
    )
    sheet.caption = "; ".join(said) + "." * any(said)
    return sheet


def _kernels(found: Explanation) -> Sheet | None:
    changed, names = [each for each in found.kernels if each.change_us], _headings(found)
    new = [each for each in changed[_MOST_CHANGED:] if each.status != "changed"]
    numeric = [*names, "change", "calls"]
    sheet = Sheet(["operator" if found.cpu_only else "kernel", *numeric], numeric)
    for each in (*changed[:_MOST_CHANGED], *new[:_MOST_NEW]):
        name = each.name if len(each.name) <= _LONGEST_NAME else f"{each.name[: _LONGEST_NAME - 1]}\u2026"
        times = (
            Cell(in_time(us) if calls else "none", "baseline" * (not calls))
            for us, calls in zip(each.us, each.calls, strict=True)
        )
        calls = " \u2192 ".join(dict.fromkeys(f"{round(number, 1):,g}" for number in each.calls))
        marks = "" if each.status == "changed" else f"({each.status})"
        sheet.rows.append([Cell(name, marks=marks), *times, _change(each.change_us), Cell(calls)])
    sheet.caption = f"{len(new) - _MOST_NEW:,} smaller ones also appeared or vanished." * (len(new) > _MOST_NEW)
    return sheet if sheet.rows else None


def _edges(found: Explanation, room: float) -> list[list[float]]:
    """For each side, where each of its parts ends on a bar."""
    ends = [[sum(filter(None, astuple(parts)[:at])) for at in range(5)] for parts in found.parts]
    longest = max(own[-1] for own in ends) or 1
    return [[room * each / longest for each in own] for own in ends]


def _bars(found: Explanation) -> Iterator[Text]:
    for side, edges in zip(found.sides, _edges(found, _COLUMNS), strict=True):
        widths = [round(end) - round(start) for start, end in pairwise(edges)]
        bar = ((shade * width, style) for shade, width, style in zip(_SHADES, widths, _STYLES, strict=True))
        yield Text.assemble(*bar, " " * (_COLUMNS + 1 - sum(widths)), side.name)
    keys = zip(_SHADES, _STYLES, _part_names(found), strict=True)
    yield Text("  ").join(Text.assemble((shade, style), f" {name}") for shade, style, name in keys)


def _chart(found: Explanation) -> str:
    parts = []
    for at, (side, edges) in enumerate(zip(found.sides, _edges(found, _WIDTH - 80), strict=True)):
        top = 24 + 50 * at
        parts += [svg.text(8, top - 11, svg.shorten(side.name, _WIDTH - 16), colour=svg.INK)]
        parts += [
            svg.band(8 + start, 8 + end, top, top + 20, colour)
            for (start, end), colour in zip(pairwise(edges), _COLOURS, strict=True)
        ]
        parts += [svg.text(14 + edges[-1], top + 10, in_time(side.step_us))] if side.step_us else []
    return svg.document(_WIDTH, 104, parts)
