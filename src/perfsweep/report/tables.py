"""Which tables the terminal and Markdown show, and in which order."""

from collections.abc import Sequence

from perfsweep.judge.model import Results
from perfsweep.report import across, metric_sheets, search, sheets
from perfsweep.report.layout import Sheet


def first(results: Results, columns: Sequence[str]) -> Sheet | None:
    """The one table of several clusters or runs, or of the metrics that were picked."""
    return across.one_table(results, columns) if results.runs or columns else None


def rest(results: Results, columns: Sequence[str]) -> list[Sheet | None]:
    beside = [
        search.parameters(results),
        metric_sheets.references(results),
        metric_sheets.scaling(results),
        sheets.history(results),
    ]
    if columns or (results.runs and not results.metrics):
        return beside
    if results.runs:
        return [metric_sheets.changes(results), *beside]
    own = [sheets.verdicts(results), sheets.axes(results), metric_sheets.changes(results)]
    return [*own, metric_sheets.unasked(results), *beside]
