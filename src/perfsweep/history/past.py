"""Every regression that was ever confirmed, with what caused it and what ended it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy.orm import Session

from perfsweep.history import differences
from perfsweep.history.regressions import as_announced
from perfsweep.judge.series import Cause, Departure
from perfsweep.store.history import PointRow
from perfsweep.store.tables import Point, Regression


@dataclass(frozen=True)
class PastRegression(Departure):
    """As it was announced. The fields are the JSON of `trend`."""

    series_id: str
    #: The run that confirmed it, and when that began.
    run_id: str
    at: str
    #: `open`, `fixed` or `accepted`.
    state: str
    #: Of a fixed one: from its last bad night, which is `last_good_run` here, to the first that was good again.
    fix: Cause | None
    accepted_at: str | None


def past(session: Session, regression: Regression, nights: Sequence[PointRow]) -> PastRegression:
    accepted_at = next((each.accepted_at for each in nights if each.run_id == regression.run_id), None)
    return PastRegression(
        regression.series_id,
        regression.run_id,
        regression.at.isoformat(timespec="seconds"),
        regression.closed_as or "open",
        _fix(session, regression, nights) if regression.closed_as == "fixed" else None,
        accepted_at and accepted_at.isoformat(timespec="seconds"),
        **vars(as_announced(regression)),
    )


def cause_between(session: Session, before: PointRow, after: PointRow) -> Cause:
    good, bad = (session.get_one(Point, (each.series_id, each.run_id)) for each in (before, after))
    return differences.cause(good, bad)


def _fix(session: Session, regression: Regression, nights: Sequence[PointRow]) -> Cause | None:
    """A small regression counts as fixed only after three good nights, so the fix may be earlier than its closing."""

    def was_good(night: PointRow) -> bool:
        if night.is_faulty:
            return False
        return bool(abs(night.value - regression.before) <= abs(night.value - regression.after))

    since = [each for each in nights if (each.value is not None or each.is_faulty) and each.at >= regression.at]
    if not (first := next((at for at, each in enumerate(since) if each.run_id == regression.closed_by), 0)):
        return None
    while first > 1 and was_good(since[first - 1]):
        first -= 1
    return cause_between(session, since[first - 1], since[first])
