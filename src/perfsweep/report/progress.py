"""Where a run's blocks and jobs are now."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from perfsweep.outcomes import Failure, Status
from perfsweep.report.document import Cell, Sheet
from perfsweep.slurm.queue import WAITING, fold_nodes
from perfsweep.slurm.times import say_time
from perfsweep.store.tables import IN_FLIGHT, Job, Phase, Run, Trial, now

_STAGES = ("to send", "pending", "running", "done", "cancelled")


def blocks_by_stage(run: Run) -> Counter[str]:
    """A block counts once, by its last attempt. Where that has several jobs, it is as far as the slowest."""
    attempts: dict[tuple[str, int, int], dict[str, Trial]] = defaultdict(dict)
    for part in run.parts:
        for trial in sorted(part.trials, key=lambda each: each.block.attempt):
            attempts[part.id, trial.block.case_number, trial.block.number][trial.variant] = trial
    stages = ({*map(_stage_of_trial, trials.values())} for trials in attempts.values())
    order = "running", "pending", "to send", "cancelled", "done"
    return Counter(next(stage for stage in order if stage in each) for each in stages if each != {None})


def tally(run: Run) -> str:
    counts = blocks_by_stage(run)
    parts = [f"{counts[stage]} {stage}" for stage in _STAGES if counts[stage]]
    return f"Blocks: {', '.join(parts)}" if parts else f"Connecting to {run.cluster_name}"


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


def _stage_of_trial(trial: Trial) -> str | None:
    """None for one that was given up."""
    block = trial.block
    if not block.is_collected:
        return _stage(block.job)
    if trial.status in (Status.CANCELLED, Status.SKIPPED) and block.reopened:
        return "to send"
    if trial.failure == Failure.CANCELLED:
        return "cancelled"
    return None if trial.status == Status.SKIPPED else "done"
