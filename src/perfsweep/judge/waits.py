"""How many times in a row a run waited for nodes."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from perfsweep.store.tables import Job

_NEVER = datetime.max.replace(tzinfo=UTC)


def queue_waits(jobs: Sequence[Job]) -> int:
    """Jobs that wait side by side count once. One that waits while another has nodes for the run does not count."""
    spans = sorted(
        (
            job.started_at,
            job.started_at - timedelta(seconds=job.queue_wait_s or 0),
            job.ended_at or _NEVER,
            not (job.borrowed or job.inherited),
        )
        for job in jobs
        if job.started_at
    )
    count, last = 0, None
    for at, (started, submitted, ended, has_waited) in enumerate(spans):
        is_later = not last or (submitted >= last[1] and submitted > last[0])
        is_covered = any(start <= submitted and end > started for start, _, end, _ in spans[:at])
        if has_waited and is_later and not is_covered:
            count, last = count + 1, (submitted, ended)
    return count
