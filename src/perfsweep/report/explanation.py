"""An explanation as a document: its sentence, a chart and two tables."""

from collections.abc import Iterator
from dataclasses import astuple
from itertools import pairwise

from rich.text import Text

from perfsweep.measure.traces.explaining import EVIDENCE, about_slow_rank
from perfsweep.measure.traces.model import Explanation
from perfsweep.report import svg
from perfsweep.report.document import Block, Callout, Cell, Charts, Paragraph, Sheet
from perfsweep.wording import count, in_time

_MOST_CHANGED, _MOST_NEW, _LONGEST_NAME = 8, 5, 90
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d0d7de")
_SHADES, _STYLES = "\u2588\u2593\u2592\u2591", ("blue", "yellow", "green", "dim")
_WIDTH, _COLUMNS = 560, 50
TITLE = "Where the time goes"


def document(found: Explanation) -> list[Block | None]:
    legend = dict(zip(_part_names(found), _COLOURS, strict=True))
    return [
        Paragraph(lead=found.summary),
        *(Callout("warning", Paragraph(each, has_code=True)) for each in found.warnings),
        Charts([_chart(found)], "A step of each side, split into its parts", "small", legend, [*_bars(found)]),
        _parts(found),
        _kernels(found),
        *(Paragraph(f"In {side.name}, {words}.") for side in found.sides if (words := about_slow_rank(side))),
        Paragraph(EVIDENCE, "quiet"),
    ]


def _part_names(found: Explanation) -> tuple[str, ...]:
    return "compute", "exposed communication", "copies", "outside operators" if found.cpu_only else "idle GPU"


def _headings(found: Explanation) -> list[str]:
    """A side may be called as another column is."""
    return [
        f"{side.name} " if side.name in ("change", "calls", "kernel", "operator") else side.name for side in found.sides
    ]


def _change(microseconds: float) -> Cell:
    if abs(microseconds) < 0.05:
        return Cell("")
    return Cell(f"+{in_time(microseconds)}" if microseconds > 0 else in_time(microseconds))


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
    about = [_about(side.gpu, side.ranks, side.steps) for side in found.sides]
    if about[0] != about[1]:
        sheet.caption = "; ".join(f"{side.name}: {each}" for side, each in zip(found.sides, about, strict=True) if each)
        sheet.caption += "."
    elif about[0]:
        sheet.caption = f"{about[0]}."
    return sheet


def _about(gpu: str | None, ranks: int, steps: int) -> str:
    parts = [gpu] if gpu else []
    if ranks > 1:
        parts.append(count(ranks, "rank"))
    if steps:
        parts.append(count(steps, "step"))
    return ", ".join(parts)


def _kernels(found: Explanation) -> Sheet | None:
    changed, names = [each for each in found.kernels if each.change_us], _headings(found)
    new = [each for each in changed[_MOST_CHANGED:] if each.status != "changed"]
    numeric = [*names, "change", "calls"]
    sheet = Sheet(["operator" if found.cpu_only else "kernel", *numeric], numeric)
    for each in (*changed[:_MOST_CHANGED], *new[:_MOST_NEW]):
        name = each.name if len(each.name) <= _LONGEST_NAME else f"{each.name[: _LONGEST_NAME - 1]}\u2026"
        times = (
            Cell(in_time(us)) if calls else Cell("none", "baseline")
            for us, calls in zip(each.us, each.calls, strict=True)
        )
        calls = " \u2192 ".join(dict.fromkeys(f"{round(number, 1):,g}" for number in each.calls))
        marks = "" if each.status == "changed" else f"({each.status})"
        sheet.rows.append([Cell(name, marks=marks), *times, _change(each.change_us), Cell(calls)])
    if len(new) > _MOST_NEW:
        sheet.caption = f"{len(new) - _MOST_NEW:,} smaller ones also appeared or vanished."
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
        if side.step_us:
            parts.append(svg.text(14 + edges[-1], top + 10, in_time(side.step_us)))
    return svg.document(_WIDTH, 104, parts)
