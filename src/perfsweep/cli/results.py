"""Prints the results of one run or several."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NoReturn

import typer
from rich.text import Text

from perfsweep.cli.output import err, print_answer, print_json
from perfsweep.errors import Exit, InputError
from perfsweep.judge import gate
from perfsweep.judge.combined import side_by_side
from perfsweep.judge.model import Results
from perfsweep.judge.of_run import results_of
from perfsweep.report.run import as_html, as_markdown, as_text
from perfsweep.store.database import open_store
from perfsweep.store.tables import Run


def print_runs(
    runs: Sequence[Run], form: str, columns: Sequence[str] = (), *, as_json: bool, results: Results | None = None
) -> None:
    results = results or side_by_side([*map(results_of, runs)])
    if as_json:
        print_json(asdict(results))
    elif form == "markdown":
        print(as_markdown(results, columns), end="")
    elif form == "html":
        if len(runs) > 1 or columns:
            raise InputError("A report is of one run, with all its metrics. For one table, use --format markdown.")
        print(as_html(runs[0], results))
    else:
        print_answer(as_text(results, columns, runs[0] if len(runs) == 1 else None))


def conclude(results: Results, conditions: Sequence[str], form: str, *, as_json: bool) -> NoReturn:
    """Prints a run that has just been driven, and exits with its status. `conditions` are those of --fail-on."""
    err.print()
    with open_store() as store:
        print_runs([store.find(results.run_id)], form, as_json=as_json, results=results)
    for sentence in (found := gate.findings(results, conditions)):
        err.print(Text(f"--fail-on: {sentence}", "red"), soft_wrap=True)
    raise typer.Exit(results.exit_status or (Exit.SLOWER if found else Exit.DONE))
