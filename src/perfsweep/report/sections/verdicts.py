"""The variants against their baseline, a reference, fewer GPUs and earlier nights."""

from perfsweep.report import charts, metric_sheets, news, sheets
from perfsweep.report.document import Charts, Section, note
from perfsweep.report.sections.cases import each_case
from perfsweep.report.sections.report import Blocks, Form, Report


def verdicts(report: Report) -> Blocks:
    """A page has a section for each case. The other forms have each table once, for all cases."""
    results = report.results
    if report.is_a_page:
        yield from each_case(report)
        return
    if report.form is Form.ARTIFACT:
        yield Charts([charts.effects(results, width=6)], "Changes against the baseline")
    # With several runs or picked metrics, the one table at the top has the verdicts.
    if not (results.runs or report.columns):
        yield sheets.verdicts(results)
        yield metric_sheets.changes(results)
        yield metric_sheets.unasked(results, with_llmb=report.is_of_a_launcher)
    elif results.metrics and not report.columns:
        yield metric_sheets.changes(results)


def references(report: Report) -> Blocks:
    yield Section("Against the reference", [metric_sheets.references(report.results)])


def scaling(report: Report) -> Blocks:
    yield Section("Scaling", [metric_sheets.scaling(report.results)])


def nights(report: Report) -> Blocks:
    results = report.results
    yield Section("Against earlier nights", [sheets.history(results), *map(note, news.background(results))])
