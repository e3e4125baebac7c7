"""What a job gets from real Slurm, and what of it reaches the workload."""

import os

import pytest
from lab import endings, until

from perfsweep.admin.doctor import examine
from perfsweep.plan.allocation import Allocation
from perfsweep.plan.share import cpus_and_memory
from perfsweep.sandbox.cluster import running
from perfsweep.slurm import nodes, partitions
from perfsweep.slurm.options import as_argument
from perfsweep.ssh.shell import Shell


def test_whole_nodes_come_whole_and_part_of_a_node_gets_its_share(lab):
    script = """
        srun --ntasks="$GPUS" true || exit
        scontrol show job $SLURM_JOB_ID |
            grep -oP '\\b(Alloc)?TRES=\\Kcpu=\\d+,mem=[\\w.]+|OverSubscribe=\\w+' >$LAB/$GPUS
    """
    results = lab.run(script, matrix={"gpus": [2, 8, 16]}, variants={"a": {"took": 1}})
    assert endings(results) == ["ok"] * 3
    assert [lab.lines(gpus) for gpus in ("2", "8", "16")] == [
        ["cpu=4,mem=16000M", "OverSubscribe=OK"],
        ["cpu=16,mem=62.50G", "OverSubscribe=NO"],
        ["cpu=32,mem=125G", "OverSubscribe=NO"],
    ]


@pytest.mark.parametrize(
    ("slurm", "gpus", "cpus"),
    [
        ({"partition": "lean-nodes"}, 8, 16),
        ({"partition": "lean-cpus"}, 8, 16),
        ({"partition": "lean-cpus"}, 2, 4),
        ({"partition": "few-cpus"}, 8, 12),
        ({"ntasks-per-node": 4}, 4, 8),
        ({"cpus-per-gpu": 1}, 4, 4),
    ],
)
def test_the_sites_limits_and_the_users_options_are_kept(login, slurm, gpus, cpus):
    login.cluster["slurm"] = slurm
    *_, last = examine(login.loaded_cluster(), 60, gpus)
    assert (last.status, f"ran {gpus} tasks" in last.detail) == ("ok", True), last.detail
    assert f"with {gpus} GPUs and {cpus} CPUs" in last.detail


#: Each has its GPUs, and options that say how many tasks there are, or else how many CPUs they have to fit into.
SIZED_JOBS = [
    (8, "nodes=1 gres=gpu:8 cpus-per-task=4"),
    (8, "nodes=1 gres=gpu:8 cpus-per-task=4 partition=lean-cpus"),
    (4, "nodes=1 gres=gpu:4 cpus-per-task=4 partition=lean-cpus"),
    (8, "nodes=1 gres=gpu:8 cpus-per-gpu=1"),
    (8, "nodes=1 gres=gpu:8 mincpus=4"),
    (16, "nodes=2 gres=gpu:8 ntasks=3 cpus-per-task=4"),
    (8, "nodes=1 gres=gpu:8 ntasks-per-node=2"),
    (8, "nodes=1 gpus=8 ntasks-per-gpu=1"),
    (8, "nodes=1 ntasks-per-node=4 gpus-per-task=2 cpus-per-task=2"),
    (2, "nodes=1 gres=gpu:2 ntasks=2"),
    (2, "nodes=1 gres=gpu:2 ntasks-per-gpu=1"),
]
COUNT_TASKS = """#!/bin/bash
for step in "srun" "srun -c 2" "env SRUN_CPUS_PER_TASK=4 srun"; do $step echo 2>/dev/null | wc -l; done
"""


def test_srun_starts_as_many_tasks_as_it_does_under_plain_sbatch(login):
    with Shell(login.loaded_cluster()) as shell:
        asks = [nodes.show_nodes(""), partitions.show_partitions(""), partitions.show_config("")]
        replies = [reply.stdout for reply in shell.run_each(asks)]
    (script := login.folder / "count.sh").write_text(COUNT_TASKS)
    for number, (gpus, line) in enumerate(SIZED_JOBS):
        written = dict(each.split("=") for each in line.split())
        sizes = nodes.read_sizes(*replies, written.get("partition", ""))
        added = cpus_and_memory(Allocation(int(written["nodes"]), gpus, ()), written, 8, sizes)
        for side, options in (("plain", written), ("ours", written | added)):
            arguments = [as_argument(*each) for each in options.items()]
            login.sandbox.slurm("sbatch", *arguments, f"--output={login.folder}/{side}-{number}", str(script))
    until(lambda: not login.queue())
    for number, (_, line) in enumerate(SIZED_JOBS):
        plain, ours = login.lines(f"plain-{number}"), login.lines(f"ours-{number}")
        assert plain[0] != "0", line
        # A step that plain sbatch has too few CPUs for may run with the job's share of them.
        assert all(theirs in ("0", own) for theirs, own in zip(plain, ours, strict=True)), (line, plain, ours)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core is all that this machine has")
def test_where_tasks_are_bound_a_lone_task_gets_the_jobs_cpus_and_the_users_own_binding_stays(make_lab):
    is_bound = {
        "": False,
        "-n1": False,
        "--ntasks-per-node 1": False,
        "--nodes=1 --ntasks=1": False,
        "-n 1 -c 1": True,
        "--cpu-bind=threads": True,
        "-n2": True,
        "--ntasks-per-node=2": True,
    }
    script = "".join(f"srun {step} nproc | head -n 1 >>$LAB/cpus\n" for step in is_bound)
    with running(accounting=False, slurm_conf="TaskPlugin=task/affinity\nTaskPluginParam=threads") as sandbox:
        lab = make_lab(sandbox)
        results = lab.run(f"unset OMP_NUM_THREADS\n{script}", params={"gpus": 8}, variants={"a": {"took": 1}})
    assert endings(results) == ["ok"]
    assert dict(zip(is_bound, (cpus == "1" for cpus in lab.lines("cpus")), strict=True)) == is_bound


@pytest.mark.parametrize(
    ("slurm", "profile"), [({"export": "NONE"}, ""), ({}, "export SLURM_EXPORT_ENV=NONE SRUN_EXPORT_ENV=NONE")]
)
def test_the_variant_reaches_sruns_tasks_whatever_is_exported(lab, slurm, profile):
    lab.cluster["setup"] += f"\n{profile}"
    script = f". {lab.sandbox.folder}/env.sh; srun /bin/sh -c 'echo \"took ${{TOOK:-7}}\"'; exit"
    assert [trial.value for trial in lab.run(script, slurm=slurm).trials] == [1, 1.5]
