"""When a night was due, and when its report is."""

import re
from datetime import UTC, datetime, timedelta
from uuid import UUID
from zoneinfo import ZoneInfo

from prefect import get_client
from prefect.runtime import deployment, flow_run

from perfsweep.errors import InputError
from perfsweep.slurm.times import say_time
from perfsweep.store.tables import now
from perfsweep.sweep.values import read_wait

#: How long a night that starts or goes on after `report_by` has to end, before it tells what it knows.
_GRACE = timedelta(minutes=5)


def due_at() -> datetime:
    """Of the present flow run."""
    return in_its_zone(flow_run.scheduled_start_time, deployment.id)


def in_its_zone(moment: datetime, deployment_id: UUID | str | None) -> datetime:
    """In the time zone of the deployment's schedule; without one, this machine's."""
    zone = None
    if deployment_id:
        with get_client(sync_client=True) as client:
            schedules = client.read_deployment(deployment_id).schedules
        zone = next((ZoneInfo(getattr(each.schedule, "timezone", None) or "UTC") for each in schedules), None)
    return datetime.fromtimestamp(moment.timestamp(), UTC).astimezone(zone)


def name_night(due: datetime) -> str:
    return f"night of {due:%Y-%m-%d}"


def too_late(due: datetime, skip_after: str) -> str | None:
    """Why the night is skipped, if it is. One that has begun, or that someone retries, is not."""
    try:
        allowed = read_wait(skip_after or "off")
    except ValueError as error:
        raise InputError(f"skip_after: {error}.") from error
    late = (now() - due).total_seconds()
    if not allowed or late <= allowed or flow_run.run_count > 1:
        return None
    return (
        f"It was due at {due:%Y-%m-%d %H:%M %Z}, and could start only {say_time(late)} later. "
        "To run it anyway, press Retry."
    )


def next_at(clock: str, after: datetime) -> datetime | None:
    if not clock.strip():
        return None
    if not (found := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?", clock.strip(), re.ASCII)):
        raise InputError(f'report_by: `{clock}` is not a time of day. Write it as "07:00", in quotes.')
    hour, minute, second = map(int, found.groups("0"))
    moment = after.replace(hour=hour, minute=minute, second=second, microsecond=0)
    return moment if moment > after else moment + timedelta(days=1)


def report_at(deadline: datetime | None, start: datetime, *, is_resumed: bool) -> datetime | None:
    """A night that is resumed has yet to look at its jobs, which may well have ended."""
    if deadline and (is_resumed or deadline <= start):
        return max(deadline, start + _GRACE)
    return deadline
