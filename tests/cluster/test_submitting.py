"""Whatever happens to a submission, the trial runs once."""

import signal

import pytest
from lab import Lab, endings, until
from proxy import Proxy

from perfsweep.errors import ClusterError
from perfsweep.sandbox.cluster import running

ONCE = ["a 1", "b 1"]
TIMED_OUT = "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"
POLICY = "echo 'sbatch: error: Batch job submission failed: Job violates accounting/QOS policy' >&2; exit 1"


@pytest.fixture(autouse=True)
def holding(monkeypatch):
    monkeypatch.setattr(Lab, "hold", "1m")


def test_a_frozen_controller_makes_sbatch_fail_and_still_makes_the_job(lab):
    controller = lab.sandbox.daemon("slurmctld").process()
    lab.wrap(
        "sbatch",
        f'once && {{ kill -STOP {controller.pid}; real "$@"; s=$?; kill -CONT {controller.pid}; sleep 1; exit $s; }}',
    )
    try:
        results = lab.run("")
    finally:
        controller.send_signal(signal.SIGCONT)
    assert "Socket timed out" in lab.said()
    assert (endings(results), lab.ran(), len(lab.lines("sbatch.calls"))) == (["ok", "ok"], ONCE, 1)


@pytest.mark.parametrize(
    ("fault", "calls"),
    [
        pytest.param(f'real "$@" >/dev/null; {TIMED_OUT}', 1, id="queued, then an error"),
        pytest.param(f'real --wait "$@" >/dev/null; {TIMED_OUT}', 1, id="finished before the error"),
        pytest.param('real "$@" >/dev/null; sleep 20; exit 1', 1, id="queued, then a hang"),
        pytest.param('echo 3; real "$@"; exit', 1, id="two ids"),
        pytest.param(TIMED_OUT, 2, id="never queued"),
    ],
)
def test_an_unknown_outcome_is_looked_for_before_it_is_sent_again(lab, fault, calls):
    lab.cluster["command_timeout"] = "8s"
    lab.wrap("sbatch", f"once && {{ {fault}; }}")
    assert (endings(lab.run("")), lab.ran(), len(lab.lines("sbatch.calls"))) == (["ok", "ok"], ONCE, calls)


@pytest.mark.parametrize("twin", ["--wait", "--hold"])
def test_a_twin_that_arrives_late_runs_nothing_and_is_not_left_behind(lab, twin):
    late = f'(until [ -L claim ]; do sleep 0.1; done; real {twin} "$@" >"$LAB/twin"; touch "$LAB/go") &>/dev/null &'
    lab.wrap("sbatch", f"once && {{ {late} {TIMED_OUT}; }}")
    results = lab.run('until [ -e "$LAB/go" ]; do sleep 0.1; done')
    assert (endings(results), lab.ran(), lab.queue()) == (["ok", "ok"], ONCE, [])
    assert [results.trials[0].job_id] == [lab.first_job()] != lab.lines("twin")


def test_a_late_job_whose_folder_was_deleted_is_not_sent_again(lab):
    """Its answer was lost, and the next sbatch met a submit limit, so only Slurm knows that it ran."""
    late = '(until [ -e "$LAB/limited" ]; do sleep 0.1; done; real "$@") &>/dev/null &'
    limit = "touch $LAB/limited; until [ -e $LAB/deleted ]; do sleep 0.1; done; echo QOSMaxSubmitJobPerUserLimit >&2"
    lab.wrap("sbatch", f"once && {{ {late} {TIMED_OUT}; }}\n[ -e $LAB/limited ] || {{ {limit}; exit 1; }}")
    lab.cluster["file_wait"] = "1s"
    results = lab.run('[ -e "$LAB/deleted" ] || { rm -rf "${PWD%/*}"; touch "$LAB/deleted"; exit; }')
    assert (endings(results), [job.trials[0].failure for job in lab.jobs()]) == (["ok", "ok"], ["lost", None])


def test_the_twin_that_claims_the_folder_is_the_one_that_counts(lab):
    lab.wrap("sbatch", 'real "$@" >"$LAB/twin"; real --hold "$@"; exit')
    results = lab.run("")
    assert (endings(results), [results.trials[0].job_id], lab.queue()) == (["ok", "ok"], lab.lines("twin"), [])


@pytest.mark.parametrize("direction", ["up", "down"])
def test_connections_that_are_cut_again_and_again(lab, direction):
    with Proxy(lab.cluster["port"]) as proxy:
        lab.cluster |= {"port": proxy.port, "known_hosts": str(proxy.known_hosts(lab.sandbox, lab.folder))}
        # The first cut comes after the first reply: a host that never answered is soon given up.
        lab.cluster["poll_seconds"] = 0.1
        for after in [7_000, *range(1, 16_000, 1_500)] if direction == "up" else [14_000, *range(1, 5_000, 450)]:
            proxy.cut(direction, after)
        results = lab.run(repeats=2)
    assert proxy.cuts >= 10
    assert (endings(results), lab.ran()) == (["ok"] * 4, ["a 1", "a 2", "b 1", "b 2"])


