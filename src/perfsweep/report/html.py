"""A run's report: one file, which needs no network and runs no script."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from perfsweep.judge.case import CaseTrials, labelled_cases
from perfsweep.judge.model import Results
from perfsweep.judge.overview import Overview, overview_of
from perfsweep.judge.profiles import withheld
from perfsweep.plan.several import Plans
from perfsweep.report import (
    charts,
    configs,
    explanation,
    metric_sheets,
    news,
    phrases,
    progress,
    rerun,
    sections,
    sheets,
    tables,
)
from perfsweep.report.layout import Cell, Sheet
from perfsweep.report.links import log_path
from perfsweep.report.pages import pages
from perfsweep.report.problems import problems
from perfsweep.report.sweep_text import only_in_the_command
from perfsweep.store.snapshot import stored_pins, stored_plans
from perfsweep.store.tables import Run

#: Of one trial. The JSON lists them all.
_MOST_FILES = 50


def render(run: Run, results: Results, *, on_site: bool = False, part_of: str | None = None) -> str:
    """On the site, it also links to its logs and files, and to the site's other pages.

    `part_of` is the id of its parent or its bisection.
    """
    plans, overview, cases = stored_plans(run), overview_of(results), labelled_cases(run)
    is_in_sentences = results.aa or results.is_a_profile or phrases.is_by_row(results)

    def link(log: str | None) -> str:
        return log_path(run.id, log) if on_site and log else ""

    return (
        pages()
        .get_template("report.html.j2")
        .render(
            site_root="../../" if on_site else None,
            link=link,
            results=results,
            error=results.error,
            started=phrases.moment(results.started_at),
            headline=phrases.title(results),
            profiles=[
                (each, explanation.heading(each), each.explanation and explanation.shown(each.explanation))
                for each in explanation.latest(results)
            ],
            artifacts=_artifacts(run, results),
            file_link=partial(log_path, run.id),
            part_of=part_of,
            choices=None if is_in_sentences else tables.first(results, ()) or _choices(overview, plans),
            sentences=phrases.opening(results) if is_in_sentences and not results.is_a_profile else [],
            references=metric_sheets.references(results),
            scaling=metric_sheets.scaling(results),
            summary=phrases.summary(results),
            tally=progress.tally(run),
            open_jobs=progress.sheet(run),
            news=news.items(results),
            history=sheets.history(results),
            background=news.background(results),
            remarks=phrases.remarks(results),
            sections=list(sections.sections(results, cases)),
            most_drawn=sections.MOST_DRAWN,
            problems=list(problems(results)),
            timelines={"wide": charts.timeline(results, 900), "narrow": charts.timeline(results, 350)},
            cost=_cost(results),
            trials=sheets.trials(results, [link(each.log) for each in results.trials]),
            provenance=list(phrases.provenance(results)),
            parameters=_parameters(plans, run, cases),
            configs=_configs(plans, run, cases),
            about=[
                each for each in (plans.sweep.description, plans.sweep.owner and f"Owner: {plans.sweep.owner}") if each
            ],
            can_be_rerun=not (run.imported_from or run.profile_of),
            version=run.version or "0.1.0",
            file_name=rerun.file_name(plans),
            command=rerun.command(plans),
            extensions=rerun.extensions(plans),
            only_in_the_command=only_in_the_command(plans),
            sweep=rerun.sweep_text(plans, run),
            cluster=rerun.cluster_text(plans),
        )
    )


def _choices(overview: Overview, plans: Plans) -> Sheet:
    sheet = sheets.choices(overview)
    names = sections.name_cells(plans.variants)
    at = sheet.headings.index("choice")
    for number, (row, each) in enumerate(zip(sheet.rows, overview.cases, strict=True), 1):
        row[at] = replace(row[at], html=names.get(each.variant or "", ""))
        if at:
            row[0] = replace(row[0], link=f"#case-{number}")
    return sheet


def _cost(results: Results) -> Sheet:
    counted = {(trial.case, trial.job_id) for trial in results.trials}
    repeated = any((job.case, job.job_id) not in counted for job in results.jobs)
    numeric = ["jobs", "GPU-hours", *(["of which on attempts that were repeated"] if repeated else [])]
    sheet = Sheet(["case", *numeric], numeric)
    by_case = defaultdict(list)
    for job in results.jobs:
        by_case[job.case].append(job)
    for label, jobs in by_case.items():
        hours = [
            sum(job.gpu_hours or 0 for job in jobs if (job.case, job.job_id) not in but)
            for but in ((), counted)[: 1 + repeated]
        ]
        sheet.rows.append([Cell(label or "all"), Cell(str(len(jobs))), *(Cell(f"{each:,.2f}") for each in hours)])
    profiled = sum(each.gpu_hours for each in results.profiles if not results.is_a_profile)
    prepared = results.gpu_hours - profiled - sum(job.gpu_hours or 0 for job in results.jobs)
    for name, spent in (("prepare", prepared), ("profiles", profiled)):
        sheet.rows += [[*map(Cell, [name, "", f"{spent:,.2f}", *[""] * repeated])]] * bool(round(spent, 2))
    return sheet


def _artifacts(run: Run, results: Results) -> Sheet:
    trials = [(part, trial) for part in run.parts for trial in part.trials]
    kept_back = {str(file) for each in trials for file in withheld(*each)}
    sheet = Sheet(["case", "variant", "block", "file"], ["block"])
    for trial in results.trials:
        files = [
            Cell(f"{Path(each).name} (not linked: it could not be cleared of secrets)")
            if each in kept_back
            else Cell(Path(each).name, link=log_path(results.run_id, each))
            for each in trial.artifacts
        ]
        files += [Cell(f"on the cluster: {each}", "code") for each in trial.artifacts_left]
        sheet.rows += [
            [*map(Cell, (trial.case, trial.variant, str(trial.block))), each] for each in files[:_MOST_FILES]
        ]
    return sheets.by_case(sheet)


def _configs(plans: Plans, run: Run, cases: Mapping[str, CaseTrials]) -> Sheet | None:
    found = []
    for part, own in zip(run.parts, plans, strict=True):
        ran = {
            each.case.label: [*each.case.variants]
            for each in cases.values()
            if each.plan.cluster.name == own.cluster.name
        }
        found += configs.differences(own, stored_pins(part), ran)
    return configs.sheet(found)


def _parameters(plans: Plans, run: Run, cases: Mapping[str, CaseTrials]) -> Sheet:
    sheet = Sheet(["case", "variant", "parameters"], [])
    every = [stored_pins(part) for part, own in zip(run.parts, plans, strict=True) for _ in own.cases]
    for pins, (label, trials) in zip(every, cases.items(), strict=True):
        for name, variant in trials.case.variants.items():
            params = variant.params | pins.outputs(plans.sweep.workload.prepare, variant)
            text = " ".join(f"{key}={value}" for key, value in params.items())
            sheet.rows.append([Cell(label), Cell(name), Cell(text, "code")])
    return sheets.by_case(sheet)
