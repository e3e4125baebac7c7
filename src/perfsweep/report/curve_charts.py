"""A benchmark's table as curves: each variant's figure, and its change against the baseline."""

import math
from collections.abc import Callable, Mapping, Sequence

from perfsweep.judge.curves import as_number, say
from perfsweep.judge.model import Curve
from perfsweep.measure.observation import Metric
from perfsweep.report import svg
from perfsweep.report.pages import GREY, PALE
from perfsweep.report.phrases import with_its_unit

#: A panel fits a phone.
_WIDTH, _TOP, _BOTTOM = 340, 28, 178
#: Values that span more than this factor get a logarithmic axis.
_WIDE = 30
#: The scale of the ratios holds these, so that noise does not fill the panel.
_NEAR_ONE = 0.95, 1.05

_Lines = Mapping[str, Sequence[float | None]]


def panels(curve: Curve, metric: Metric, colours: Mapping[str, str]) -> list[str]:
    """The first of the curve's variants is the baseline."""
    if len(curve.at) < 2 or not any(map(any, curve.values.values())):
        return []
    baseline, *rivals = curve.values
    title = with_its_unit(metric.words.capitalize(), metric.unit)
    drawn = [_panel(curve, curve.values, colours, title, "{:g}".format)]
    sign = 1 if metric.higher_is_better else -1
    ratios = {
        name: [
            own and base and (own / base) ** sign for own, base in zip(own_values, curve.values[baseline], strict=True)
        ]
        for name, own_values in curve.values.items()
    }
    if any(any(ratios[name]) for name in rivals):
        drawn.append(_panel(curve, ratios, colours, "Times as fast as the baseline", "{:g}\u00d7".format, _NEAR_ONE))
    return drawn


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
        points = [(x(places[at]), y(height(value))) for at, value in zip(curve.at, own, strict=True) if value]
        colour = colours.get(name, GREY)
        if points:
            parts += [svg.line(points, colour, 1.8), *(svg.dot(*each, 2, colour) for each in points)]
    words = {at: svg.shorten(say(at, curve.by), 80) for at in curve.at}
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
