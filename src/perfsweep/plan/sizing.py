"""The allocation that a script's header asks for, and what the sweep's `gpus` makes of it."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

from perfsweep.plan.allocation import Allocation, allocate, asked_for, count_tasks
from perfsweep.slurm.queue import read_nodes
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.values import Mistake


class HeaderSize:
    def __init__(self, options: Mapping[str, str], of_the_sweep: Mapping[str, str], cluster: Cluster) -> None:
        """`options` are all that are in force. Those `of_the_sweep` are never resized."""
        self._options, self._fixed, self._cluster = options, of_the_sweep.keys(), cluster
        self.nodes = self._count_nodes()
        self.gpus = asked_for(options, self.nodes, cluster)
        if not (self.gpus or cluster.request_gpus) and "nodes" in options:
            self.gpus = self.nodes * cluster.gpus_per_node

    def allocate(self, gpus: int) -> Allocation:
        if not self.gpus and gpus:
            return allocate({"gpus": str(gpus)}, self._options, self._cluster)
        return self._as_written() if gpus == self.gpus else self._resized(gpus)

    def _count_nodes(self) -> int:
        """Where the header names no nodes, the fewest that have room."""
        options = self._options
        if "nodes" in options:
            return int(options["nodes"])
        tasks, per_node = (count_tasks({name: options.get(name, "")}, 1, 0) for name in ("ntasks", "ntasks-per-node"))
        needs = [1, len(read_nodes(options.get("nodelist", "")))]
        if tasks and per_node:
            needs.append(math.ceil(tasks / per_node))
        if (gpus := asked_for(options, 1, self._cluster)) == asked_for(options, 2, self._cluster):
            needs.append(math.ceil(gpus / self._cluster.gpus_per_node))
        return max(needs)

    def _as_written(self) -> Allocation:
        cluster = self._cluster
        if self.gpus > self.nodes * cluster.gpus_per_node:
            raise Mistake(
                f"its header asks for {self.gpus} GPUs on {self.nodes} nodes of {cluster.gpus_per_node}. "
                "Correct that, or the cluster's `gpus_per_node`",
                "workload",
            )
        allocation = allocate({}, {**self._options, "nodes": str(self.nodes)}, cluster)
        if self.gpus and not cluster.request_gpus:
            return replace(allocation, gpus=self.nodes * cluster.gpus_per_node)
        # Only Slurm knows how many nodes these tasks need, and they hold no GPU.
        if "ntasks" in self._options and "nodes" not in self._options and not allocation.gpus:
            return replace(allocation, options=())
        return allocation

    def _resized(self, gpus: int) -> Allocation:
        """Tasks that went with the GPUs, or with the nodes, still do."""
        options = self._options
        if not gpus:
            raise Mistake(f"the script's header asks for {self.gpus} GPUs. Remove that line, or this", "gpus")
        full = self.gpus // self.nodes if self.nodes > 1 else self._cluster.gpus_per_node
        nodes = self.nodes if "nodes" in self._fixed else math.ceil(gpus / max(1, full))
        if gpus % nodes or (nodes > 1 and "nodes" not in self._fixed and gpus != nodes * full):
            raise Mistake(f"{gpus} GPUs are not whole nodes of {full}. Use a multiple of {full}", "gpus")
        new = {"nodes": str(nodes)}
        for name, count in (("gpus", gpus), ("gpus-per-node", gpus // nodes)):
            if name in options:
                new[name] = re.sub(r"\d+$", str(count), options[name])
        if "gres" in options:
            new["gres"] = re.sub(r"\b(gpu(?::[^:,]+)??)(?::\d+)?(?=,|$)", rf"\1:{gpus // nodes}", options["gres"])
        if tasks := count_tasks(options, self.nodes, 0):
            is_one_a_node = tasks == self.nodes and self.gpus > tasks and "gpus-per-task" not in options
            tasks = nodes if is_one_a_node else max(1, tasks * gpus // self.gpus)
            counts = {"ntasks": tasks, "ntasks-per-node": math.ceil(tasks / nodes)}
            new |= {name: str(count) for name, count in counts.items() if name in options}
        new = {name: value for name, value in new.items() if name not in self._fixed}
        if asked_for({**options, **new}, nodes, self._cluster) not in (0, gpus):
            raise Mistake(
                f"the script's header asks for {self.gpus} GPUs, in a way that cannot be made {gpus}. "
                "Ask with --gpus-per-node there",
                "gpus",
            )
        allocation = allocate({"gpus": str(gpus)}, {**options, **new}, self._cluster)
        return replace(allocation, resized=tuple(new.items()))
