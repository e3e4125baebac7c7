"""A job's phases, and which event follows from what was seen. Nothing else sets a phase."""

from dataclasses import dataclass
from enum import StrEnum

from perfsweep.remote.folders import Marks
from perfsweep.slurm.queue import WAITING, Row
from perfsweep.slurm.sbatch import Accepted, QueueFull, Refused, Submission, Unknown
from perfsweep.store.tables import IN_FLIGHT, OPEN, Job, Phase


class Event(StrEnum):
    SEND = "send"
    NOT_SENT = "not sent"
    DISK_FULL = "disk full"
    QUEUE_FULL = "queue full"
    REFUSED = "refused"
    NO_TRACE = "no trace"
    ACCEPTED = "accepted"
    FOUND = "found"
    CALL_LOST = "call lost"
    FINISHED = "finished"
    REQUEUED = "requeued"
    VANISHED = "vanished"
    TWIN_ENDED = "twin ended"
    FETCHED = "fetched"
    WITHDRAWN = "withdrawn"
    TAKEN = "taken"
    HAD_MORE = "had more"


#: The phases in which each event can happen, and the phase that follows. docs/architecture.md explains each.
TRANSITIONS: dict[Event, tuple[tuple[Phase, ...], Phase]] = {
    Event.SEND: ((Phase.PLANNED,), Phase.SENDING),
    Event.NOT_SENT: ((Phase.SENDING,), Phase.PLANNED),
    Event.DISK_FULL: ((Phase.SENDING,), Phase.PLANNED),
    Event.QUEUE_FULL: ((Phase.SENDING,), Phase.PLANNED),
    Event.REFUSED: ((Phase.SENDING,), Phase.PLANNED),
    Event.NO_TRACE: ((Phase.SENDING,), Phase.PLANNED),
    Event.ACCEPTED: ((Phase.SENDING,), Phase.QUEUED),
    Event.FOUND: ((Phase.PLANNED, Phase.SENDING), Phase.QUEUED),
    Event.CALL_LOST: ((Phase.SENDING,), Phase.ENDED),
    Event.FINISHED: (IN_FLIGHT, Phase.ENDED),
    Event.REQUEUED: ((Phase.QUEUED,), Phase.ENDED),
    Event.VANISHED: ((Phase.QUEUED,), Phase.ENDED),
    Event.TWIN_ENDED: ((Phase.ENDED,), Phase.QUEUED),
    Event.FETCHED: ((Phase.ENDED,), Phase.COLLECTED),
    Event.WITHDRAWN: ((Phase.PLANNED, *IN_FLIGHT), Phase.COLLECTED),
    Event.TAKEN: (OPEN, Phase.COLLECTED),
    Event.HAD_MORE: ((Phase.COLLECTED,), Phase.ENDED),
}


@dataclass(frozen=True)
class Unwritable:
    """The job's folder could not be written, so nothing was submitted."""

    words: str


@dataclass(frozen=True)
class Calling:
    """The tool that submits the job is still at work."""


Answer = Submission | Unwritable | Calling


@dataclass(frozen=True)
class Sighting:
    """What one poll shows of a job."""

    marks: Marks
    row: Row | None = None
    job_id: str | None = None
    #: What became of submitting it, if that shows on the cluster.
    answer: Answer | None = None
    has_started: bool = False
    #: Whether Slurm has shown no row for it for longer than a slow filesystem or slurmdbd would explain.
    is_long_gone: bool = False


def move(job: Job, event: Event) -> None:
    phases, following = TRANSITIONS[event]
    assert job.phase in phases, f"`{event}` cannot happen to a job that is {job.phase}"
    job.phase = following


def after_answer(answer: Answer | None, *, keeps_refusing: bool = False) -> Event | None:
    """With no clear answer the job stays `sending`, and the next poll looks for it.

    Slurm has one text for a submit limit and for a request that breaks a policy. It counts as a limit until Slurm
    `keeps_refusing` although none of the run's jobs is in the queue.
    """
    match answer:
        case Accepted():
            return Event.ACCEPTED
        case Unwritable():
            return Event.DISK_FULL
        case QueueFull(certain=certain) if certain or not keeps_refusing:
            return Event.QUEUE_FULL
        case QueueFull() | Refused():
            return Event.REFUSED
    return None


def after_poll(phase: str, seen: Sighting, *, keeps_refusing: bool = False) -> Event | None:
    """Ask again after each event: one poll may both find a job and show its end."""
    if phase not in IN_FLIGHT or isinstance(seen.answer, Calling):
        return None
    if phase == Phase.SENDING and seen.job_id:
        return Event.ACCEPTED if isinstance(seen.answer, Accepted) else Event.FOUND
    if seen.row and seen.row.state in WAITING and seen.has_started:
        return Event.REQUEUED
    if seen.marks.seal or seen.marks.restarted or (seen.row.final if seen.row else seen.marks.done):
        return Event.FINISHED
    if phase == Phase.QUEUED:
        return Event.VANISHED if seen.is_long_gone and not seen.row else None
    if seen.answer is None:
        # If it still arrives, the claim keeps it from running twice.
        return Event.NO_TRACE
    if isinstance(seen.answer, Unknown):
        # A tool is never called twice. If its job still turns up, it is cancelled as a stray.
        return Event.CALL_LOST if seen.is_long_gone else None
    return after_answer(seen.answer, keeps_refusing=keeps_refusing)


def after_fetch(job_id: str | None, marks: Marks, *, awaits_files: bool) -> Event | None:
    if marks.claimant and marks.claimant != job_id:
        return Event.TWIN_ENDED
    return None if awaits_files else Event.FETCHED


def after_seal(phase: str, *, has_started: bool) -> Event | None:
    """perfsweep has tried to claim the job's folder, so as to withdraw it."""
    if not has_started:
        return Event.WITHDRAWN
    # An sbatch whose answer was lost has arrived after all.
    return Event.FOUND if phase == Phase.PLANNED else None


def row_that_counts(rows: list[Row], marks: Marks) -> Row | None:
    """The row of the job that claimed the folder. If none has, prefer a running job, then a waiting one."""
    if marks.claimant:
        return next((row for row in reversed(rows) if row.job_id == marks.claimant), None)
    return min(rows, key=lambda row: (row.final, row.state in WAITING, int(row.job_id)), default=None)
