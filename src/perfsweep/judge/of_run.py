"""The results of a stored run."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import chain, islice

from perfsweep import home
from perfsweep.hints import Hint
from perfsweep.judge import verdicts
from perfsweep.judge.advice import Advice
from perfsweep.judge.bad_nodes import about_bad_nodes, bad_nodes
from perfsweep.judge.case import CaseTrials, cases_of, screened_cases
from perfsweep.judge.combined import combine
from perfsweep.judge.curves import with_its_rows
from perfsweep.judge.kept import as_told
from perfsweep.judge.model import (
    CaseResult,
    ComparisonResult,
    JobResult,
    ProfileResult,
    Results,
    State,
    TrialResult,
    VariantResult,
)
from perfsweep.judge.news import News, news_of
from perfsweep.judge.profiles import artifacts_of, at_home, profile_result
from perfsweep.judge.references import references
from perfsweep.judge.scaling import scaling
from perfsweep.judge.screening import settings_of
from perfsweep.judge.search import search_result
from perfsweep.judge.series import SeriesResult
from perfsweep.judge.side_metrics import declared_metrics
from perfsweep.judge.waits import queue_waits
from perfsweep.measure.observation import own_failure
from perfsweep.outcomes import DROPPED, OUT_OF_MEMORY, Failure, Purpose, Status
from perfsweep.plan import grid
from perfsweep.plan.plan import Plan
from perfsweep.remote import folders
from perfsweep.remote.secrets import hide_folders
from perfsweep.slurm.options import as_argument
from perfsweep.stats.rules import FEWEST_TRIALS
from perfsweep.store.lease import has_driver
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import Job, Run, Trial
from perfsweep.wording import count

_FACTS = ("hot_gpus", "llmb", "gpu_model", "driver", "image", "commit", "prepared", "resolved")


def results_of(run: Run) -> Results:
    if run.is_parent:
        return _of_children(run)
    results = _of_one(run)
    if not run.profile_of:
        return results
    profile, trials = profile_result(run), [replace(each, purpose="profile") for each in results.trials]
    state = "done" if profile.explanation else "no data" if results.state == "done" else results.state
    results = replace(results, variants=[], comparisons=[], choices=[], gains=[], axes=[], noise=[], notes=[])
    return replace(results, state=state, trials=trials, profiles=[profile])


def _of_one(run: Run) -> Results:
    plan, profiles = stored_plan(run), [*map(profile_result, run.profiles)]
    hide_folders(run)
    cases = cases_of(plan, run)
    trials = _as_they_ran(run, screened_cases(plan, run).values())
    trials += [trial for case in cases for trial in _trials(run, case)]
    trials += _as_they_ran(run, cases_of(plan, run, Purpose.CONFIRMING))
    news = news_of(run) if run.finished_at else News()
    advice = [each.advice for each in cases]
    settings = [each.screening.settings if each.screening else settings_of(plan, each.case) for each in cases]
    answers = verdicts.answers(advice, settings, [each.screening for each in cases])
    by_label = {each.case.label: each for each in cases}
    answers["variants"] = [_with_llmbs_figures(each, by_label.get(each.case)) for each in answers["variants"]]
    answers["comparisons"] = [
        _with_a_hint(each, run, case, part)
        for case in cases
        for part in case.advice.judged
        for each in part.comparisons.values()
    ]
    screened = (row.metric for each in cases if each.screening for row in each.screening.rows.values() if row.value)
    measured = (each.advice.metric for each in cases if any(map(each.counted, each.feasible)))
    metric = next(chain(measured, screened), advice[0].metric)
    bad = bad_nodes(run, advice)
    spenders: list[Job | ProfileResult] = [*run.jobs, *profiles]
    results = Results(
        run_id=run.id,
        name=run.name,
        cluster=run.cluster_name,
        state=_state(run, cases, trials, news.series),
        started_at=run.created_at.isoformat(timespec="seconds"),
        metric=metric.name,
        unit=metric.unit,
        higher_is_better=metric.higher_is_better,
        margin_pct=plan.sweep.margin,
        gpu_hours=run.pins.gpu_hours + sum(each.gpu_hours or 0.0 for each in spenders),
        profiles=profiles,
        cases=[
            found
            for each in cases
            for found in with_its_rows(CaseResult(each.case.label, run.cluster_name, each.case.params), each.advice)
        ],
        folder=str(home.run_folder(run.id)),
        notes=[
            *([] if run.imported_from else plan.warnings(run.partition.limits.seconds, run.partition.node_sizes)),
            *_about_options(plan),
            *run.notes,
            *about_bad_nodes(bad),
            *_about_samples(run),
        ],
        bad_nodes=bad,
        trials=trials,
        jobs=[_job(job, job.slurm_id) for job in run.jobs if job.slurm_id and job.blocks],
        queue_waits=queue_waits(run.jobs),
        commits=run.pins.commits,
        recorded=run.recorded,
        noise=verdicts.noises(advice, len(grid.chosen(plan.sweep)) - 1 if plan.sweep.aa else 0),
        over_budget=run.over_budget,
        aa=plan.sweep.aa,
        series=news.series,
        flips=news.flips,
        error=run.error,
        paused=bool(run.is_paused),
        metrics=declared_metrics(plan.sweep.metrics),
        scaling=[*scaling(cases)],
        references=[found for each in cases for found in references(each)],
        **answers,
    )
    results = as_told(results, run)
    searches = [
        search_result(each, each.screening, choice.variant)
        for each, choice in zip(cases, results.choices, strict=False)
        if each.screening
    ]
    return replace(results, search=searches)


def _of_children(parent: Run) -> Results:
    errors, children = parent.child_errors, {}
    for child in parent.children:
        results = results_of(child)
        if results.state == "interrupted" and child.id in errors:
            results = replace(results, error=errors[child.id].words)
        children[child.cluster_name] = results
    whole = combine("cluster", children, {run_id: each.exit_status for run_id, each in errors.items()})
    is_running = has_driver(parent) and not (parent.finished_at or parent.cancelled_at)
    return replace(
        whole, run_id=parent.id, state="running" if is_running else whole.state, folder=str(home.run_folder(parent.id))
    )


def _about_options(plan: Plan) -> Iterator[str]:
    if options := {name: value for each in plan.extensions for name, value in each.slurm.items()}:
        yield f"Since it was extended, its jobs have {' '.join(as_argument(*each) for each in options.items())}."


def _about_samples(run: Run) -> Iterator[str]:
    if number := sum(bool(trial.facts.get("unsampled")) for trial in run.trials):
        yield (
            f"The GPUs were not sampled in {count(number, 'trial')}, so their memory in use and their heat are not "
            "known. That takes a trial of over a second, and nvidia-smi on the nodes' PATH, or rocm-smi on nodes that "
            "show only the job's GPUs. To do without, set `sample_gpus: off`."
        )


def _job(job: Job, job_id: str) -> JobResult:
    first = job.blocks[0]
    case = first.case_label if all(block.case_label == first.case_label for block in job.blocks) else ""
    where = job_id, case, first.number, first.attempt, job.slurm_state, job.nodes, job.gpus
    cost = job.queue_wait_s, job.elapsed_s, job.gpu_hours
    # By the cluster's clock where it is known, like the other two.
    sent = job.started_at - timedelta(seconds=job.queue_wait_s or 0) if job.started_at else job.sent_at
    submitted, started, ended = (
        each.isoformat("T", "seconds") if each else None for each in (sent, job.started_at, job.ended_at)
    )
    return JobResult(*where, *cost, str(job), not any(trial.failure for trial in job.trials), submitted, started, ended)


def _state(run: Run, cases: list[CaseTrials], trials: list[TrialResult], series: list[SeriesResult]) -> State:
    if run.cancelled_at:
        return "cancelled"
    if not run.finished_at:
        return "running" if has_driver(run) else "interrupted"
    if any(block.job.refused and not block.reopened for block in run.blocks):
        return "refused"
    failed = [trial for trial in trials if trial.status == Status.FAILED and not trial.retried]
    if cases[0].screening:
        # A crash is an answer, unless no full trial ran well and memory is not why.
        expected = {*OUT_OF_MEMORY, *cases[0].plan.sweep.infeasible}
        last = [each for each in failed if not each.purpose] if any(case.blocks for case in cases) else failed
        has_run = any(any(map(case.counted, case.last)) for case in cases)
        is_broken = not has_run and any(each.failure not in expected for each in last)
        failed = [trial for trial in failed if is_broken or not own_failure(trial.failure)]
    else:
        failed = [trial for trial in failed if not trial.infeasible]
    # What ran on earlier nights has failed, whatever `infeasible` says.
    if failed or any(each.failure for each in series):
        return "failed"
    if any(trial.status == Status.CANCELLED for trial in trials):
        return "cancelled"
    return "done" if all(_is_answered(run, case) for case in cases) else "no data"


def _is_answered(run: Run, case: CaseTrials) -> bool:
    if case.screening and not case.blocks:
        return bool(case.screening.unfit) and not (case.screening.ranking or run.over_budget)
    return all(case.values(name) for name in case.feasible if not (case.screening and name in case.failing))


def _with_llmbs_figures(variant: VariantResult, case: CaseTrials | None) -> VariantResult:
    found: dict[str, list[float]] = defaultdict(list)
    for trial in case.counted(variant.variant).values() if case else ():
        for metric, value in (trial.facts.get("llmb") or {}).items():
            found[metric] += [] if value is None else [value]
    return replace(variant, llmb={metric: statistics.fmean(each) for metric, each in found.items() if each})


def _with_a_hint(comparison: ComparisonResult, run: Run, case: CaseTrials, advice: Advice) -> ComparisonResult:
    """Where more blocks would bring a verdict. `advice` is that of the case, or of one row of its table."""
    blocks = comparison.more_blocks if comparison.variant in advice.undecided else None
    if not comparison.interval_pct and comparison.n and case.plan.sweep.repeats.max < FEWEST_TRIALS:
        blocks = max(0, FEWEST_TRIALS - comparison.n)
    purpose = "To get a verdict"
    if comparison.variant == advice.unproven_winner:
        # One in each order.
        blocks, purpose = 2, "To have it run first"
    if not (blocks and run.finished_at) or run.cancelled_at or run.why_not_on_the_cluster:
        return comparison
    options = {"blocks": str(blocks)}
    if len(case.plan.cases) > 1:
        options["case"] = case.case.label
    if len(case.feasible) > 2:
        options["variant"] = comparison.variant
    return replace(comparison, hint=Hint("extend", run.id, options, purpose))


def _as_they_ran(run: Run, cases: Iterable[CaseTrials]) -> list[TrialResult]:
    return [_attempted(run, case, each) for case in cases for own in case.last.values() for each in own.values()]


def _trials(run: Run, case: CaseTrials) -> Iterator[TrialResult]:
    """A row for each planned trial: those of the first `min` repeats, and those added since."""
    yield from (
        replace(_attempted(run, case, each), retried=True, mended=case.is_mended(each)) for each in case.retried
    )
    rows, fewest = _as_they_ran(run, [case]), case.plan.sweep.fewest_blocks
    newcomers = {name for each in case.plan.more_blocks(case.case) for name in each.newcomers}
    # A search plans its full blocks only as it goes.
    for name, attempts in case.last.items() if not case.screening else ():
        missing = 0 if name in newcomers else max(0, fewest - len({case.repeats[block] for block in attempts}))
        free = (block for block in range(1, fewest + len(attempts) + 1) if block not in attempts)
        rows += [_never_attempted(run, case, name, block) for block in islice(free, missing)]
    places = {name: at for at, name in enumerate(case.last)}
    yield from sorted(rows, key=lambda each: (each.block, places[each.variant]))


def _attempted(run: Run, case: CaseTrials, trial: Trial) -> TrialResult:
    block, job = trial.block, trial.block.job
    confirms = block.purpose == Purpose.CONFIRMING
    purpose = None if confirms else block.purpose
    # With no process driving the run, a cancel is stored and carried out, but nobody has written it into these rows.
    cancelled = run.cancelled_at and not block.is_collected
    if job.withdrawn and block.reopened and not (job.refused or run.finished_at or run.cancelled_at):
        return TrialResult(block.case_label, trial.variant, block.number, confirms=confirms, purpose=purpose)
    mean, steps = (trial.facts.get("mean"), trial.facts.get("steps")) if trial.value else (None, None)
    log = home.run_folder(run.id) / "jobs" / trial.path / "log"
    is_there = job.slurm_id and not run.why_not_on_the_cluster
    return TrialResult(
        case=block.case_label,
        variant=trial.variant,
        block=block.number,
        job_id=job.slurm_id,
        nodes=trial.nodes,
        status=Status.CANCELLED if cancelled else trial.status,
        failure=Failure.CANCELLED if cancelled else trial.failure,
        value=trial.value,
        position=trial.position,
        attempt=block.attempt,
        confirms=confirms,
        purpose=purpose,
        infeasible=trial.failure in case.plan.sweep.infeasible
        or bool(block.purpose == Purpose.SCREENING and own_failure(trial.failure)),
        detail=trial.detail,
        evidence=trial.evidence,
        warnings=trial.warnings,
        log=str(log) if log.exists() else None,
        cluster_folder=f"{folders.of_run(case.plan.cluster, run)}/{trial.path}" if is_there else None,
        artifacts=[*map(str, at_home(run, trial).values())],
        artifacts_left=artifacts_of(trial).on_the_cluster if is_there else [],
        mean=mean,
        steps=steps,
        metrics=trial.facts.get("metrics", {}),
        **{name: trial.facts[name] for name in _FACTS if name in trial.facts},
    )


def _never_attempted(run: Run, case: CaseTrials, variant: str, block: int) -> TrialResult:
    label = case.case.label
    if variant in case.infeasible:
        return TrialResult(label, variant, block, status=Status.SKIPPED, infeasible=True)
    if variant in case.dropped:
        return TrialResult(label, variant, block, status=Status.SKIPPED, detail=DROPPED)
    if run.cancelled_at:
        return TrialResult(label, variant, block, status=Status.CANCELLED, failure=Failure.CANCELLED)
    return TrialResult(label, variant, block, status=Status.SKIPPED if run.finished_at else Status.PENDING)
