"""Says what a night means for one series, and opens and closes its regressions."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
from sqlalchemy.orm import Session

from perfsweep.history import differences
from perfsweep.history.expectations import usable
from perfsweep.history.suspects import OPPOSITE, Check
from perfsweep.judge.model import Cause, SeriesResult
from perfsweep.stats import night
from perfsweep.stats.compare import Verdict
from perfsweep.stats.model import percent
from perfsweep.stats.night import Finding, Judgement
from perfsweep.store.history import PointRow
from perfsweep.store.tables import Point, Regression

_NIGHTS_BACK = 3
_DOUBTED = (Finding.SUSPECT, Finding.CLEARED)
#: A series that creeps on while its regression is open is announced again when it has added this much.
_FURTHER_CREEP = math.log(1.03)


class SeriesNight:
    def __init__(
        self, session: Session, point: Point, check: Check, others: Sequence[PointRow], higher_is_better: bool
    ) -> None:
        self._session, self._point, self._check, self._sign = session, point, check, -1 if higher_is_better else 1
        self._nights = [each for each in others if each.recorded and each.value and each.at < point.at]
        since = max((each.at for each in others if each.recorded and each.at < point.at), default=point.at)
        self._accepted = any(each.accepted_at and since < each.accepted_at <= point.at for each in others)
        #: Points that start a new level, added by other runs after this run had read the history.
        self._overtaken = [each for each in usable(others)[check.nights :] if each.starts_level]

    def settle(self, told: SeriesResult, regressions: Sequence[Regression]) -> SeriesResult:
        """`regressions` were open before tonight, the oldest first."""
        told = replace(told, accepted=self._accepted)
        if judged := self._check.judgement:
            same = differences.is_same_build(self._whole(self._nights[-1]), self._point) if self._nights else None
            told = self._judged(replace(told, value=self._point.value, same_build=same), judged, regressions)
        if not (first := next((each for each in regressions if not each.closed_as), None)):
            return told
        change = percent(math.log((told.value or first.after) / first.before))
        told = replace(told, open_pct=change, open_cause=Cause(**first.cause) if first.cause else None)
        if told.status in ("steady", "cleared"):
            return replace(told, status="open", level=first.before, change_pct=change)
        return told

    def cause_of_flip(self, verdict: Verdict) -> Cause | None:
        before = next((each for each in reversed(self._nights) if each.verdict == OPPOSITE[verdict]), None)
        return differences.cause(self._whole(before), self._point) if before else None

    def _judged(self, told: SeriesResult, judged: Judgement, regressions: Sequence[Regression]) -> SeriesResult:
        if judged.level is None:
            return replace(told, status="new")
        told = replace(told, level=math.exp(judged.level), change_pct=percent(judged.change))
        if judged.finding == Finding.SUSPECT:
            return replace(told, status="unconfirmed", cause=self._cause(judged))
        creep, worse = judged.finding == Finding.CREEP, self._sign * judged.change > 0
        moved = creep or judged.finding == Finding.STEP
        if moved and any(_has_moved(each, judged) for each in self._overtaken):
            moved = self._point.starts_level = False
        cause = self._cause(judged) if moved else None
        if cause and cause.upgrade:
            # Levels from before it cannot be held against those after it.
            for each in regressions:
                each.closed_as, each.closed_by = "upgraded", self._point.run_id
            return replace(told, status="upgraded", cause=cause)
        known = creep and regressions and self._off(told.value, regressions[-1].after) < _FURTHER_CREEP
        if moved and worse and not known:
            return self._open(replace(told, status="regression", creep=creep, cause=cause))
        for each in regressions:
            if self._is_back(each, confirmed=moved):
                each.closed_as, each.closed_by, self._point.starts_level = "fixed", self._point.run_id, True
        if regressions and all(each.closed_as for each in regressions):
            before = regressions[0].before
            return replace(told, status="fixed", level=before, change_pct=percent(math.log((told.value or 0) / before)))
        if moved and not worse:
            return replace(told, status="improvement", creep=creep, cause=cause)
        return replace(told, status="cleared" if judged.finding == Finding.CLEARED else "steady")

    def _open(self, told: SeriesResult) -> SeriesResult:
        point = self._point
        if not self._session.get(Regression, (point.series_id, point.run_id)):
            cause = asdict(told.cause) if told.cause else {}
            found = {"at": point.at, "before": told.level, "after": told.value, "cause": cause}
            self._session.add(Regression(series_id=point.series_id, run_id=point.run_id, **found))
        return told

    def _is_back(self, regression: Regression, *, confirmed: bool) -> bool:
        """Whether it is near its old level again: tonight if reruns confirm that, else on each recent night."""
        since = [each.value for each in usable(self._nights) if each.at >= regression.at][1 - _NIGHTS_BACK :]
        size = self._off(regression.after, regression.before)
        allowed = min(size / (2 if confirmed else 3), self._check.expected.confirmed if self._check.expected else size)
        return all(
            self._off(each, regression.before) < allowed for each in (self._point.value, *([] if confirmed else since))
        )

    def _off(self, value: float | None, level: float) -> float:
        """Above zero when it is slower."""
        return self._sign * math.log((value or level) / level)

    def _cause(self, judged: Judgement) -> Cause | None:
        """The change may have come before tonight, and have been missed or not confirmed."""
        start = max((at for at, each in enumerate(self._nights) if each.starts_level), default=0)
        if not (level := self._nights[max(start, len(self._nights) - 4 * night.MOST_NIGHTS) :]):
            return None
        if judged.finding == Finding.CREEP:
            # The two nights that best divide the level into a before and an after.
            logs = np.log([*(each.value for each in level), self._point.value or 0])
            before = np.arange(1, len(logs))
            good = int(np.argmax(np.cumsum(logs - logs.mean())[:-1] ** 2 / (before * (len(logs) - before))))
            bad = level[good + 1 :]
        else:
            sure = (
                at for at, each in enumerate(level) if each.finding not in _DOUBTED and not _has_moved(each, judged)
            )
            good = max(sure, default=0)
            bad = [each for each in level[good + 1 :] if _has_moved(each, judged)]
        return differences.cause(self._whole(level[good]), self._whole(bad[0]) if bad else self._point)

    def _whole(self, light: PointRow) -> Point:
        return self._session.get_one(Point, (light.series_id, light.run_id))


def _has_moved(point: PointRow, judged: Judgement) -> bool:
    """Whether that night had already moved from the level by more than half of tonight's change."""
    return bool((math.log(point.value) - (judged.level or 0)) / judged.change > 0.5)
