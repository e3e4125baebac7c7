"""How each nightly sweep stands. The site's first page, `status` and the night's message all show this."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from perfsweep import home
from perfsweep.history import rhythm
from perfsweep.history.differences import Facts
from perfsweep.history.regressions import as_announced
from perfsweep.history.roster import NightlySweep, RecordedRun, nightly_sweeps
from perfsweep.judge.caveats import MEAN_DISAGREES
from perfsweep.judge.model import TrialResult
from perfsweep.judge.news import News, as_news
from perfsweep.judge.of_run import results_of
from perfsweep.judge.series import Cause, Departure, Flip, SeriesResult
from perfsweep.outcomes import Status
from perfsweep.store import history
from perfsweep.store.database import Store
from perfsweep.store.tables import Point, Regression, Run, Series, now

#: The worst first.
STATES = ("regressed", "failing", "silent", "unconfirmed", "ok")
#: What is worth knowing, and needs nobody.
_EVENTS = ("flipped", "fixed", "accepted", "improved")
_EVENTS_LAST = timedelta(weeks=1)
_CHARTED_NIGHTS = 45

Kind = Literal["regressed", "failing", "silent", "unconfirmed", "flipped", "fixed", "accepted", "improved"]


@dataclass(frozen=True)
class Topic:
    """One thing that there is to say of a sweep."""

    kind: Kind
    since: datetime
    #: The run that shows it, and the path of a trial's log there.
    run_id: str | None
    log: str | None = field(default=None, kw_only=True)
    cause: Cause | None = field(default=None, kw_only=True)
    series: Series | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Moved(Topic):
    departure: Departure
    #: False once the sweep has run without that series.
    is_measured: bool = True


@dataclass(frozen=True)
class Flipped(Topic):
    flip: Flip


@dataclass(frozen=True)
class Failed(Topic):
    #: The run's state, or `not started`.
    state: str
    error: str | None = None
    trials: Sequence[TrialResult] = ()


@dataclass(frozen=True)
class Silence(Topic):
    #: None if no night of it has ended.
    due: datetime | None


@dataclass(frozen=True)
class SweepStatus:
    sweep: str
    cluster: str
    state: str
    since: datetime
    #: The worst first.
    topics: Sequence[Topic]
    runs: Sequence[RecordedRun]
    #: These three are as its latest run has them.
    owner: str | None
    description: str | None
    notify: str | None
    #: How many earlier nights it has, while no series has enough to be judged.
    too_few_nights: int | None
    #: The series of its first topic, or else its first, with the latest nights' values. None is a gap.
    charted: Series | None
    values: Sequence[tuple[datetime, float | None]]

    @property
    def last_night(self) -> RecordedRun | None:
        return next((each for each in reversed(self.runs) if each.is_a_night), None)

    @property
    def run_id(self) -> str | None:
        """The run to look at."""
        if self.state != "ok":
            return self.topics[0].run_id
        return (self.last_night or self.runs[-1]).id


def morning(store: Store, at: datetime | None = None) -> list[SweepStatus]:
    """The worst first. Of those in one state, the latest news comes first, and the quiet ones go by name."""
    with store.session() as session:
        found = [_Examined(store, session, each, at or now()).status() for each in nightly_sweeps(session)]

    def order(status: SweepStatus) -> tuple[int, float, str, str]:
        latest = status.topics[0].since.timestamp() if status.topics else 0
        return STATES.index(status.state), -latest, status.sweep, status.cluster

    return sorted(found, key=order)


class _Examined:
    def __init__(self, store: Store, session: Session, sweep: NightlySweep, at: datetime) -> None:
        self._store, self._session, self._sweep, self._at = store, session, sweep, at
        self._nights = [each for each in sweep.runs if each.is_a_night]
        own = Series.sweep == sweep.name, Series.cluster == sweep.cluster
        self._series = {each.id: each for each in session.scalars(select(Series).where(*own))}
        self._regressions = [*session.scalars(select(Regression).join(Series).where(*own).order_by(Regression.at))]
        self._accepted = [*session.scalars(select(Point).join(Series).where(*own, Point.accepted_at.is_not(None)))]
        # A run is slow to load, and most are wanted only for their news.
        recent = [each.id for each in self._nights if self._is_recent(each)]
        recent += [each.run_id for each in self._accepted if each.accepted_at and at - each.accepted_at <= _EVENTS_LAST]
        told = select(Run.id, Run.news).where(Run.id.in_(recent), Run.finished_at.is_not(None))
        self._news = defaultdict(News, {run_id: as_news(news) for run_id, news in session.execute(told)})
        self._tonight = self._news[self._nights[-1].id] if self._nights else News()

    def status(self) -> SweepStatus:
        sweep, still_open = self._sweep, [*self._still_open()]
        failures = [*self._failures([each for each in still_open if each.kind == "failing"])]
        topics: list[Topic] = [each for each in still_open if each.kind == "regressed"]
        topics += [*failures, *self._silence(), *self._unconfirmed()]
        state, since = "ok", self._ok_since()
        if topics:
            state = topics[0].kind
            since = min(each.since for each in topics if each.kind == state)
        troubled = {each.series for each in topics}
        topics += [each for each in self._events() if isinstance(each, Flipped) or each.series not in troubled]
        written = self._session.get_one(Run, sweep.runs[-1].id).sweep if sweep.runs else {}
        tonight = [each for each in self._tonight.series if each.status != "gap"]
        is_new = bool(tonight) and all(each.status == "new" for each in tonight)
        candidates = [each.series for each in topics] + [self._series.get(each.series) for each in tonight]
        charted = next(filter(None, [*candidates, *self._series.values()]), None)
        return SweepStatus(
            sweep=sweep.name,
            cluster=sweep.cluster,
            state=state,
            since=since,
            topics=topics,
            runs=sweep.runs,
            owner=written.get("owner"),
            description=written.get("description"),
            notify=written.get("notify"),
            too_few_nights=max(each.nights for each in tonight) if is_new else None,
            charted=charted,
            values=self._values(charted, by_mean=_has_stalls(topics)) if charted else [],
        )

    def _is_recent(self, night: RecordedRun) -> bool:
        return night is self._nights[-1] or self._at - night.at <= _EVENTS_LAST

    def _still_open(self) -> list[Moved]:
        """For each series, what it no longer runs for and what else is wrong with it. The largest come first."""
        oldest: dict[tuple[str, bool], Regression] = {}
        for each in self._regressions:
            if not each.closed_as:
                oldest.setdefault((each.series_id, bool(as_announced(each).failure)), each)
        tonight, found = {each.series: each for each in self._tonight.series}, []
        for (key, has_failed), regression in oldest.items():
            departure = as_announced(regression)
            standing = tonight[key].still_open if key in tonight else None
            if standing and bool(standing.failure) == has_failed:
                departure = standing
            moved = self._moved(
                "failing" if has_failed else "regressed", key, departure, regression.run_id, regression.at
            )
            found.append(replace(moved, is_measured=key in tonight or not self._ran_whole))
        # A variant that was taken out of the sweep, or given other parameters, fails no more.
        found = [each for each in found if each.is_measured or each.kind == "regressed"]
        return sorted(found, key=_how_pressing, reverse=True)

    @property
    def _ran_whole(self) -> bool:
        """Whether the last night tells which series the sweep has."""
        if not self._tonight.series:
            return False
        written = self._session.get_one(Run, self._nights[-1].id).sweep
        return not (written.get("only") or written.get("only_cases"))

    def _failures(self, broken: Sequence[Moved]) -> Iterator[Topic]:
        """`broken` are the series that used to run."""
        if source := self._sweep.not_started:
            yield Failed("failing", source.since, None, "not started", source.error)
        if failed := self._failed_night(broken):
            yield failed
        if not (failed and failed.trials):
            yield from broken

    def _failed_night(self, broken: Sequence[Moved]) -> Failed | None:
        if not self._nights or self._nights[-1].state == "done":
            return None
        last, before = self._nights[-1], reversed(self._nights[:-1])
        results = results_of(self._store.find(last.id))
        used_to_run = {(each.series.case_label, each.series.variant): each for each in broken if each.series}
        trials = [
            each
            for each in results.trials
            if each.status == Status.FAILED and not each.retried
            if not each.infeasible or (each.case, each.variant) in used_to_run
        ]
        if results.state == "done" or (results.state == "failed" and not trials and self._was_accepted(last)):
            return None
        trials.sort(key=lambda each: (each.case, each.variant) not in used_to_run)
        since = min(each.at for each in [last, *takewhile(lambda each: each.has_failed, before)])
        failed = Failed("failing", since, last.id, results.state, results.error, trials)
        if not trials:
            not_run = (each.detail for each in results.trials if each.status != Status.OK and each.detail)
            return replace(failed, error=results.error or next(not_run, None))
        failed = replace(failed, log=next((each.log for each in trials if each.log), None))
        if known := used_to_run.get((trials[0].case, trials[0].variant)):
            return replace(failed, since=min(since, known.since), cause=known.cause, series=known.series)
        return failed

    def _was_accepted(self, night: RecordedRun) -> bool:
        return any(each.accepted_at and each.accepted_at > night.at for each in self._accepted)

    def _silence(self) -> Iterator[Silence]:
        runs = [each for each in self._sweep.runs if each.state != "cancelled"]
        starts = [each.at for each in runs]
        if source := self._sweep.not_started:
            starts.append(source.at)
        if not starts:
            yield Silence("silent", self._sweep.runs[0].at, self._sweep.runs[-1].id, None)
        elif rhythm.is_overdue(starts, self._at):
            yield Silence("silent", starts[-1], runs[-1].id if runs else None, rhythm.next_due(starts))

    def _unconfirmed(self) -> list[Topic]:
        if not self._nights:
            return []
        last = self._nights[-1]
        accepted = {each.series_id for each in self._accepted if each.run_id == last.id}
        doubted = [
            self._moved("unconfirmed", each.series, each, last.id, last.at)
            for each in self._tonight.series
            if each.status == "unconfirmed" and not each.failure
            if not {each.series, self._series[each.series].row_of} & accepted
        ]
        flips = [self._flipped("unconfirmed", each, last) for each in self._tonight.flips if not each.confirmed]
        return [*sorted(doubted, key=_how_pressing, reverse=True), *flips]

    def _events(self) -> list[Topic]:
        """Those of the last week, and of the last night. Of one series, only the latest."""
        moves: list[Moved] = []
        flips: dict[str, Flipped] = {}
        for night in filter(self._is_recent, self._nights):
            news = self._news[night.id]
            moves += filter(None, (self._event(each, night) for each in news.series))
            flips |= {each.series: self._flipped("flipped", each, night) for each in news.flips if each.confirmed}
        for point in self._accepted:
            if point.accepted_at and self._at - point.accepted_at <= _EVENTS_LAST:
                for each in self._news[point.run_id].series:
                    if each.series == point.series_id:
                        moved = self._moved("accepted", each.series, each, point.run_id, point.at)
                        moves.append(replace(moved, since=point.accepted_at))
        latest = {each.series: each for each in sorted(moves, key=lambda each: each.since)}
        events: list[Topic] = [*flips.values(), *latest.values()]
        return sorted(events, key=lambda each: (_EVENTS.index(each.kind), -each.since.timestamp()))

    def _event(self, series: SeriesResult, night: RecordedRun) -> Moved | None:
        if series.status == "improvement":
            return self._moved("improved", series.series, series, night.id, night.at)
        for each in self._regressions:
            if series.status == "fixed" and (each.series_id, each.closed_by) == (series.series, night.id):
                return Moved("fixed", night.at, night.id, as_announced(each), series=self._series[series.series])
        return None

    def _ok_since(self) -> datetime:
        """When its last trouble ended, or else its first night that is looked at."""
        nights = self._nights or self._sweep.runs
        good = [*takewhile(lambda each: not each.has_failed, reversed(nights))] or nights[-1:]
        times = {each.id: each.at for each in nights}
        ends = [each.at for each in good[-1:]]
        ends += [times[each.closed_by] for each in self._regressions if each.closed_by in times]
        ends += [each.accepted_at for each in self._accepted if each.accepted_at]
        return max(ends, default=self._at)

    def _moved(self, kind: Kind, series_id: str, departure: Departure, run_id: str, at: datetime) -> Moved:
        """It is dated by the night that first showed it, which may be before the one that told of it."""
        if cause := departure.cause:
            run_id, at = cause.first_bad_run, datetime.fromisoformat(cause.first_bad_at)
        log = self._log(series_id, run_id)
        return Moved(kind, at, run_id, departure, log=log, cause=cause, series=self._series[series_id])

    def _flipped(self, kind: Kind, flip: Flip, night: RecordedRun) -> Flipped:
        log = self._log(flip.series, night.id)
        return Flipped(kind, night.at, night.id, flip, log=log, cause=flip.cause, series=self._series[flip.series])

    def _log(self, series_id: str, run_id: str) -> str | None:
        if not (point := self._session.get(Point, (series_id, run_id))):
            return None
        file = home.run_folder(run_id) / Facts(**point.facts).folder / "log"
        return str(file) if file.is_file() else None

    def _values(self, series: Series, *, by_mean: bool) -> list[tuple[datetime, float | None]]:
        oldest = self._sweep.runs[-_CHARTED_NIGHTS:][0].at
        wanted = Point.series_id == series.id, Point.recorded.is_(True), Point.at >= oldest
        values = []
        for point in history.points(self._session, *wanted)[series.id]:
            value = point.value
            if by_mean and value and point.stalls:
                value *= math.exp(-point.stalls if series.higher_is_better else point.stalls)
            values.append((point.at, value))
        return values


def _has_stalls(topics: Sequence[Topic]) -> bool:
    return bool(topics) and isinstance(topics[0], Moved) and MEAN_DISAGREES in topics[0].departure.caveats


def _how_pressing(moved: Moved) -> tuple[bool, bool, bool, float]:
    departure = moved.departure
    return moved.is_measured, not departure.seems_fixed, bool(departure.caveats), abs(departure.change_pct or 0)
