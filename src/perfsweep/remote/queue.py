"""A run's jobs in Slurm's queue, known by their tokens and never by an id alone: ids are reused."""

import time
from collections import defaultdict
from collections.abc import Sequence

from perfsweep.errors import Outage
from perfsweep.slurm import queue
from perfsweep.slurm.queue import Row
from perfsweep.slurm.sbatch import NO_ANSWER
from perfsweep.ssh.shell import Reply, Shell
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import Job, Run, now

_IDS_AT_ONCE = 200

#: Each token's rows: more than one when a job has a twin.
Rows = dict[str, list[Row]]


def clusters_of(run: Run) -> list[str]:
    """Slurm's names for the clusters that have jobs of the run. Nearly always just "", the login node's own."""
    if not run.jobs:
        prepare = stored_plan(run).prepare_job
        return [prepare.options.get("clusters", "") if prepare else ""]
    return sorted({job.slurm_cluster for job in run.jobs if job.slurm_id} or {job.slurm_cluster for job in run.jobs})


def list_queue(shell: Shell, run: Run, first: Sequence[str] = ()) -> tuple[list[Reply], Rows]:
    """One squeue for all jobs, after the commands in `first` and in the same round trip."""
    borrowed = sorted({job.slurm_cluster for job in run.jobs if job.borrowed})
    replies = shell.run_each([*first, *map(queue.squeue, clusters_of(run)), *map(queue.squeue_steps, borrowed)])
    rows: Rows = defaultdict(list)
    for reply in replies[len(first) :]:
        if reply.status or (not reply.stdout.strip() and NO_ANSWER.search(reply.stderr)):
            raise Outage(f"Slurm does not answer: {reply.words.splitlines()[-1]}")
        _sort(run, reply.stdout, rows)
    return replies[: len(first)], rows


def ask_accounting(shell: Shell, run: Run, jobs: Sequence[Job]) -> tuple[Rows, Reply | None]:
    """The rows of jobs that are not in the queue, and sacct's reply if it failed."""
    age = (now() - run.created_at).total_seconds()
    commands = []
    for cluster in sorted({job.slurm_cluster for job in jobs}):
        ids = [job.slurm_id for job in jobs if job.slurm_cluster == cluster and job.slurm_id]
        names = [job.name for job in jobs if job.slurm_cluster == cluster and not job.slurm_id]
        commands += [queue.sacct(ids=chunk, age=age, cluster=cluster) for chunk in _chunks(ids)]
        commands += [queue.sacct(names=chunk, age=age, cluster=cluster) for chunk in _chunks(names)]
    rows: Rows = defaultdict(list)
    try:
        replies = shell.run_each(commands, until_failure=True)
    except Outage as outage:
        # A slurmdbd that hangs must not keep the jobs that left records of their own from being collected.
        return rows, Reply(1, "", str(outage))
    for reply in replies:
        _sort(run, reply.stdout, rows)
    return rows, next((each for each in replies if queue.has_failed(each.status, each.stdout, each.stderr)), None)


def cancel_rows(shell: Shell, run: Run, rows: Sequence[tuple[str, Row]]) -> None:
    """Each row with its token. Whether it worked shows in the next listing."""
    cluster_of = {job.token: job.slurm_cluster for job in run.jobs}
    ids, of_steps = defaultdict(list), []
    for token, row in rows:
        if row.step:
            of_steps.append(queue.scancel_step(row.step, cluster_of.get(token, "")))
        elif row.state != "COMPLETING":
            ids[cluster_of[token] if token in cluster_of else clusters_of(run)[0]].append(row.job_id)
    shell.run_each([*of_steps, *(queue.scancel(chunk, cluster) for cluster in ids for chunk in _chunks(ids[cluster]))])


def clear_queue(shell: Shell, run: Run, seconds: float = 90) -> tuple[list[str], list[str]]:
    """Cancel every job that bears the run's tokens, and wait. Returns the ids found, and those still there."""
    deadline, pause = time.monotonic() + seconds, 0.2
    found: dict[str, None] = {}
    while True:
        live = [(token, row) for token, rows in list_queue(shell, run)[1].items() for row in rows if not row.final]
        found |= dict.fromkeys(row.step or row.job_id for _, row in live)
        if not live or time.monotonic() > deadline:
            return list(found), [row.step or row.job_id for _, row in live]
        cancel_rows(shell, run, live)
        time.sleep(pause)
        pause = min(2 * pause, 5)


def _sort(run: Run, text: str, into: Rows) -> None:
    for row in (*queue.read_rows(text), *queue.read_steps(text)):
        if (token := row.name.rpartition(".")[2]).startswith(f"{run.nonce}-"):
            into[token].append(row)


def _chunks(items: list[str]) -> list[list[str]]:
    return [items[start : start + _IDS_AT_ONCE] for start in range(0, len(items), _IDS_AT_ONCE)]
