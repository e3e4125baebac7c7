"""Answers go to standard output; progress and errors go to standard error."""

import json
import logging
import sys
import time

from rich.console import RenderableType
from rich.text import Text

from perfsweep.cli.streams import BlottingConsole
from perfsweep.errors import PerfsweepError
from perfsweep.wording import job_log, speaker

# Into a file or a pipe, lines are left whole for whoever searches them.
out = BlottingConsole(highlight=False, width=None if sys.stdout.isatty() else 240)
err = BlottingConsole(highlight=False, stderr=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def print_answer(answer: RenderableType) -> None:
    with out.capture() as captured:
        out.print(answer, crop=False)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def report_error(error: PerfsweepError, *, as_json: bool) -> None:
    err.print(Text(str(error), "red"), soft_wrap=True)
    if as_json:
        print_json({"error": str(error), "exit_status": error.exit_status})


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else ""
        err.print(
            Text.assemble((time.strftime("%H:%M:%S "), "dim"), speaker.get(), (record.getMessage(), style)),
            soft_wrap=True,
        )


def show_log(level: int = logging.INFO, *, each_job: bool = True) -> None:
    logger = logging.getLogger("perfsweep")
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.handlers = [handler := _ToStandardError(level)]
    handler.addFilter(lambda record: each_job or record.name != job_log.name)
