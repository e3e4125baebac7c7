"""`run --jobid`: a run in an allocation that the user already holds."""

import pytest
from lab import HOLD, endings, until

from perfsweep.engine.cancel import cancel
from perfsweep.errors import ClusterError, InputError
from perfsweep.store.database import open_store


def allocate(lab, *options):
    own_step = "--wrap=srun --overlap --nodes=1 --ntasks=1 --job-name=mine sleep 600"
    job_id = lab.sandbox.slurm(
        "sbatch", "--parsable", "--output=/dev/null", "--exclusive", "--mem=0", *options, own_step
    )
    until(lambda: "--hold" in options or steps(lab) == ["mine"])
    return int(job_id)


def steps(lab):
    return [
        name for name in lab.sandbox.slurm("squeue", "--steps", "--noheader", "-o", "%j").split() if name != "batch"
    ]


def test_a_scripts_srun_is_as_in_a_job_of_its_own_and_the_allocation_is_left_alone(login):
    held = allocate(login, "--nodes=3", "--gres=gpu:8")
    script = """
    srun bash -c 'echo "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES"' >>$LAB/tasks
    srun sleep 300 &
    sleep 1
    """
    results = login.run(script, jobid=held, repeats=2, params={"gpus": 16}, slurm={"ntasks-per-node": 2})
    nodes = results.trials[0].nodes
    assert (endings(results), len(nodes), results.queue_waits) == (["ok"] * 4, 2, 0)
    assert sorted(login.lines("tasks")) == [f"{node} 0,1,2,3,4,5,6,7" for node in nodes for _ in range(8)]
    assert ({each.job_id for each in results.trials}, login.queue(), steps(login)) == (
        {str(held)},
        [str(held)],
        ["mine"],
    )
    assert 0 < results.gpu_hours == pytest.approx(16 * sum(job.elapsed_s for job in results.jobs) / 3_600)


def test_a_cancel_ends_only_the_runs_steps(login):
    def cancel_it():
        until(lambda: "sleep" in steps(login))
        with open_store() as store:
            cancel(store, "r")

    held = allocate(login, "--gres=gpu:8")
    script = 'echo "$CUDA_VISIBLE_DEVICES" >$LAB/gpus; srun sleep 300'
    results = login.run(script, jobid=held, params={"gpus": 2}, meanwhile=cancel_it)
    assert (endings(results), login.queue(), steps(login)) == (["cancelled"] * 2, [str(held)], ["mine"])
    assert login.lines("gpus") == ["0,1"]


def test_when_the_allocation_ends_early_the_run_stops_and_can_be_resumed_in_the_queue(login):
    def end_it():
        until(lambda: len(login.lines("ledger")) > 2)
        login.sandbox.slurm("scancel", str(held))

    held = allocate(login)
    with pytest.raises(ClusterError, match=rf"Job {held} has ended \(\w+\). The blocks so far are kept"):
        login.run(f'[ "$PERFSWEEP_BLOCK" = 1 ] || {HOLD}', jobid=held, repeats=2, meanwhile=end_it)
    login.touch("go")
    results = login.run()
    assert [(each.status, each.job_id == str(held)) for each in results.trials] == [("ok", n < 2) for n in range(4)]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--gres=gpu:8"], r"is too small: it has 8 GPUs on 1 node \(\S+\), and a trial needs 16 GPUs on 2 nodes"),
        (["--nodes=2", "--gres=gpu:8", "--time=5"], r"ends in [45] min.*, and a block may take 11 min"),
        (["--hold"], "does not have its nodes yet"),
    ],
)
def test_an_allocation_that_will_not_do_is_refused(login, options, said):
    with pytest.raises(InputError, match=said):
        login.run("", jobid=allocate(login, *options), params={"gpus": 16})
    assert login.ran() == []


def test_an_allocation_that_is_anothers_or_unknown_is_refused(login):
    with pytest.raises(InputError, match="Slurm shows no job 987654"):
        login.run("", jobid=987_654)
    login.wrap("squeue", r"""real "$@" | sed -E 's/^held [0-9]+/held 54321/'; exit""")
    with pytest.raises(InputError, match="is not yours"):
        login.run(jobid=allocate(login))
