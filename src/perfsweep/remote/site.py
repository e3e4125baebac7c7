"""Asks Slurm how the site is set up."""

from perfsweep.errors import ClusterError, Outage
from perfsweep.slurm import nodes, partitions, sbatch
from perfsweep.ssh.shell import Shell


def ask_slurm(shell: Shell, cluster: str) -> tuple[str, str, str]:
    """Its config, its partitions, and a node of each kind. `cluster` is as in --clusters."""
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
    return config.stdout, listed.stdout, shown.stdout
