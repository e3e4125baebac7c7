"""`show --watch`: follows a run that another process drives."""

import time
from contextlib import ExitStack, suppress

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from perfsweep.admin.watching import TrialWatcher
from perfsweep.cli.output import err
from perfsweep.judge.of_run import results_of
from perfsweep.report import phrases, progress, terminal
from perfsweep.report.document import Block, Paragraph, Title
from perfsweep.store.database import Store
from perfsweep.store.lease import is_driven
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import Run, now

#: The logs are read once a poll, within these seconds.
_OFTENEST, _SELDOMEST = 1, 10
#: A run is stored a moment before its process takes it up.
_STARTING_SECONDS = 30
_MOST_JOBS = 25


def follow(store: Store, run: Run) -> None:
    """Until nothing drives it, or Ctrl-C. In a terminal the view redraws; elsewhere it is printed when it changes."""
    pause = min(max(stored_plan(run.parts[0]).cluster.poll_seconds, _OFTENEST), _SELDOMEST)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        watcher, before = TrialWatcher(run, stack), None
        live = (
            stack.enter_context(Live(console=err, transient=True, redirect_stdout=False)) if err.is_terminal else None
        )
        while _goes_on(run):
            far = watcher.progress(run)
            jobs = [(job.token, job.phase, job.slurm_state, job.reason) for part in run.parts for job in part.jobs]
            if live:
                live.update(_view(run, far))
            elif (jobs, far) != before:
                err.print(Group(_view(run, far), Text()), width=200)
            before = jobs, far
            time.sleep(pause)
            run = store.find(run.id)


def _goes_on(run: Run) -> bool:
    is_new = not (run.lease_epoch or run.finished_at or run.cancelled_at)
    return is_driven(run) or (is_new and (now() - run.created_at).total_seconds() < _STARTING_SECONDS)


def _view(run: Run, far: dict[str, str]) -> RenderableType:
    blocks: list[Block] = [
        Title(f"{run.name} on {run.cluster_name}, run {run.id}. {progress.tally(run)}"),
        progress.sheet(run, far, _MOST_JOBS),
    ]
    if any(job.ended_at for part in run.parts for job in part.jobs):
        blocks += [Paragraph(f"So far: {each}") for each in phrases.opening(results_of(run), most=8)]
    return terminal.render(blocks)
