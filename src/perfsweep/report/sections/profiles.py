"""Where the time goes, from each profile of the run."""

from pathlib import Path

from perfsweep.judge.model import ProfileResult
from perfsweep.report import explanation, phrases
from perfsweep.report.document import Callout, Paragraph, Section, note
from perfsweep.report.sections.report import Blocks, Report


def profiles(report: Report) -> Blocks:
    """One that gave no explanation is left out once there is a later one of its case."""
    every = report.results.profiles
    last = {(each.case, each.series): each for each in every}
    for each in every:
        if each.explanation or each is last[each.case, each.series]:
            title = f"{explanation.TITLE} in {each.case}" if each.case else explanation.TITLE
            yield Section(title, [*_of_profile(report, each)])


def _of_profile(report: Report, profile: ProfileResult) -> Blocks:
    if profile.explanation:
        yield from explanation.document(profile.explanation)
    else:
        yield Callout("warning", Paragraph(phrases.about_profile(profile), has_code=True))
    for name, files in profile.traces.items():
        links = {Path(each).name: report.links.file(each) for each in files}
        if any(links.values()):
            yield Paragraph(f"{name}:", "quiet", links=links)
    if not report.is_a_page:
        return
    for name, files in profile.on_the_cluster.items():
        if files:
            more = f" and {len(files) - 1} more" if len(files) > 1 else ""
            yield note(f"{name}, on the cluster: `{files[0]}`{more}")
    if any(".json" in Path(each).suffixes for files in profile.traces.values() for each in files):
        yield Paragraph(
            "To see a trace, save it and open it in", "quiet", links={"Perfetto": "https://ui.perfetto.dev"}
        )
