"""Adds an ended run to the history."""

import math
from dataclasses import asdict
from typing import Any

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from perfsweep.history import differences, suspects
from perfsweep.history.regressions import SeriesNight
from perfsweep.history.suspects import Check
from perfsweep.judge.case import CaseTrials, cases_of
from perfsweep.judge.model import Flip, SeriesResult
from perfsweep.measure.observation import Metric
from perfsweep.outcomes import Purpose
from perfsweep.plan.plan import Plan
from perfsweep.plan.series import declared_params, metric_series_id, series_id
from perfsweep.stats import noise
from perfsweep.stats.night import Finding
from perfsweep.store import history
from perfsweep.store.database import Store
from perfsweep.store.tables import Point, Regression, Run, Series


def record(store: Store, plan: Plan, run: Run) -> dict[str, Any]:
    """Returns the run's news. A run that ends again, after a resume, replaces what it added before."""
    series, flips = [], []
    with store.alone() as session:
        accepted = {
            each.series_id: each.accepted_at
            for each in session.execute(select(Point.series_id, Point.accepted_at).filter_by(run_id=run.id))
        }
        session.execute(delete(Point).filter_by(run_id=run.id))
        session.execute(delete(Regression).filter_by(run_id=run.id, closed_as=None))
        session.execute(update(Regression).filter_by(closed_by=run.id).values(closed_as=None, closed_by=None))
        earlier = history.earlier(session, plan) if run.recorded else {}
        still_open = history.open_regressions(session)

        def settle(point: Point, check: Check, told: SeriesResult, is_rate: bool) -> tuple[SeriesResult, SeriesNight]:
            tonight = SeriesNight(session, point, check, earlier.get(point.series_id, []), is_rate)
            return tonight.settle(told, [each for each in still_open if each.series_id == point.series_id]), tonight

        for first, again in zip(cases_of(plan, run), cases_of(plan, run, Purpose.CONFIRMING), strict=True):
            for name, check in suspects.check(run, first, again).items():
                point = _add_point(session, run, first, name, check)
                point.accepted_at = accepted.get(point.series_id)
                if not run.recorded:
                    continue
                told = SeriesResult(point.series_id, first.case.label, name, "gap", check.nights)
                told, tonight = settle(point, check, told, first.advice.variant(name).higher_is_better)
                series.append(told)
                if check.flip in (Finding.SUSPECT, Finding.STEP):
                    now = first.advice.contest.comparisons[name]
                    where = point.series_id, first.case.label, first.feasible[0], name
                    flips.append(
                        Flip(
                            *where,
                            now.verdict,
                            now.change_pct or 0,
                            check.flip == Finding.STEP,
                            tonight.cause_of_flip(now.verdict),
                        )
                    )
            for (name, metric), check in suspects.check_metrics(run, first, again).items() if run.recorded else ():
                point = _add_point_of_metric(session, run, first, name, metric, check)
                point.accepted_at = accepted.get(point.series_id)
                told = SeriesResult(point.series_id, first.case.label, name, "gap", check.nights, metric=metric)
                series.append(settle(point, check, told, plan.sweep.metrics[metric].higher_is_better)[0])
    return {"series": [*map(asdict, series)], "flips": [*map(asdict, flips)]}


def _add_point(session: Session, run: Run, trials: CaseTrials, name: str, check: Check) -> Point:
    measured, judged = trials.advice.variant(name), check.judgement
    key = series_id(trials.plan, trials.case, trials.case.variants[name])
    point = _add(
        session,
        run,
        trials,
        name,
        check,
        Series(id=key),
        Metric(measured.metric, measured.unit, measured.higher_is_better),
    )
    compared = trials.advice.comparisons.get(name) if judged else None
    if compared and compared.interval_pct and check.flip in (None, Finding.STEP):
        point.verdict = compared.verdict
    if judged and len(trials.feasible) > 1 and (found := noise.of_contest(trials.advice.contest)):
        point.noise_pct, point.noise_freedom = found.trial_pct, found.freedom
    if (judged or name in trials.infeasible) and not run.cancelled_at:
        point.gpu_hours = sum(
            (block.job.gpu_hours or 0) / len(block.job.trials)
            for block in trials.blocks
            for each in block.trials
            if each.variant == name
        )
    return point


def _add_point_of_metric(session: Session, run: Run, trials: CaseTrials, name: str, metric: str, check: Check) -> Point:
    key, declared = (
        metric_series_id(trials.plan, trials.case, trials.case.variants[name], metric),
        trials.plan.sweep.metrics[metric],
    )
    series = Series(id=key, is_side_metric=True)
    return _add(
        session, run, trials, name, check, series, Metric(metric, declared.unit_name, declared.higher_is_better)
    )


def _add(
    session: Session, run: Run, trials: CaseTrials, name: str, check: Check, series: Series, metric: Metric
) -> Point:
    plan, case, judged = trials.plan, trials.case, check.judgement
    # A night without a value must not overwrite the series' metric, which may depend on the log's format.
    if judged or not session.get(Series, series.id):
        series.cluster, series.sweep, series.case_label, series.variant = (
            plan.cluster.name,
            plan.sweep.name,
            case.label,
            name,
        )
        series.params, series.margin_pct = declared_params(plan, case, case.variants[name]), plan.sweep.margin
        series.metric, series.unit, series.higher_is_better = metric.name, metric.unit, metric.higher_is_better
        session.merge(series)
        session.flush()
    point = Point(
        series_id=series.id,
        run_id=run.id,
        at=run.created_at,
        recorded=bool(run.recorded),
        metric=metric.name,
        value=judged and math.exp(judged.night.value),
        variance=judged and judged.night.variance,
        starts_level=bool(judged and judged.night.starts_level),
        finding=judged and judged.finding,
        baseline=trials.baseline,
        flipped=check.flip == Finding.STEP,
        trials=len(trials.last[name]),
        facts=differences.facts_of(run, trials, name),
    )
    session.add(point)
    return point
