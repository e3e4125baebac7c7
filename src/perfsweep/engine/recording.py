"""Adds an ended run to the history, and opens and closes regressions."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from perfsweep.engine import differences, suspects
from perfsweep.engine.history import usable
from perfsweep.engine.suspects import Check
from perfsweep.report.results import Cause, Flip, SeriesResult
from perfsweep.report.standing import Standing, standings
from perfsweep.stats import night, noise
from perfsweep.stats.model import percent
from perfsweep.stats.night import Finding
from perfsweep.store import history
from perfsweep.store.database import Store
from perfsweep.store.tables import Point, Regression, Run, Series
from perfsweep.sweep.plan import Plan
from perfsweep.sweep.series import declared_params, series_id

_NIGHTS_BACK = 3


def record(store: Store, plan: Plan, run: Run) -> dict[str, Any]:
    """Returns the run's news. A run that ends again, after a resume, replaces what it added before."""
    series, flips = [], []
    with store.alone() as session:
        session.execute(delete(Point).filter_by(run_id=run.id))
        session.execute(delete(Regression).filter_by(run_id=run.id, closed_as=None))
        session.execute(update(Regression).filter_by(closed_by=run.id).values(closed_as=None, closed_by=None))
        earlier = history.earlier(session, plan) if run.recorded else {}
        still_open = history.open_regressions(session)
        for first, again in zip(standings(plan, run), standings(plan, run, confirming=True), strict=True):
            for name, check in suspects.check(run, first, again).items():
                point = _add_point(session, run, first, name, check)
                if not run.recorded:
                    continue
                own = [each for each in still_open if each.series_id == point.series_id]
                nights = usable(earlier.get(point.series_id, []))
                told = SeriesResult(point.series_id, first.case.label, name, "gap", check.nights)
                series.append(_Tonight(session, point, check, nights, first.measure.higher_is_better).settle(told, own))
                if check.flip in (Finding.SUSPECT, Finding.STEP):
                    now = first.contest.comparisons[name]
                    where = point.series_id, first.case.label, first.feasible[0], name
                    flips.append(Flip(*where, now.verdict, now.change_pct or 0, check.flip == Finding.STEP))
    return {"series": [*map(asdict, series)], "flips": [*map(asdict, flips)]}


def _add_point(session: Session, run: Run, standing: Standing, name: str, check: Check) -> Point:
    plan, case, measure, judged = standing.plan, standing.case, standing.measure, check.judgement
    key = series_id(plan, case, case.variants[name])
    # A night without a log has no word on the metric.
    if judged or not session.get(Series, key):
        row = Series(id=key, cluster=plan.cluster.name, sweep=plan.sweep.name, case_label=case.label, variant=name)
        row.params, row.margin_pct = declared_params(plan, case, case.variants[name]), plan.sweep.margin
        row.metric, row.unit, row.higher_is_better = measure.name, measure.unit_name, measure.higher_is_better
        session.merge(row)
        session.flush()
    compared = standing.contest.comparisons.get(name) if judged and standing.feasible else None
    found = noise.of_contest(standing.contest) if judged and len(standing.feasible) > 1 else None
    costs = [
        (job.gpu_hours or 0) / len(job.trials) for job in standing.jobs for each in job.trials if each.variant == name
    ]
    point = Point(
        series_id=key,
        run_id=run.id,
        at=run.created_at,
        recorded=bool(run.recorded),
        metric=measure.name,
        value=judged and math.exp(judged.night.value),
        variance=judged and judged.night.variance,
        starts_level=bool(judged and judged.night.starts_level),
        finding=judged and judged.finding,
        baseline=standing.baseline,
        verdict=compared.verdict if compared and compared.interval_pct and check.flip in (None, Finding.STEP) else None,
        flipped=check.flip == Finding.STEP,
        trials=len(standing.last[name]),
        gpu_hours=sum(costs) if (judged or name in standing.infeasible) and not run.cancelled_at else None,
        noise_pct=found and found.trial_pct,
        noise_freedom=found and found.freedom,
        facts=differences.facts_of(standing, name),
    )
    session.add(point)
    return point


