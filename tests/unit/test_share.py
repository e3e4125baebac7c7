"""The CPUs and memory that go with a job's GPUs."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stored import described

from perfsweep.plan.allocation import Allocation
from perfsweep.plan.share import environment, starves_tasks
from perfsweep.slurm.nodes import NodeSize, read_sizes
from perfsweep.slurm.options import as_argument

DGX = NodeSize(gpus=8, cpus=224, memory=2_000_000, threads_per_core=2)


@pytest.mark.parametrize(
    ("gpus", "slurm", "sizes", "added"),
    [
        (8, "", [DGX], "--exclusive --mem=0"),
        (16, "", [], "--exclusive --mem=0"),
        (0, "", [DGX], ""),
        (0, "exclusive: true", [DGX], "--mem=0"),
        (2, "", [DGX], "--mincpus=56 --mem=500000M"),
        (1, "", [replace(DGX, cpus=108)], "--mincpus=12 --mem=250000M"),
        (2, "", [DGX, NodeSize(4, 32, 1_200_000), NodeSize(1, 4, 8_000)], "--mincpus=16 --mem=500000M"),
        (4, "ntasks-per-node: 4", [DGX], "--cpus-per-task=28 --mem=1000000M"),
        (4, "nodes: 2, ntasks: 4", [DGX], "--cpus-per-task=28 --mem=500000M"),
        (2, "gpus-per-task: 1, ntasks: 2", [DGX], "--cpus-per-task=28 --mem=500000M"),
        (8, "mem: 100G", [DGX], "--exclusive"),
        (8, "mem: ''", [DGX], "--exclusive"),
        (8, "exclusive: false, mem-per-gpu: 1G", [DGX], "--mincpus=224"),
        (8, "exclusive: user", [DGX], "--mincpus=224 --mem=0"),
        (8, "oversubscribe: true, cpus-per-gpu: 4", [DGX], "--mem=0"),
        (2, "cpus-per-task: 8, mem-per-cpu: 1G", [DGX], ""),
        (8, "", [replace(DGX, memory=None)], "--exclusive"),
        (8, "", [replace(DGX, max_memory=900_000)], "--exclusive --mem=900000M"),
        (8, "", [replace(DGX, max_memory_per_cpu=1_000)], "--exclusive --mem=224000M"),
        (8, "", [replace(DGX, max_cpus=200)], "--mincpus=200 --mem=0"),
        (2, "", [replace(DGX, has_cpus_per_gpu=True, has_memory_per_gpu=True)], ""),
        (8, "", None, ""),
        (2, "ntasks-per-gpu: 1", [DGX], "--cpus-per-gpu=28 --mem=500000M"),
        (2, "ntasks-per-socket: 1", [DGX], "--mem=500000M"),
        (8, "cpus-per-task: 4", [DGX], "--mem=0"),
        (16, "cpus-per-gpu: 12", [DGX], "--mem=0"),
        (8, "cpus-per-task: ''", [DGX], "--exclusive --mem=0"),
        (8, "cpus-per-task: 4, ntasks-per-node: 8", [DGX], "--exclusive --mem=0"),
        (8, "cpus-per-task: 4", [replace(DGX, max_memory_per_cpu=1_000)], ""),
        (4, "ntasks-per-node: 4, hint: nomultithread", [DGX], "--cpus-per-task=14 --mem=1000000M"),
    ],
)
def test_what_is_added(load, gpus, slurm, sizes, added):
    plan = load(f"params: {{gpus: {gpus}}}\nslurm: {{{slurm}}}")
    options = plan.cpus_and_memory(plan.round[0].allocation, sizes)
    assert " ".join(as_argument(*each) for each in options.items()) == added


@pytest.mark.parametrize(
    ("options", "added", "unbinds"),
    [
        ({}, {"exclusive": "", "mem": "0"}, True),
        ({"ntasks": "1"}, {"cpus-per-task": "28"}, True),
        ({"ntasks": "1", "cpus-per-task": "4"}, {"exclusive": ""}, False),
        ({"exclusive": ""}, {"mem": "0"}, False),
    ],
)
def test_a_task_is_unbound_only_where_perfsweep_chose_the_cpus(options, added, unbinds):
    assert ("PERFSWEEP_UNBIND" in environment(options, added)) == unbinds


def test_plan_shows_the_options_as_far_as_it_knows_them(load):
    plan = load("matrix: {gpus: [2, 16]}\nslurm: {time: 9:30}", "slurm: {partition: gpu}")
    assert [
        (" ".join(each["options"]), each["share"]) for case in described(plan)["cases"] for each in case["sbatch"]
    ] == [
        ("--partition=gpu --nodes=1 --gres=gpu:2 --time=00:10:00", "1/4 of a node's CPUs and memory"),
        ("--partition=gpu --nodes=2 --gres=gpu:8 --time=00:10:00 --exclusive --mem=0", None),
    ]
    assert ["did not say how large" in " ".join(plan.warnings(None, sizes)) for sizes in ([], [DGX])] == [True, False]


@pytest.mark.parametrize(
    ("gpus", "slurm", "warns"),
    [
        (4, "cpus-per-task: 2", True),
        (4, "cpus-per-task: 2, ntasks-per-node: 4", False),
        (4, "cpus-per-task: 32", False),
        (8, "cpus-per-task: 2", True),
        (8, "cpus-per-task: 2, exclusive: true", False),
    ],
)
def test_plan_warns_when_several_gpus_would_get_the_cpus_of_one_task(load, gpus, slurm, warns):
    assert ("only one task" in " ".join(load(f"params: {{gpus: {gpus}}}\nslurm: {{{slurm}}}").warnings())) == warns


@pytest.mark.parametrize(
    ("script", "is_starved"),
    [
        ("srun --ntasks-per-node=8 train", True),
        ('srun -n "$GPUS" train', True),
        ("srun -n16 train", True),
        ("head=$(srun -N1 -n1 hostname); srun --ntasks=1 true; srun torchrun --nnodes=2 train", False),
    ],
)
def test_an_srun_of_several_tasks_needs_more_than_the_cpus_of_one(script, is_starved):
    assert starves_tasks(Allocation(1, 8, ()), {"cpus-per-task": "32"}, 8, script) == is_starved


NODES = """\
NodeName=a1 CPUEfctv=220 CPUTot=224 Gres=gpu:h100:8(S:0-1),shard:16 RealMemory=2000 MemSpecLimit=100 ThreadsPerCore=2 Partitions=gpu,all
NodeName=b1 CPUTot=64 Gres=gpu:a100:2,gpu:1g.10gb:2 RealMemory=500 ThreadsPerCore=1 Partitions=all
"""  # noqa: E501
PARTITIONS = """\
PartitionName=gpu Default=YES MaxCPUsPerNode=UNLIMITED JobDefaults=DefCpuPerGPU=12 MaxMemPerNode=UNLIMITED
PartitionName=all Default=NO MaxCPUsPerNode=60 JobDefaults=(null) DefMemPerNode=UNLIMITED MaxMemPerNode=400
"""


def test_the_nodes_sizes_are_read_with_their_partitions_limits():
    config = "SelectTypeParameters    = CR_CORE_MEMORY\nMaxMemPerCPU            = 8\nJobDefaults             = (null)"
    assert read_sizes(NODES, PARTITIONS, config, "") == [NodeSize(8, 220, 1_900, 2, None, None, 8, True)]
    assert read_sizes(NODES, PARTITIONS, "SelectTypeParameters    = CR_CORE", "all") == [
        NodeSize(8, 220, None, 2, 60, 400),
        NodeSize(4, 64, None, 1, 60, 400),
    ]


@given(st.integers(0, len(NODES)), st.text(max_size=5))
def test_a_damaged_reply_gives_sizes_that_can_be_used(at, noise):
    for size in read_sizes(NODES[:at] + noise + NODES[at + 1 :], PARTITIONS, "DefMemPerCPU = 1", "all"):
        assert min(size.cpus, size.threads_per_core, size.memory or 1) > 0
