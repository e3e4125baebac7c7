"""What a search found besides its choice."""

import json
import re
from collections import defaultdict

from perfsweep.hints import Hint
from perfsweep.judge.model import Results, SearchResult
from perfsweep.report import search_charts
from perfsweep.report.document import Cell, Charts, Code, Paragraph, Section, Sheet, note
from perfsweep.report.sections.report import Blocks, Report
from perfsweep.sweep.built_in import in_words
from perfsweep.wording import count, listed, percent, quantity

_MOST_EDGES, _MOST_UNTRIED = 8, 500
#: With more cases, a page folds each one's findings away.
_MOST_UNFOLDED = 2
_IN_PLACE = "put this in place of its `params`, and leave out"
_PLAIN = r"[-/]?\w[\w./+-]*"


def to_paste(report: Report) -> Blocks:
    found = [each for each in report.results.search if each.params]
    if len(report.results.search) > 1 and found:
        yield Paragraph(f"To use a case's choice, {_IN_PLACE} `matrix`, `variants` and `baseline`:", has_code=True)
        for each in found:
            yield Paragraph(f"{each.case}:")
            yield Code(as_params(each), "strong")
        return
    for each in found:
        if each.only:
            yield Paragraph("To run only the choice, add this line to the sweep:")
            yield Code(f"only: [{_as_value(each.only)}]", "strong")
        yield Paragraph(f"To use the choice in another sweep, {_IN_PLACE} `variants` and `baseline`:", has_code=True)
        yield Code(as_params(each), "strong")


def findings(report: Report) -> Blocks:
    results = report.results
    choices = {each.case: each.variant for each in results.choices}
    if not report.is_a_page:
        for each in results.search:
            blocks = [_about_the_rest(results, each), _about_edges(each, choices[each.case])]
            yield Section(f"The search in {each.case}" if each.case else "The search", blocks)
        return
    sections = []
    for each in results.search:
        blocks_of_case = [*_in_full(report, each, choices[each.case])]
        if len(results.search) == 1:
            sections.append(Section("", blocks_of_case))
        else:
            is_open = len(results.search) <= _MOST_UNFOLDED
            sections.append(Section(each.case, blocks_of_case, fold="open" if is_open else "closed"))
    yield Section("The search", sections)


def as_params(search: SearchResult) -> str:
    """All the choice's parameters, as a line of a sweep file."""
    values = (f"{_as_value(name)}: {_as_value(value)}" for name, value in search.all_params.items())
    return f"params: {{{', '.join(values)}}}"


def _as_value(text: str) -> str:
    """A sweep reads every value as text, so 4 needs no quotes."""
    return text if re.fullmatch(_PLAIN, text) else json.dumps(text, ensure_ascii=False)


def _in_full(report: Report, search: SearchResult, choice: str | None) -> Blocks:
    screening = report.trials[search.case].screening
    by_value = [*search_charts.by_value(search, screening.settings.of, choice)] if screening else []
    trials = [
        Charts(by_value, "The screened variants by one parameter", legend=search_charts.LEGEND),
        note("A dot is one short trial. The dots differ in the other settings too.") if by_value else None,
        _screened(report.results, search),
    ]
    yield Section("Where it stops fitting", [_edges(report.results, search)])
    if chart := search_charts.against_memory(search, choice):
        about = note("The line joins the variants that no other beats in both.")
        yield Section("Speed against memory", [Charts([chart], "Speed against memory"), about])
    untried = search.untried[:_MOST_UNTRIED]
    if len(untried) < len(search.untried):
        untried.append(f"and {len(search.untried) - _MOST_UNTRIED:,} more, which results.json lists")
    yield Section(
        "What was tried, and what was not",
        [
            _about_the_rest(report.results, search),
            Section("The screening trials", trials, fold="closed"),
            Section("The variants that were not tried", [Code("\n".join(untried))], fold="closed"),
        ],
    )


def _edges(results: Results, search: SearchResult) -> Sheet:
    changes = defaultdict(list)
    for each in search.edges:
        changes[each.variant].append(f"{each.parameter}={each.value} ({each.unfit})")
    rows = [[Cell(results.name_of(name)), Cell(", ".join(own))] for name, own in changes.items()]
    return Sheet(["this fits", "but not with"], [], rows[:_MOST_EDGES], named=["this fits", "but not with"])


def _about_edges(search: SearchResult, choice: str | None) -> Paragraph | None:
    near = [f"{each.parameter}={each.value} ({each.unfit})" for each in search.edges if each.variant == choice]
    return Paragraph(f"The choice stops fitting with {listed(near, 6)}.") if near else None


def _screened(results: Results, search: SearchResult) -> Sheet:
    memory = in_words(search.memory)
    numeric = ["measured", "extra time", memory]
    sheet = Sheet(["variant", *numeric, "outcome"], numeric)
    for each in search.screened:
        value = quantity(each.value, results.unit) if each.value else ""
        behind = "" if each.behind_pct is None else f"{percent(each.behind_pct, '+')}%"
        figures = value, behind, f"{each.memory_gb:,.1f} GB" if each.memory_gb else ""
        outcome = Cell(each.unfit, "infeasible") if each.unfit else Cell("ok")
        sheet.rows.append([*map(Cell, (results.name_of(each.variant), *figures)), outcome])
    return sheet.without_empty(memory)


def _about_the_rest(results: Results, search: SearchResult) -> Paragraph:
    """What was tried and what was not."""
    said = f"{search.tried:,} of {count(search.of, 'variant')} tried"
    if unfit := sum(bool(each.unfit) for each in search.screened):
        said += f", of which {unfit:,} could not be used"
    if not search.untried_neighbours:
        return Paragraph(f"{said}.")
    said += f". Not tried, and one step from the choice: {listed([*map(results.name_of, search.untried_neighbours)])}."
    if results.state != "done" or not results.folder or not search.worth_a_try:
        return Paragraph(said)
    options = {"case": search.case} if len(results.search) > 1 else {}
    options["variant"] = search.worth_a_try
    return Paragraph(said, hint=Hint("extend", results.run_id, options, "To try one that is likely to fit"))
