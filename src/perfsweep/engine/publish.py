"""Closes a run and writes its results."""

import importlib
import logging
import threading

from perfsweep.engine import folders
from perfsweep.engine.driver import Driver
from perfsweep.engine.once import wind_down
from perfsweep.engine.queue import clear_queue
from perfsweep.engine.recording import record
from perfsweep.errors import ClusterError
from perfsweep.report.of_run import results_of
from perfsweep.report.results import Results
from perfsweep.store.database import Store
from perfsweep.store.tables import now

log = logging.getLogger(__name__)


def import_charts_meanwhile() -> None:
    """Matplotlib takes a second to import, which is free while the run waits for Slurm."""
    threading.Thread(target=importlib.import_module, args=["perfsweep.report.files"]).start()


def publish(driver: Driver) -> Results:
    run = driver.run
    if driver.shell.reached:
        # Twins and withdrawn jobs would leave at once if they started, but they would wait for nodes first.
        try:
            driver.patiently(lambda: wind_down(driver.shell, folders.of_run(driver.plan.cluster, run)))
            _, left = driver.patiently(lambda: clear_queue(driver.shell, run))
        except ClusterError as error:
            log.warning("Could not check that the queue is clear of this run: %s", error)
        else:
            if left:
                log.warning("Slurm is still ending job %s", ", ".join(left))
    # What was told stands, unless a resume has measured more.
    state = [len(run.jobs), run.recorded, bool(run.cancelled_at)]
    if (run.news or {}).get("as_of") != state:
        driver.save()
        run.news = record(driver.store, driver.plan, run) | {"as_of": state}
    run.finished_at = now()
    driver.save()
    return write_results(driver.store, run.id)


def write_results(store: Store, run_id: str) -> Results:
    """Of what is known now. It needs no lease."""
    from perfsweep.report import files  # See `import_charts_meanwhile`.

    run = store.find(run_id)
    results = results_of(run)
    files.write(run, results)
    return results
