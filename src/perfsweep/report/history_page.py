"""The history page: a chart for each series."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from urllib.parse import quote

import numpy as np

from perfsweep import home
from perfsweep.errors import InputError
from perfsweep.history.trend import Line
from perfsweep.report import markdown, svg, trend
from perfsweep.report.news import how_to_accept
from perfsweep.report.pages import BLUE, GREEN, GREY, RED, pages
from perfsweep.wording import percent

_WIDTH, _HEIGHT, _TOP, _BOTTOM, _AMBER = 920, 184, 32, 160, "#bf8700"
_MOST_IN_AN_ARTIFACT = 6


def write(lines: Sequence[Line], file: Path) -> None:
    reports = {run_id: home.run_folder(run_id) / "report.html" for run_id in run_ids(lines)}
    links = {
        run_id: quote(os.path.relpath(each, file.absolute().parent))
        for run_id, each in reports.items()
        if each.exists()
    }
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(render(lines, links), encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{file} cannot be written ({error.strerror}). Choose another --page.") from error


def run_ids(lines: Sequence[Line]) -> set[str]:
    return set().union(*(line.run_ids for line in lines))


def render(lines: Sequence[Line], links: Mapping[str, str], template: str = "history.html.j2", **more: object) -> str:
    """`links` lead to the runs' reports, by their ids."""
    return (
        pages()
        .get_template(template)
        .render(
            series=lines,
            regressions=trend.regressions(lines),
            lines=[(line, chart(line, links)) for line in lines],
            links=links,
            trend=trend,
            how_to_accept=how_to_accept,
            **more,
        )
    )


def as_markdown(lines: Sequence[Line]) -> str:
    """The series that regressed or changed last are drawn."""
    drawn = sorted(
        lines, key=lambda line: (bool(line.still_open), [each.date for each in line.shifts[-1:]]), reverse=True
    )
    parts = [f"**{markdown.escape(trend.summary(lines))}**"]
    for line, each in trend.regressions(lines):
        said = [
            f"{line.name}: {trend.size_and_state(line, each)}.",
            f"What changed: {trend.what_differs(each.cause)}." if each.cause else None,
            f"What fixed it: {trend.what_differs(each.fix)}." if each.fix else None,
            how_to_accept(each.series_id) if each.state == "open" else None,
        ]
        parts.append("  \n".join(map(markdown.prose, filter(None, said))))
    parts += markdown.table(trend.sheet(lines))
    for line in drawn[:_MOST_IN_AN_ARTIFACT]:
        parts += [markdown.escape(line.name), markdown.image("The series", chart(line, {}))]
    return "\n\n".join(filter(None, parts))


