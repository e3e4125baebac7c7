"""`bad-nodes`."""

from typing import Annotated

import typer

from perfsweep.cli.options import AsJson
from perfsweep.cli.output import print_json
from perfsweep.errors import InputError


def bad_nodes(
    nodes: Annotated[
        list[str] | None, typer.Argument(metavar="[NODE]...", help="Only these, as in gpu[01-03].", show_default=False)
    ] = None,
    cluster: Annotated[str, typer.Option(metavar="NAME", help="Only this cluster's.", show_default=False)] = "",
    clear: Annotated[bool, typer.Option("--clear", help="Let jobs use them again.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the nodes that jobs keep away from, or clear them."""
    from perfsweep.report.phrases import moment
    from perfsweep.slurm.queue import fold_nodes, read_nodes
    from perfsweep.store.bad_nodes import forget, remembered
    from perfsweep.store.database import open_store

    wanted = {name for each in nodes or () for name in read_nodes(each) or [each]}
    with open_store() as store:
        found = [each for each in remembered(store, cluster) if not wanted or each.node in wanted]
        if (wanted or cluster) and clear and not found:
            raise InputError("No such node is remembered as bad. `perfsweep bad-nodes` lists those that are.")
        if clear:
            forget(store, found)
    if as_json:
        names = "cluster", "node", "why", "run_id"
        listed = [{name: getattr(each, name) for name in names} | {"until": each.until.isoformat()} for each in found]
        print_json({"bad_nodes": listed, "cleared": clear})
    elif not found:
        print("No node is remembered as bad.")
    elif clear:
        print(f"Jobs may use {fold_nodes(each.node for each in found)} again.")
    else:
        for each in found:
            print(f"{each.node} on {each.cluster}, until {moment(each.until)}: {each.why}, in run {each.run_id}.")
