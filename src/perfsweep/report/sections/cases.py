"""A page's section for each case: its sentence, its verdicts and its charts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from markupsafe import escape

from perfsweep.judge.case import CaseTrials
from perfsweep.judge.model import Choice, ComparisonResult, Curve, Ranking, Results, VariantResult
from perfsweep.plan.several import joined
from perfsweep.report import charts, curve_charts, labels, metric_sheets, sheets
from perfsweep.report.document import Cell, Charts, Paragraph, Section, Sheet, note
from perfsweep.report.sections.report import Blocks, Report
from perfsweep.wording import row_name

#: Only the cases that changed most are drawn step by step.
_MOST_DRAWN = 12
#: With more cases, those charts are folded away.
_MOST_UNFOLDED = 2
_ALONG = "Each variant along the benchmark's table"

OfCase = TypeVar("OfCase", ComparisonResult, Curve, Ranking, VariantResult)


def each_case(report: Report) -> Blocks:
    results = report.results
    variants, comparisons = _by_case(results.variants), _by_case(results.comparisons)
    rankings, curves = _by_case(results.rankings), _by_case(results.curves)
    choices = {each.case: each for each in results.choices}
    changes = {label: max(abs(each.change_pct or 0) for each in own) for label, own in comparisons.items()}
    drawn = sorted(variants, key=lambda label: -changes.get(label, 0))[:_MOST_DRAWN]
    sections = []
    for label, trials in report.trials.items():
        if label not in choices:
            sections += [_of_rows(results, each) for each in curves[label]]
            continue
        own = replace(
            results,
            variants=_fastest_first(variants[label], rankings[label]),
            comparisons=comparisons[label],
            curves=curves[label],
            rankings=[],
        )
        sentence = Paragraph(choices[label].reason) if report.has_table_of_choices else None
        blocks = _of_case(own, choices[label], trials, is_drawn=label in drawn)
        sections.append(Section(label or "The variants", [sentence, *blocks]))
    yield from (replace(each, anchor=f"case-{number}") for number, each in enumerate(sections, 1))
    if len(sections) > _MOST_DRAWN:
        yield note(f"Only the {_MOST_DRAWN} cases that changed most are drawn step by step.")


def _fastest_first(variants: Sequence[VariantResult], rankings: Sequence[Ranking]) -> list[VariantResult]:
    places = {name: at for each in rankings for at, name in enumerate(each.order)}
    return sorted(variants, key=lambda each: (bool(each.infeasible), places.get(each.variant, len(places))))


def _of_case(own: Results, choice: Choice, trials: CaseTrials, *, is_drawn: bool) -> Blocks:
    """`own` has only this case's variants, comparisons and curves."""
    names = [each.variant for each in own.variants]
    in_order = [name for name in (trials.baseline, choice.variant, *names) if name]
    facts = {name: [each.facts for each in trials.counted(name).values()] for name in in_order}
    colours = charts.colours_of([name for name in facts if facts[name]])
    legend, metric = _legend(own, colours, names), own.metric_of(choice.case, names[0])
    others = metric_sheets.unasked(own, with_llmb=trials.plan.sweep.workload.submits_itself)
    made = sheets.verdicts(own), others, metric_sheets.changes(own)
    verdicts, unasked, beside = (sheet and sheet.without("case") for sheet in made)
    for sheet in filter(None, (verdicts, unasked)):
        _mark_names(sheet, own, choice.variant)
    along = [panel for each in own.curves for panel in curve_charts.panels(own, each, metric, colours)]
    yield Charts(along, _ALONG, legend=legend)
    if verdicts:
        _add_bars(verdicts, own)
        yield Section("In full blocks" if trials.screening else "", [verdicts])
    yield Section("Other metrics", [beside])
    panels = charts.course(own, choice.case, facts) if is_drawn else []
    course = [
        Charts(panels, "The trials of each variant", legend=legend),
        note("A line is one trial. Warm-up steps may be off the scale.") if panels else None,
        unasked,
    ]
    is_open = len(own.choices) <= _MOST_UNFOLDED and not own.search
    yield Section("Step by step", course, fold="open" if is_open else "closed")


def _of_rows(results: Results, curve: Curve) -> Section:
    """The rows stand where a table would have its cases."""
    places = {label: row_name(at, curve.by) for label, at in zip(curve.cases, curve.at, strict=True)}
    order = {label: at for at, label in enumerate(curve.cases)}

    def here(items: Sequence[OfCase]) -> list[OfCase]:
        own = sorted((each for each in items if each.case in places), key=lambda each: order[each.case])
        return [replace(each, case=places[each.case]) for each in own]

    own = replace(results, variants=here(results.variants), comparisons=here(results.comparisons), rankings=[])
    verdicts, beside = sheets.verdicts(own), metric_sheets.changes(own)
    for sheet in filter(None, (verdicts, beside)):
        sheet.headings[0], sheet.named = curve.by, [curve.by]
    colours, metric = charts.colours_of([*curve.values]), results.metric_of(curve.cases[0], next(iter(curve.values)))
    along = curve_charts.panels(results, curve, metric, colours)
    drawn = Charts(along, _ALONG, legend=_legend(results, colours, colours))
    blocks = [drawn, note(curve_charts.key(curve)) if along else None, verdicts, Section("Other metrics", [beside])]
    return Section(joined(curve.case, curve.name) or "The variants", blocks)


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


def _mark_names(sheet: Sheet, results: Results, chosen: str | None) -> None:
    names = [results.name_of(each.variant) for each in results.variants]
    cells = name_cells(names)
    for row in sheet.rows:
        name = row[0].text
        if chosen and name == results.name_of(chosen) and len(names) > 1:
            row[0] = Cell(name, "chosen", html=f'{cells[name]} <b class="tag">choice</b>')
        else:
            row[0] = Cell(name, html=cells[name])


def _add_bars(sheet: Sheet, results: Results) -> None:
    if not (bars := {results.name_of(name): bar for name, bar in charts.bars(results).items()}):
        return
    first = results.comparisons[0]
    is_rate = first.per_gpu or results.metric_of(first.case, first.baseline).higher_is_better
    sheet.kind = "full"
    if first.case == results.choices[0].case:
        sheet.caption = (
            "A change is against the baseline. Its bar is the 95% interval, and the shade is the margin of "
            f"{results.margin_pct:g}%. {sheet.caption}"
        ).strip()
    at = sheet.headings.index("n")
    sheet.headings.insert(at, "slower \u2194 faster" if is_rate else "faster \u2194 slower")
    for row in sheet.rows:
        row.insert(at, Cell("", "bar", html=bars.get(row[0].text, "")))


def _legend(results: Results, colours: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    short = labels.short(names, shown=results.shown)
    legend = {short[name]: colour for name, colour in colours.items() if colour != charts.THE_REST}
    return legend | ({"the rest": charts.THE_REST} if len(legend) < len(colours) else {})
