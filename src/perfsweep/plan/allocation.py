"""What a trial asks Slurm for."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from perfsweep.slurm.nodes import NodeSize
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.values import Mistake, read_gpus

#: In --gres or --tres-per-task: `gpu`, perhaps a type, and perhaps a count.
_GPU_ENTRY = re.compile(r"(?:^|,)(?:gres[:/])?gpu(?::[^:,=]+)??(?:[:=](\d{1,6}))?(?=,|$)", re.ASCII)


@dataclass(frozen=True)
class Allocation:
    nodes: int
    #: The GPUs that are paid for: whole nodes when the job is exclusive.
    gpus: int
    #: The sbatch options that ask for it, besides the user's own.
    options: tuple[tuple[str, str], ...]
    #: The options of the script's header that the sweep's `gpus` has changed.
    resized: tuple[tuple[str, str], ...] = ()

    def paid_for(
        self, options: Mapping[str, str], cluster: Cluster, sizes: Sequence[NodeSize], *, comes_whole: bool
    ) -> int:
        """The most GPUs that a job with these options holds, by what Slurm says that the nodes have.

        `comes_whole` is for a partition or a launcher that never shares a node.
        """
        is_whole = comes_whole or "exclusive" in options or "gpus-per-socket" in options or not cluster.request_gpus
        largest = max((size.gpus for size in sizes), default=0) or (cluster.gpus_per_node if self.gpus else 0)
        return max(self.gpus, self.nodes * largest) if is_whole else self.gpus


def allocate(params: Mapping[str, str], options: Mapping[str, str], cluster: Cluster) -> Allocation:
    gpus = read_gpus(params.get("gpus", "0"))
    nodes = int(options.get("nodes") or max(1, math.ceil(gpus / cluster.gpus_per_node)))
    per_node, left_over = divmod(gpus, nodes)
    if "nodes" in options and (left_over or per_node > cluster.gpus_per_node):
        raise Mistake(
            f"{gpus} GPUs do not spread evenly over {nodes} nodes of {cluster.gpus_per_node}. Remove `nodes`: "
            "`gpus` sets it",
            "slurm", "nodes",
        )  # fmt: skip
    if "nodes" not in options and nodes > 1 and gpus % cluster.gpus_per_node:
        raise Mistake(
            f"{gpus} GPUs are not whole nodes of {cluster.gpus_per_node}. Use a multiple of {cluster.gpus_per_node}, "
            "or correct the cluster's `gpus_per_node`",
            "gpus",
        )
    ours = {"nodes": str(nodes)}
    if gpus and cluster.request_gpus and not asked_for(options, nodes, cluster):
        ours["gres"] = ",".join(filter(None, [f"gpu:{per_node}", options.get("gres")]))
    whole = "exclusive" in options or (gpus and not cluster.request_gpus)
    paid = nodes * cluster.gpus_per_node if whole else max(gpus, asked_for(options, nodes, cluster))
    return Allocation(nodes, paid, tuple(ours.items()))


def asked_for(options: Mapping[str, str], nodes: int, cluster: Cluster) -> int:
    """The most GPUs that the user's own sbatch options can amount to."""
    if "gpus" in options:
        return _count(options["gpus"])
    if "gpus-per-node" in options:
        return _count(options["gpus-per-node"]) * nodes
    if per_node := _count_entries(options.get("gres", "")):
        return per_node * nodes
    if per_task := _count(options.get("gpus-per-task", "0")) or _count_entries(options.get("tres-per-task", "")):
        return per_task * (count_tasks(options, nodes, 0) or nodes)
    if options.get("ntasks-per-gpu", "").isdecimal() and (tasks := count_tasks(options, nodes, 0)):
        return math.ceil(tasks / max(1, int(options["ntasks-per-gpu"])))
    return nodes * cluster.gpus_per_node if "gpus-per-socket" in options else 0


def _count(value: str) -> int:
    """Of `4`, `a100:4`, `a100` or several of those."""
    counts = (each.rpartition(":")[2] for each in value.split(","))
    return sum(int(each) if re.fullmatch(r"\d{1,6}", each, re.ASCII) else 1 for each in counts)


def _count_entries(value: str) -> int:
    return sum(int(count or 1) for count in _GPU_ENTRY.findall(value))


def count_tasks(options: Mapping[str, str], nodes: int, gpus: int) -> int | None:
    """How many tasks the user's own sbatch options ask for, if they say."""
    for name, times in (("ntasks", 1), ("ntasks-per-node", nodes), ("ntasks-per-gpu", gpus)):
        if found := re.fullmatch(r"\d{1,9}", options.get(name, ""), re.ASCII):
            return int(found[0]) * times or None
    return None
