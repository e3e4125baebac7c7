"""The `perfsweep` command."""

import gc
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from perfsweep.cli import bisect, clean, compare, doctor, files, history, profile, project, read, run, sandbox, serve
from perfsweep.cli.bad_nodes import bad_nodes
from perfsweep.cli.output import report_error
from perfsweep.cli.status import retire, status
from perfsweep.cli.streams import BlottingStream
from perfsweep.credentials.blotting import learn
from perfsweep.errors import PerfsweepError, explaining_a_full_disk

#: By what the user is doing, the most used first.
_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Run a sweep": [run.run, run.plan, run.extend, run.cancel],
    "Read the results": [read.show, read.runs, read.logs, read.diff, read.export],
    "Get started": [sandbox.demo, project.init, doctor.doctor, project.schema],
    "Find out why": [profile.profile, profile.explain, bisect.bisect],
    "Watch every night": [status, history.trend, history.accept, retire],
    "Read what ran without perfsweep": [compare.compare, files.parse, files.job, files.import_],
    "Serve and maintain": [serve.serve, serve.site, project.deploy, bad_nodes, clean.clean],
}


class UnderHeadings(TyperGroup):
    """Typer shows its panels only with Rich, which is slow to import and draws boxes round every command's help."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        widest, rows = max(map(len, self.commands)), defaultdict(list)
        for name, each in self.commands.items():
            assert isinstance(each, TyperCommand | TyperGroup)
            rows[each.rich_help_panel].append((name.ljust(widest), each.get_short_help_str(limit=200)))
        for heading, own in rows.items():
            with formatter.section(heading):
                formatter.write_dl(own)


app = typer.Typer(
    cls=UnderHeadings,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for heading, commands in _COMMANDS.items():
    for command in commands:
        name = command.__name__.rstrip("_").replace("_", "-")
        app.command(name, cls=run.SeveralSweeps if command is run.plan else None, rich_help_panel=heading)(command)
app.add_typer(sandbox.app, name="sandbox", rich_help_panel="Get started")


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
