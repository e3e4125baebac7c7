"""Runs the flow from a terminal, with live progress and Ctrl-C."""

import logging
import os
import secrets
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from types import FrameType
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from perfsweep.cli.output import err, print_answer, print_json, show_log
from perfsweep.engine.cancel import request_cancel
from perfsweep.engine.opening import check_run_id, name_run, plan_for
from perfsweep.errors import Interrupted
from perfsweep.report import progress, terminal
from perfsweep.report.of_run import results_of
from perfsweep.report.results import Results
from perfsweep.store.database import Store, open_store
from perfsweep.store.lease import is_ours
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.load import Choices, NoClusterFile, cluster_from_file

log = logging.getLogger(__name__)


def launch(
    sweep: str, cluster: str, overrides: list[str], run_id: str, choices: Choices | None = None, *, record: bool = False
) -> Results:
    quieten_prefect()
    choices = choices or Choices()
    plan = plan_for(sweep, cluster, overrides, run_id, choices, file_or_block)
    run_id = run_id or fresh_id(plan.sweep.name)
    with open_store() as store:
        check_run_id(store, run_id, plan)
        err.print(Text(f"Run {run_id} on {plan.cluster.name}"), soft_wrap=True)
        with watched(store, run_id):
            from perfsweep.flows.sweep import run_sweep

            call(run_sweep, run_id, sweep=sweep, cluster=cluster, overrides=overrides, record=record, **vars(choices))
        return results_of(store.find(run_id))


def quieten_prefect() -> None:
    """Prefect reads these as it is imported. Its log still goes to its server."""
    os.environ["DO_NOT_TRACK"] = "1"
    os.environ["PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"] = "false"
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def fresh_id(name: str) -> str:
    return name_run(name, f"{time.strftime('%m%d')}-{secrets.token_hex(3)}")


@contextmanager
def watched(store: Store, run_id: str) -> Iterator[None]:
    try:
        with _live_progress(store, run_id), _ctrl_c_cancels(store, run_id):
            yield
    except KeyboardInterrupt:
        run = store.current(run_id)
        sent = run and any(job.sent_at for job in run.jobs)
        raise Interrupted(
            f"Jobs may still be in the queue. Remove them with: perfsweep cancel {run_id}"
            if sent
            else "Nothing was submitted."
        ) from None


def print_results(results: Results, *, as_json: bool) -> None:
    if as_json:
        print_json(asdict(results))
    else:
        err.print()
        print_answer(terminal.render(results))


def file_or_block(name: str, folders: Sequence[Path] = (Path(),)) -> Cluster:
    """Prefect is slow to import, and so is asked only when there is no file."""
    try:
        return cluster_from_file(name, folders)
    except NoClusterFile:
        from perfsweep.deployments.api import check_server
        from perfsweep.tasks.clusters import find_cluster

        check_server()
        return find_cluster(name, folders)


def call(flow: Any, run_id: str, **parameters: Any) -> None:
    from perfsweep.deployments.api import prefect_api

    with prefect_api():
        state = flow.with_options(flow_run_name=run_id)(run_id=run_id, return_state=True, **parameters)
        # A run that ended badly has results, which say how. Only an exception is for the caller.
        if state.data is not None and isinstance(error := state.result(raise_on_failure=False), BaseException):
            raise error


@contextmanager
def _live_progress(store: Store, run_id: str) -> Iterator[None]:
    """In a terminal, a table that redraws. Elsewhere, a line for each change."""
    show_log(logging.WARNING if err.is_terminal else logging.INFO)
    if not err.is_terminal:
        yield
        return
    spinner = Spinner("dots")
    view: RenderableType = spinner
    drawn = 0.0

    def draw() -> RenderableType:
        nonlocal view, drawn
        if time.monotonic() > drawn + 1:
            run = store.current(run_id)
            spinner.update(text=Text(progress.tally(run) if run else "Starting Prefect"))
            view, drawn = Group(spinner, progress.open_jobs(run)) if run else spinner, time.monotonic()
        return view

    with Live(console=err, get_renderable=draw, transient=True, refresh_per_second=4, redirect_stdout=False):
        yield


@contextmanager
def _ctrl_c_cancels(store: Store, run_id: str) -> Iterator[None]:
    """The first stores a cancel, which the flow carries out. A second interrupts at once."""

    def cancel_if_ours() -> None:
        run = store.current(run_id)
        # Until this process holds the run, its jobs are another's or there are none.
        if run and is_ours(run.lease_holder):
            log.warning("Cancelling the run's jobs. Press Ctrl-C again to leave without waiting")
            request_cancel(store, run.id)
        else:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def on_first(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # In a thread, because the signal may have come in the middle of a write to the store.
        threading.Thread(target=cancel_if_ours, daemon=True).start()

    before = signal.signal(signal.SIGINT, on_first)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
