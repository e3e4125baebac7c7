"""Holds a run open for the length of a flow, so that tasks need only its id: a connection cannot be a task's input."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from prefect import State
from prefect.exceptions import Pause
from prefect.runtime import deployment, flow_run

from perfsweep.engine import withdraw
from perfsweep.engine.driver import Driver
from perfsweep.engine.opening import DriveOptions, drive
from perfsweep.engine.run_ids import changes, name_run
from perfsweep.errors import ClusterError, InputError, LeaseError, PerfsweepError, StoreError, TakenBack
from perfsweep.judge.model import Results
from perfsweep.plan.plan import Plan
from perfsweep.plan.several import Plans
from perfsweep.report.links import SiteLinks
from perfsweep.store.database import open_store
from perfsweep.store.lease import is_driven
from perfsweep.store.snapshot import stored_plans
from perfsweep.store.tables import OPEN, Run
from perfsweep.tasks.artifacts import ProgressBar, show_unfinished
from perfsweep.tasks.cancelling import request_cancels
from perfsweep.tasks.root import RootFlowRun, lineage, suffix_of
from perfsweep.tasks.secret_blocks import secrets_of
from perfsweep.tasks.states import is_a_cancel, read_states
from perfsweep.wording import count, listed

log = logging.getLogger(__name__)

_WATCH_SECONDS = 3

Held = TypeVar("Held")


class Watch:
    """Prefect passes no Cancel on to a child in a thread, nor to any flow run once its server has been away.

    It passes a Pause on only between tasks, and a Delete not at all.
    """

    def __init__(self, root: RootFlowRun, run_id: str) -> None:
        self._run_id = run_id
        self.progress = ProgressBar(root.site.report(run_id))
        #: It ends the run's waiting, and this watch.
        self.stop = threading.Event()
        self.paused: State[Any] | None = None
        threading.Thread(target=copy_context().run, args=(self._keep,), daemon=True).start()

    def raise_if_paused(self) -> None:
        if self.paused:
            raise Pause(state=self.paused)

    def _keep(self) -> None:
        while not self.stop.wait(_WATCH_SECONDS):
            states = read_states(*lineage.get())
            if any(map(is_a_cancel, states)):
                request_cancels([self._run_id])
            elif paused := [state for state in states if state.is_paused()]:
                self.paused = paused[0]
                self.stop.set()
            self.progress.show()


@dataclass
class OpenRun:
    driver: Driver
    watch: Watch
    site: SiteLinks
    #: Once it is published. A task does not return them, because Prefect would walk through them all.
    results: Results | None = None


#: By the run's id.
_open: ContextVar[dict[str, OpenRun]] = ContextVar("open")


def open_run(run_id: str) -> OpenRun:
    return _open.get()[run_id]


@dataclass(frozen=True)
class ChosenRun:
    plans: Plans
    id: str
    #: What became of files that have changed since its flow run began.
    remark: str = ""


def run_for(load: Callable[[], Plans], run_id: str, *, by_a_person: bool) -> ChosenRun:
    """Its id is the one that was given, or else ends with the flow run's, so that Retry resumes.

    The files are read again, for a mended key or host. Trials of two different sweeps cannot be compared, so one that
    has changed meanwhile goes on as it began, unless it has measured nothing.
    """
    suffix = suffix_of(flow_run.id)
    with open_store() as store:
        before = store.driven_by(str(flow_run.id)) if run_id else store.ending_with(f"-{suffix}")
        if not before:
            plans = load()
            return ChosenRun(plans, run_id or name_run(plans.sweep.name, suffix))
        before = store.find(before.id)
    began = stored_plans(before)
    try:
        plans = load()
    except InputError as error:
        return ChosenRun(
            began, before.id, f"It went on as it began, because its files cannot be read now: {error.what}"
        )
    if not (changed := listed([*changes(began, plans)])):
        return ChosenRun(plans, before.id)
    if by_a_person and not run_id and _has_come_to_nothing(before):
        remark = f"The files have changed ({changed}) and nothing had been measured, so it began anew with them."
        return ChosenRun(plans, name_run(plans.sweep.name, f"{flow_run.run_count}-{suffix}"), remark)
    remark = f"The files have changed ({changed}), but it went on as it began. To use them, start a new run."
    return ChosenRun(began, before.id, remark)


def _has_come_to_nothing(run: Run) -> bool:
    has_work = any(part.jobs_in(*OPEN) or any(trial.value for trial in part.trials) for part in run.parts)
    return not (has_work or is_driven(run))


@contextmanager
def driving(
    root: RootFlowRun,
    plan: Plan,
    run_id: str,
    asked: DriveOptions = DriveOptions(),  # noqa: B008
) -> Iterator[Driver]:
    secrets = secrets_of(plan)
    with (
        _showing_a_stop(root, run_id),
        holding(root, run_id, asked, lambda options: drive(plan, run_id, secrets, options)) as (driver, watch),
        ExitStack() as stack,
    ):
        stack.callback(_open.reset, _open.set({run_id: OpenRun(driver, watch, root.site)}))
        if driver.run.jobs and deployment.id:
            # Its artifacts still say that it has stopped.
            show_unfinished(driver.held.store.find(run_id), root.site)
        try:
            yield driver
        except Pause:
            _pause(driver)
            raise


@contextmanager
def holding(
    root: RootFlowRun, run_id: str, asked: DriveOptions, hold: Callable[[DriveOptions], AbstractContextManager[Held]]
) -> Iterator[tuple[Held, Watch]]:
    """Takes the run's lease with `hold`, and listens for a Cancel or a Pause. `asked` has what the flow was given."""
    watch = Watch(root, run_id)
    options = replace(
        asked,
        flow_run_id=str(flow_run.id),
        started_by=_parent_flow_run() if asked.allowance else None,
        by_a_person=root.by_a_person,
        asked_at=root.started_at,
        connections=root.connections,
        stop=watch.stop,
    )
    root.begun.add(str(flow_run.id))
    with ExitStack() as stack:
        stack.callback(watch.stop.set)
        while True:
            try:
                held = stack.enter_context(hold(options))
                break
            except LeaseError:
                # After a server outage, the automation may resume a run that is still alive. Wait for its lease.
                if root.by_a_person or root.stop.wait(10):
                    raise
        root.open_runs[run_id] = watch.stop
        if root.site.address:
            log.info("Its report, live while it runs: %s", root.site.report(run_id))
        try:
            yield held, watch
        except Pause:
            del root.open_runs[run_id]
            raise
        except TakenBack:
            watch.progress.show()
            raise
    del root.open_runs[run_id]
    watch.progress.show()


def _parent_flow_run() -> str | None:
    """After a Retry of its own, only the server knows."""
    *above, _ = lineage.get()
    return above[-1] if above else flow_run.parent_flow_run_id


@contextmanager
def _showing_a_stop(root: RootFlowRun, run_id: str) -> Iterator[None]:
    """What a run has measured is shown even if it cannot go on."""
    try:
        yield
    except TakenBack:
        with open_store() as store:
            show_unfinished(store.find(run_id), root.site)
        raise
    except (ClusterError, InputError, Pause) as error:
        if not isinstance(error, StoreError):
            with open_store() as store:
                if (run := store.get(run_id)) and run.error and run.flow_run_id == str(flow_run.id):
                    show_unfinished(run, root.site)
        raise


def _pause(driver: Driver) -> None:
    try:
        said = f"{count(withdraw.pause(driver), 'waiting job')} left the queue, and those that are running go on."
    except PerfsweepError:
        said = "The cluster did not answer, so its jobs may all still run."
    log.warning("Paused. %s", said)
    driver.held.fail(f"It is paused. {said} Press Resume to go on.", is_paused=True)
