"""Finishes a Cancel whose flow run could not, as when the worker was down or Slurm was slow."""

from collections.abc import Mapping
from datetime import datetime
from typing import cast
from uuid import UUID

from prefect import flow, get_client

from perfsweep.flows.nightly import nightly
from perfsweep.judge.of_run import results_of
from perfsweep.report.links import SiteLinks
from perfsweep.store.database import Store, open_store
from perfsweep.tasks import clock
from perfsweep.tasks.artifacts import show_unfinished
from perfsweep.tasks.cancelling import cancel_runs, collect_the_rest
from perfsweep.tasks.children import sweeps_of
from perfsweep.tasks.logs import logging_to_prefect
from perfsweep.tasks.notify import Notifier, SweepNews
from perfsweep.tasks.site import find_site
from perfsweep.tasks.states import is_cancelled


@flow(name="clean-up", flow_run_name="clean-up after a cancel", persist_result=False)
def clean_up(flow_run: str) -> None:
    """Cancel the Slurm jobs that a cancelled flow run has left, and collect the trials that had finished.

    Args:
        flow_run: The cancelled flow run's id.
    """
    flow_run_id = flow_run.rpartition(".")[2]
    # Someone may have pressed Retry since.
    if not is_cancelled(flow_run_id):
        return
    children, site = sweeps_of(flow_run_id), find_site()
    with logging_to_prefect(), open_store() as store:
        cancel_runs(left := store.unfinished_of([flow_run_id, *children]))
        for run_id in left:
            collect_the_rest(store.find(run_id))
            show_unfinished(store.find(run_id), site)
        if children:
            _tell_of_a_night(store, flow_run_id, children, site)


def _tell_of_a_night(store: Store, flow_run_id: str, sources: Mapping[str, str], site: SiteLinks) -> None:
    """Unless it has told of its sweeps itself. `sources` are the sweeps, by the ids of their flow runs."""
    with get_client(sync_client=True) as client:
        night = client.read_flow_run(UUID(flow_run_id))
        if client.read_flow(night.flow_id).name != nightly.name:
            return
    runs = {source: store.find(run.id) for each, source in sources.items() if (run := store.driven_by(each))}
    results = {source: results_of(run) for source, run in runs.items() if run.cancelled_at or run.finished_at}
    sweeps = [SweepNews(source, each.name, each.state, True, each, None) for source, each in results.items()]
    due = clock.in_its_zone(cast(datetime, night.expected_start_time), night.deployment_id)
    if sweeps:
        Notifier(night.parameters.get("notify", ""), flow_run_id, due, site).tell(sweeps)
