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
    if problem.log and report.shows_paths:
        details.append(Paragraph(f"Log: {problem.log}", "quiet", is_unbroken=True))
    links = {"Its log": report.links.log(problem.log)}
    headline = Paragraph(problem.detail, "", problem.subject, problem.tone, has_code=True, links=links)
    return Callout(problem.tone, headline, details)
