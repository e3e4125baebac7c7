"""A benchmark's table as curves: each variant's figure, its change against the baseline, and against its limits."""

import math
from collections.abc import Callable, Mapping, Sequence

from perfsweep.judge.model import Curve, Results
from perfsweep.measure.observation import Metric
from perfsweep.report import svg
from perfsweep.report.pages import GREY, PALE, RED
from perfsweep.report.phrases import with_its_unit
from perfsweep.stats.settings import as_number
from perfsweep.wording import row_name

#: A panel fits a phone.
_WIDTH, _TOP, _BOTTOM = 340, 28, 178
#: Values that span more than this factor get a logarithmic axis.
_WIDE = 30
#: The scale of the ratios holds these, so that noise does not fill the panel.
_NEAR_ONE = 0.95, 1.05
_MOST_LIMITS = 4

_Lines = Mapping[str, Sequence[float | None]]


def panels(results: Results, curve: Curve, metric: Metric, colours: Mapping[str, str]) -> list[str]:
    """The first of the curve's variants is the baseline."""
    if len(curve.at) < 2 or not any(map(any, curve.values.values())):
        return []
    baseline, *rivals = curve.values
    title = with_its_unit(metric.words.capitalize(), metric.unit)
    drawn = [_against(results, curve, name, colours, title) for name in [*curve.metrics][:_MOST_LIMITS]]
    drawn.append(_panel(curve, curve.values, colours, title, "{:,g}".format))
    sign = 1 if metric.higher_is_better else -1
    ratios = {
        name: [
            own and base and (own / base) ** sign for own, base in zip(own_values, curve.values[baseline], strict=True)
        ]
        for name, own_values in curve.values.items()
    }
    if any(any(ratios[name]) for name in rivals):
        drawn.append(_panel(curve, ratios, colours, "Times as fast as the baseline", "{:g}\u00d7".format, _NEAR_ONE))
    return [*filter(None, drawn)]


def key(curve: Curve) -> str:
    """What the marks on its points mean."""
    said = []
    if curve.peak and curve.best:
        said.append("A ring marks each variant's best row within the limits.")
    if any(curve.over_limit.values()):
        said.append("A hollow point breaks a limit, so it is not chosen, however fast.")
    return " ".join(said)


def _against(results: Results, curve: Curve, name: str, colours: Mapping[str, str], title: str) -> str:
    """The measure against another metric, as a server's throughput against its latency, with the limit."""
    lines = {
        variant: {
            at: (x, y) for at, x, y in zip(curve.at, own, curve.values[variant], strict=True) if x is not None and y
        }
        for variant, own in curve.metrics[name].items()
    }
    if not (points := [each for own in lines.values() for each in own.values()]):
        return ""
    declared, metric = results.metrics.get(name), results.side_metric(name)
    limits = [each for each in (declared.min, declared.max) if each is not None] if declared else []
    y = svg.Scale([value for _, value in points], _BOTTOM, _TOP + 14, pad=0.06)
    left = 16 + max(map(svg.text_width, y.ticks(gap=24).values()))
    across = [*limits, *(value for value, _ in points)]
    # Past its capacity a server's latency soars, which would squeeze all the rest into a corner.
    is_wide = min(across) > 0 and max(across) > _WIDE * min(across)
    place: Callable[[float], float] = math.log10 if is_wide else float
    x = svg.Scale([*map(place, across)], left, _WIDTH - 28, pad=0.05)
    ticks = x.ticks(gap=52)
    if is_wide:
        ticks = {at: f"{10**at:,g}" for at in x.ticks(gap=24) if at.is_integer()}
    parts = []
    for limit in limits:
        at, words = x(place(limit)), f"limit {limit:,.12g}"
        parts.append(svg.line([(at, _TOP), (at, _BOTTOM)], RED, 1.3, 'stroke-dasharray="4 3"'))
        has_room = at + 4 + svg.text_width(words) < _WIDTH
        parts.append(svg.text(at + 4 if has_room else at - 4, _TOP + 5, words, "start" if has_room else "end", RED))
    for variant, own in lines.items():
        placed = {at: (x(place(across)), y(value)) for at, (across, value) in own.items()}
        parts += _marked(curve, variant, placed, colours.get(variant, GREY))
    parts += [
        svg.x_axis(x, _BOTTOM, ticks),
        svg.y_axis(left, y, y.ticks(gap=24)),
        svg.text(left, 14, svg.shorten(title, _WIDTH - left), colour=svg.INK),
        svg.text(_WIDTH / 2, _BOTTOM + 32, svg.shorten(with_its_unit(metric.words, metric.unit), _WIDTH), "middle"),
    ]
    return svg.document(_WIDTH, _BOTTOM + 44, parts)


def _marked(curve: Curve, name: str, points: Mapping[str, tuple[float, float]], colour: str) -> list[str]:
    """A variant's line. `points` are by their row."""
    parts = [svg.line(points.values(), colour, 1.8)] if points else []
    for at, point in points.items():
        parts.append(svg.ring(*point, 3, colour) if at in curve.over_limit[name] else svg.dot(*point, 2.5, colour))
    if curve.peak and name in curve.best and curve.best[name].at in points:
        parts.append(svg.ring(*points[curve.best[name].at], 6, colour, "none"))
    return parts


def _panel(
    curve: Curve,
    lines: _Lines,
    colours: Mapping[str, str],
    title: str,
    written: Callable[[float], str],
    at_least: Sequence[float] = (),
) -> str:
    values = [*at_least, *(each for own in lines.values() for each in own if each)]
    is_wide = max(values) > _WIDE * min(values)
    height: Callable[[float], float] = math.log10 if is_wide else float
    y = svg.Scale([*map(height, values)], _BOTTOM, _TOP)
    ticks = {
        at: written(10**at if is_wide else round(at, 10)) for at in y.ticks(gap=24) if at.is_integer() or not is_wide
    }
    left, places = 16 + max(map(svg.text_width, ticks.values()), default=0), _places(curve.at)
    x = svg.Scale([*places.values()], left, _WIDTH - 28)
    parts = [svg.band(x(places[each.after]), x(places[each.before]), _TOP, _BOTTOM, PALE) for each in curve.crossovers]
    for name, own in lines.items():
        points = {at: (x(places[at]), y(height(value))) for at, value in zip(curve.at, own, strict=True) if value}
        parts += _marked(curve, name, points, colours.get(name, GREY))
    words = {at: svg.shorten(row_name(at, curve.by), 80) for at in curve.at}
    gap, labelled = 12 + max(map(svg.text_width, words.values())), dict[float, str]()
    for at, place in places.items():
        if not labelled or x(place) - x(max(labelled)) >= gap:
            labelled[place] = words[at]
    about = " ".join([*curve.shared.values(), curve.by])
    if curve.crossovers:
        about += " (shaded: crossover)"
    parts += [
        svg.x_axis(x, _BOTTOM, labelled),
        svg.y_axis(left, y, ticks),
        svg.text(left, 14, svg.shorten(title, _WIDTH - left), colour=svg.INK),
        svg.text(_WIDTH / 2, _BOTTOM + 32, svg.shorten(about, _WIDTH), "middle"),
    ]
    return svg.document(_WIDTH, _BOTTOM + 44, parts)


def _places(at: Sequence[str]) -> dict[str, float]:
    numbers = [*map(as_number, at)]
    if not all(map(math.isfinite, numbers)):
        return {each: place for place, each in enumerate(at)}
    is_wide = min(numbers) > 0 and max(numbers) > _WIDE * min(numbers)
    return {each: math.log(number) if is_wide else number for each, number in zip(at, numbers, strict=True)}
