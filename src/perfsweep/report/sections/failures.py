"""The trials that failed or have a warning, and last those that did not fit."""

from perfsweep.report.document import Callout, Code, Paragraph, Section
from perfsweep.report.problems import Problem, problems
from perfsweep.report.sections.report import Blocks, Report


def failures(report: Report) -> Blocks:
    found = [*problems(report.results)]
    unexpected = [_callout(report, each) for each in found if each.tone != "infeasible"]
    yield Section("Failures and warnings", unexpected, "failures")
    if expected := [_callout(report, each) for each in found if each.tone == "infeasible"]:
        if report.results.search:
            why = "In a search, these failures are answers."
        else:
            why = "The sweep lists these failures under `infeasible`, so they are answers."
        yield Section("What did not fit", [Paragraph(why, "quiet", has_code=True), *expected])


def _callout(report: Report, problem: Problem) -> Callout:
    details: list[Paragraph | Code] = []
    if problem.evidence:
        details.append(Code("\n".join(problem.evidence), "quiet"))
    logs = {words: report.links.log(path) for words, path in problem.logs.items()}
    links = {"Its log": next(iter(logs.values()))} if len(logs) == 1 else {}
    if logs and report.shows_paths:
        details.append(Paragraph(f"Log: {next(iter(problem.logs.values()))}", "quiet", is_unbroken=True))
    elif len(logs) > 1 and any(logs.values()):
        details.append(Paragraph("Logs:", "quiet", links=logs))
    headline = Paragraph(problem.detail, "", problem.subject, problem.tone, has_code=True, links=links)
    return Callout(problem.tone, headline, details)
