"""A night's sweeps, side by side: one cluster's outage, or a long `prepare`, holds up no other and no report."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import httpx
from prefect import Flow, get_client
from prefect.exceptions import Pause, PrefectException
from prefect.states import Scheduled

from perfsweep.errors import PerfsweepError
from perfsweep.judge.of_run import results_of
from perfsweep.plan.load import load_plans
from perfsweep.store.database import open_store
from perfsweep.store.lease import is_driven
from perfsweep.store.snapshot import stored_plans
from perfsweep.store.tables import Run, now
from perfsweep.strategies import budget
from perfsweep.strategies.confirming import most_with_retries
from perfsweep.tasks import events
from perfsweep.tasks.artifacts import show_unfinished
from perfsweep.tasks.children import ChildRun
from perfsweep.tasks.clusters import find_cluster
from perfsweep.tasks.notify import SweepNews
from perfsweep.tasks.root import RootFlowRun, lineage, suffix_of
from perfsweep.tasks.states import is_cancelled

log = logging.getLogger(__name__)


class NightSweep:
    def __init__(
        self,
        root: RootFlowRun,
        flow: "Flow[..., Any]",
        source: str,
        cluster: str,
        place: int,
        night: str,
        earlier: Mapping[str, str],
    ) -> None:
        """`night` is the night's name. `earlier` has the ids of the flow runs that it had begun, by their sweeps."""
        self.source, self._cluster, self._started_at, self._site = source, cluster, root.started_at, root.site
        self.child: ChildRun | None = None
        #: Its share of the night's budget, once it has started.
        self.allowance = 0.0
        name = f"{Path(source).stem[:80]}, {night}"
        self._start = partial(ChildRun, root, flow, str(place), name, cluster=cluster, record=True, sweep=source)
        #: A night that is resumed must count what this sweep has spent, also before it starts it again.
        self._flow_run_id = earlier.get(source)

    def start(self, allowance: float = 0) -> None:
        self.child, self.allowance = self._start(budget_gpu_hours=allowance), allowance

    @cached_property
    def most_gpu_hours(self) -> float:
        """The most that it can cost. One that cannot be loaded will say so itself, and costs nothing."""
        try:
            run = self.run()
            plans = stored_plans(run) if run else load_plans(self.source, self._cluster, clusters=find_cluster)
        except PerfsweepError:
            return 0
        return most_with_retries(plans)

    @property
    def is_alive(self) -> bool:
        return bool(self.child and not self.child.ended.is_set())

    @property
    def stopped_by(self) -> BaseException | None:
        return self.child.error if self.child else None

    @property
    def cancelled_in_prefect(self) -> bool:
        return bool(self.child and self.child.cancelled_in_prefect)

    @property
    def is_over(self) -> bool:
        """Not while a Retry of its own drives it."""
        if not self.child or self.is_alive or isinstance(self.stopped_by, Pause):
            return False
        return not ((run := self.run()) and is_driven(run))

    @property
    def error(self) -> str | None:
        """Why it did not reach its end."""
        if not self.is_over or not (error := self.stopped_by):
            return None
        if (run := self.run()) and run.finished_at and run.finished_at > self._started_at:
            return None
        return str(error) if isinstance(error, PerfsweepError) else f"{type(error).__name__}: {error}"

    def tell_error(self) -> None:
        """In the night's own log. A sweep emits its own event, unless its error was unexpected."""
        if self.error:
            log.error("%s: %s", self.name(), self.error)
            if not isinstance(self.stopped_by, PerfsweepError):
                events.sweep_broke(self.name(), self.error, recorded=True)

    def run(self) -> Run | None:
        if not (flow_run_id := (self.child and self.child.flow_run_id) or self._flow_run_id):
            return None
        with open_store() as store:
            own = store.ending_with(f"-{suffix_of(flow_run_id)}")
            return own and store.get(own.id)

    def name(self) -> str:
        return run.name if (run := self.run()) else Path(self.source).stem

    def news(self) -> SweepNews:
        # In this order, so that a sweep which ends meanwhile is not told as over with the results from before.
        is_over, error = self.is_over, self.error
        results = results_of(run) if (run := self.run()) else None
        if not (self.child or results):
            state = "waiting"
        elif error:
            state = "failed"
        elif results and (is_over or not self.child or results.state != "interrupted" or results.paused):
            state = results.state
        elif is_over:
            state = "failed"
        else:
            # Its flow run has not yet taken up its run.
            state, results = "starting", None
        if self.cancelled_in_prefect and state in ("failed", "interrupted"):
            state = "cancelled"
        return SweepNews(self.source, self.name(), state, is_over, results, error)

    def show_unfinished(self) -> None:
        if run := self.run():
            log.info("%s is not over yet. Publishing what is known", run.name)
            show_unfinished(run, self._site)


@contextmanager
def reporting_despite_a_pause(flow_run_id: str, deadline: datetime | None) -> Iterator[None]:
    """A paused night has no process. So `clean-up` is scheduled for `report_by`, to tell what is known."""
    try:
        yield
    except Pause:
        if deadline:
            _schedule_report(flow_run_id, max(deadline, now()))
        raise


def _schedule_report(flow_run_id: str, at: datetime) -> None:
    try:
        with get_client(sync_client=True) as client:
            client.create_flow_run_from_deployment(
                client.read_deployment_by_name("clean-up/clean-up").id,
                name="report on a paused night",
                parameters={"flow_run": flow_run_id},
                state=Scheduled(scheduled_time=at),
                idempotency_key=f"{flow_run_id} {at.isoformat()}",
            )
    except (httpx.HTTPError, PrefectException) as error:
        log.warning("No report will be sent while it is paused: `clean-up` cannot be run (%s)", type(error).__name__)


def _start_in_turn(sweeps: Sequence[NightSweep], cap: float) -> None:
    """Without a cap, all start at once. With one, a sweep waits while those before it may still need its GPU-hours."""
    for sweep in (each for each in sweeps if not each.child):
        if not cap:
            sweep.start()
            continue
        others = [each for each in sweeps if each is not sweep]
        running = [each for each in others if each.child and not each.is_over]
        settled = sum(budget.committed(run) for each in others if each not in running and (run := each.run()))
        share = budget.allowance_in_turn(cap, sweep.most_gpu_hours, settled, sum(each.allowance for each in running))
        if share is None:
            return
        sweep.start(share)


def wait(sweeps: Sequence[NightSweep], cap: float, until: datetime | None = None) -> bool:
    """Starts them, and says whether all are over. If not, what is known of the others is published.

    `cap` is the night's budget, or 0. It passes on the night's Pause.
    """
    alive: list[NightSweep] = []
    while True:
        before, alive = alive, [sweep for sweep in sweeps if sweep.is_alive]
        pauses = [error for sweep in sweeps if isinstance(error := sweep.stopped_by, Pause)]
        if (before != alive or not alive) and not pauses and not all(sweep.child for sweep in sweeps):
            if not (any(sweep.child for sweep in sweeps) and is_cancelled(*lineage.get())):
                _start_in_turn(sweeps, cap)
                alive = [sweep for sweep in sweeps if sweep.is_alive]
            elif not alive:
                break
        if until and now() >= until:
            break
        if alive:
            time.sleep(0.2)
        elif pauses:
            raise pauses[0]
        elif all(sweep.is_over for sweep in sweeps):
            break
        else:
            time.sleep(3)
    unfinished = [sweep for sweep in sweeps if not sweep.is_over]
    for sweep in unfinished:
        sweep.show_unfinished()
    return not unfinished
