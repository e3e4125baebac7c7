"""Profiles a night's regressions, each as a child flow run."""

import logging
from typing import Any

from prefect import Flow
from prefect.exceptions import Pause

from perfsweep.errors import Interrupted
from perfsweep.judge.model import Results
from perfsweep.report import files
from perfsweep.store.database import open_store
from perfsweep.strategies import profiling
from perfsweep.tasks.artifacts import show_results
from perfsweep.tasks.children import ChildRun
from perfsweep.tasks.root import RootFlowRun

log = logging.getLogger(__name__)


def profile_regressions(root: RootFlowRun, flow: "Flow[..., Any]", results: Results) -> Results:
    """Returns the results with their profiles. One that fails says so there, and does not fail the night."""
    has_any = False
    with open_store() as store:
        for run_id in profiling.of_regressions(store, results.run_id):
            log.info("Profiling a regression against its last good pins")
            child, has_any = ChildRun(root, flow, run_id, f"{results.name}, profile", run_id=run_id), True
            child.ended.wait()
            if isinstance(child.error, Pause | Interrupted):
                raise child.error
        if has_any:
            show_results(results := files.write(store.find(results.run_id)), root.site)
    return results
