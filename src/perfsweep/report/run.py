"""A run's report: one list of sections, in each of its forms."""

from collections.abc import Sequence

from rich.console import RenderableType

from perfsweep.judge.model import Results
from perfsweep.report import html, markdown, phrases, terminal
from perfsweep.report.document import Section
from perfsweep.report.links import PageLinks, SiteLinks
from perfsweep.report.sections import answer, failures, profiles, record, search, settings, verdicts
from perfsweep.report.sections.report import Form, Report
from perfsweep.store.tables import Run

SECTIONS = (
    answer.heading,
    answer.news,
    answer.choices,
    answer.best_rows,
    search.to_paste,
    answer.node_sets,
    answer.state,
    answer.remarks,
    verdicts.verdicts,
    settings.settings,
    search.findings,
    record.configs,
    profiles.profiles,
    verdicts.references,
    verdicts.scaling,
    verdicts.nights,
    failures.failures,
    record.jobs,
    record.what_was_run,
)


def as_text(results: Results, columns: Sequence[str] = (), run: Run | None = None) -> RenderableType:
    """Given the `run`, it also has the jobs that are in the queue."""
    return terminal.render(_document(Report(results, Form.TERMINAL, run, columns=columns)))


def as_markdown(results: Results, columns: Sequence[str] = ()) -> str:
    return markdown.render(_document(Report(results, Form.MARKDOWN, columns=columns)))


def as_artifact(results: Results, site: SiteLinks) -> str:
    return markdown.render(_document(Report(results, Form.ARTIFACT, links=site)))


def as_html(run: Run, results: Results, *, on_site: bool = False, part_of: str | None = None) -> str:
    """On the site, it also links to its logs and to the site's other pages."""
    report = Report(results, Form.PAGE, run, PageLinks(run.id, on_site), part_of=part_of)
    title = f"{results.name} on {results.cluster}, {phrases.moment(results.started_at)}"
    return html.render(title, _document(report), "../../" if on_site else None, run.id)


def _document(report: Report) -> list[Section]:
    return [Section("", [*section(report)]) for section in SECTIONS]
