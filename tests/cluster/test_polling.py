"""What Slurm says of a job, what it does not say, and what happens to the job."""

import re
import time

import pytest
from lab import HOLD, endings, until
from proxy import Proxy

from perfsweep import api
from perfsweep.errors import ClusterError
from perfsweep.remote.queue import ask_accounting
from perfsweep.sandbox.cluster import running
from perfsweep.ssh.shell import Shell
from perfsweep.store.tables import Job, Run, now

ONCE = ["a 1", "b 1"]
FORGETFUL = 'real "$@" | grep -vE "COMPLETED|FAILED|CANCELLED"; exit 0'
FIRST_ATTEMPT_HANGS = "[[ $PWD != *-a1/2-* ]] || { touch $LAB/hanging; srun sleep 600; }"


def when_hanging(lab, action):
    def meanwhile():
        until(lambda: (lab.folder / "hanging").exists() and lab.jobs()[0].nodes)
        action(lab.jobs()[0])

    return meanwhile


def test_a_profile_and_a_time_zone_change_nothing(lab):
    lab.cluster["setup"] += """
        echo 'Welcome to Cluster3'; echo 'Submitted batch job 1' >&2; set -eu
        export SBATCH_PARTITION=nowhere SBATCH_JOB_NAME=x SBATCH_WAIT=1 SQUEUE_FORMAT=%u SQUEUE_STATES=PD
        export SQUEUE_PARTITION=short SACCT_FORMAT=User SLURM_TIME_FORMAT='%d %b %Z' SCANCEL_STATE=PD TZ=Etc/GMT+11
    """
    lab.wrap("squeue", FORGETFUL + "\n")
    lab.wrap(
        "sacct",
        'date +%s >"$LAB/now"; for a; do [[ $a == --starttime=* ]] && date -d "${a#*=}" +%s >"$LAB/since"; done',
    )
    began = time.time()
    results = lab.run("sleep 1")
    assert (endings(results), lab.ran()) == (["ok", "ok"], ONCE)
    assert began - 2 <= lab.jobs()[0].started_at.timestamp() <= time.time()
    # Whatever the zone, the window opens before the run did: neither in the future, nor at midnight.
    assert began - 7_300 < int(lab.lines("since")[0]) < began - 7_000


def test_a_job_that_left_the_queue_is_found_in_accounting(lab):
    accounted = 'sacct -nX -S now-1hour -E now -s CA --name="$(cat $LAB/name)" | grep -q .'
    lab.wrap("squeue", f"until [ ! -s $LAB/name ] || {accounted}; do sleep 0.3; done; {FORGETFUL}")
    results = lab.run('echo "$SLURM_JOB_NAME" >"$LAB/name"; scancel "$SLURM_JOB_ID"; sleep 60')
    assert (endings(results), results.exit_status, len(lab.jobs())) == (["cancelled"] * 2, 4, 1)
    assert (lab.jobs()[0].slurm_state, lab.jobs()[0].reason[:3]) == ("CANCELLED", "by ")


def test_without_accounting_a_purged_job_is_judged_by_its_own_records(make_lab, prefect_server):
    with running(accounting=False, slurm_conf="MinJobAge=2") as sandbox:
        lab = make_lab(sandbox)
        lab.write(f"{HOLD}; [ $PERFSWEEP_VARIANT = a ] || exit 7")
        first = lab.start()
        job_id = lab.first_job()
        first.kill()
        lab.touch("go")
        until(lambda: not sandbox.slurm("squeue", "--noheader", "--states=all"))
        results = lab.run()
    assert (endings(results), lab.ran(), results.trials[0].job_id) == (["ok", "exit_code"], ONCE, job_id)
    assert "accounting" not in lab.said()


def test_an_old_job_with_the_same_id_is_not_ours(lab):
    old = 'for id in $(cat $LAB/work/*/*/receipt); do echo "$id|COMPLETED|1400000000|1400000001|n9|old|None"; done'
    lab.wrap("squeue", f'{old}; [ "$(wc -l <$LAB/squeue.calls)" -gt 3 ] && touch $LAB/go || exit 0')
    lab.wrap("sacct", f"{old}; exit")
    assert (endings(lab.run(HOLD)), lab.ran()) == (["ok", "ok"], ONCE)
    assert lab.lines("sacct.calls")


def test_a_failed_poll_changes_nothing(lab):
    lab.cluster["file_wait"] = 0
    lab.wrap("squeue", '[ "$(wc -l <$LAB/squeue.calls)" -gt 3 ] && touch $LAB/go || exit 1')
    assert (endings(lab.run(HOLD)), lab.ran(), len(lab.jobs())) == (["ok", "ok"], ONCE, 1)


