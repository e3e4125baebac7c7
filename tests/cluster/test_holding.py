"""A job that has its nodes goes on with the run's other blocks."""

import json

import pytest
from lab import HOLD, endings, until

from perfsweep.engine.cancel import cancel
from perfsweep.engine.generate import generate
from perfsweep.engine.judge import judge
from perfsweep.engine.opening import DriveOptions, drive
from perfsweep.engine.pins.pin import pin
from perfsweep.engine.submit import submit
from perfsweep.engine.withdraw import pause
from perfsweep.plan.load import load_plan
from perfsweep.store.database import open_store

NOISY = "TOOK=$((100 + (PERFSWEEP_BLOCK / 2 + SIDE) % 2 * 9))"
UNDECIDED = {"variants": {"a": {"side": 0}, "b": {"side": 1}}, "repeats": {"min": 3, "max": 6}}
WAIT_IN_BLOCK_2 = f'[ "$PERFSWEEP_BLOCK" != 2 ] || {HOLD}'


@pytest.fixture
def busy(login):
    """Only the first job that is submitted gets nodes, until `free` is touched."""
    login.wrap("sbatch", 'once || [ -e $LAB/free ] || set -- --begin=now+1hour "$@"')
    return login


def each_once(blocks):
    return sorted(f"{variant} {block}" for variant in "ab" for block in range(1, blocks + 1))


def job_ids(lab):
    return {line.split()[-1] for line in lab.lines("ledger")}


def test_a_comparison_waits_once_and_its_other_jobs_leave_the_queue(busy):
    busy.cluster["poll_seconds"] = 5
    results = busy.run(NOISY, hold="1m", **UNDECIDED)
    assert (endings(results), busy.ran(), busy.queue()) == (["ok"] * 12, each_once(6), [])
    assert (results.queue_waits, len(results.jobs), len(job_ids(busy)), len(busy.lines("sbatch.calls"))) == (1, 1, 1, 3)
    first, second = (next(busy.folder.glob(f"work/*/c1-b{n}-a1/job.sh")).read_text() for n in (1, 2))
    assert ("--time=01:07:00\n" in first, "--time-min=" in first, "--time-min=00:11:00\n" in second) == (
        True,
        False,
        True,
    )


def test_a_long_job_takes_the_gap_before_maintenance(login):
    login.cluster["max_queued"] = 1
    reservation = "starttime=now+30minutes", "duration=600", "flags=maint", "nodes=ALL", "users=nobody"
    login.sandbox.slurm("scontrol", "create", "reservation", "reservationname=maintenance", *reservation)
    try:
        assert endings(login.run("", hold="1m", repeats=4)) == ["ok"] * 8
    finally:
        login.sandbox.slurm("scontrol", "delete", "reservationname=maintenance")


def test_without_holding_each_further_block_is_another_wait(login):
    results = login.run(NOISY, hold="off", **UNDECIDED | {"repeats": {"min": 3, "max": 5}})
    assert len(job_ids(login)) == len(results.jobs) == 5
    assert results.queue_waits > 1


def test_a_search_and_its_leaders_share_one_job(busy):
    results = busy.run("", hold="1m", variants={"took": [1, 2, 3, 4, 5, 6]}, search={"tries": 5}, repeats=3)
    assert (results.choices[0].variant, results.queue_waits, len(job_ids(busy)), busy.queue()) == ("took=1", 1, 1, [])


def test_a_job_takes_no_block_that_needs_other_nodes(login):
    results = login.run('echo "$GPUS $SLURM_GPUS_ON_NODE" >>$LAB/gpus', hold="1m", matrix={"gpus": [1, 2]}, repeats=3)
    assert (endings(results), sorted(login.lines("gpus"))) == (["ok"] * 12, ["1 1"] * 6 + ["2 2"] * 6)
    assert max(each.elapsed_s or 0 for each in results.jobs) < 60, "a job idled while the other size waited for it"


def test_a_job_whose_driver_has_died_runs_what_is_due_and_leaves(busy, prefect_server):
    busy.write(WAIT_IN_BLOCK_2, hold="2s", repeats=3)
    driver = busy.start()
    until(lambda: len(busy.lines("ledger")) > 2)
    driver.kill()
    driver.wait()
    busy.touch("go")
    until(lambda: busy.first_job() not in busy.queue(), 30)
    assert busy.ran() == each_once(3)
    assert (endings(busy.run()), busy.ran(), busy.queue()) == (["ok"] * 6, each_once(3), [])


def test_a_cancel_keeps_the_blocks_that_had_ended_and_a_resume_runs_the_rest(busy):
    def cancel_in_block_2():
        until(lambda: len(busy.lines("ledger")) > 2)
        with open_store() as store:
            cancel(store, "r")

    results = busy.run(WAIT_IN_BLOCK_2, hold="1m", repeats=3, meanwhile=cancel_in_block_2)
    assert (endings(results), len(busy.ran()), busy.queue()) == (["ok"] * 2 + ["cancelled"] * 4, 3, [])
    busy.touch("go")
    busy.touch("free")
    assert (endings(busy.run()), len(busy.ran())) == (["ok"] * 6, 7)


