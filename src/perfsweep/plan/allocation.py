"""What a trial asks Slurm for."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.values import Mistake, read_gpus

_GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")


@dataclass(frozen=True)
class Allocation:
    nodes: int
    #: The GPUs that are paid for: whole nodes when the job is exclusive.
    gpus: int
    #: The sbatch options that ask for it, besides the user's own.
    options: tuple[tuple[str, str], ...]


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
    users_own = "gpu" in options.get("gres", "") or any(name in options for name in _GPU_OPTIONS)
    if gpus and cluster.request_gpus and not users_own:
        ours["gres"] = ",".join(filter(None, [f"gpu:{per_node}", options.get("gres")]))
    whole = "exclusive" in options or (gpus and not cluster.request_gpus)
    paid = nodes * cluster.gpus_per_node if whole else max(gpus, _asked_for(options, nodes, cluster))
    return Allocation(nodes, paid, tuple(ours.items()))


def _asked_for(options: Mapping[str, str], nodes: int, cluster: Cluster) -> int:
    """The most GPUs that the user's own sbatch options can amount to."""
    if found := re.search(r"(\d+)$", options.get("gpus", ""), re.ASCII):
        return int(found[1])
    if found := re.search(r"(\d+)$", options.get("gpus-per-node", ""), re.ASCII):
        return int(found[1]) * nodes
    if found := re.search(r"\bgpu(?::[^:,]*[^\d:,][^:,]*)?(?::(\d+))?", options.get("gres", ""), re.ASCII):
        return int(found[1] or 1) * nodes
    if found := re.search(r"(\d+)$", options.get("gpus-per-task", ""), re.ASCII):
        return int(found[1]) * (count_tasks(options, nodes, 0) or nodes)
    return nodes * cluster.gpus_per_node if any(name in options for name in _GPU_OPTIONS) else 0


def count_tasks(options: Mapping[str, str], nodes: int, gpus: int) -> int | None:
    """How many tasks the user's own sbatch options ask for, if they say."""
    for name, times in (("ntasks", 1), ("ntasks-per-node", nodes), ("ntasks-per-gpu", gpus)):
        if found := re.fullmatch(r"\d{1,9}", options.get(name, ""), re.ASCII):
            return int(found[0]) * times or None
    return None
