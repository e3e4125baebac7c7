"""Results for a terminal. Everything is rich Text, so that users' brackets are never taken for markup."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from perfsweep.hints import to_resume
from perfsweep.judge.model import ProfileResult, Results
from perfsweep.report import explanation, news, phrases, search, tables
from perfsweep.report.layout import STYLES, draw, spaced
from perfsweep.report.problems import problems


def render(results: Results, columns: Sequence[str] = ()) -> RenderableType:
    state = "" if results.state == "done" else f"  ({results.state_in_words})"
    heading = (results.name, "bold"), f" on {results.cluster}, run {results.run_id}", (state, "bold yellow")
    resumable = results.state in ("interrupted", "cancelled") and results.folder
    resume = f" {to_resume(results.run_id)}" if resumable else ""
    return spaced(
        [Text.assemble(*heading)] if results.run_id else [],
        [Text.assemble((lead, "bold"), rest) for lead, rest in phrases.leads(results)],
        *([Text(each.headline, STYLES[each.tone]), *map(_indented, each.details)] for each in news.items(results)),
        [Text(results.error, "red")] if results.error else [],
        *(part for sheet in (tables.first(results, columns), *tables.rest(results, columns)) for part in draw(sheet)),
        *(
            [
                *[Text.assemble("To use the choice: ", (line, "bold"), overflow="ignore", no_wrap=True)] * bool(line),
                *map(Text, sentences),
            ]
            for line, sentences in search.paragraphs(results)
        ),
        *(section for each in explanation.latest(results) for section in _profile(each)),
        [Text(line, "dim") for line in news.background(results)],
        list(_problems(results)),
        [Text(note, "yellow") for note in phrases.remarks(results)],
        [
            Text(phrases.summary(results) + resume),
            *(Text(line, "dim") for line in phrases.provenance(results)),
            *[Text(f"Report: {results.folder}/report.html", "dim", overflow="ignore", no_wrap=True)]
            * bool(results.folder),
        ]
        if results.run_id
        else [],
    )


def _profile(profile: ProfileResult) -> list[list[RenderableType]]:
    if not profile.explanation:
        return [[Text(f"{explanation.heading(profile)}: {phrases.about_profile(profile)}", "yellow")]]
    return [[Text(f"{explanation.heading(profile)}:")], *explanation.for_the_terminal(profile.explanation)]


def _indented(line: str) -> RenderableType:
    return Padding(Text(line, "dim"), (0, 0, 0, 4), expand=False)


def _problems(results: Results) -> Iterator[RenderableType]:
    for each in problems(results):
        yield Text.assemble((each.subject, STYLES[each.tone]), each.detail)
        yield from map(_indented, each.evidence)
        if each.log:
            yield Text(f"    Log: {each.log}", "dim", overflow="ignore", no_wrap=True)
