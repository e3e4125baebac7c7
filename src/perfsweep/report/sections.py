"""The report's section for each case."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from markupsafe import escape

from perfsweep.judge.case import CaseTrials
from perfsweep.judge.curves import say
from perfsweep.judge.model import AxisResult, ComparisonResult, Curve, Results, SearchResult, VariantResult
from perfsweep.plan.several import joined
from perfsweep.report import charts, curve_charts, labels, metric_sheets, search, search_charts, sheets
from perfsweep.report.layout import Cell, Sheet

#: Only the cases that changed most are drawn step by step.
MOST_DRAWN = 12

OfCase = TypeVar("OfCase", AxisResult, ComparisonResult, Curve, VariantResult)


@dataclass(frozen=True)
class SearchSection:
    to_paste: str
    about_the_rest: str
    parameters: Sheet | None
    by_value: Sequence[str]
    edges: Sheet | None
    against_memory: str
    screened: Sheet
    untried: Sequence[str]
    legend: Mapping[str, str]


@dataclass(frozen=True)
class Section:
    label: str
    reason: str
    verdicts: Sheet | None
    axes: Sheet | None
    #: The metrics that nobody asked for, and those that have a verdict to show.
    unasked: Sheet | None
    beside: Sheet | None
    #: Charts along a benchmark's table and step by step, and the colour of each label in them.
    curves: Sequence[str] = ()
    panels: Sequence[str] = ()
    legend: Mapping[str, str] = field(default_factory=dict)
    search: SearchSection | None = None


def sections(results: Results, cases: Mapping[str, CaseTrials]) -> Iterator[Section]:
    """`cases` are by their labels in the results."""
    variants, comparisons, axes = _by_case(results.variants), _by_case(results.comparisons), _by_case(results.axes)
    orders, curves = {each.case: each.order for each in results.rankings}, _by_case(results.curves)
    choices = {each.case: each for each in results.choices}
    changes = {label: max(abs(each.change_pct or 0) for each in own) for label, own in comparisons.items()}
    drawn = sorted(variants, key=lambda label: -changes.get(label, 0))[:MOST_DRAWN]
    for label, trials in cases.items():
        if not (choice := choices.get(label)):
            yield from (_of_rows(results, each) for each in curves[label])
            continue
        places = {name: at for at, name in enumerate(orders.get(label, ()))}
        ranked = sorted(
            variants[label], key=lambda each: (bool(each.infeasible), places.get(each.variant, len(places)))
        )
        own = replace(results, variants=ranked, comparisons=comparisons[label], axes=axes[label], rankings=[])
        names = [each.variant for each in ranked]
        made = sheets.verdicts(own), sheets.axes(own), metric_sheets.unasked(own), metric_sheets.changes(own)
        verdicts, by_axis, unasked, beside = (sheet and sheet.without("case") for sheet in made)
        for sheet in filter(None, (verdicts, unasked)):
            _mark_names(sheet, names, choice.variant)
        if verdicts:
            _add_bars(verdicts, own)
        first = [name for name in (trials.baseline, choice.variant) if name]
        facts = {name: [each.facts for each in trials.counted(name).values()] for name in (*first, *names)}
        panels, colours = charts.course(own, label, facts if label in drawn else {}), _colours(facts)
        metric = results.metric_of(label, names[0])
        along = [panel for each in curves[label] for panel in curve_charts.panels(each, metric, colours)]
        found = next(
            (_of_search(results, each, trials, choice.variant) for each in results.search if each.case == label), None
        )
        yield Section(
            label, choice.reason, verdicts, by_axis, unasked, beside, along, panels, _legend(colours, names), found
        )


def _of_search(results: Results, found: SearchResult, trials: CaseTrials, choice: str | None) -> SearchSection:
    parameters = search.parameters(replace(results, search=[replace(found, case="")]))
    params = {each.variant: trials.plan.variants[each.variant] for each in found.screened}
    return SearchSection(
        search.to_paste(found),
        search.about_the_rest(results, found),
        parameters,
        [*search_charts.by_value(found, params, choice)],
        search.edges(found),
        search_charts.against_memory(found, choice),
        search.screened(results, found),
        found.untried,
        search_charts.LEGEND,
    )


def _of_rows(results: Results, curve: Curve) -> Section:
    """The rows stand where a table would have its cases."""
    places = {label: say(at, curve.by) for label, at in zip(curve.cases, curve.at, strict=True)}
    order = {label: at for at, label in enumerate(curve.cases)}

    def here(items: Sequence[OfCase]) -> list[OfCase]:
        own = sorted((each for each in items if each.case in places), key=lambda each: order[each.case])
        return [replace(each, case=places[each.case]) for each in own]

    own = replace(results, variants=here(results.variants), comparisons=here(results.comparisons), rankings=[])
    verdicts, beside = sheets.verdicts(own), metric_sheets.changes(own)
    for sheet in filter(None, (verdicts, beside)):
        sheet.headings[0] = curve.by
    colours, metric = charts.colours_of([*curve.values]), results.metric_of(curve.cases[0], next(iter(curve.values)))
    along = curve_charts.panels(curve, metric, colours)
    return Section(
        joined(curve.case, curve.name),
        curve.summary,
        verdicts,
        None,
        None,
        beside,
        along,
        (),
        _legend(colours, colours),
    )


def name_cells(names: Iterable[str]) -> dict[str, str]:
    """Each name as HTML, in which what all of them share is grey."""
    return {
        name: "".join(
            f'<span class="quiet">{escape(text)}</span>' if shared else escape(text) for text, shared in parts
        )
        for name, parts in labels.in_parts(names).items()
    }


def _by_case(items: Sequence[OfCase]) -> dict[str, list[OfCase]]:
    found = defaultdict(list)
    for each in items:
        found[each.case].append(each)
    return found


def _mark_names(sheet: Sheet, names: Sequence[str], chosen: str | None) -> None:
    cells = name_cells(names)
    for row in sheet.rows:
        is_chosen = row[0].text == chosen and len(names) > 1
        row[0] = Cell(
            row[0].text, "chosen" * is_chosen, html=cells[row[0].text] + ' <b class="tag">choice</b>' * is_chosen
        )


def _add_bars(sheet: Sheet, results: Results) -> None:
    if not (bars := charts.bars(results)):
        return
    first = results.comparisons[0]
    is_rate = first.per_gpu or results.metric_of(first.case, first.baseline).higher_is_better
    at = sheet.headings.index("n")
    sheet.headings.insert(at, "slower \u2194 faster" if is_rate else "faster \u2194 slower")
    for row in sheet.rows:
        row.insert(at, Cell("", "bar", html=bars.get(row[0].text, "")))


def _colours(facts: Mapping[str, Sequence[object]]) -> dict[str, str]:
    return charts.colours_of([name for name in facts if facts[name]])


def _legend(colours: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    short = labels.short(names)
    legend = {short[name]: colour for name, colour in colours.items() if colour != charts.THE_REST}
    return legend | ({"the rest": charts.THE_REST} if len(legend) < len(colours) else {})
