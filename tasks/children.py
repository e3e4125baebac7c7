"""A sweep as a child flow run, with its own page, state and artifacts in Prefect's UI.

It runs in a thread of its parent, and so shares its SSH connections. Calling the flow there would make a subflow that
the UI can neither cancel nor retry, because it has no deployment. So it is created from the ad-hoc deployment.
"""

import itertools
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from datetime import timedelta
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import Flow, State, Task, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import SetStateStatus
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound, Pause
from prefect.flow_engine import run_flow
from prefect.runtime import deployment
from prefect.states import Pending, Suspended

from perfsweep.errors import InputError
from perfsweep.store.database import open_store
from perfsweep.store.lease import is_held
from perfsweep.store.tables import Run, now
from perfsweep.tasks.root import RootFlowRun, lineage
from perfsweep.tasks.states import PAUSE_ENDED, is_a_cancel, read_states

log = logging.getLogger(__name__)

_DEPLOYMENT = "sweep/ad-hoc"
_WITH_ITS_PARENT = "Its parent flow run is paused."
_OUTAGE_SECONDS, _LOOK_SECONDS = 3_600, 3
#: How long a worker may take from one state of a flow run to the next, or to the run's lease.
_STARTING = timedelta(seconds=45)


class ChildRun:
    def __init__(self, root: RootFlowRun, flow: "Flow[..., Any]", key: str, name: str, **parameters: Any) -> None:
        """Starts it. A parent that is resumed gets the same flow run for the same `key`."""
        self._root, self._flow, self._key, self._name, self._parameters = root, flow, key, name, parameters
        self._parents = lineage.get()
        self.flow_run_id: str | None = None
        #: Why it did not reach its end.
        self.error: BaseException | None = None
        self.cancelled_in_prefect = False
        #: Wait for this, and not for the thread: once a signal has interrupted a join, Python takes it for ended.
        self.ended = threading.Event()
        root.children_ended.append(self.ended)
        # A daemon, because Prefect cannot interrupt a thread, and would wait for one.
        threading.Thread(target=copy_context().run, args=(self._run_to_its_end,), daemon=True).start()

    def _run_to_its_end(self) -> None:
        try:
            self._run_patiently()
        finally:
            self.ended.set()

    def _run_patiently(self) -> None:
        """A flow run cannot start while Prefect's server is away. One that has begun needs no server."""
        deadline = time.monotonic() + _OUTAGE_SECONDS
        for tries in itertools.count():
            try:
                with get_client(sync_client=True) as client:
                    self.error = self._run_through_pauses(client)
                    with suppress(httpx.HTTPError):
                        self.cancelled_in_prefect = _was_cancelled(client, UUID(self.flow_run_id))
            except BaseException as error:
                self.error = error
            if not _is_outage(self.error):
                return
            if self.flow_run_id in self._root.begun:
                self.error = None
                return
            if not tries:
                log.warning("Prefect's server does not answer. Waiting for it, to start %s", self._name)
            if time.monotonic() > deadline or self._root.stop.wait(_LOOK_SECONDS):
                return

    def _run_through_pauses(self, client: SyncPrefectClient) -> BaseException | None:
        """A Pause of the child is waited out. One of the parent pauses the child too, and is passed on."""
        while True:
            try:
                with _own_suspension():
                    return self._run(client)
            except Pause:
                own, parents = read_states(str(self.flow_run_id)), read_states(*self._parents)
                if any(state.is_paused() for state in own) or all(state.is_running() for state in parents):
                    continue
                client.set_flow_run_state(UUID(self.flow_run_id), Suspended(message=_WITH_ITS_PARENT), force=True)
                raise

    def _run(self, client: SyncPrefectClient) -> BaseException | None:
        """After a crash or a Retry, a worker may have taken it up. It is then only waited for."""
        child, is_new = self._find_or_create(client)
        # A Cancel since this parent first saw the child stands. An older one is undone by a person's Retry.
        is_known, waited, self.flow_run_id = bool(self.flow_run_id), False, str(child.id)
        while not is_new and child.state:
            is_cancelled = is_a_cancel(child.state)
            if child.state.is_completed() or (is_cancelled and (is_known or waited or not self._root.by_a_person)):
                return None
            with open_store() as store:
                run = store.driven_by(self.flow_run_id)
            if waited and child.state.is_failed() and child.state.message != PAUSE_ENDED:
                return None if run and run.finished_at else InputError(child.state.message or "It failed.")
            # Like a worker, it may start a scheduled flow run only if it is the first to make it Pending.
            if not _is_taken(child.state, run):
                force = not child.state.is_scheduled()
                if client.set_flow_run_state(child.id, Pending(), force).status == SetStateStatus.ACCEPT:
                    break
            if self._root.stop.wait(_LOOK_SECONDS):
                return None
            if paused := [state for state in read_states(*self._parents) if state.is_paused()]:
                # In a process of its own, it hears only of its own state.
                if any(state.is_running() for state in read_states(self.flow_run_id)):
                    client.set_flow_run_state(child.id, Suspended(message=_WITH_ITS_PARENT), force=True)
                return Pause(state=paused[0])
            child, waited = client.read_flow_run(child.id), True
        state = run_flow(self._flow, client.read_flow_run(child.id), self._parameters, return_type="state")
        result = state.result(raise_on_failure=False) if isinstance(state, State) and state.data is not None else None
        return result if isinstance(result, BaseException) else None

    def _find_or_create(self, client: SyncPrefectClient) -> tuple[FlowRun, bool]:
        """With whether it is new."""
        # Prefect ties a child to its parent by a task run, of which it makes only one for each pair of keys.
        link = Task(fn=lambda: None, name=self._flow.name)
        link.task_key = "child"
        task_run = client.create_task_run(link, self._parents[-1], self._key, name=self._name)  # type: ignore[arg-type]
        linked = FlowRunFilter.model_validate({"parent_task_run_id": {"any_": [task_run.id]}})
        if found := client.read_flow_runs(flow_run_filter=linked):
            return found[0], False
        same: dict[str, Any] = {"name": self._name, "parameters": self._parameters, "parent_task_run_id": task_run.id}
        if deployment.id:
            with suppress(ObjectNotFound):
                made = client.create_flow_run_from_deployment(
                    client.read_deployment_by_name(_DEPLOYMENT).id,
                    state=Pending(),
                    idempotency_key=str(task_run.id),
                    job_variables=client.read_deployment(deployment.id).job_variables,
                    **same,
                )
                return made, True
        return client.create_flow_run(self._flow, **same), True


