"""Arguments that several commands take."""

import re
from typing import Annotated, Literal

import typer

from perfsweep.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document; progress goes to standard error.")]
ClusterName = Annotated[
    str,
    typer.Option(
        "--cluster",
        metavar="NAME",
        help="A cluster's name or file, in place of the sweep's.",
        show_default=False,
    ),
]
ClusterNames = Annotated[
    list[str] | None,
    typer.Option(
        "--cluster", metavar="NAME", help="A cluster's name or file, in place of the sweep's. May be repeated."
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="[VARIANT:]KEY=VALUE", help="A parameter for every trial, or for one variant. May be repeated."
    ),
]
Vary = Annotated[
    list[str] | None,
    typer.Option("--vary", metavar="KEY=A,B", help="Compare these values; the first is the baseline. May be repeated."),
]
Configs = Annotated[
    list[str] | None,
    typer.Option("--config", metavar="FILE", help="A config whose keys are parameters. May be repeated."),
]
Args = Annotated[
    list[str] | None, typer.Argument(metavar="[-- ARGS]", help="The script's own arguments.", show_default=False)
]
StopAfter = Annotated[
    int, typer.Option(min=0, metavar="STEP", help="End each trial once its log has this step.", show_default=False)
]
Cases = Annotated[
    list[str] | None,
    typer.Option("--case", metavar="KEY=VALUE", help="Only the cases that have this. May be repeated."),
]
SlurmOptions = Annotated[
    list[str] | None,
    typer.Option("--slurm", metavar="KEY=VALUE", help="An option of sbatch, over the sweep's. May be repeated."),
]
FailOn = Annotated[
    list[str] | None,
    typer.Option(
        "--fail-on",
        metavar="slower,inconclusive,limit",
        help="Exit with 5 when a variant is any of these. Also: worse (in a metric), reference (missed).",
    ),
]
Format = Annotated[Literal["text", "markdown", "html"], typer.Option("--format", help="Markdown suits a pull request.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME,NAME", help="One table, with these metrics beside the verdicts.", show_default=False),
]
Variants = Annotated[
    list[str] | None, typer.Option("--variant", metavar="NAME", help="Only this one. May be repeated.")
]
Repeats = Annotated[
    int,
    typer.Option(min=0, metavar="N", help="Run exactly N blocks. Default: the sweep's `repeats`.", show_default=False),
]
AA = Annotated[bool, typer.Option("--aa", help="Run the baseline against itself, to measure the noise.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, the start of one, or `last`.")]


def read_percent(flag: str, text: str) -> float:
    if not (found := re.fullmatch(r"(\d{1,2}(?:\.\d*)?|\.\d+) ?%?", text.strip(), re.ASCII)):
        raise InputError(f"{flag}: `{text}` is not a percentage below 100. Write it as 1% or 0.5%.")
    return float(found[1])
