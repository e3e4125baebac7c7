"""When a sweep's next night is due, going by when it used to run."""

import math
import statistics
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
#: Runs that are closer than this are of one night.
_SAME_NIGHT = timedelta(hours=6)
_MOST_PAUSES, _MOST_WEEKS = 20, 5
_SATURDAY = 5


def next_due(starts: Sequence[datetime]) -> datetime:
    """`starts` are those of its runs, the oldest first. After only one, it may yet turn out to be weekly."""
    last = starts[-1]
    if len(starts) == 1:
        return last + _WEEK
    due = last + _usual_pause(starts)
    if pauses := _pauses_in_earlier_weeks(starts):
        return max(due, last + statistics.median_high(pauses))
    if not any(map(_is_on_a_weekend, starts)):
        # It has not yet shown whether it runs on weekends.
        while _is_on_a_weekend(due):
            due += _DAY
    return due


def is_overdue(starts: Sequence[datetime], at: datetime) -> bool:
    """A night may start late, as when it waits for the night's budget."""
    return at > next_due(starts) + max(_DAY / 2, _usual_pause(starts) / 4)


def _usual_pause(starts: Sequence[datetime]) -> timedelta:
    """Two of three recent pauses were no longer. So one outage does not count, and an uneven schedule does."""
    pauses = [later - before for before, later in pairwise(starts) if later - before > _SAME_NIGHT]
    recent = sorted(pauses[-_MOST_PAUSES:]) or [_DAY]
    return max(_DAY, recent[math.ceil((len(recent) - 1) * 2 / 3)])


def _pauses_in_earlier_weeks(starts: Sequence[datetime]) -> list[timedelta]:
    """From the same time of the week as the last start, to the next night. After a Friday, that may be three days."""
    pauses = []
    for weeks in range(1, _MOST_WEEKS + 1):
        then = starts[-1] - weeks * _WEEK
        if then + _SAME_NIGHT >= starts[0]:
            pauses.append(starts[bisect_right(starts, then + _SAME_NIGHT)] - then)
    return pauses


def _is_on_a_weekend(at: datetime) -> bool:
    return at.astimezone().weekday() >= _SATURDAY
