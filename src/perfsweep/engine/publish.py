"""Closes a run: clears the queue of it, and adds it to the history."""

import logging
from dataclasses import asdict

from perfsweep.engine.driver import Driver
from perfsweep.errors import ClusterError
from perfsweep.history.points import record
from perfsweep.judge import profiles
from perfsweep.judge.of_run import results_of
from perfsweep.judge.overview import overview_of
from perfsweep.remote.once import wind_down
from perfsweep.remote.queue import clear_queue
from perfsweep.store.tables import now

log = logging.getLogger(__name__)


def publish(driver: Driver) -> None:
    run = driver.run
    if driver.shell.reached:
        # Twins and withdrawn jobs would leave at once if they started, but they would wait for nodes first.
        try:
            driver.patiently(lambda: wind_down(driver.shell, driver.cluster_folder))
            _, left = driver.patiently(lambda: clear_queue(driver.shell, run))
        except ClusterError as error:
            log.warning("Could not check that the queue is clear of this run: %s", error)
        else:
            if left:
                log.warning("Slurm is still ending job %s", ", ".join(left))
    # Update the history only if the number of jobs, `recorded` or the cancel has changed since the last time.
    state = [len(run.jobs), run.recorded, bool(run.cancelled_at)]
    # An extension's blocks ran on another day, and leave the history as it was.
    if run.profile_of:
        run.news = profiles.news_of(driver.plan, run)
    elif (run.news or {}).get("as_of") != state and not run.is_extended:
        driver.save()
        run.news = record(driver.held.store, driver.plan, run) | {"as_of": state}
    run.finished_at = now()
    driver.save()
    run.overview = asdict(overview_of(results_of(driver.held.store.find(run.id))))
    driver.save()
