"""The site's first page."""

import statistics
from collections.abc import Sequence
from datetime import datetime

from perfsweep.history.morning import SweepStatus
from perfsweep.history.trend import name_of
from perfsweep.report import morning, phrases, svg
from perfsweep.report.links import SiteLinks
from perfsweep.report.pages import AMBER, GREY, RED, pages
from perfsweep.wording import count

_WIDTH, _HEIGHT, _EDGE = 150, 30, 4
#: A chart spans at least this much of its level, so that noise looks like noise.
_LEAST_SPAN = 0.08


def render(sweeps: Sequence[SweepStatus], at: datetime) -> str:
    return (
        pages()
        .get_template("morning.html.j2")
        .render(
            site_root="./",
            sweeps=sweeps,
            site=SiteLinks("."),
            morning=morning,
            as_of=phrases.moment(at),
            chart=lambda status: chart(status, at),
            ago=lambda then: ago(then, at),
            name_of=name_of,
        )
    )


def ago(then: datetime, at: datetime) -> str:
    days = (at.astimezone().date() - then.astimezone().date()).days
    if days < 1:
        return "today"
    return "yesterday" if days == 1 else f"{count(days, 'day')} ago"


def chart(status: SweepStatus, at: datetime) -> str:
    """The latest nights, up to now. Those since the trouble began are in its colour."""
    measured = [(when, value) for when, value in status.values if value is not None]
    if not measured:
        return ""
    values = [value for _, value in measured]
    times = [status.values[0][0].timestamp(), status.values[-1][0].timestamp(), at.timestamp()]
    x = svg.Scale([each - times[0] for each in times], _EDGE, _WIDTH - _EDGE, pad=0)
    middle, reach = (min(values) + max(values)) / 2, abs(statistics.median(values)) * _LEAST_SPAN / 2
    y = svg.Scale([*values, middle - reach, middle + reach], _HEIGHT - _EDGE, _EDGE, pad=0)

    def across(when: datetime) -> float:
        return x(when.timestamp() - times[0])

    points = [(across(when), y(value)) for when, value in measured]
    colour = {"regressed": RED, "failing": RED, "ok": GREY}.get(status.state, AMBER)
    before = len(points)
    if status.state in ("regressed", "unconfirmed"):
        before = sum(when < status.topics[0].since for when, _ in measured)
    parts = [svg.line(points[:before], GREY, 1.25)] if before else []
    if before < len(points):
        parts.append(svg.line(points[max(0, before - 1) :], colour, 1.75))
    if status.state == "silent":
        parts.append(svg.line([points[-1], (_WIDTH - _EDGE, points[-1][1])], AMBER, 1.5, 'stroke-dasharray="2 3"'))
    parts.append(svg.dot(*points[-1], 2.5, GREY if status.state == "failing" else colour))
    gaps = {when for when, value in status.values if value is None}
    if status.state == "failing":
        gaps |= {run.at for run in status.runs if run.has_failed and run.at >= max(status.since, measured[0][0])}
    for when in sorted(gaps):
        own = RED if status.state == "failing" and when >= status.since else AMBER
        parts.append(svg.line([(across(when), _EDGE + 2), (across(when), _HEIGHT - _EDGE - 2)], own, 2))
    return f'<svg width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>'
