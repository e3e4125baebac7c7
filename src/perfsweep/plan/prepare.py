"""How often `workload.prepare` runs, and what it asks Slurm for when it is a job."""

from collections.abc import Mapping
from dataclasses import dataclass

from perfsweep.plan.allocation import Allocation, allocate
from perfsweep.slurm.options import in_force
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.values import read_time_limit
from perfsweep.sweep.workload import Prepare


@dataclass(frozen=True)
class PrepareShape:
    options: dict[str, str]
    allocation: Allocation
    seconds: int


def shape_of(prepare: Prepare | None, cluster: Cluster) -> PrepareShape | None:
    """None unless it is a job."""
    if not prepare or prepare.where != "job":
        return None
    options = in_force({"nodes": "1"} | cluster.slurm | prepare.slurm)
    return PrepareShape(options, allocate({}, options, cluster), read_time_limit(options.get("time", "60")))


def inputs_of(prepare: Prepare | None, params: Mapping[str, str]) -> dict[str, str]:
    """The script runs once for each combination of the parameters that it names."""
    return {name: params[name] for name in sorted(params) if prepare and name.upper() in prepare.reads}
