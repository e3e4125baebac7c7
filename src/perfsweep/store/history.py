"""Reads the series' points."""

import statistics
from collections import defaultdict, namedtuple
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from perfsweep.plan.plan import Plan
from perfsweep.plan.series import series_ids
from perfsweep.store.database import Store
from perfsweep.store.tables import Point, Regression, Series

#: A Point without its facts, which a year of 500 series would take long to decode.
PointRow = Any
_COLUMNS = [column for column in Point.__table__.columns if column.name != "facts"]
#: Its fields are read many times faster than those of SQLAlchemy's rows.
_Row = namedtuple("_Row", [column.name for column in _COLUMNS])  # type: ignore[misc]

_RUNS_FOR_COST = 5


def points(session: Session, *conditions: ColumnElement[bool]) -> dict[str, list[PointRow]]:
    """By series, the oldest first. Of values, only those in the series' present metric."""
    alike = (Point.metric == Series.metric) | Point.value.is_(None)
    query = select(*_COLUMNS).join(Series).where(alike, *conditions).order_by(Point.at, Point.run_id)
    found: dict[str, list[PointRow]] = defaultdict(list)
    row: PointRow
    for row in map(_Row._make, session.connection().execute(query).all()):
        found[row.series_id].append(row)
    return found


def of_sweep(plan: Plan) -> list[ColumnElement[bool]]:
    """For every series that this sweep has had on this cluster."""
    return [Series.cluster == plan.cluster.name, Series.sweep == plan.sweep.name]


def earlier(session: Session, plan: Plan, before: datetime | None = None) -> dict[str, list[PointRow]]:
    conditions = of_sweep(plan)
    if before:
        conditions.append(Point.at < before)
    return points(session, *conditions)


def open_regressions(session: Session) -> list[Regression]:
    query = select(Regression).where(Regression.closed_as.is_(None)).order_by(Regression.at)
    return list(session.scalars(query))


def expected_gpu_hours(store: Store, plan: Plan) -> float | None:
    with store.session() as session:
        found = earlier(session, plan)
    total = 0.0
    for key in series_ids(plan).values():
        if not (costs := [(each.gpu_hours, each.trials) for each in found[key] if each.gpu_hours is not None]):
            return None
        hours, trials = map(statistics.fmean, zip(*costs[-_RUNS_FOR_COST:], strict=True))
        total += hours / trials * min(max(trials, plan.sweep.fewest_blocks), plan.sweep.repeats.max)
    return total
