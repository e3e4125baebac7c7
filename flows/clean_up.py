"""Does what a flow run cannot, once it has no process: finishes its Cancel, or reports on it while it is paused."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import cast
from uuid import UUID

from prefect import flow, get_client
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from perfsweep.flows.nightly import nightly
from perfsweep.judge.of_run import results_of
from perfsweep.report import message
from perfsweep.report.links import SiteLinks
from perfsweep.store.database import Store, open_store
from perfsweep.tasks import clock
from perfsweep.tasks.artifacts import show_unfinished
from perfsweep.tasks.cancelling import cancel_runs, collect_the_rest
from perfsweep.tasks.children import sweeps_of
from perfsweep.tasks.logs import logging_to_prefect
from perfsweep.tasks.notify import Notifier, SweepNews
from perfsweep.tasks.root import note_the_reader, rename, state_message
from perfsweep.tasks.states import STOPPING, is_cancelled, read_states


@flow(name="clean-up", persist_result=False)
def clean_up(flow_run: str) -> None:
    """Cancel the Slurm jobs that a cancelled flow run has left, and collect the trials that had finished.

    Of a night that is paused, send what is known.

    Args:
        flow_run: The flow run's id.
    """
    flow_run_id = flow_run.rpartition(".")[2]
    children, site = sweeps_of(flow_run_id), note_the_reader()
    rename("clean-up after a cancel")
    with logging_to_prefect(), open_store() as store:
        # Someone may have pressed Retry or Resume since.
        if is_cancelled(flow_run_id):
            _finish_the_cancel(store, flow_run_id, children, site)
        elif not any(state.is_paused() for state in read_states(flow_run_id)):
            return
        if children:
            _tell_of_a_night(store, flow_run_id, children, site)


def _finish_the_cancel(store: Store, flow_run_id: str, children: Mapping[str, str], site: SiteLinks) -> None:
    cancel_runs(left := store.unfinished_of([flow_run_id, *children]))
    for run_id in left:
        collect_the_rest(store.find(run_id))
        show_unfinished(store.find(run_id), site)
    outcome = ""
    if (own := store.driven_by(flow_run_id)) and own.id in left:
        outcome = state_message(message.outcome(results_of(store.find(own.id))), link=site.report(own.id))
    _put_in_its_state(UUID(flow_run_id), outcome)


def _put_in_its_state(flow_run_id: UUID, outcome: str) -> None:
    """The worker's Cancelled has only a message of its own. Without an `outcome`, the flow run's last one is taken."""
    with suppress(ObjectNotFound), get_client(sync_client=True) as client:
        states = sorted(client.read_flow_run_states(flow_run_id), key=lambda state: state.timestamp)
        if len(states) < 2 or not states[-1].is_cancelled():
            return
        said = outcome or (states[-2].message if states[-2].name == STOPPING else "")
        if said and said != states[-1].message:
            client.set_flow_run_state(flow_run_id, Cancelled(message=said), force=True)


def _tell_of_a_night(store: Store, flow_run_id: str, sources: Mapping[str, str], site: SiteLinks) -> None:
    """Unless it has told of its sweeps itself. `sources` are the sweeps, by the ids of their flow runs."""
    with get_client(sync_client=True) as client:
        night = client.read_flow_run(UUID(flow_run_id))
        if client.read_flow(night.flow_id).name != nightly.name:
            return
    sweeps = []
    for child, source in sources.items():
        if found := store.driven_by(child):
            results = results_of(run := store.find(found.id))
            is_over = bool(run.cancelled_at or run.finished_at)
            sweeps.append(SweepNews(source, results.name, results.state, is_over, results, None))
    due = clock.in_its_zone(cast(datetime, night.expected_start_time), night.deployment_id)
    if sweeps:
        Notifier(night.parameters.get("notify", ""), flow_run_id, due, site).tell(sweeps)
