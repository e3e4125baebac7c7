"""Sends perfsweep's log to the flow run or task run that wrote it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import cast

from prefect import get_run_logger
from prefect.exceptions import CancelledRun, FailedRun, MissingContextError
from prefect.logging.loggers import PrefectLogAdapter

from perfsweep.credentials.blotting import blot
from perfsweep.errors import PerfsweepError


class _ToPrefect(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(MissingContextError):
            of_run = cast(PrefectLogAdapter, get_run_logger())
            of_run.getChild("perfsweep").log(record.levelno, "%s", blot(record.getMessage()))


def _is_unexpected(record: logging.LogRecord) -> bool:
    """Prefect gives a traceback for any flow that does not complete, though its state already says why."""
    return not (record.exc_info and isinstance(record.exc_info[1], PerfsweepError | FailedRun | CancelledRun))


@contextmanager
def logging_to_prefect() -> Iterator[None]:
    ours, of_tasks, handler = logging.getLogger("perfsweep"), logging.getLogger("prefect.task_runs"), _ToPrefect()
    for each in (logging.getLogger("prefect.flow_runs"), of_tasks):
        each.addFilter(_is_unexpected)
    ours.setLevel(logging.INFO)
    ours.propagate = False
    with ExitStack() as undo:
        ours.addHandler(handler)
        undo.callback(ours.removeHandler, handler)
        # Prefect says of every task that it has finished, which would bury what happened to the jobs.
        undo.callback(of_tasks.setLevel, of_tasks.level)
        of_tasks.setLevel(logging.WARNING)
        of_tasks.getChild("perfsweep").setLevel(logging.INFO)
        yield
