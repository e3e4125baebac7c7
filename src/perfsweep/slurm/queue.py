"""Where jobs are: squeue for those that the controller remembers, sacct for the rest.

Every column is named and times are asked for as epoch seconds, so neither a site's defaults nor its time zone matter.
"""

import math
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field

from ClusterShell.NodeSet import NodeSet, NodeSetException

#: A job in any other state, known to us or not, may still run.
FINAL = frozenset(
    {
        "BOOT_FAIL",
        "CANCELLED",
        "COMPLETED",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "TIMEOUT",
    }
)
WAITING = frozenset({"PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED"})
#: The reason of a job that Slurm itself cancelled, as it does when slurmctld has lost its state.
BY_NOBODY = "by nobody"

_MOST_NODES = 100_000
_ROW = re.compile(r"(\d{1,10})\|([A-Z_]+)\+?(?: (by \d+))?\|([^|]*)\|([^|]*)\|([^|]*)\|([^|]*)(?:\|(.*))?", re.ASCII)


@dataclass(frozen=True)
class Row:
    job_id: str
    name: str
    state: str
    reason: str = ""
    nodes: tuple[str, ...] = ()
    started: int | None = None
    ended: int | None = None
    #: When its time limit will end a job that is running.
    ends_by: int | None = field(default=None, compare=False)
    #: Its whole id, as in 812.3, when it is only a step of that job.
    step: str = ""

    @property
    def final(self) -> bool:
        return self.state in FINAL


def squeue(cluster: str = "") -> str:
    # All the user's jobs, filtered by the caller: with --jobs, squeue fails for one purged id but not for two.
    # --states=all shows ended jobs for as long as scontrol would, and --all those in hidden partitions.
    return (
        f'SLURM_TIME_FORMAT=%s squeue{on_cluster(cluster)} --noheader --all --states=all --user="$(id -u)"'
        " --format='%A|%T|%S|%e|%N|%j|%r'"
    )


def squeue_steps(cluster: str = "") -> str:
    return f'SLURM_TIME_FORMAT=%s squeue{on_cluster(cluster)} --noheader --all --steps --user="$(id -u)" -o "%i|%S|%j"'


def read_steps(text: str) -> list[Row]:
    found = re.findall(r"(?m)^((\d{1,10})\.\d{1,10})\|([^|\n]*)\|(.*)$", text, re.ASCII)
    return [Row(job_id, name, "RUNNING", started=_epoch(start), step=step) for step, job_id, start, name in found]


def sacct(*, ids: Iterable[str] = (), names: Iterable[str] = (), age: float, cluster: str = "") -> str:
    """Jobs submitted at most `age` seconds ago, by id or else by name."""
    chosen = f"--jobs={','.join(ids)}" if ids else f"--name={','.join(names)}"
    # sacct's own window opens at midnight, and old versions know no "now-1day". The cluster's clock gives
    # the start, with two hours to spare for a change of summer time. Without --duplicates, a job is hidden by a later
    # one that got its id, as happens when slurmctld has lost its state.
    start = f"\"$(date -d '{round(age) + 7_200} seconds ago' +%Y-%m-%dT%H:%M:%S)\""
    return (
        f"SLURM_TIME_FORMAT=%s sacct{on_cluster(cluster)} --noheader --parsable2 --allocations --duplicates"
        f" {shlex.quote(chosen)} --starttime={start} --format=JobIDRaw,State,Start,End,NodeList,JobName"
    )


def scancel(ids: Iterable[str], cluster: str = "") -> str:
    return f"scancel{on_cluster(cluster)} --quiet {shlex.join(ids)}"


def scancel_step(step: str, cluster: str = "") -> str:
    """Without a signal, scancel would use KILL, and the step could not end the steps that it has started."""
    return f"scancel{on_cluster(cluster)} --quiet --signal=TERM {shlex.quote(step)}"


def scancel_named(name: str, cluster: str = "") -> str:
    return f'scancel{on_cluster(cluster)} --user="$(id -u)" {shlex.quote(f"--name={name}")}'


def set_time_min(job_id: str, seconds: int, cluster: str = "") -> str:
    return f"scontrol{on_cluster(cluster)} update JobId={int(job_id)} TimeMin={math.ceil(seconds / 60)}"


def on_cluster(cluster: str) -> str:
    return f" {shlex.quote(f'--clusters={cluster}')}" if cluster else ""


def read_rows(text: str) -> list[Row]:
    """The rows of either command. A heading, or the rest of a name with a line break, is passed over."""
    rows = []
    for line in text.splitlines():
        if found := _ROW.fullmatch(line.strip()):
            job_id, state, by_whom, start, end, nodes, name, reason = found.groups("")
            # For a job that waits or runs, Slurm puts its forecasts in these columns.
            names = () if state in WAITING else read_nodes(nodes)
            started = _epoch(start) if names else None
            ended = _epoch(end) if state in FINAL else None
            # Only squeue's rows have a reason, and only sacct says who cancelled a job, unless it cuts that to "+".
            is_unexplained = found[8] is None and line.split("|")[1] == "CANCELLED"
            reason = by_whom or (BY_NOBODY if is_unexplained else reason.removeprefix("None"))
            rows.append(Row(job_id, name, state, reason, names, started, ended, _epoch(end)))
    return rows


def has_failed(status: int, stdout: str, stderr: str) -> bool:
    """Of sacct, which may print only an error and still exit with 0."""
    return bool(status) or (not read_rows(stdout) and bool(re.search(r"(?i)\b(?:error|fatal):", stdout + stderr)))


def accounting_is_off(status: int, stderr: str) -> bool:
    return "accounting storage is disabled" in stderr or status == 127


def read_nodes(text: str) -> tuple[str, ...]:
    if not re.fullmatch(r"[\w.,\[\]-]+", text, re.ASCII) or re.search(r"-\d{7,}[,\]]", text):
        return ()
    try:
        nodes = NodeSet(text)
    except (NodeSetException, ValueError):
        return ()
    return tuple(nodes) if len(nodes) <= _MOST_NODES else ()


def fold_nodes(nodes: Iterable[str]) -> str:
    return str(NodeSet.fromlist(list(nodes)))


def _epoch(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[1-9]\d{8,10}", text, re.ASCII) else None