class _Tonight:
    """Of one series."""

    def __init__(
        self, session: Session, point: Point, check: Check, nights: Sequence[history.Light], higher_is_better: bool
    ) -> None:
        self._session, self._point, self._check, self._sign = session, point, check, -1 if higher_is_better else 1
        self._nights = [each for each in nights if each.at < point.at]
        #: Where a level began that this run has not heard of, because the two ran side by side.
        self._overtaken = [each for at, each in enumerate(nights) if each.starts_level and at >= check.nights]

    def settle(self, told: SeriesResult, still_open: Sequence[Regression]) -> SeriesResult:
        judged, value = self._check.judgement, self._point.value
        if not judged or not value:
            return replace(self._as_open(told, still_open[0]), status="gap") if still_open else told
        same = differences.is_same_build(self._whole(self._nights[-1]), self._point) if self._nights else None
        told = replace(told, value=value, same_build=same)
        if judged.level is None:
            return replace(told, status="new")
        told = replace(told, level=math.exp(judged.level), change_pct=percent(judged.change))
        if judged.finding == Finding.SUSPECT:
            return replace(told, status="unconfirmed", cause=self._cause(creep=False))
        creep, worse = judged.finding == Finding.CREEP, self._sign * judged.change > 0
        moved = creep or judged.finding == Finding.STEP
        if moved and any((math.log(each.value) - judged.level) / judged.change > 0.5 for each in self._overtaken):
            moved = self._point.starts_level = False
        if moved and worse and not (creep and still_open):
            return self._open(replace(told, status="regression", creep=creep, cause=self._cause(creep=creep)))
        if fixed := [each for each in still_open if self._is_back(each, confirmed=moved)]:
            for each in fixed:
                each.closed_as, each.closed_by = "fixed", self._point.run_id
            self._point.starts_level = True
            return replace(self._as_open(told, fixed[0]), status="fixed")
        if moved and not worse:
            return replace(told, status="improvement", creep=creep, cause=self._cause(creep=creep))
        if still_open:
            return self._as_open(told, still_open[0])
        return replace(told, status="cleared" if judged.finding == Finding.CLEARED else "steady")

    def _open(self, told: SeriesResult) -> SeriesResult:
        point = self._point
        if not self._session.get(Regression, (point.series_id, point.run_id)):
            cause = asdict(told.cause) if told.cause else {}
            found = {"at": point.at, "before": told.level, "after": told.value, "cause": cause}
            self._session.add(Regression(series_id=point.series_id, run_id=point.run_id, **found))
        return told

    def _as_open(self, told: SeriesResult, regression: Regression) -> SeriesResult:
        change = percent(math.log((told.value or regression.after) / regression.before))
        return replace(told, status="open", level=regression.before, change_pct=change, cause=Cause(**regression.cause))

    def _is_back(self, regression: Regression, *, confirmed: bool) -> bool:
        """Near the old level: tonight with its reruns, or else on each of the last few nights."""
        since = [each.value for each in self._nights if each.at >= regression.at][1 - _NIGHTS_BACK :]
        size = abs(math.log(regression.after / regression.before))
        allowed = min(size / (2 if confirmed else 3), self._check.expected.confirmed if self._check.expected else size)
        latest = [self._point.value or 0, *([] if confirmed else since)]
        return all(self._sign * math.log(each / regression.before) < allowed for each in latest)

    def _cause(self, *, creep: bool) -> Cause | None:
        """For a creep, the two nights are those that best divide the level into a before and an after."""
        if not self._nights:
            return None
        if not creep:
            return differences.cause(self._whole(self._nights[-1]), self._point)
        start = max((at for at, each in enumerate(self._nights) if each.starts_level), default=0)
        level = self._nights[max(start, len(self._nights) - 4 * night.MOST_NIGHTS) :]
        logs = np.log([*(each.value for each in level), self._point.value or 0])
        before = np.arange(1, len(logs))
        at = int(np.argmax(np.cumsum(logs - logs.mean())[:-1] ** 2 / (before * (len(logs) - before))))
        return differences.cause(self._whole(level[at]), self._whole(level[at + 1]) if level[at + 1 :] else self._point)

    def _whole(self, light: history.Light) -> Point:
        return self._session.get_one(Point, (light.series_id, light.run_id))