def test_a_failed_node_costs_only_the_block_that_was_running(busy):
    def fail_in_block_2():
        until(lambda: len(busy.lines("ledger")) > 2 and busy.jobs()[0].nodes)
        busy.touch("free")
        busy.fail_node(busy.jobs()[0])
        until(lambda: busy.jobs()[0].phase == "collected")
        busy.touch("go")

    results = busy.run(WAIT_IN_BLOCK_2, hold="1m", repeats=3, meanwhile=fail_in_block_2)
    assert [(each.status, each.attempt) for each in results.trials] == [("ok", n) for n in (1, 1, 2, 2, 1, 1)]


def test_a_retry_does_not_go_to_the_job_whose_node_spoilt_it(login):
    login.cluster["max_queued"] = 1
    script = """
    echo "$SLURMD_NODENAME" >>$LAB/nodes
    [ "$SLURMD_NODENAME" != "$(head -n 1 $LAB/nodes)" ] ||
      { echo 'Watchdog caught collective operation timeout'; exit 1; }
    """
    results = login.run(script, hold="1m", repeats=2)
    first = login.lines("nodes")[0]
    assert all(first not in each.nodes for each in results.trials if each.attempt > 1)
    assert (endings(results), login.lines("ledger")[2].split()[-1] != login.first_job()) == (["ok"] * 4, True)


def test_a_node_that_fails_both_variants_gets_no_second_block_and_is_named(login):
    login.wrap("sbatch", 'if once; then set -- --nodelist=n4 "$@"; else set -- --exclude=n4 --begin=now+4 "$@"; fi')
    results = login.run('[ "$SLURMD_NODENAME" != n4 ] || exit 1', hold="1m", repeats=3)
    assert (results.state, endings(results)) == ("done", ["ok"] * 6)
    assert [each.node for each in results.bad_nodes] == ["n4"]


def test_a_pause_lets_a_job_finish_its_block_and_a_resume_runs_the_rest(busy):
    busy.write(WAIT_IN_BLOCK_2, hold="1m", repeats=3)
    with drive(load_plan(busy.sweep_file, ""), "r", {}, DriveOptions()) as driver:
        pin(driver)
        generate(driver, judge(driver).blocks)
        submit(driver)
        until(lambda: len(busy.lines("ledger")) > 2)
        assert pause(driver) == 1
    busy.touch("go")
    until(lambda: not busy.queue(), 30)
    assert busy.ran() == each_once(2)
    busy.touch("free")
    assert (endings(busy.run()), busy.ran()) == (["ok"] * 6, each_once(3))


def test_a_job_near_its_time_limit_starts_no_other_block(login):
    def shorten():
        login.sandbox.slurm("scontrol", "update", f"jobid={login.first_job()}", "timelimit=10")
        login.touch("go")

    login.cluster["max_queued"] = 1
    results = login.run(HOLD, hold="1m", repeats=2, meanwhile=shorten)
    assert (endings(results), len(job_ids(login)), len(results.jobs)) == (["ok"] * 4, 2, 2)


def test_the_jobs_time_limits_together_stay_under_the_budget(busy):
    def note_limits():
        until(lambda: len(busy.queue()) == 3)
        limits.extend(job.limit_s for job in busy.jobs())
        busy.touch("go")

    limits = []
    keys = UNDECIDED | {"params": {"gpus": 8}, "budget_gpu_hours": 8}
    results = busy.run(f"{HOLD}\n{NOISY}", hold="1m", meanwhile=note_limits, **keys)
    assert limits[0] > 660
    assert 8 * sum(limit + 32 for limit in limits) <= 8 * 3_600
    assert (endings(results), results.gpu_hours) == (["ok"] * 12, 8 * results.jobs[0].elapsed_s / 3_600)


def test_a_site_that_refuses_the_longer_limit_is_asked_for_the_time_of_one_block(login):
    login.wrap("sbatch", "grep -q -- --time=00:11:00 job.sh || { echo 'sbatch: error: too long' >&2; exit 1; }")
    results = login.run("", hold="1m", repeats=2)
    assert (results.state, endings(results), login.ran()) == ("done", ["ok"] * 4, each_once(2))


def test_each_block_has_the_secrets_and_none_is_left(busy, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "a-long-secret-value")
    results = busy.run('[ "${#MY_TOKEN}" = 19 ] || exit 1', hold="1m", repeats=3, secrets=["MY_TOKEN"])
    assert (endings(results), [*busy.folder.glob("work/*/*/secrets")]) == (["ok"] * 6, [])


def test_a_file_named_by_the_jobs_id_gives_each_trial_only_its_own_lines(busy):
    script = 'srun --output=$LAB/out-%j --open-mode=append echo "took $TOOK$PERFSWEEP_BLOCK"; exit'
    results = busy.run(script, hold="1m", repeats=3)
    assert [each.value for each in results.trials] == [1.01, 1.51, 1.02, 1.52, 1.03, 1.53]


def test_a_bisection_hands_its_nodes_from_step_to_step(busy, prefect_server):
    busy.write("TOOK=$((VERSION > 2 ? 150 : 100))", hold="1m", repeats=3, variants={"a": {}}, params={"version": 1})
    ends = "--param", "version", "--good", "1", "--bad", "4", "--values", "1,2,3,4"
    ended = busy.cli("bisect", str(busy.sweep_file), *ends, "--json")
    found = json.loads(ended.stdout)
    assert (found["first_bad"], len(found["steps"]), found["queue_waits"], len(job_ids(busy))) == ("3", 3, 1, 1)
    until(lambda: not busy.queue(), 20)
