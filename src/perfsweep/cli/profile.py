"""`explain` and `profile`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.text import Text

from perfsweep.cli import options
from perfsweep.cli.options import AsJson, RunName
from perfsweep.cli.output import err, print_answer, print_json
from perfsweep.errors import InputError

if TYPE_CHECKING:
    from perfsweep.measure.traces.model import Explanation

_PROFILE = "A PyTorch trace, a folder of them, or the CSV of `nsys stats`. NAME=PATH names it."


def explain(
    first: Annotated[str, typer.Argument(metavar="A", help=_PROFILE)],
    second: Annotated[str, typer.Argument(metavar="B", help="The one to hold against it.")],
    steps: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="How many steps each covers, if they are not marked.", show_default=False
        ),
    ] = 0,
    form: options.Format = "text",
    as_json: AsJson = False,
) -> None:
    """Say where the time of a step differs between two profiles. It needs no cluster."""
    from perfsweep.measure.traces.explaining import explain_files

    found = explain_files(_named(first), _named(second), steps)
    if as_json:
        print_json(asdict(found))
    else:
        _print(found, form)


def profile(
    name: RunName,
    cases: Annotated[
        list[str] | None,
        typer.Option("--case", metavar="KEY=VALUE", help="Default: the case with the largest difference."),
    ] = None,
    variants: Annotated[
        list[str] | None,
        typer.Option(
            "--variant", metavar="NAME", help="One to hold against the baseline, or two. Default: the choice."
        ),
    ] = None,
    tool: Annotated[
        Literal["pytorch", "nsys"] | None, typer.Option(help="The profiler that NVIDIA's launchers are to use.")
    ] = None,
    budget: Annotated[
        float,
        typer.Option(metavar="GPU-HOURS", help="A cap for the profile, if the run's is spent.", show_default=False),
    ] = 0,
    form: options.Format = "text",
    as_json: AsJson = False,
) -> None:
    """Profile two variants of a run, and say why one is slower."""
    from perfsweep.cli.launch import launch
    from perfsweep.store.database import open_store
    from perfsweep.strategies import profiling

    with open_store() as store:
        run_id = profiling.begin(store, name, profiling.Request(cases or [], variants or [], tool, budget))
    results = launch("", "", [], run_id)
    [found] = results.profiles
    err.print()
    if as_json:
        about = asdict(found)
        print_json((about.pop("explanation") or {}) | about)
    elif found.explanation:
        if found.case:
            err.print(Text(f"{found.case}:"))
        _print(found.explanation, form)
        traces = "".join(f"\n    {each}" for own in found.traces.values() for each in own)
        err.print(Text(f"\nIt is now in the report of {found.of}. The profiles:{traces}", "dim"), soft_wrap=True)
    else:
        err.print(Text(found.problem or "", "red"), soft_wrap=True)
    raise typer.Exit(results.exit_status)


def _named(text: str) -> tuple[str | None, Path]:
    name, is_named, path = text.partition("=")
    if not text.strip():
        raise InputError("A profile's path is empty. Give a trace, a folder of them, or the CSV of `nsys stats`.")
    return (name, Path(path).expanduser()) if is_named and not Path(text).exists() else (None, Path(text).expanduser())


def _print(found: "Explanation", form: str) -> None:
    from perfsweep.report import explanation, html, markdown, terminal
    from perfsweep.report.document import Title

    blocks = explanation.document(found)
    if form == "markdown":
        print(markdown.render(blocks), end="")
    elif form == "html":
        print(html.render(explanation.TITLE, [Title(explanation.TITLE), *blocks]))
    else:
        print_answer(terminal.render(blocks))