def test_an_unknown_state_is_shown_and_is_not_final(lab):
    lab.wrap("squeue", 'real "$@" | sed s/RUNNING/LEVITATING/; [ -e $LAB/ledger ] && ! once && touch $LAB/go; exit 0')
    assert (endings(lab.run(HOLD)), lab.ran()) == (["ok", "ok"], ONCE)
    assert "is levitating" in lab.said()


def test_one_squeue_a_poll_and_sacct_only_for_jobs_that_left(lab):
    lab.cluster["poll_seconds"] = 1
    for program in ("squeue", "sacct", "scontrol"):
        lab.wrap(program, "")
    began = time.monotonic()
    assert lab.run(repeats=25).exit_status == 0
    assert len(lab.lines("squeue.calls")) <= (time.monotonic() - began) / 0.9 + 2
    assert not any("--jobs" in call for call in lab.lines("squeue.calls"))
    # Besides three times at the start, scontrol is asked only for each job's last record.
    assert (lab.lines("sacct.calls"), len(lab.lines("scontrol.calls"))) == ([], 3 + 25)


def test_accounting_is_asked_about_many_jobs_in_chunks(login):
    login.wrap("sacct", "")
    run = Run(nonce="n", created_at=now())
    with Shell(login.loaded_cluster()) as shell:
        rows, failed = ask_accounting(shell, run, [Job(slurm_id=str(9_000 + n), slurm_cluster="") for n in range(450)])
    asked = [re.search(r"--jobs=(\S+)", call)[1].count(",") + 1 for call in login.lines("sacct.calls")]
    assert (asked, rows, failed) == ([200, 200, 50], {}, None)


def test_a_job_that_waits_for_a_drained_node_is_left_waiting(lab):
    def resume():
        try:
            until(lambda: lab.jobs() and "ReqNodeNotAvail" in lab.jobs()[0].reason)
        finally:
            lab.sandbox.slurm("scontrol", "update", "nodename=n4", "state=resume")

    lab.sandbox.slurm("scontrol", "update", "nodename=n4", "state=drain", "reason=test")
    assert (endings(lab.run(slurm={"nodelist": "n4"}, meanwhile=resume)), len(lab.jobs())) == (["ok", "ok"], 1)


def test_a_stale_accounting_row_does_not_make_the_run_wait_for_ever(lab):
    lab.cluster["file_wait"] = "2s"
    lab.wrap("sbatch", 'once && { grep -oP "job-name=\\K.*" job.sh >$LAB/name; echo 999999; exit; }')
    lab.wrap("sacct", 'echo "999999|REQUEUED|None|None|None assigned|$(cat $LAB/name)"; exit')
    assert (endings(lab.run("")), lab.ran()) == (["ok", "ok"], ONCE)
    assert [job.trials[0].failure for job in lab.jobs()] == ["lost", None]


@pytest.mark.parametrize(
    "said", ["Slurm job 1 has expired", "Unable to create step for job 1: Job/step already completing or completed"]
)
def test_an_srun_that_finds_its_job_ended_shares_the_cause(lab, said):
    refused = f"[[ $PWD != *-a1/1-* ]] || {{ echo 'srun: error: {said}'; exit 1; }}"
    lab.run(f"{refused}\n{FIRST_ATTEMPT_HANGS}", meanwhile=when_hanging(lab, lab.fail_node))
    assert [trial.failure for trial in lab.jobs()[0].trials] == ["node_failure"] * 2


def test_a_dead_node_means_the_whole_block_again_somewhere_else(lab):
    results = lab.run(FIRST_ATTEMPT_HANGS, meanwhile=when_hanging(lab, lab.fail_node))
    first, second = lab.jobs()
    assert ([trial.failure for trial in first.trials], endings(results)) == ([None, "node_failure"], ["ok", "ok"])
    assert {trial.job_id for trial in results.trials} == {second.slurm_id}
    assert f"ExcNodeList={first.nodes[0]}" in lab.sandbox.slurm("scontrol", "show", "job", second.slurm_id)


def test_a_preempted_job_is_tried_again(lab):
    def preempt(job):
        lab.sandbox.slurm(
            "sbatch", "--partition=urgent", "--nodes=4", "--exclusive", "--output=/dev/null", "--wrap=true"
        )

    assert endings(lab.run(FIRST_ATTEMPT_HANGS, meanwhile=when_hanging(lab, preempt))) == ["ok", "ok"]
    assert [job.trials[1].failure for job in lab.jobs()] == ["preempted", None]


