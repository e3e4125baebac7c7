"""`doctor`."""

from dataclasses import asdict
from typing import Annotated

import typer
from rich.text import Text

from perfsweep.cli.options import AsJson
from perfsweep.cli.output import err, out, print_json
from perfsweep.errors import Exit, InputError

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def doctor(
    name: Annotated[str, typer.Argument(metavar="CLUSTER", help="A cluster's name or file.", show_default=False)] = "",
    cluster: Annotated[str, typer.Option(metavar="NAME", help="The same as CLUSTER.", show_default=False)] = "",
    wait: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="How long to wait for the test job to run.")
    ] = 300,
    gpus: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="The test job's GPUs. Default: a whole node's.", show_default=False),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a cluster, from SSH to a test job."""
    from perfsweep.admin.doctor import examine
    from perfsweep.starting import file_or_block

    if not (name or cluster):
        raise InputError("Name a cluster, as in `perfsweep doctor clusters/mine.yaml`.")
    checks = []
    for check in examine(file_or_block(cluster or name), wait, gpus):
        checks.append(check)
        line = Text.assemble((f"{check.status:8}", _STYLES[check.status]), (f"{check.name:13}", "bold"), check.detail)
        (err if as_json else out).print(line, soft_wrap=True)
    failed = checks[-1].status == "failed"
    if as_json:
        print_json({"ok": not failed, "checks": [asdict(check) for check in checks]})
    raise typer.Exit(Exit.UNREACHABLE if failed else Exit.DONE)
