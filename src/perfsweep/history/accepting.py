"""Makes a regression the new level."""

from collections.abc import Sequence

from sqlalchemy import select, update

from perfsweep.errors import InputError
from perfsweep.hints import Option
from perfsweep.history.trend import name_of
from perfsweep.stats.night import Finding
from perfsweep.store import history
from perfsweep.store.database import Store
from perfsweep.store.tables import Point, Series, now


def accept(store: Store, names: Sequence[str], *, everything: bool = False) -> list[Series]:
    """Each name is a series' id or the start of one, a sweep's name, or the id of the run that confirmed it."""
    with store.alone() as session:
        regressions = history.open_regressions(session)
        latest = {
            key: own[-1] for key, own in history.points(session, Point.recorded.is_(True), Point.value > 0).items()
        }
        regressed = {each.series_id for each in regressions}
        # An unconfirmed change can be accepted too. If no rerun can ever start, nothing else would settle it.
        doubted = [
            each for each in latest.values() if each.finding == Finding.SUSPECT and each.series_id not in regressed
        ]
        series = {each.id: each for each in session.scalars(select(Series))}
        waiting = [(series[each.series_id], each.run_id) for each in regressions]
        waiting += [(series[each.series_id], each.run_id) for each in doubted]
        chosen = {each.id for each, _ in waiting if everything}
        for name in names or [""] * (not everything):
            found = {each.id for each, run_id in waiting if name in (each.sweep, run_id)}
            found = found or {each.id for each, _ in waiting if len(name) > 3 and each.id.startswith(name)}
            if not found and (name or waiting):
                listed = "".join(dict.fromkeys(f"\n  {each.id}  {name_of(each)}" for each, _ in waiting))
                cure = (
                    f"Give a sweep's name, {Option.ALL}, or one of these ids:{listed}" if waiting else "None is open."
                )
                raise InputError(f"{f'`{name}` has no open regression.' if name else 'Say which.'} {cure}")
            chosen |= found
        for regression in regressions:
            if regression.series_id in chosen:
                regression.closed_as = "accepted"
                session.execute(
                    update(Point)
                    .filter_by(series_id=regression.series_id, run_id=regression.run_id)
                    .values(accepted_at=now())
                )
        for each in doubted:
            if each.series_id in chosen:
                point = session.get_one(Point, (each.series_id, each.run_id))
                point.finding, point.starts_level, point.accepted_at = Finding.STEP, True, now()
    return [each for key, each in series.items() if key in chosen]
