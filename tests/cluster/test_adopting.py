"""A job that a tool submits is neither lost nor run twice, and is paired where it can be."""

import signal

import pytest
from lab import HOLD, endings, until

ONCE = ["off 1", "on 1"]
TIMED_OUT = "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"
FIRST_ATTEMPT_HANGS = "[[ $PERFSWEEP_TRIAL_DIR != *-v2-a1/* ]] || { touch $LAB/hanging; sleep 600; }"


def when_hanging(lab, action):
    def meanwhile():
        until(lambda: (lab.folder / "hanging").exists() and lab.jobs()[1].nodes)
        action(lab.jobs()[1])

    return meanwhile


@pytest.mark.parametrize("launcher", ["megatron-bridge", "llmb"])
def test_a_job_whose_reply_the_tool_lost_is_found_by_its_name(site, lab, launcher):
    lab.wrap("sbatch", f'once && {{ real "$@" >/dev/null; {TIMED_OUT}; }}')
    assert (endings(site.run(launcher)), lab.ran(), len(lab.lines("sbatch.calls"))) == (["ok", "ok"], ONCE, 2)


def test_an_unknown_outcome_is_never_sent_again_and_its_straggler_is_cancelled(site, lab):
    lab.cluster["file_wait"] = "1s"
    late = (
        '(until [ -s $LAB/ledger ]; do sleep 0.1; done; real --hold "$@" >$LAB/straggler; touch $LAB/go) &>/dev/null &'
    )
    lab.wrap("sbatch", f"once && {{ {late} {TIMED_OUT}; }}")
    site.before_training(HOLD)
    results = site.run()
    assert (endings(results), lab.ran(), lab.queue(), len(lab.lines("straggler"))) == (["ok", "ok"], ONCE, [], 1)
    assert ({trial.attempt for trial in results.trials}, lab.jobs()[0].trials[0].failure) == ({2}, "lost")


def test_a_call_outlives_the_process_that_made_it(site, lab):
    site.export(AFTER_SUBMITTING=HOLD)
    site.write()
    first = lab.start()
    lab.first_job()
    first.kill()
    lab.touch("go")
    assert (endings(lab.run()), lab.ran(), len(lab.jobs())) == (["ok", "ok"], ONCE, 2)


def test_a_full_queue_means_a_new_call_and_spends_no_retry(site, lab):
    lab.wrap("sbatch", "once && { echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1; }")
    assert (endings(site.run(retries=0)), lab.ran(), [job.calls for job in lab.jobs()]) == (["ok", "ok"], ONCE, [2, 1])


def test_a_cancel_that_races_the_tool_leaves_no_job(site, lab):
    lab.wrap("sbatch", 'until [ "$(readlink $PERFSWEEP_TRIAL_DIR/../claim)" = cancelled ]; do sleep 0.1; done')
    site.write(slurm={"hold": "true"})
    run = lab.start()
    until(lambda: lab.lines("sbatch.calls"))
    run.send_signal(signal.SIGINT)
    run.communicate()
    assert (run.returncode, lab.queue(), len(lab.lines("sbatch.calls"))) == (4, [], 1)
    assert lab.sandbox.slurm("squeue", "-h", "-t", "all", "-n", lab.jobs()[0].name, "-o", "%T").strip() == "CANCELLED"


def test_a_cancelled_run_resumes_with_a_whole_block(site, lab):
    site.before_training(FIRST_ATTEMPT_HANGS)
    assert site.run(meanwhile=when_hanging(lab, lambda job: lab.cli("cancel", "r"))).state == "cancelled"
    results = lab.run()
    assert (endings(results), {trial.attempt for trial in results.trials}, lab.queue()) == (["ok", "ok"], {2}, [])


def test_requeue_is_switched_off_and_a_job_that_restarts_anyway_is_discarded(site, lab):
    def requeue(job):
        assert "Requeue=0" in lab.sandbox.slurm("scontrol", "show", "job", job.slurm_id)
        lab.sandbox.slurm("scontrol", "update", f"jobid={job.slurm_id}", "requeue=1")
        lab.sandbox.slurm("scontrol", "requeue", job.slurm_id)

    site.before_training(FIRST_ATTEMPT_HANGS)
    assert (endings(site.run(meanwhile=when_hanging(lab, requeue))), lab.queue()) == (["ok", "ok"], [])
    assert [job.trials[0].failure for job in lab.jobs()] == [None, "preempted", None, None]


def test_a_job_that_slurm_has_restarted_trains_nothing(site, lab):
    lab.wrap("sbatch", "once && export SLURM_RESTART_COUNT=1")
    assert (endings(site.run(variants={})), len(lab.ran())) == (["ok"], 1)
    assert [job.trials[0].failure for job in lab.jobs()] == ["preempted", None]


def test_a_job_that_restarted_unseen_is_discarded(site, lab):
    site.before_training(
        "[[ $PERFSWEEP_TRIAL_DIR != *-a1/* ]] || for log in log-*_0.out; do : >${log%0.out}1.out; done"
    )
    assert endings(site.run(variants={})) == ["ok"]
    assert [job.trials[0].failure for job in lab.jobs()] == ["preempted", None]


def test_a_dead_node_means_the_whole_block_again_somewhere_else(site, lab):
    site.before_training(FIRST_ATTEMPT_HANGS)
    results = site.run(meanwhile=when_hanging(lab, lab.fail_node))
    assert [job.trials[0].failure for job in lab.jobs()] == [None, "node_failure", None, None]
    assert results.trials[0].nodes == results.trials[1].nodes != lab.jobs()[0].nodes


def test_a_silent_trial_is_ended_and_says_what_it_ran_on(site, lab):
    site.before_training(FIRST_ATTEMPT_HANGS)
    (lab.folder / "bin/nvidia-smi").write_text("#!/bin/sh\necho 'Stand-in GPU, 580.65.06'\n")
    (lab.folder / "bin/nvidia-smi").chmod(0o755)
    results = site.run(stall_after="6s")
    assert (endings(results), lab.queue()) == (["ok", "stalled"], [])
    assert (results.trials[1].gpu_model, results.trials[1].driver) == ("Stand-in GPU", "580.65.06")


def test_on_a_busy_cluster_a_block_goes_unpaired_and_says_so(site, lab):
    def compete():
        [node] = until(lambda: lab.jobs() and lab.jobs()[0].nodes)
        rival = ["--partition=urgent", f"--nodelist={node}", "--exclusive", "--output=/dev/null", "--wrap=sleep 600"]
        lab.sandbox.slurm("sbatch", f"--dependency=afterany:{lab.jobs()[0].slurm_id}", *rival)
        until(lambda: len(lab.queue()) == 3)
        lab.touch("go")

    site.before_training(HOLD)
    results = site.run(pair_wait="2s", meanwhile=compete)
    assert (endings(results), lab.ran(), len(lab.queue())) == (["ok", "ok"], ONCE, 1)
    assert (results.trials[0].nodes != results.trials[1].nodes, results.comparisons[0].paired) == (True, False)
    assert "1 of 1 blocks ran unpaired" in " ".join(results.comparisons[0].warnings)


def test_a_job_whose_files_cannot_be_found_is_lost_and_no_fault_of_its_variant(site):
    site.lab.cluster["file_wait"] = "1s"
    site.before_training('[[ $PWD != *-a1/* ]] || rm "$PWD"/*.out')
    results = site.run(variants={"off": {"cuda_graph_impl": "none"}})
    assert [job.trials[0].failure for job in site.lab.jobs()] == ["lost", None], results.trials
