"""Makes a regression the new level."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from perfsweep.errors import InputError
from perfsweep.hints import Option
from perfsweep.history.trend import name_of
from perfsweep.stats.night import Standing
from perfsweep.store import history
from perfsweep.store.database import Store
from perfsweep.store.history import PointRow
from perfsweep.store.tables import Point, Series, now


@dataclass(frozen=True)
class _Waiting:
    series: Series
    #: The run that found its change.
    run_id: str


def accept(store: Store, names: Sequence[str], *, everything: bool = False) -> list[Series]:
    """Each name is a series' id or the start of one, a sweep's name, or the id of the run that confirmed it."""
    names = [*map(store.own_id, names)]
    with store.alone() as session:
        series = {each.id: each for each in session.scalars(select(Series))}
        regressions = history.open_regressions(session)
        # An unconfirmed change can be accepted too. If no rerun can ever start, nothing else would settle it.
        doubted = _unconfirmed(session, {each.series_id for each in regressions})
        waiting = [_Waiting(series[each.series_id], each.run_id) for each in regressions]
        waiting += [
            _Waiting(series[key], each.run_id) for key, each in doubted.items() if series[key].row_of not in doubted
        ]
        chosen = _chosen(waiting, names, everything=everything)
        for regression in regressions:
            if regression.series_id in chosen:
                regression.closed_as = "accepted"
                _make_good(session, session.get_one(Point, (regression.series_id, regression.run_id)))
        for key, each in doubted.items():
            # The rows of a table go with the whole.
            if key in chosen or series[key].row_of in chosen:
                point = session.get_one(Point, (key, each.run_id))
                point.finding, point.starts_level = Standing.STEP, True
                if key in chosen:
                    _make_good(session, point)
    return [each for key, each in series.items() if key in chosen]


def _unconfirmed(session: Session, regressed: set[str]) -> dict[str, PointRow]:
    """By series, the latest night, where that was a suspect."""
    judged = history.points(session, Point.recorded.is_(True), Point.finding.is_not(None))
    return {key: own[-1] for key, own in judged.items() if own[-1].finding == Standing.SUSPECT and key not in regressed}


def _chosen(waiting: Sequence[_Waiting], names: Sequence[str], *, everything: bool) -> set[str]:
    listed = "".join(dict.fromkeys(f"\n  {each.series.id}  {name_of(each.series)}" for each in waiting))
    cure = f"Give a sweep's name, {Option.ALL}, or one of these ids:{listed}" if waiting else "None is open."
    if waiting and not (names or everything):
        raise InputError(f"Say which. {cure}")
    chosen = {each.series.id for each in waiting} if everything else set()
    for name in names:
        found = {each.series.id for each in waiting if name in (each.series.sweep, each.run_id)}
        if not found and len(name) > 3:
            found = {each.series.id for each in waiting if each.series.id.startswith(name)}
        if not found:
            raise InputError(f"`{name}` has no open regression. {cure}")
        chosen |= found
    return chosen


def _make_good(session: Session, point: Point) -> None:
    """It and the nights since are what later nights are held against."""
    point.accepted_at = now()
    session.execute(
        update(Point).where(Point.series_id == point.series_id, Point.at >= point.at).values(is_faulty=False)
    )
