"""Results for a terminal. Everything is rich Text, so that users' brackets are never taken for markup."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from perfsweep.report import phrases, sheets
from perfsweep.report.layout import table
from perfsweep.report.problems import problems
from perfsweep.report.results import Results
from perfsweep.report.sheets import Sheet

STYLES = {
    "faster": "bold green",
    "slower": "bold red",
    "equivalent": "cyan",
    "inconclusive": "yellow",
    "infeasible": "magenta",
    "baseline": "dim",
    "warning": "yellow",
    "alarm": "red",
}


def render(results: Results) -> RenderableType:
    state = "" if results.state == "done" else f"  ({results.state})"
    heading = (results.name, "bold"), f" on {results.cluster}, run {results.run_id}", (state, "bold yellow")
    resumable = results.state in ("interrupted", "cancelled")
    resume = f" Resume with: perfsweep run --run-id {results.run_id}" if resumable else ""
    return spaced(
        [Text.assemble(*heading)],
        *draw(sheets.verdicts(results)),
        [Text(sentence, "bold") for sentence in phrases.answers(results)],
        *draw(sheets.metrics(results)),
        list(_problems(results)),
        [Text(note, "yellow") for note in results.notes],
        [
            Text(phrases.summary(results) + resume),
            *(Text(line, "dim") for line in phrases.provenance(results)),
            Text(f"Files: {results.folder}", "dim", overflow="ignore", no_wrap=True),
        ],
    )


def spaced(*sections: Sequence[RenderableType]) -> RenderableType:
    return Group(*[part for section in sections if section for part in (Text(), *section)][1:])


def draw(sheet: Sheet | None) -> list[list[RenderableType]]:
    """Two sections: the table, and its footnotes."""
    if not sheet:
        return []
    drawn = table(*sheet.headings, numeric=sheet.numeric)
    for row in sheet.rows:
        texts = [((cell.text, STYLES.get(cell.tone, "")), (f" {cell.marks}".rstrip(), "dim")) for cell in row]
        drawn.add_row(*(Text.assemble(*each) for each in texts))
    return [[drawn], [Text(f"[{number}] {text}", "dim") for number, text in enumerate(sheet.footnotes, 1)]]


def _problems(results: Results) -> Iterator[RenderableType]:
    for each in problems(results):
        yield Text.assemble((each.subject, STYLES[each.tone]), each.detail)
        yield from (Padding(Text(line, "dim"), (0, 0, 0, 4), expand=False) for line in each.evidence)
        if each.log:
            yield Text(f"    Log: {each.log}", "dim", overflow="ignore", no_wrap=True)
