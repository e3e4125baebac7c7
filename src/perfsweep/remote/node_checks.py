"""What a job makes sure of before its first trial: that no other job of ours is on its nodes, and that they work.

A job that finds otherwise leaves, and has `crowded` or `unhealthy` in its folder.
"""

import re
import shlex
from collections.abc import Sequence
from importlib import resources

from perfsweep.slurm.queue import on_cluster
from perfsweep.slurm.times import say_time
from perfsweep.store.tables import Job
from perfsweep.sweep.cluster import Cluster

CROWDED, UNHEALTHY = "crowded", "unhealthy"

_NEIGHBOURS, _CHECKS = (
    resources.files(__package__).joinpath(name).read_text() for name in ("neighbours.sh", "node_checks.sh")
)
# With KILL, timeout does not wait for a program that is stuck in the driver. Nor would it be waited for in a pipe.
_ON_A_NODE = """\
node=${{SLURMD_NODENAME:-$HOSTNAME}} began=$SECONDS
{{ timeout -s KILL {seconds} bash -e health-check.sh >"health-$node.log" 2>&1; }} 2>/dev/null
status=$?
((status != 137 || SECONDS - began < {seconds})) || status=late
echo "perfsweep-health $node $status $(grep . "health-$node.log" | tail -n 5 | tr '\\n\\r' '\\t\\t')"
"""
_ANSWER = re.compile(r"^perfsweep-health (\S+) (\d{1,3}|late) (.*)", re.MULTILINE | re.ASCII)
_MOST_CHARACTERS = 400


def shares_nodes(cluster: Cluster, job: Job) -> bool:
    """Whether it leaves GPUs on its nodes for another job."""
    return not (job.calls or job.borrowed) and 0 < job.gpus < job.node_count * cluster.gpus_per_node


def files(cluster: Cluster, job: Job) -> dict[str, str]:
    """By their paths in the job's folder."""
    return health_files(cluster) | ({"shares-nodes": ""} if shares_nodes(cluster, job) else {})


def health_files(cluster: Cluster) -> dict[str, str]:
    if not cluster.health_check:
        return {}
    return {"health.sh": _ON_A_NODE.format(seconds=cluster.health_check_time), "health-check.sh": cluster.health_check}


def bash(cluster: Cluster, job: Job) -> str:
    """Lines of the job's script, which end it unless its nodes are fit."""
    checks = []
    if shares_nodes(cluster, job):
        checks.append("has_its_nodes_alone")
    if cluster.health_check:
        checks.append(f"is_healthy {cluster.health_check_time}")
    return f"{_NEIGHBOURS}{_CHECKS}{' && '.join(checks)} || exit 1" if checks else ""


def show_taken(slurm_cluster: str) -> str:
    """The command that lists the nodes where a job that shares nodes would meet another."""
    flag = on_cluster(slurm_cluster)
    return f"""{_NEIGHBOURS}set -o pipefail
nodes=$(list_sharers{flag} | cut -d' ' -f3 | paste -sd,) || exit
[ -z "$nodes" ] || with_their_machines "$nodes"{flag}"""


def ask_for_room(options: Sequence[str]) -> str:
    """The command that fails unless Slurm has nodes for a job with these arguments of sbatch."""
    return f"sbatch --test-only {shlex.join(options)} --wrap=true"


def read_health(text: str, nodes: Sequence[str], seconds: int) -> dict[str, str]:
    """What is wrong with each node that failed. Where none answered, nothing is known of any."""
    answers = {node: (status, said) for node, status, said in _ANSWER.findall(text)}
    failed = {node: "gave no answer" for node in nodes if answers and node not in answers}
    for node, (status, said) in answers.items():
        if status != "0":
            how = f"was still running after {say_time(seconds)}" if status == "late" else f"exited with {status}"
            lines = "; ".join(filter(None, map(str.strip, said.split("\t"))))
            printable = re.sub(r"[\x00-\x1f\x7f-\x9f]", "", lines)[-_MOST_CHARACTERS:].rstrip(".")
            failed[node] = f"{how}: {printable}" if printable else how
    return failed
