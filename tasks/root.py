"""The outermost flow run of this process, and what it shares with its child flow runs."""

import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from datetime import datetime
from types import FrameType
from typing import TypeVar

import httpx
from prefect import State, get_client
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.exceptions import Abort, Pause, PrefectException, TerminationSignal
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelling

from perfsweep.credentials.blotting import blot
from perfsweep.hints import in_a_browser, site_address
from perfsweep.plan.several import Plans
from perfsweep.report.links import SiteLinks
from perfsweep.ssh.shell import Connections
from perfsweep.store.tables import now
from perfsweep.tasks.cancelling import cancel_runs, request_cancels
from perfsweep.tasks.logs import logging_to_prefect
from perfsweep.tasks.site import find_site
from perfsweep.tasks.states import RESUMING, STOPPING, is_cancelled

Ending = TypeVar("Ending")

#: The label in which a flow run that was renamed keeps the name that it came with.
_FIRST_NAME = "perfsweep.first-name"
#: How long the children get to set their own last states.
_ENDING_SECONDS = 5
#: Prefect kills a cancelled flow run 30 s after its signal.
_WINDING_DOWN_SECONDS = 22


@dataclass(frozen=True)
class RootFlowRun:
    id: str
    #: False when it was resumed after a crash or a Pause.
    by_a_person: bool
    connections: Connections
    site: SiteLinks
    started_at: datetime = field(default_factory=now)
    #: Set when it has ended, for the child flow runs in other threads.
    stop: threading.Event = field(default_factory=threading.Event)
    #: Set when its worker has begun to cancel it.
    is_being_stopped: threading.Event = field(default_factory=threading.Event)
    #: The runs that are open, each with the event that ends its waiting.
    open_runs: dict[str, threading.Event] = field(default_factory=dict)
    #: Every flow run that has opened one.
    begun: set[str] = field(default_factory=set)
    children_ended: list[threading.Event] = field(default_factory=list)
    #: By a child's run id, its plan as its parent has just read it: a key or a login node may have been mended.
    plans: dict[str, Plans] = field(default_factory=dict)

    def end(self, state: State[Ending]) -> State[Ending]:
        """A worker that cancels a flow run forces it to Cancelled some seconds after its process has gone.

        Had it ended itself, the UI would offer Retry meanwhile, and the worker would cancel that. So it stays
        Cancelling, and `clean-up` later puts its message in place of the worker's.
        """
        if not self.is_being_stopped.is_set() or str(flow_run.id) != self.id:
            return state
        stopping: State[Ending] = Cancelling(name=STOPPING, message=state.message)
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(self.id, stopping, force=True)
        if (context := FlowRunContext.get()) and context.flow_run:
            # Prefect's last line in the log names this.
            context.flow_run.state = stopping
        raise Abort("It is cancelled.")


_root: ContextVar[RootFlowRun] = ContextVar("root")
#: The ids of the flow runs in this process from the root down to the present one. It heeds a Cancel or Pause of each.
lineage: ContextVar[tuple[str, ...]] = ContextVar("lineage", default=())


@contextmanager
def root_flow_run() -> Iterator[RootFlowRun]:
    """The present flow run, unless it is a child of another of ours."""
    if root := _root.get(None):
        with _marking_a_pause(), _in_the_lineage():
            yield root
        return
    site = note_the_reader()
    with _marking_a_pause(), _in_the_lineage(), logging_to_prefect(), Connections() as connections:
        token = _root.set(root := RootFlowRun(str(flow_run.id), not _is_resuming(), connections, site))
        try:
            with _signals_unmasked(), _winding_down_on_cancel(root):
                yield root
        except TerminationSignal:
            if is_cancelled(root.id):
                cancel_runs(list(root.open_runs))
            raise
        finally:
            for event in (root.stop, *root.open_runs.values()):
                event.set()
            _root.reset(token)
            deadline = time.monotonic() + _ENDING_SECONDS
            for ended in root.children_ended:
                ended.wait(max(0, deadline - time.monotonic()))


def state_message(*sentences: str, link: str) -> str:
    return blot(f"{' '.join(filter(None, sentences))}\n\n{link}".strip())


def note_the_reader() -> SiteLinks:
    """A flow run with a deployment was started from the UI or by a schedule, where there are no flags."""
    in_a_browser.set(bool(deployment.id))
    site_address.set((site := find_site()).address)
    return site


def rename(*parts: str) -> None:
    """Says what the flow run is, where it has only the two random words that Prefect makes up.

    A person may have typed two such words, so they are kept, unless a schedule made it. Any other name stays as it is.
    """
    with suppress(httpx.HTTPError, PrefectException), get_client(sync_client=True) as client:
        own = client.read_flow_run(flow_run.id)
        # A child inherits its parent's labels.
        first = str(own.labels.get(label := f"{_FIRST_NAME}.{own.id}", own.name))
        if not re.fullmatch(r"[A-Za-z]+-[A-Za-z]+", first):
            return
        name = blot(", ".join(filter(None, parts)))[:120]
        client.update_flow_run_labels(own.id, {label: first})
        client.update_flow_run(own.id, name=name if "auto-scheduled" in own.tags else f"{name} ({first})")


def suffix_of(flow_run_id: object) -> str:
    """The end of the id of a flow run's own run or bisection, by which Retry finds it again."""
    return str(flow_run_id).replace("-", "")[-12:]


@contextmanager
def _in_the_lineage() -> Iterator[None]:
    token = lineage.set((*lineage.get(), str(flow_run.id)))
    try:
        yield
    finally:
        lineage.reset(token)


@contextmanager
def _marking_a_pause() -> Iterator[None]:
    """A heartbeat may go out between a Pause and our hearing of it. Were it the last event, it would seem dead."""
    try:
        yield
    except Pause:
        emit_event("prefect.flow-run.heartbeats-ended", {"prefect.resource.id": f"prefect.flow-run.{flow_run.id}"})
        raise


@contextmanager
def _signals_unmasked() -> Iterator[None]:
    """Prefect answers a signal that comes while it makes a task run with a ValueError, which would fail the flow."""
    try:
        yield
    except ValueError as error:
        if isinstance(error.__context__, TerminationSignal | KeyboardInterrupt):
            raise error.__context__ from None
        raise


@contextmanager
def _winding_down_on_cancel(root: RootFlowRun) -> Iterator[None]:
    """Cancel comes as SIGTERM, which would end the flow in a crash before it has collected the finished trials.

    A worker that shuts down sends the same signal. That must end the flow at once, and leave the jobs running.
    """
    if not deployment.id or threading.current_thread() is not threading.main_thread():
        yield
        return

    def wind_down() -> None:
        if is_cancelled(root.id):
            root.is_being_stopped.set()
            request_cancels(list(root.open_runs))
            if root.stop.wait(_WINDING_DOWN_SECONDS):
                return
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def on_signal(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGTERM, prefects)
        threading.Thread(target=context.run, args=(wind_down,), daemon=True).start()

    context, prefects = copy_context(), signal.signal(signal.SIGTERM, on_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, prefects)


def _is_resuming() -> bool:
    # Resume does not raise the count.
    if flow_run.run_count < 2 and not deployment.id:
        return False
    with get_client(sync_client=True) as client:
        states = sorted(client.read_flow_run_states(flow_run.id), key=lambda state: state.timestamp)
    last_end = max((index for index, state in enumerate(states) if state.is_final()), default=0)
    return any(state.name == RESUMING for state in states[last_end:])
