"""Holds a run open for the length of a flow, so that tasks need only its id: a connection cannot be a task's input."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import httpx
from prefect import get_client, get_run_logger
from prefect.blocks.system import Secret
from prefect.exceptions import MissingContextError, TerminationSignal
from prefect.runtime import flow_run

from perfsweep.engine.cancel import cancel
from perfsweep.engine.driver import Driver
from perfsweep.engine.opening import drive, name_run
from perfsweep.engine.secrets import check_secret
from perfsweep.errors import InputError
from perfsweep.sweep.plan import Plan

_drivers: ContextVar[dict[str, Driver]] = ContextVar("drivers")


def driver_of(run_id: str) -> Driver:
    return _drivers.get()[run_id]


@contextmanager
def driving(plan: Plan, run_id: str = "") -> Iterator[str]:
    """Without an id, the run is named after the flow run, so that Retry resumes it."""
    run_id = run_id or name_run(plan.sweep.name, str(flow_run.id).replace("-", "")[-12:])
    secrets = {name: check_secret(name, _secret(name)) for name in plan.sweep.secrets}
    with _logging_to_prefect(), drive(plan, run_id, secrets) as driver:
        token = _drivers.set(_drivers.get({}) | {run_id: driver})
        try:
            yield run_id
        except TerminationSignal:
            # A worker that shuts down sends the same signal as Cancel does, and must leave the jobs running.
            if _is_being_cancelled():
                cancel(driver.store, run_id)
            raise
        finally:
            _drivers.reset(token)


def _secret(name: str) -> str:
    if value := os.environ.get(name):
        return value
    block = name.lower().replace("_", "-").strip("-")
    try:
        return str(Secret.load(block, _sync=True).get())  # type: ignore[call-arg, union-attr]
    except ValueError:
        raise InputError(
            f"The secret {name} has no value. Export {name} where perfsweep runs, "
            f"or save a Prefect Secret block called `{block}`."
        ) from None


def _is_being_cancelled() -> bool:
    with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
        state = client.read_flow_run(flow_run.id).state
        return bool(state and (state.is_cancelling() or state.is_cancelled()))
    return False


class _ToPrefect(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(MissingContextError):
            get_run_logger().log(record.levelno, "%s", record.getMessage())


@contextmanager
def _logging_to_prefect() -> Iterator[None]:
    logger, handler = logging.getLogger("perfsweep"), _ToPrefect()
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
