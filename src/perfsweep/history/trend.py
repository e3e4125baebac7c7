"""Series over time, with their change points: from the store, or from a table."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import pairwise

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from perfsweep.history.past import PastRegression, cause_between, past
from perfsweep.judge.series import Cause
from perfsweep.measure.csv_files.series import Measured
from perfsweep.measure.observation import metric_in_words
from perfsweep.stats import changes
from perfsweep.store import history
from perfsweep.store.database import Store
from perfsweep.store.tables import Point, Regression, Series
from perfsweep.wording import row_name

#: The rows of a table would crowd out all else, so only those are shown that have regressed.
IS_SHOWN = Series.row.is_(None) | Series.id.in_(select(Regression.series_id))


@dataclass(frozen=True)
class Shift:
    """The fields are the JSON of `trend`."""

    series: str
    #: The first point at the new level, from 0. Gaps count.
    index: int
    change_pct: float | None
    before: float
    after: float
    date: str | None
    run_id: str | None
    series_id: str | None
    #: What differs from the night before it. Only for a stored series.
    cause: Cause | None = None


@dataclass
class Line:
    name: str
    #: None is a gap.
    values: Sequence[float | None]
    dates: Sequence[str]
    smallest_pct: float
    #: The rest is known only of a stored series.
    id: str | None = None
    run_ids: Sequence[str] = ()
    #: Each point's time in days, and the points before which nights are missing altogether.
    days: Sequence[float] = ()
    after_silence: Sequence[int] = ()
    metric: str = "value"
    unit: str = ""
    higher_is_better: bool | None = None
    is_side_metric: bool = False
    regressions: Sequence[PastRegression] = ()
    shifts: list[Shift] = field(init=False)

    def __post_init__(self) -> None:
        places = [at for at, value in enumerate(self.values) if value is not None]
        self.shifts = []
        for each in changes.find([self.values[at] or 0 for at in places], self.smallest_pct):
            at = places[each.index]
            where = self.dates[at] or None, self.run_ids[at] if self.run_ids else None, self.id
            self.shifts.append(Shift(self.name, at, each.change_pct, each.before, each.after, *where))

    @property
    def still_open(self) -> PastRegression | None:
        """The oldest of its open regressions."""
        return next((each for each in self.regressions if each.state == "open"), None)

    def tone(self, shift: Shift) -> str:
        if self.higher_is_better is None:
            return ""
        return "faster" if (shift.after > shift.before) == self.higher_is_better else "slower"


def of_table(table: Mapping[str, Measured], smallest_pct: float | None) -> list[Line]:
    return [
        Line(name, each.values, each.dates, 1 if smallest_pct is None else smallest_pct) for name, each in table.items()
    ]


def of_store(
    store: Store, sweeps: Sequence[str] = (), cluster: str = "", smallest_pct: float | None = None
) -> list[Line]:
    """Those with an open regression come first. Without `smallest_pct`, each sweep's margin is the smallest change."""
    wanted: list[ColumnElement[bool]] = [IS_SHOWN]
    if sweeps:
        wanted.append(Series.sweep.in_(sweeps))
    if cluster:
        wanted.append(Series.cluster == cluster)
    with store.session() as session:
        points = history.points(session, Point.recorded.is_(True), *wanted)
        order = Series.cluster, Series.sweep, Series.case_label, Series.variant
        every = [each for each in session.scalars(select(Series).where(*wanted).order_by(*order)) if each.id in points]
        regressions = defaultdict(list)
        for regression in session.scalars(select(Regression).order_by(Regression.at)):
            regressions[regression.series_id].append(regression)
        dates = {at: f"{at.astimezone():%Y-%m-%d}" for at in {each.at for own in points.values() for each in own}}
        lines = [_line(session, each, points[each.id], regressions[each.id], dates, smallest_pct) for each in every]
    return sorted(lines, key=lambda line: not line.still_open)


def _line(
    session: Session,
    series: Series,
    nights: Sequence[history.PointRow],
    regressions: Sequence[Regression],
    dates: Mapping[datetime, str],
    smallest_pct: float | None,
) -> Line:
    times, run_ids = [each.at for each in nights], [each.run_id for each in nights]
    # As the latest night would have measured them.
    factor = next((each.factor for each in reversed(nights) if each.value is not None), 1)
    values = [None if each.value is None else each.value / factor for each in nights]
    pauses = [later - before for before, later in pairwise(times)]
    usual = max(sorted(pauses)[len(pauses) // 2] if pauses else timedelta(), timedelta(days=1))
    confirmed = [past(session, each, nights) for each in regressions]
    line = Line(
        name=name_of(series),
        values=values,
        dates=[dates[at] for at in times],
        smallest_pct=series.margin_pct if smallest_pct is None else smallest_pct,
        id=series.id,
        run_ids=run_ids,
        days=[at.timestamp() / 86_400 for at in times],
        after_silence=[at for at, pause in enumerate(pauses, 1) if pause > 1.75 * usual],
        metric=metric_in_words(series.metric),
        unit=series.unit,
        higher_is_better=series.higher_is_better,
        is_side_metric=series.is_side_metric,
        regressions=confirmed,
    )
    for at, shift in enumerate(line.shifts):
        before = next(each for each in reversed(nights[: shift.index]) if each.value is not None)
        line.shifts[at] = replace(shift, cause=cause_between(session, before, nights[shift.index]))
    return line


def name_of(series: Series) -> str:
    metric = series.metric if series.is_side_metric else None
    own = own_name(series.case_label, series.variant, metric, series.row)
    return f"{series.sweep} on {series.cluster}: {own}" if own else f"{series.sweep} on {series.cluster}"


def own_name(case: str, variant: str, metric: str | None, row: str | None) -> str:
    """What tells a series from the others of its sweep. Empty for the only one."""
    row = re.sub(r"\bsize=(\d+)", lambda found: f"size={row_name(found[1], 'size')}", row or "")
    return ", ".join(filter(None, [case, None if variant == "default" else variant, row, metric]))