@pytest.mark.parametrize("restarts_at_once", [False, True])
def test_a_requeued_job_never_runs_its_trials_a_second_time(lab, restarts_at_once):
    def requeue(job):
        assert "Requeue=0" in lab.sandbox.slurm("scontrol", "show", "job", job.slurm_id)
        if restarts_at_once:
            lab.touch("blind")
        lab.sandbox.slurm("scontrol", "update", f"jobid={job.slurm_id}", "requeue=1")
        lab.sandbox.slurm("scontrol", "requeue", job.slurm_id)
        if restarts_at_once:
            until(lambda: "PENDING" in lab.sandbox.slurm("squeue", "-j", job.slurm_id, "-o", "%T"))
            time.sleep(2)
            lab.sandbox.slurm("scontrol", "update", f"jobid={job.slurm_id}", "starttime=now")
            until(lambda: not lab.queue())
            (lab.folder / "blind").unlink()

    lab.wrap("squeue", "[ ! -e $LAB/blind ] || exit 1")
    results = lab.run(FIRST_ATTEMPT_HANGS, meanwhile=when_hanging(lab, requeue))
    assert (endings(results), lab.queue()) == (["ok", "ok"], [])
    assert [job.trials[1].failure for job in lab.jobs()] == ["preempted", None]
    assert len(lab.lines("ledger")) == len(set(lab.lines("ledger"))) == 4


def test_nccl_time_outs_are_retried_a_bounded_number_of_times_on_other_nodes(lab):
    results = lab.run('[ $PERFSWEEP_VARIANT = a ] || { echo "Watchdog caught collective operation timeout"; exit 1; }')
    assert (endings(results), results.exit_status) == (["ok", "nccl_timeout"], 1)
    assert len({job.nodes[0] for job in lab.jobs()}) == len(lab.jobs()) == 3


def test_a_retry_that_needs_every_node_avoids_none_and_repeats_no_own_failure(lab):
    script = """
        [ $PERFSWEEP_VARIANT = b ] || exit 5
        [[ $PWD != *-a1/* ]] || { echo "Watchdog caught collective operation timeout"; exit 1; }
    """
    assert (endings(lab.run(script, params={"gpus": 32})), lab.ran()) == (["exit_code", "ok"], ["a 1", "b 1", "b 1"])


def test_a_run_whose_first_trials_all_fail_alike_stops(lab):
    lab.cluster["max_queued"] = 1
    results = lab.run("echo 'No module named torch'; exit 1", repeats=6)
    assert (endings(results), results.exit_status) == (["exit_code"] * 4 + ["skipped"] * 8, 1)
    assert "The first 4 trials all ended in exit_code" in results.notes[0]


def test_quick_failures_of_a_later_case_do_not_stop_the_run(lab):
    lab.cluster["max_queued"] = 3
    script = 'if [ $SIZE != small ]; then exit 1; else until [ "$(wc -l <$LAB/ledger)" -ge 6 ]; do sleep 0.1; done; fi'
    results = lab.run(script, matrix={"size": ["small", "big", "huge"]}, repeats=2)
    assert endings(results) == ["ok"] * 4 + ["exit_code"] * 8


@pytest.mark.parametrize("arrives", [True, False])
def test_half_a_log_is_never_scored(lab, arrives):
    lab.cluster["file_wait"] = "60s" if arrives else "1s"
    lab.wrap(
        "tar",
        f"""
        log=$(echo c1-b1-a1/1-a/log)
        once && {{ cp $log $LAB/whole; echo 'took 99' >$log; }}
        {'[ "$(wc -l <$LAB/tar.calls)" -lt 3 ] || cp $LAB/whole $log' if arrives else ""}
        """,
    )
    results = lab.run("echo a line that makes the log long")
    assert ([trial.value for trial in results.trials], len(lab.jobs())) == ([1.0, 1.5], 1 if arrives else 2)


def test_a_cancel_does_not_throw_away_a_job_whose_log_is_late(lab):
    def cancel():
        until(lambda: lab.lines("tar.calls"))
        assert lab.cli("cancel", "r").returncode == 0

    lab.wrap("tar", "[ -e $LAB/go ] || { real --exclude='*/2-*/log' \"$@\"; exit; }")
    assert lab.run("", meanwhile=cancel).state == "cancelled"
    lab.touch("go")
    assert (endings(lab.run()), lab.ran()) == (["ok", "ok"], ONCE)


