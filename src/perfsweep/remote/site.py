"""Asks Slurm how the site is set up."""

from collections.abc import Mapping

from perfsweep.errors import ClusterError, Outage
from perfsweep.slurm import nodes, partitions, sbatch
from perfsweep.slurm.site import Partition, read_partition
from perfsweep.ssh.shell import Shell


def ask_partition(shell: Shell, options: Mapping[str, str]) -> Partition:
    """The one that a job with these sbatch options runs in."""
    cluster = options.get("clusters", "")
    asks = [partitions.show_config(cluster), partitions.show_partitions(cluster), nodes.show_nodes(cluster)]
    found, config, listed, shown = shell.run_each(["command -v sbatch squeue scancel", *asks])
    if len(found.stdout.split()) < 3:
        said = shell.chatter.strip()[-300:]
        raise ClusterError(
            "Slurm's commands are not on the login node's PATH. Add what makes them available to the cluster file, "
            "as in `setup: module load slurm`." + (f" The shell said: {said}" if said else "")
        )
    for reply in (config, listed, shown):
        if reply.status and sbatch.NO_ANSWER.search(reply.words):
            raise Outage(f"Slurm does not answer: {reply.words}")
    return read_partition(config.stdout, listed.stdout, shown.stdout, options.get("partition", ""))
