"""Closes a run: clears the queue of it, and has its strategy keep what it found."""

import logging
from dataclasses import asdict

from perfsweep.engine import taking_back
from perfsweep.engine.driver import Driver
from perfsweep.errors import ClusterError
from perfsweep.judge.kept import still_hold, to_keep
from perfsweep.judge.model import Results
from perfsweep.judge.of_run import results_of
from perfsweep.judge.overview import overview_of
from perfsweep.remote.once import wind_down
from perfsweep.remote.queue import clear_queue
from perfsweep.store.tables import now

log = logging.getLogger(__name__)


def publish(driver: Driver) -> Results:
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
    driver.save()
    if taken_back := taking_back.settle(run, is_cancelled=driver.is_cancelled()):
        driver.save()
        run.overview = asdict(overview_of(results_of(driver.held.store.find(run.id))))
        driver.save()
        raise taken_back
    driver.strategy.conclude(driver.held.store)
    run.finished_at = now()
    if not still_hold(run):
        run.verdicts = None
    driver.save()
    results = results_of(driver.held.store.find(run.id))
    run.overview, run.verdicts = asdict(overview_of(results)), to_keep(results, run)
    driver.save()
    return results
