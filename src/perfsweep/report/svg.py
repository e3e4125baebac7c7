"""The parts that every chart is drawn from. Lengths are in pixels, and y grows downwards."""

import html
import math
import re
from collections.abc import Iterable, Mapping, Sequence

from perfsweep.credentials.blotting import blot
from perfsweep.report.pages import GREY

INK, _AXIS = "#1f2328", "#8c959f"
#: XML does not allow most of these, even escaped.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_WIDTHS = dict.fromkeys(" fijlrt.,:-()/\u00b7", 4.6) | dict.fromkeys("0123456789_", 7.7) | dict.fromkeys("mwMW%@", 12)


class Scale:
    """Maps the range of `values`, with `pad` times that range added on each side, onto `start` to `end`."""

    def __init__(self, values: Sequence[float], start: float, end: float, pad: float = 0.04) -> None:
        low, high = min(values), max(values)
        room = (high - low) * pad if high - low > abs(high) * 1e-5 else abs(high) / 100 or 1
        self.low, self.high, self.start, self.end = low - room, high + room, start, end

    def __call__(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.low) / (self.high - self.low)

    def ticks(self, gap: float) -> dict[float, str]:
        """Multiples of 1, 2 or 5 times a power of ten, at least `gap` pixels apart, with their labels."""
        least = (self.high - self.low) * gap / abs(self.end - self.start)
        power = 10.0 ** math.floor(math.log10(least))
        step = next((each * power for each in (1, 2, 5) if each * power >= least), 10 * power)
        form = f",.{max(0, -math.floor(math.log10(step)))}f" if 1e-6 < step < 1e8 else ".8g"
        values = (count * step for count in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return {value: format(value, form) for value in values}


def document(width: float, height: float, parts: Iterable[str]) -> str:
    """It has its own white background, so that it can be read on a dark page."""
    size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
    body = band(0, width, 0, height, "#fff") + "".join(parts)
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">{body}</svg>'


def x_axis(x: Scale, y: float, ticks: Mapping[float, str]) -> str:
    marks = (line([(x(at), y), (x(at), y + 4)]) + text(x(at), y + 14, label, "middle") for at, label in ticks.items())
    return line([(x.start, y), (x.end, y)]) + "".join(marks)


def y_axis(x: float, y: Scale, ticks: Mapping[float, str]) -> str:
    marks = (line([(x - 4, y(at)), (x, y(at))]) + text(x - 7, y(at), label, "end") for at, label in ticks.items())
    return line([(x, y.start), (x, y.end)]) + "".join(marks)


def line(points: Iterable[tuple[float, float]], colour: str = _AXIS, width: float = 1, more: str = "") -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<path d="M{path}" fill="none" stroke="{colour}" stroke-width="{width:.3g}" {more}/>'


def band(left: float, right: float, top: float, bottom: float, colour: str) -> str:
    return f'<path d="M{left:.1f} {top:.1f}H{right:.1f}V{bottom:.1f}H{left:.1f}z" fill="{colour}"/>'


def dot(x: float, y: float, radius: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{colour}"/>'


def ring(x: float, y: float, radius: float, colour: str, fill: str = "#fff") -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{fill}" stroke="{colour}" stroke-width="1.3"/>'


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = GREY) -> str:
    """`y` is the middle of the line of text."""
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def escape(words: str) -> str:
    return html.escape(_UNPRINTABLE.sub(" ", words))


def text_width(words: str) -> float:
    """An estimate, since the browser picks the font. It errs on the wide side."""
    return sum(_WIDTHS.get(each, 7.7 if each.islower() else 9.6 if each < "\u2000" else 12.5) for each in words)


def shorten(words: str, room: float) -> str:
    """Cuts out the middle until the rest fits."""
    words = blot(words)
    short, kept = words, min(len(words) // 2, 80)
    while kept and text_width(short) > room:
        short, kept = f"{words[:kept]}\u2026{words[-kept:]}", kept - 1
    return short