def chart(line: Line, links: Mapping[str, str]) -> str:
    """Each level with the band that holds most of its points. Empty without a value."""
    values = np.array(line.values, float)
    if np.isnan(values).all():
        return ""
    # Runs on one day are spread out, so that each can be pointed at.
    times = np.concatenate([[0], np.cumsum(np.maximum(np.diff(line.days), 1))]) if line.days else np.arange(len(values))
    levels = []
    for start, end in pairwise([0, *(each.index for each in line.shifts), len(values)]):
        middle = float(np.nanmedian(values[start:end]))
        levels.append((start, end - 1, middle, 2.97 * float(np.nanmedian(np.abs(values[start:end] - middle)))))
    # The scale holds the levels, the regressions and the last night. Any other point far off it sits on the edge.
    regressed, latest = list(_regressed(line)), int(np.flatnonzero(~np.isnan(values))[-1])
    kept = np.concatenate([values[[latest]], *(values[first : last + 1] for first, last in regressed)])
    reach = [(middle, max(3 * band, abs(middle) * 0.03) or 1) for _, _, middle, band in levels]
    low = max(float(np.nanmin(values)), min(middle - far for middle, far in reach))
    high = min(float(np.nanmax(values)), max(middle + far for middle, far in reach))
    low = min(low, float(np.nanmin(kept)), *(middle - max(band, abs(middle) * 0.005) for _, _, middle, band in levels))
    high = max(
        high, float(np.nanmax(kept)), *(middle + max(band, abs(middle) * 0.005) for _, _, middle, band in levels)
    )
    y = svg.Scale([low, high], _BOTTOM, _TOP, pad=0.07)
    # Huge and tiny values keep the exponent that the scale gave them.
    ticks = {at: f"{own} {line.unit}" if "e" in own else trend.figure(at, line.unit) for at, own in y.ticks(22).items()}
    left = max(78, 12 + max(map(svg.text_width, ticks.values())))
    x = svg.Scale([0, max(1, times[-1])], left, _WIDTH - 66, pad=0.01)
    xs = [x(each) for each in times.tolist()]
    parts = [svg.band(xs[first] - 5, xs[last] + 5, _TOP, _BOTTOM, "#ffebe9") for first, last in regressed]
    parts += [svg.y_axis(left, y, ticks), svg.x_axis(x, _BOTTOM, {})]
    *_, middle, band = levels[-1]
    if middle > 0 and abs(values[latest] - middle) > max(band, middle * line.smallest_pct / 100):
        off = f"{percent(100 * (values[latest] / middle - 1), '+')}%"
        parts.append(svg.text(_WIDTH - 60, y(values[latest]), svg.shorten(off, 60), colour=svg.INK))
    parts += [svg.line([(xs[at - 1] + 3, _BOTTOM), (xs[at] - 3, _BOTTOM)], _AMBER, 4) for at in line.after_silence]
    for first, last, middle, band in levels:
        parts.append(svg.band(xs[first] - 4, xs[last] + 4, y(middle + band), y(middle - band), "#ddf4ff"))
        parts.append(svg.line([(xs[first] - 4, y(middle)), (xs[last] + 4, y(middle))], "#80ccff"))
    # Labels take the lower of two rows that is free. If neither is, the table still gives the change.
    taken_to = {_TOP - 9: 0.0, _TOP - 23: 0.0}
    for each in line.shifts:
        place = (xs[each.index - 1] + xs[each.index]) / 2
        colour = {"faster": GREEN, "slower": RED}.get(line.tone(each), GREY)
        parts.append(svg.line([(place, _TOP), (place, _BOTTOM)], colour, more='stroke-dasharray="3 3"'))
        label = "" if each.change_pct is None else f"{percent(each.change_pct, '+')}%"
        half = svg.text_width(label) / 2
        place = min(place, _WIDTH - half)
        if row := next((row for row, end in taken_to.items() if end < place - half), None):
            parts.append(svg.text(place, row, label, "middle", colour))
            taken_to[row] = place + half
    radius = 3.5 if len(values) < 100 else 2
    for at, value in enumerate(line.values):
        if value is None:
            mark = f'<path d="M{xs[at] - 3:.1f} {_BOTTOM - 3}l6 6m0-6l-6 6" stroke="{_AMBER}" stroke-width="2"/>'
        elif low <= value <= high:
            mark = svg.dot(xs[at], y(value), radius, BLUE)
        else:
            mark = f'<g stroke="{BLUE}">{svg.dot(xs[at], y(low if value < low else high), radius, "#fff")}</g>'
        mark += f"<title>{svg.escape(line.dates[at]) or at}: {'no data' if value is None else f'{value:.5g}'}</title>"
        link = line.run_ids and links.get(line.run_ids[at])
        parts.append(f'<a href="{link}">{mark}</a>' if link else f"<g>{mark}</g>")
    # The middle date is left out where it could run into the first or the last.
    central = [at for at, place in enumerate(xs) if left + 280 < place < _WIDTH - 346]
    dated = {central[len(central) // 2]: "middle"} if central else {}
    for at, anchor in (dated | {len(xs) - 1: "end", 0: "start"}).items():
        parts.append(svg.text(xs[at], _BOTTOM + 14, svg.shorten(line.dates[at], 180) or str(at), anchor))
    return svg.document(_WIDTH, _HEIGHT, parts)


def _regressed(line: Line) -> Iterator[tuple[int, int]]:
    """For each confirmed regression, its first night and the last on which it is known to have stood."""
    places = {run_id: at for at, run_id in enumerate(line.run_ids)}
    for each in line.regressions:
        if (confirmed := places.get(each.run_id)) is not None:
            first = places.get(each.cause.first_bad_run, confirmed) if each.cause else confirmed
            last = places.get(each.fix.last_good_run, confirmed) if each.fix else confirmed
            yield first, len(places) - 1 if each.state == "open" else last
