"""Every regression that was ever confirmed, with what caused it and what ended it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy.orm import Session

from perfsweep.history import differences
from perfsweep.judge.model import Cause
from perfsweep.store.history import PointRow
from perfsweep.store.tables import Point, Regression


@dataclass(frozen=True)
class PastRegression:
    """The fields are the JSON of `trend`."""

    series_id: str
    #: The run that confirmed it, and when that began.
    run_id: str
    at: str
    change_pct: float
    #: `open`, `fixed`, `accepted` or `upgraded`.
    state: str
    cause: Cause | None
    #: Of a fixed one: from its last slow night, which is `last_good_run` here, to the first that was fast again.
    fix: Cause | None
    accepted_at: str | None


def past(session: Session, regression: Regression, nights: Sequence[PointRow]) -> PastRegression:
    accepted_at = next((each.accepted_at for each in nights if each.run_id == regression.run_id), None)
    return PastRegression(
        regression.series_id,
        regression.run_id,
        regression.at.isoformat(timespec="seconds"),
        100 * (regression.after / regression.before - 1),
        regression.closed_as or "open",
        Cause(**regression.cause) if regression.cause else None,
        _fix(session, regression, nights) if regression.closed_as == "fixed" else None,
        accepted_at and accepted_at.isoformat(timespec="seconds"),
    )


def cause_between(session: Session, before: PointRow, after: PointRow) -> Cause:
    return differences.cause(*(session.get_one(Point, (each.series_id, each.run_id)) for each in (before, after)))


def _fix(session: Session, regression: Regression, nights: Sequence[PointRow]) -> Cause | None:
    """A small regression counts as fixed only after three good nights, so the fix may be earlier than its closing."""
    since = [each for each in nights if each.value and each.at >= regression.at]
    if not (first := next((at for at, each in enumerate(since) if each.run_id == regression.closed_by), 0)):
        return None
    size = math.log(regression.after / regression.before)
    while first > 1 and math.log(since[first - 1].value / regression.before) / size < 0.5:
        first -= 1
    return cause_between(session, since[first - 1], since[first])
