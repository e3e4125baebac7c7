"""Which idle jobs stay, how long a job asks for, and how waits are counted."""

from datetime import UTC, datetime, timedelta

import pytest
from stored import finished, plan_of

from perfsweep.engine.generate import add_jobs
from perfsweep.judge.of_run import results_of
from perfsweep.judge.waits import queue_waits
from perfsweep.plan.several import Plans
from perfsweep.remote.borrowed import read_held
from perfsweep.report.plan import total
from perfsweep.report.sections.record import _cost
from perfsweep.slurm.queue import read_steps
from perfsweep.store.snapshot import new_run
from perfsweep.store.tables import Block, Job, Run, Trial
from perfsweep.strategies.blocks import NextBlock
from perfsweep.strategies.holding import holding_of


def job(token, state, *, fit="x", limit=600, node="n1", avoid=(), failure=None, trials=None, **of_block):
    """`state` is idle, busy, pending, planned or held back. `trials` has each one's failure, or None."""
    own = [Trial(failure=each, status="failed" if each else "ok") for each in trials or [failure]]
    block = Block(token=token, fetched=state == "idle", avoid=[*avoid], trials=own, **of_block)
    slurm_state = {"planned": None, "held back": None, "pending": "PENDING"}.get(state, "RUNNING")
    where = {"nodes": [node] if slurm_state == "RUNNING" else [], "slurm_state": slurm_state}
    phase = "planned" if slurm_state is None else "queued"
    return Job(token=token, phase=phase, fit=fit, limit_s=limit, offered=state == "held back", blocks=[block], **where)


@pytest.mark.parametrize(
    ("jobs", "spoken_for", "released"),
    [
        ([job("a", "idle")], "", "a"),
        ([job("a", "idle"), job("b", "planned"), job("c", "planned")], "b", ""),
        ([job("a", "idle"), job("b", "idle", limit=900), job("c", "planned")], "c", "a"),
        ([job("a", "idle"), job("b", "busy")], "", "a"),
        ([job("a", "idle"), job("b", "busy", limit=300)], "", ""),
        ([job("a", "idle"), job("b", "pending", fit="y")], "", ""),
        ([job("a", "idle"), job("b", "planned", avoid=["n1"])], "", ""),
        ([job("a", "idle", failure="nccl_timeout"), job("b", "planned")], "", "a"),
        ([job("a", "busy", failure="node_failure")], "", "a"),
        ([job("a", "idle", trials=["exit_code"] * 2), job("b", "pending")], "", "a"),
        ([job("a", "idle", trials=["exit_code", "exit_code", None]), job("b", "pending")], "b", ""),
        ([job("a", "idle", trials=["cuda_oom"] * 2), job("b", "pending")], "b", ""),
        ([job("a", "idle"), job("b", "busy", fit="y", case_number=2)], "", "a"),
        ([job("a", "idle"), job("b", "busy", fit="y", case_number=2, purpose="screening")], "", ""),
        ([job("a", "idle"), job("b", "held back", fit="y", purpose="screening")], "", "a"),
    ],
)
def test_which_jobs_stay(jobs, spoken_for, released):
    found = holding_of(Run(jobs=jobs))
    assert (found.spoken_for, [each.token for each in found.released]) == ({*spoken_for}, [*released])


@pytest.mark.parametrize(
    ("spans", "waits"),
    [
        ([], 0),
        ([(0, 10, 20), (0, 30, 40), (0, 50, 60)], 1),
        ([(0, 10, 20), (0, 10, 20), (21, 30, 40), (41, 50, 60)], 3),
        ([(0, 10, 90), (21, 30, 40), (41, 50, 60)], 1),
        ([(0, 0, 0), (0, 0, 0)], 1),
    ],
)
def test_waits_in_a_row(spans, waits):
    def at(seconds):
        return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)

    jobs = [Job(queue_wait_s=start - sent, started_at=at(start), ended_at=at(end)) for sent, start, end in spans]
    assert queue_waits(jobs) == waits


def test_only_numbered_steps_are_rows():
    rows = read_steps("Welcome|to|us\n12.batch|1767225600|batch\n12.3|1767225600|a|b.token\n13|RUNNING|x\n")
    assert [(row.job_id, row.step, row.name, row.started) for row in rows] == [("12", "12.3", "a|b.token", 1767225600)]


@pytest.mark.parametrize("text", ["", "user 5\n", "user 5\nheld 5 10:00\n", "held 5 10:00\nJobId=7 JobName=x"])
def test_half_a_reply_is_no_allocation(text):
    assert read_held(text) is None


@pytest.mark.parametrize(("gpus", "holds"), [("8", True), ("16", False)])
def test_unpaired_variants_hold_only_nodes_that_both_can_use(gpus, holds):
    plan = plan_of(variants={"a": {"x": "1"}, "b": {"gpus": gpus}}, pairing="none")
    add_jobs(plan, run := new_run("r", plan), [NextBlock(1, 1, ["a", "b"], 1, paired=False)])
    assert [bool(each.fit) for each in run.jobs] == [holds, holds]


@pytest.mark.parametrize(("hold", "says"), [("30m", True), ("off", False)])
def test_plan_says_what_idle_time_can_add(hold, says):
    plans = Plans.of(plan_of(hold=hold, repeats=3, slurm={"time": "10:00"}))
    assert ("Holding nodes between blocks can add 12.0." in total(plans, None)) == says


def test_the_cost_of_a_job_that_ran_several_cases_names_them():
    run = finished(plan_of(matrix={"x": ["1", "2", "3"]}, repeats=1), lambda *_: 1)
    run.jobs[0].blocks.append(run.jobs.pop(1).blocks.pop())
    assert [row[0].text for row in _cost(results_of(run)).rows] == ["x=1 and x=2", "x=3"]
