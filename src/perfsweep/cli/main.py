"""The `perfsweep` command."""

import gc
import sys
from typing import Annotated

import typer

from perfsweep.cli import bisect, clean, compare, doctor, files, history, profile, project, read, run, sandbox, serve
from perfsweep.cli.bad_nodes import bad_nodes
from perfsweep.cli.output import report_error
from perfsweep.cli.status import retire, status
from perfsweep.cli.streams import BlottingStream
from perfsweep.credentials.blotting import learn
from perfsweep.errors import PerfsweepError, explaining_a_full_disk

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    *(sandbox.demo, project.init, doctor.doctor, run.plan, run.run, read.runs, read.show, read.logs, run.cancel),
    *(run.extend, profile.profile, profile.explain, read.diff, read.export),
    *(serve.serve, serve.site, project.deploy, compare.compare, history.trend, history.accept, bisect.bisect),
    *(status, retire, files.parse, files.job, clean.clean, project.schema),
):
    app.command(cls=run.SeveralSweeps if command is run.plan else None)(command)
app.command("bad-nodes")(bad_nodes)
app.command("import")(files.import_)
app.add_typer(sandbox.app, name="sandbox")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(metadata.version("perfsweep"))
        raise typer.Exit


@app.callback()
def perfsweep(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find out which variant of a training job is faster on your Slurm cluster."""


def main() -> None:
    # With the default of 700, a fifth of a command's start goes to collecting what its imports have made.
    gc.set_threshold(100_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    learn(sys.argv[1:])
    sys.stdout, sys.stderr = BlottingStream(sys.stdout), BlottingStream(sys.stderr)
    try:
        with explaining_a_full_disk():
            app()
    except PerfsweepError as error:
        report_error(error, as_json="--json" in sys.argv)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()
