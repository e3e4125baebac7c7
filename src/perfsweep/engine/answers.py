"""Acts on what became of submitting a job, whether the answer came at once or a poll found it."""

import time

from perfsweep.engine.driver import Driver
from perfsweep.engine.lifecycle import Answer, Event, Unwritable
from perfsweep.engine.timers import Stopwatch
from perfsweep.errors import ClusterError
from perfsweep.slurm.sbatch import Accepted, QueueFull, Refused, one_line
from perfsweep.store.tables import Job, Phase, now
from perfsweep.wording import job_log


def keeps_refusing(driver: Driver, answer: Answer | None) -> bool:
    if not isinstance(answer, QueueFull) or answer.certain:
        return False
    if driver.run.jobs_in(Phase.QUEUED):
        driver.timers.refusals.reset()
    return driver.timers.refusals.read() >= driver.plan.cluster.outage_wait


def act_on(driver: Driver, job: Job, answer: Answer | None, event: Event) -> None:
    """The job has already been moved by the event."""
    timers = driver.timers
    match answer:
        case Accepted(job_id, cluster):
            job.slurm_id, job.slurm_cluster, job.sent_at = job.slurm_id or job_id, cluster or job.slurm_cluster, now()
            for each in (timers.full_disk, timers.full_queue, timers.refusals):
                each.reset()
            job_log.info("Submitted job %s: %s", job.slurm_id, job)
        case QueueFull(words) if event == Event.QUEUE_FULL:
            driver.warn_once(f"Slurm takes no more jobs for now, so the rest wait: {one_line(words)}")
            driver.kind.make_way(job)
            _hold_back(driver, timers.full_queue)
        # The policy withdraws a planned job that has a reason for it, and those like it.
        case QueueFull(words):
            job.withdrawn = f"Slurm kept refusing it: {one_line(words)}"
        case Refused(words):
            job.withdrawn = words
        case Unwritable(words):
            _wait_for_disk(driver, words.splitlines()[0])


def _wait_for_disk(driver: Driver, words: str) -> None:
    cluster, full = driver.plan.cluster, driver.timers.full_disk
    _hold_back(driver, full)
    message = f"Cannot write to {cluster.workdir} on the cluster ({words.rpartition(': ')[2]})."
    waited_enough = full.read() >= cluster.outage_wait and not driver.run.jobs_in(Phase.QUEUED)
    if waited_enough or not any(each.slurm_id for each in driver.run.jobs):
        driver.save()
        raise ClusterError(f"{message} Free some space, or give the cluster file a `workdir` that you can write to.")
    driver.warn_once(f"{message} New jobs wait until there is space.")


def _hold_back(driver: Driver, trouble: Stopwatch) -> None:
    poll = driver.plan.cluster.poll_seconds
    driver.timers.submit_after = time.monotonic() + min(max(poll, trouble.read() / 2), 4 * poll)
