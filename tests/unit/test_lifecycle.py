"""Which event follows from what was seen."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.engine import lifecycle
from perfsweep.engine.lifecycle import TRANSITIONS, Calling, Sighting, Unwritable
from perfsweep.remote.folders import Marks
from perfsweep.slurm.queue import Row
from perfsweep.slurm.sbatch import Accepted, QueueFull, Refused, Unknown
from perfsweep.store.tables import Job, Phase

CLAIMED = Marks(claimant="7")


def row(state, job_id="7"):
    return Row(job_id, "name", state)


def events_of_a_poll(phase, seen):
    job, events = Job(phase=phase), []
    while event := lifecycle.after_poll(job.phase, seen):
        lifecycle.move(job, event)
        events.append(event)
    return events


@pytest.mark.parametrize(
    ("answer", "keeps_refusing", "event"),
    [
        (Accepted("7"), False, "accepted"),
        (Unknown("timed out"), False, None),
        (Calling(), False, None),
        (None, False, None),
        (Unwritable("no space"), False, "disk full"),
        (Refused("no such account"), False, "refused"),
        (QueueFull("limit", certain=True), True, "queue full"),
        (QueueFull("policy", certain=False), False, "queue full"),
        (QueueFull("policy", certain=False), True, "refused"),
    ],
)
def test_after_an_answer(answer, keeps_refusing, event):
    assert lifecycle.after_answer(answer, keeps_refusing=keeps_refusing) == event


@pytest.mark.parametrize(
    ("phase", "seen", "events"),
    [
        ("sending", Sighting(Marks()), ["no trace"]),
        ("sending", Sighting(Marks(), row("PENDING"), "7"), ["found"]),
        ("sending", Sighting(Marks(), None, "7", Accepted("7")), ["accepted"]),
        ("sending", Sighting(Marks("7", done=True), None, "7", has_started=True), ["found", "finished"]),
        ("sending", Sighting(Marks(seal="cancelled")), ["finished"]),
        ("sending", Sighting(CLAIMED, row("PENDING"), "7", Calling()), []),
        ("sending", Sighting(Marks(), answer=Unknown("killed")), []),
        ("sending", Sighting(Marks(), answer=Unknown("killed"), is_long_gone=True), ["call lost"]),
        ("sending", Sighting(CLAIMED, row("PENDING"), "7", Refused("the tool failed afterwards")), ["found"]),
        ("sending", Sighting(Marks(), answer=Refused("no such recipe")), ["refused"]),
        ("sending", Sighting(Marks(), answer=QueueFull("limit", certain=True)), ["queue full"]),
        ("queued", Sighting(Marks(), row("PENDING"), "7"), []),
        ("queued", Sighting(CLAIMED, row("SUSPENDED"), "7", has_started=True), []),
        ("queued", Sighting(CLAIMED, row("A_NEW_STATE"), "7", has_started=True), []),
        ("queued", Sighting(Marks("7", done=True), row("COMPLETING"), "7", has_started=True), []),
        ("queued", Sighting(CLAIMED, row("NODE_FAIL"), "7", has_started=True), ["finished"]),
        ("queued", Sighting(CLAIMED, row("PENDING"), "7", has_started=True), ["requeued"]),
        ("queued", Sighting(Marks("7", restarted=True), row("RUNNING"), "7", has_started=True), ["finished"]),
        ("queued", Sighting(CLAIMED, None, "7", has_started=True), []),
        ("queued", Sighting(CLAIMED, None, "7", has_started=True, is_long_gone=True), ["vanished"]),
        ("planned", Sighting(CLAIMED, row("COMPLETED"), "7"), []),
    ],
)
def test_after_a_poll(phase, seen, events):
    assert events_of_a_poll(phase, seen) == events


@given(
    st.sampled_from(Phase),
    st.builds(Marks, st.none() | st.just("7"), st.none() | st.just("lost"), st.booleans(), st.booleans()),
    st.none() | st.sampled_from(["PENDING", "RUNNING", "COMPLETED"]).map(row),
    st.sampled_from([None, Calling(), Accepted("7"), Unknown(""), Refused(""), QueueFull("", certain=False)]),
    st.booleans(),
    st.booleans(),
)
def test_a_job_that_shows_on_the_cluster_is_never_sent_again(phase, marks, found, answer, has_started, is_long_gone):
    job_id = "7" if marks.claimant or found or answer == Accepted("7") else None
    events = events_of_a_poll(phase, Sighting(marks, found, job_id, answer, has_started, is_long_gone))
    assert len(events) <= 2
    assert not (job_id and any(TRANSITIONS[event][1] == Phase.PLANNED for event in events))


@pytest.mark.parametrize(
    ("marks", "awaits_files", "event"),
    [(CLAIMED, False, "fetched"), (Marks(), False, "fetched"), (CLAIMED, True, None), (Marks("8"), True, "twin ended")],
)
def test_after_a_fetch(marks, awaits_files, event):
    assert lifecycle.after_fetch("7", marks, awaits_files=awaits_files) == event


@pytest.mark.parametrize(
    ("phase", "has_started", "event"),
    [
        ("planned", False, "withdrawn"),
        ("queued", False, "withdrawn"),
        ("queued", True, None),
        ("planned", True, "found"),
    ],
)
def test_after_a_seal(phase, has_started, event):
    assert lifecycle.after_seal(phase, has_started=has_started) == event


@pytest.mark.parametrize(
    ("rows", "marks", "job_id"),
    [
        ([row("RUNNING", "8"), row("COMPLETED")], CLAIMED, "7"),
        ([row("RUNNING", "8")], CLAIMED, None),
        ([row("CANCELLED"), row("PENDING", "8"), row("RUNNING", "9")], Marks(), "9"),
    ],
)
def test_of_twins_the_claimant_counts(rows, marks, job_id):
    assert getattr(lifecycle.row_that_counts(rows, marks), "job_id", None) == job_id


def test_a_collected_job_stays_so_unless_it_had_another_block():
    for event in TRANSITIONS.keys() - {"had more"}:
        with pytest.raises(AssertionError, match="cannot happen to a job that is collected"):
            lifecycle.move(Job(phase=Phase.COLLECTED), event)


def test_the_manual_shows_every_transition():
    text = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    shown = re.findall(r"(?m)^\| `([a-z ]+)` \| ([a-z, ]+) \| ([a-z]+) \|", text)
    assert shown == [(event, ", ".join(phases), to) for event, (phases, to) in TRANSITIONS.items()]
