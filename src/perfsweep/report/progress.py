"""Where a run's jobs are now."""

from collections import Counter
from collections.abc import Mapping

from perfsweep.report.document import Cell, Sheet
from perfsweep.slurm.queue import WAITING, fold_nodes
from perfsweep.slurm.times import say_time
from perfsweep.store.tables import IN_FLIGHT, Job, Phase, Run, now


def tally(run: Run) -> str:
    counts = Counter(_stage(job) for part in run.parts for job in part.jobs if not job.withdrawn)
    parts = [f"{counts[stage]} {stage}" for stage in ("to send", "pending", "running", "done") if counts[stage]]
    return f"Jobs: {', '.join(parts)}" if parts else f"Connecting to {run.cluster_name}"


def sheet(run: Run, progress: Mapping[str, str] = {}, most: int | None = None) -> Sheet:
    """The jobs that Slurm has, the running ones first. `progress` says how far each is, by its token."""
    made = Sheet(["cluster", "job", "what", "state", "for", "progress"], ["for"], named=["job"])
    jobs = [(part.cluster_name, job) for part in run.parts for job in part.jobs_in(*IN_FLIGHT)]
    for cluster, job in sorted(jobs, key=lambda pair: _stage(pair[1]) != "running")[:most]:
        running = _stage(job) == "running"
        state = (job.slurm_state or "sent").lower()
        if running and job.nodes:
            state += f" on {fold_nodes(job.nodes)}"
        elif job.reason:
            state += f" ({job.reason})"
        since = job.started_at if running else job.sent_at
        age = say_time(max(0, (now() - since).total_seconds())) if since else ""
        which, far = map(Cell, (cluster, job.slurm_id or "", str(job))), Cell(progress.get(job.token, ""))
        made.rows.append([*which, Cell(state, "running" if running else "warning"), Cell(age), far])
    if len(made.rows) < len(jobs):
        made.caption = f"... and {len(jobs) - len(made.rows)} more"
    made = made.without_empty("progress")
    return made if run.is_parent else made.without("cluster")


def _stage(job: Job) -> str:
    if job.phase in IN_FLIGHT:
        return "pending" if job.slurm_state in (None, *WAITING) else "running"
    return "to send" if job.phase == Phase.PLANNED else "done"
