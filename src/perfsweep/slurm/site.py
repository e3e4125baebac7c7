"""All that perfsweep asks Slurm about the partition that jobs will run in."""

from dataclasses import dataclass, field

from perfsweep.slurm.nodes import NodeSize, read_sizes
from perfsweep.slurm.partitions import Charges, Limits, read_charges, read_partitions, widest


@dataclass(frozen=True)
class Partition:
    """The defaults are for one that Slurm was not asked about. It is stored: add only fields that have a default."""

    limits: Limits = field(default_factory=Limits)
    charges: Charges = field(default_factory=Charges)
    #: With None, a job asks for no share of a node's CPUs and memory.
    node_sizes: list[NodeSize] | None = None


def read_partition(config: str, partitions: str, nodes: str, wanted: str) -> Partition:
    """From the replies of `show_config`, `show_partitions` and `show_nodes`. `wanted` is as in --partition."""
    limits = widest(read_partitions(partitions), wanted)
    return Partition(limits, read_charges(config, partitions, wanted), read_sizes(nodes, partitions, config, wanted))
