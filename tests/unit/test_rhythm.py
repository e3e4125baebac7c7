"""When a sweep counts as silent."""

from datetime import datetime, timedelta

import pytest

from perfsweep.history.rhythm import is_overdue

MONDAY = datetime(2026, 3, 2, 1).astimezone()
SCHEDULES = {
    "daily": range(70),
    "weekdays": [day for day in range(70) if day % 7 < 5],
    "three a week": [day for day in range(70) if day % 7 in (0, 2, 4)],
    "weekly": range(0, 70, 7),
    "every third day": range(0, 70, 3),
    "twice a day": [half / 2 for half in range(140)],
}


def at(*days):
    return [MONDAY + timedelta(days=each) for each in days]


@pytest.mark.parametrize("days", SCHEDULES.values(), ids=SCHEDULES)
def test_a_sweep_that_keeps_its_schedule_is_never_silent_even_if_it_starts_hours_late(days):
    starts = [each + timedelta(hours=number * 7 % 5) for number, each in enumerate(at(*days))]
    assert [number for number in range(1, len(starts)) if is_overdue(starts[:number], starts[number])] == []


@pytest.mark.parametrize(
    ("days", "still_in_time", "overdue"),
    [
        (range(30), 30.4, 30.6),
        (range(3), 3.4, 3.6),
        # The last was on a Friday, and then on a Tuesday.
        ([day for day in range(26) if day % 7 < 5], 28.4, 28.6),
        ([day for day in range(23) if day % 7 < 5], 23.4, 23.6),
        (range(0, 29, 7), 36.5, 37),
        (range(0, 57, 14), 73, 74),
        # An outage, and runs by hand, do not change its schedule.
        ([*range(10), *range(19, 30)], 30.4, 30.6),
        ([*range(0, 29, 7), 28.1, 28.11], 36.5, 37),
        ([0], 7.4, 7.6),
    ],
)
def test_a_sweep_is_silent_once_its_next_night_is_well_overdue(days, still_in_time, overdue):
    assert [is_overdue(at(*days), each) for each in at(still_in_time, overdue)] == [False, True]
