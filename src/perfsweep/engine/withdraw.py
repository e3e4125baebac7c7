"""Gives up jobs that have not started. Sealing the folder settles the race with Slurm starting one."""

from collections.abc import Sequence
from functools import partial

from perfsweep.engine.driver import Driver
from perfsweep.engine.holding import note_takers, release
from perfsweep.engine.lifecycle import Event, after_seal, move
from perfsweep.engine.withdrawals import Withdrawal, could_ask_for_less, for_a_pause
from perfsweep.errors import Outage
from perfsweep.outcomes import Failure, Status
from perfsweep.remote import folders
from perfsweep.remote.folders import Marks
from perfsweep.remote.queue import cancel_rows, list_queue
from perfsweep.store.tables import IN_FLIGHT, OPEN, Job, Phase


def withdraw(driver: Driver, withdrawals: Sequence[Withdrawal]) -> int:
    """Returns how many will now never run; the others had started. The next poll finds their rows, as strays."""
    count = 0
    for each in withdrawals:
        if each.drops:
            # Should the mark not be written, those trials only run and fail.
            driver.patiently(partial(driver.shell.run_each, [folders.drop(driver.cluster_folder, *each.drops)]))
        tokens = set(each.tokens)
        jobs = [job for job in driver.run.jobs_in(Phase.PLANNED, *IN_FLIGHT) if job.token in tokens]
        marks = driver.patiently(partial(_seal, driver, [job for job in jobs if job.is_on_cluster], each))
        note_takers(driver, jobs, marks)
        jobs = [job for job in jobs if job.phase != Phase.COLLECTED]
        gone = [job for job in jobs if _withdraw(driver, job, marks.get(job.token, Marks()), each)]
        if gone and each.message:
            (driver.note if each.ends_run else driver.warn_once)(each.message)
        count += len(gone)
        driver.save()
    return count


def pause(driver: Driver) -> int:
    """Takes the jobs that have not started out of the queue, and returns how many. A resume sends them again."""
    withdrawal = for_a_pause(driver.run)
    count = withdraw(driver, [withdrawal])
    release(driver, [job for job in driver.run.jobs_in(*IN_FLIGHT) if job.fit])
    gone = {*withdrawal.tokens} - {job.token for job in driver.run.jobs_in(*OPEN)}
    _, queued = list_queue(driver.shell, driver.run)
    cancel_rows(driver.shell, driver.run, [(token, row) for token in gone for row in queued.get(token, [])])
    return count


def _seal(driver: Driver, jobs: Sequence[Job], withdrawal: Withdrawal) -> dict[str, Marks]:
    """A folder that could not be sealed, on a full disk, cannot be claimed by its job either."""
    if not jobs:
        return {}
    sealing = folders.seal(driver.cluster_folder, jobs, "withdrawn" if withdrawal.why else "cancelled")
    _, shown = driver.shell.run_each([sealing, folders.show_marks(driver.cluster_folder, jobs)])
    if shown.status:
        raise Outage(f"The work folder cannot be read: {shown.words}")
    return folders.read_marks(shown.stdout, jobs)


def _withdraw(driver: Driver, job: Job, marks: Marks, withdrawal: Withdrawal) -> bool:
    # One that has run a block has started, even if its folder has since been deleted.
    has_started = driver.kind.has_started(job, marks) or any(block.fetched or block.place for block in job.blocks)
    if event := after_seal(job.phase, has_started=has_started):
        move(job, event)
    if event == Event.FOUND:
        job.slurm_id, job.withdrawn = marks.claimant, None
    elif event == Event.WITHDRAWN:
        job.withdrawn = why = withdrawal.why
        job.refused = job.refused or withdrawal.refused
        for block in job.blocks:
            if withdrawal.refused:
                block.reopened = could_ask_for_less(job)
            elif withdrawal.postpones:
                block.reopened = True
        for trial in job.trials:
            trial.status, trial.failure = (Status.SKIPPED, None) if why else (Status.CANCELLED, Failure.CANCELLED)
            trial.detail = why or "cancelled before it started"
    return event == Event.WITHDRAWN