def test_a_work_folder_that_the_nodes_do_not_share_is_named(lab):
    lab.wrap("sbatch", "sed 's|^cd /|cd /nowhere/|' job.sh | real --parsable; exit")
    results = lab.run(retries=0)
    assert endings(results) == ["lost", "lost"]
    assert "Check that the compute nodes share `workdir`" in results.trials[0].detail


def test_a_work_folder_that_was_deleted_is_named_and_the_block_is_run_again(lab):
    lab.cluster["file_wait"] = "1s"
    results = lab.run('[[ $PWD != *-a1/* ]] || rm -rf "$LAB/work"')
    assert endings(results) == ["ok", "ok"]
    assert lab.jobs()[0].trials[0].detail.startswith("its folder on the cluster was deleted")


def test_jobs_that_a_controller_forgets_are_lost_and_not_cancelled(make_lab, prefect_server):
    def forget(job):
        until(lambda: sandbox.slurm("sacct", "-nX", "-j", job.slurm_id, "-o", "State").strip() == "RUNNING")
        sandbox.daemon("slurmctld").stop()
        for file in sandbox.folder.glob("state/job_state*"):
            file.unlink()
        sandbox.daemon("slurmctld").start()

    with running() as sandbox:
        lab = make_lab(sandbox)
        lab.cluster["file_wait"] = "15s"
        results = lab.run(FIRST_ATTEMPT_HANGS, meanwhile=when_hanging(lab, forget))
    assert (endings(results), results.exit_status) == (["ok", "ok"], 0)
    # The second attempt gets the forgotten job's id, and Slurm may end it with that job.
    assert [job.trials[1].failure for job in lab.jobs()] in (["lost", None], ["lost", "lost", None])
    assert "nobody cancelled it" in lab.jobs()[0].trials[1].detail


@pytest.mark.parametrize("name", ["sshd", "slurmctld"])
def test_an_outage_is_told_once_and_waited_out(lab, name):
    def away():
        until(lambda: lab.lines("ledger") and lab.jobs()[0].slurm_id)
        daemon = lab.sandbox.daemon(name)
        daemon.stop()
        try:
            until(lambda: "Waiting up to 30 min" in lab.said())
            time.sleep(2)
        finally:
            daemon.start()
            lab.touch("go")

    assert (endings(lab.run(HOLD, meanwhile=away)), lab.ran()) == (["ok", "ok"], ONCE)
    assert len(re.findall("Waiting up to", lab.said())) == len(re.findall("answers again", lab.said())) == 1


def test_accounting_that_is_away_does_not_hold_up_a_finished_job(lab):
    lab.wrap("squeue", FORGETFUL)
    accounting = lab.sandbox.daemon("slurmdbd")
    accounting.stop()
    try:
        assert (endings(lab.run("")), lab.ran()) == (["ok", "ok"], ONCE)
    finally:
        accounting.start()
    assert lab.said().count("accounting does not answer") == 1


def test_past_the_wait_the_jobs_are_left_running_and_the_printed_command_resumes(lab):
    with Proxy(lab.cluster["port"]) as proxy:
        known_hosts = proxy.known_hosts(lab.sandbox, lab.folder)
        lab.cluster |= {"port": proxy.port, "known_hosts": str(known_hosts), "outage_wait": "2s"}
        lab.write(HOLD)
        first = lab.start()
        job_id = lab.first_job()
        proxy.refuse(True)
        _, stderr = first.communicate()
        assert (first.returncode, lab.queue()) == (3, [job_id])
        assert "1 job is left running" in stderr
        proxy.refuse(False)
        lab.touch("go")
        lab.sweep_file.unlink()
        assert lab.cli(*stderr.rpartition("To resume it: perfsweep ")[2].split()).returncode == 0
    assert lab.ran() == ONCE


def test_a_host_that_never_answered_is_given_up_quickly(lab):
    with Proxy(lab.cluster["port"]) as proxy:
        proxy.refuse(True)
        lab.cluster["port"] = proxy.port
        with pytest.raises(ClusterError, match=r"(?s)Check the cluster file's `host`.*Nothing was submitted"):
            lab.run("")


def test_a_host_that_an_earlier_run_reached_gets_the_whole_wait(lab):
    def come_back():
        until(lambda: "Waiting up to" in lab.said())
        proxy.refuse(False)

    lab.write()
    api.run(api.load(lab.sweep_file), run_id="last-night")
    with Proxy(lab.cluster["port"]) as proxy:
        proxy.refuse(True)
        lab.cluster |= {"port": proxy.port, "known_hosts": str(proxy.known_hosts(lab.sandbox, lab.folder))}
        assert endings(lab.run("", meanwhile=come_back)) == ["ok", "ok"]
    assert "Waiting up to 30 min" in lab.said()
