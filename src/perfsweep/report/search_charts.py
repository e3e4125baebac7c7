"""A search's screening trials as charts: speed by each parameter, and against memory."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from perfsweep.judge.model import Screened, SearchResult, ValueTried
from perfsweep.report import svg
from perfsweep.report.pages import AMBER, BLUE, GREEN, GREY, RED
from perfsweep.sweep.built_in import in_words

#: A panel fits a phone.
_WIDTH, _LEFT, _TOP, _BOTTOM = 340, 48, 28, 178
_MOST_PARAMETERS, _MOST_VALUES = 12, 12
LEGEND = {"the choice": GREEN, "fits": BLUE, "over a limit": AMBER, "crashed or did not fit": RED}


def _by_parameter(search: SearchResult) -> dict[str, list[ValueTried]]:
    found = defaultdict(list)
    for each in search.values:
        found[each.parameter].append(each)
    return found


def _with_room(values: list[ValueTried]) -> list[ValueTried]:
    """Of too many, the first that were tried."""
    return values if len(values) <= _MOST_VALUES else [each for each in values if each.tried][:_MOST_VALUES]


def by_value(search: SearchResult, params: Mapping[str, Mapping[str, str]], choice: str | None) -> Iterator[str]:
    """A panel for each parameter, with a dot for each trial."""
    if not any(each.value for each in search.screened):
        return
    y = _speed_scale(search)
    for name, values in [*_by_parameter(search).items()][:_MOST_PARAMETERS]:
        shown = _with_room(values)
        places = {each.value: at for at, each in enumerate(shown)}
        x = svg.Scale([-0.5, len(shown) - 0.5], _LEFT, _WIDTH - 8, pad=0)
        room = x(1) - x(0)
        parts = []
        for at, each in reversed([*enumerate(search.screened)]):
            if (value := params[each.variant].get(name, "")) in places:
                aside = (at * 3 % 7 - 3) * min(4, room / 10)
                parts.append(_dot(each, x(places[value]) + aside, y, choice))
        ticks = {float(at): svg.shorten(value or "(unset)", max(room, 32)) for value, at in places.items()}
        yield _panel(parts, x, ticks, y, name)


def against_memory(search: SearchResult, choice: str | None) -> str:
    """The line joins the variants that none beats in both."""
    known = [(each.memory_gb, each) for each in search.screened if each.memory_gb and each.value]
    if len(known) < 2:
        return ""
    x, y = svg.Scale([memory for memory, _ in known], _LEFT, _WIDTH - 16), _speed_scale(search)
    front: list[tuple[float, float]] = []
    for memory, each in known:
        if not front or x(memory) < front[-1][0]:
            front.append((x(memory), y(_share(each.behind_pct))))
    parts = [svg.line(front, GREY), *(_dot(each, x(memory), y, choice) for memory, each in reversed(known))]
    return _panel(parts, x, x.ticks(gap=44), y, f"{in_words(search.memory)} (GB)")


def _share(behind_pct: float | None) -> float:
    """Its speed in percent of the fastest. A trial that crashed has none."""
    return 0 if behind_pct is None else 100 / (1 + behind_pct / 100)


def _speed_scale(search: SearchResult) -> svg.Scale:
    return svg.Scale(
        [100, *(_share(each.behind_pct) for each in search.screened if each.value)], _BOTTOM - 16, _TOP, 0.06
    )


def _dot(trial: Screened, x: float, y: svg.Scale, choice: str | None) -> str:
    """Those that crashed stand on the axis."""
    if not trial.value:
        return svg.dot(x, _BOTTOM - 6, 2.5, RED)
    colour = GREEN if trial.variant == choice else AMBER if trial.unfit else BLUE
    return svg.dot(x, y(_share(trial.behind_pct)), 5 if trial.variant == choice else 2.5, colour)


def _panel(parts: list[str], x: svg.Scale, ticks: Mapping[float, str], y: svg.Scale, name: str) -> str:
    frame = [
        svg.x_axis(x, _BOTTOM, ticks),
        svg.y_axis(_LEFT, y, {at: f"{label}%" for at, label in y.ticks(gap=24).items() if at >= 0}),
        svg.text(_LEFT, 14, "Speed, against the fastest", colour=svg.INK),
        svg.text((_LEFT + _WIDTH) / 2, _BOTTOM + 32, svg.shorten(name, _WIDTH - _LEFT), "middle", svg.INK),
    ]
    return svg.document(_WIDTH, _BOTTOM + 44, [*frame, *parts])