def sweeps_of(flow_run_id: str) -> dict[str, str]:
    """The `sweep` that each of its children was given, by the child's id."""
    with get_client(sync_client=True) as client:
        wanted = FlowRunFilter.model_validate({"parent_flow_run_id": {"any_": [flow_run_id]}})
        return {
            str(each.id): each.parameters.get("sweep", "") for each in client.read_flow_runs(flow_run_filter=wanted)
        }


@contextmanager
def _own_suspension() -> Iterator[None]:
    """Prefect gives a child in its parent's process the parent's suspension, so pausing one would pause them all."""
    parent = cast(FlowRunContext, FlowRunContext.get())
    with parent.model_copy(update={"flow_run_suspension_request": type(parent.flow_run_suspension_request)()}):
        yield


def _is_taken(state: State[Any], run: Run | None) -> bool:
    """Whether another process drives the child's run or may be about to, or a person has paused it."""
    is_starting = (state.is_pending() or state.is_running()) and now() - state.timestamp < _STARTING
    is_paused = state.is_paused() and state.message != _WITH_ITS_PARENT
    return is_starting or is_paused or bool(run and is_held(run.lease_holder, run.lease_expires_at))


def _was_cancelled(client: SyncPrefectClient, flow_run_id: UUID) -> bool:
    """Since it was last started."""
    states = sorted(client.read_flow_run_states(flow_run_id), key=lambda state: state.timestamp, reverse=True)
    return any(state.is_cancelling() for state in itertools.takewhile(lambda state: not state.is_pending(), states))


def _is_outage(error: BaseException | None) -> bool:
    is_failing = isinstance(error, httpx.HTTPStatusError) and error.response.is_server_error
    return is_failing or isinstance(error, httpx.TransportError)
