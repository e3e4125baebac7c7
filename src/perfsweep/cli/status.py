"""`status` and `retire`."""

from typing import Annotated

import typer

from perfsweep.cli.options import AsJson
from perfsweep.cli.output import print_answer, print_json


def status(as_json: AsJson = False) -> None:
    """Say which nightly sweeps need attention."""
    from perfsweep.history.morning import morning
    from perfsweep.report import morning as words
    from perfsweep.report import terminal
    from perfsweep.store.database import open_store

    with open_store() as store:
        sweeps = morning(store)
    if as_json:
        print_json(words.as_json(sweeps))
    else:
        print_answer(terminal.render(words.document(sweeps)))


def retire(
    names: Annotated[list[str], typer.Argument(metavar="SWEEP...", help="A name that `status` lists.")],
    cluster: Annotated[str, typer.Option(metavar="NAME", help="Only on this cluster.", show_default=False)] = "",
    as_json: AsJson = False,
) -> None:
    """Take a sweep that no longer runs out of `status`. Its history stays."""
    from perfsweep.history import roster
    from perfsweep.store.database import open_store

    with open_store() as store:
        retired = roster.retire(store, names, cluster)
    if as_json:
        print_json({"retired": [{"sweep": each.name, "cluster": each.cluster} for each in retired]})
    else:
        print("\n".join(f"Retired until it next runs: {each}" for each in retired))