def test_a_reply_that_names_a_cluster_sends_later_commands_there(lab):
    lab.wrap("sbatch", 'real --clusters=sandbox "$@"; exit')
    lab.wrap("squeue", "")
    assert endings(lab.run("")) == ["ok", "ok"]
    assert all("--clusters=sandbox" in call for call in lab.lines("squeue.calls"))


def test_an_sbatch_that_never_answers_clearly_is_not_called_for_ever(lab):
    lab.cluster["poll_seconds"] = 0.1
    lab.wrap("sbatch", TIMED_OUT)
    with pytest.raises(ClusterError, match="never answered clearly"):
        lab.run("")
    assert len(lab.lines("sbatch.calls")) == 11


def test_a_real_submit_limit_means_wait_and_a_real_policy_refusal_means_stop(make_lab, prefect_server):
    with running(slurm_conf="AccountingStorageEnforce=limits,qos") as sandbox:
        lab = make_lab(sandbox)
        sandbox.slurm("sacctmgr", "-i", "add", "account", "perf")
        sandbox.slurm("sacctmgr", "-i", "add", "user", lab.cluster["user"], "account=perf")
        lab.cluster["slurm"] = {"account": "perf"}
        limits = ["MaxSubmitJobsPerUser=2", "MaxTRESPerJob=gres/gpu=8", "Flags=DenyOnLimit"]
        sandbox.slurm("sacctmgr", "-i", "modify", "qos", "normal", "set", *limits)
        until(lambda: "MaxTRESPJ=gres/gpu=8" in sandbox.slurm("scontrol", "show", "assoc_mgr", "flags=qos"))
        others = [
            sandbox.slurm("sbatch", "--parsable", "--hold", "-A", "perf", "--wrap=true").strip() for _ in range(2)
        ]

        def make_room():
            until(lambda: any(job.sent_at and job.phase == "planned" for job in lab.jobs()))
            sandbox.slurm("scancel", others[0])

        results = lab.run(matrix={"gpus": [8, 16]}, repeats=2, retries=0, meanwhile=make_room)
        assert lab.queue() == others[1:]
    assert (endings(results), results.exit_status) == (["ok"] * 4 + ["skipped"] * 4, 2)
    assert lab.said().count("QOSMaxSubmitJobPerUserLimit") == 1
    assert "QOSMaxGRESPerJob" in results.trials[-1].detail


def test_a_policy_refusal_without_a_reason_is_waited_out_for_a_bounded_time(lab):
    lab.cluster["outage_wait"] = "3s"
    lab.wrap("sbatch", POLICY)
    results = lab.run("")
    assert len(lab.lines("sbatch.calls")) > 1
    assert "Slurm kept refusing it: Batch job submission failed: Job violates" in results.trials[0].detail


def test_a_refusal_is_told_in_slurms_words_and_not_repeated(lab):
    lab.wrap("sbatch", "")
    results = lab.run(slurm={"partition": "nowhere"}, repeats=3)
    assert (results.exit_status, len(lab.lines("sbatch.calls"))) == (2, 2), "once more, with the time of one block"
    assert all("invalid partition specified: nowhere" in trial.detail for trial in results.trials)


@pytest.mark.parametrize(
    ("params", "words"), [({"time": "6:00"}, "the partition allows 5 min"), ({"gpus": 24}, "the partition allows 2")]
)
def test_a_job_that_can_never_start_is_reported_at_once(lab, params, words):
    results = lab.run(slurm={"partition": "short", "time": "1:00"}, params=params)
    assert (results.exit_status, lab.queue()) == (2, [])
    assert words in results.trials[0].detail


def test_a_job_that_does_not_start_in_time_is_no_data(lab):
    lab.cluster["max_queued"] = 2
    results = lab.run(slurm={"begin": "now+1hour"}, queue_deadline="2s", repeats=3)
    assert (endings(results), results.state, results.exit_status, lab.queue()) == (["skipped"] * 6, "no data", 4, [])
    assert "had not started after 2 s (BeginTime)" in results.trials[0].detail


def test_an_unwritable_work_folder_is_told_at_once(lab):
    lab.touch("file")
    lab.cluster["workdir"] = str(lab.folder / "file/work")
    with pytest.raises(ClusterError, match=r"(?s)Cannot write to .*Not a directory.*Nothing was submitted"):
        lab.run("")


def test_a_disk_that_fills_up_is_waited_for(lab):
    lab.hold = "off"
    lab.cluster["max_queued"] = 1
    full = "echo 'mkdir: cannot create directory: No space left on device' >&2; exit 1"
    lab.wrap("mkdir", f"[[ $2 == .c1-b2-* ]] && once && {{ {full}; }}")
    assert (endings(lab.run(repeats=2)), len(lab.ran())) == (["ok"] * 4, 4)
    assert "No space left on device" in lab.said()


def test_a_withdrawn_job_that_fills_the_submit_limit_makes_room(lab):
    full = "{ echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1; }"
    lab.wrap("sbatch", f'[ -z "$(squeue --noheader)" ] || {full}')
    results = lab.run(matrix={"gpus": [24, 8]}, slurm={"partition": "short", "time": "1:00"})
    assert (endings(results), lab.queue()) == (["skipped", "skipped", "ok", "ok"], [])
