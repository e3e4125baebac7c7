"""What is said of a run or a night that has not ended."""

from datetime import timedelta

import pytest
from stored import finished, plan_of

from perfsweep.judge.of_run import results_of
from perfsweep.outcomes import Failure, Status
from perfsweep.report import message, phrases, progress
from perfsweep.store.tables import Phase, now
from perfsweep.tasks.clock import report_at


def three_blocks():
    return finished(plan_of(), lambda *_: 1.0, blocks=3)


def with_a_running_job():
    run = three_blocks()
    run.finished_at, run.jobs[2].phase, run.jobs[2].slurm_state = None, Phase.QUEUED, "RUNNING"
    for trial in run.jobs[2].trials:
        trial.status, trial.value = Status.RUNNING, None
    return run


def test_a_cancelled_block_is_not_done():
    run = three_blocks()
    trial = run.jobs[2].trials[-1]
    trial.status, trial.failure, trial.value = Status.CANCELLED, Failure.CANCELLED, None
    assert progress.tally(run) == "Blocks: 2 done, 1 cancelled"
    trial.block.reopened = True
    assert progress.tally(run) == "Blocks: 1 to send, 2 done"


def test_a_paused_run_does_not_claim_that_trials_are_running():
    run = with_a_running_job()
    run.error, run.is_paused = "It is paused.", True
    results = results_of(run)
    assert ("running" in phrases.summary(results), "not yet collected" in phrases.summary(results)) == (False, True)
    subject, body = message.compose("night", [results], {})
    assert (subject, "\n  It is paused.\n" in body) == ("night: 1 paused", True)


def test_a_sweep_that_waits_for_its_cluster_or_has_no_run_yet_says_so():
    run = with_a_running_job()
    run.error, run.lease_holder, run.lease_expires_at = "Refused.", "elsewhere 1 1", now() + timedelta(hours=1)
    subject, body = message.compose("night", [results_of(run)], {}, unbegun={"late": "It is only now starting."})
    assert subject == "night: 1 cut off from its cluster, 1 not started"
    assert ("\n  Refused.\n" in body, "late: It is only now starting." in body) == (True, True)


@pytest.mark.parametrize(
    ("deadline", "is_resumed", "expected"),
    [(1, False, 1), (1, True, 5), (60, True, 60), (-60, False, 5), (-60, True, 5)],
)
def test_a_night_that_starts_late_or_is_resumed_looks_before_it_tells(deadline, is_resumed, expected):
    start = now()
    found = report_at(start + timedelta(minutes=deadline), start, is_resumed=is_resumed)
    assert found == start + timedelta(minutes=expected)
