"""`bisect`."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from perfsweep.cli.options import AsJson, ClusterName, Overrides
from perfsweep.cli.output import err, print_answer, print_json
from perfsweep.errors import Exit, InputError

if TYPE_CHECKING:
    from perfsweep.strategies.bisect.progress import BisectionResults

_option = partial(typer.Option, show_default=False)


def bisect(
    sweep: Annotated[str, typer.Argument(metavar="SWEEP", help="Not needed to resume.", show_default=False)] = "",
    param: Annotated[str, typer.Option(metavar="NAME", help="The parameter to search.")] = "ref",
    good: Annotated[str, _option(metavar="VALUE", help="A value with which it is fast.")] = "",
    bad: Annotated[str, _option(metavar="VALUE", help="A value with which it is slow.")] = "",
    values: Annotated[
        list[str] | None, _option(metavar="A,B,C", help="The values in order. Default: the commits between the two.")
    ] = None,
    case: Annotated[str, _option(metavar="K=V", help="Which case to run, if there are several.")] = "",
    variant: Annotated[str, _option(metavar="NAME", help="Which variant to run. Default: the baseline.")] = "",
    budget: Annotated[float, _option(min=0, metavar="GPU-HOURS", help="For all steps. Default: the sweep's.")] = 0,
    cluster: ClusterName = "",
    overrides: Overrides = None,
    run_id: Annotated[str, _option(metavar="ID", help="Name the bisection. The same id again resumes it.")] = "",
    as_json: AsJson = False,
) -> None:
    """Find the first commit or container with which a sweep is slow."""
    from perfsweep.cli.launch import watched
    from perfsweep.plan.load import load_plan
    from perfsweep.starting import file_or_block, fresh_id, quieten_prefect
    from perfsweep.store.database import open_store
    from perfsweep.strategies.bisect.progress import bisection_results
    from perfsweep.strategies.bisect.search import search_in, values_between

    quieten_prefect()
    listed = [value for each in values or [] for value in each.split(",")]
    if sweep:
        plan = load_plan(sweep, cluster, overrides or [], clusters=file_or_block)
        values_between(search_in(plan, param, good, bad, case, variant), listed)
    elif not run_id:
        raise InputError("Name a sweep, as in `perfsweep bisect sweep.yaml --good v1 --bad v2`, or a --run-id.")
    run_id = run_id or fresh_id("bisect")
    err.print(Text(f"Bisection {run_id}"), soft_wrap=True)
    with open_store() as store:
        with watched(store, run_id):
            from perfsweep.deployments.api import call
            from perfsweep.flows.bisect import bisect as flow

            search = {"param": param, "good": good, "bad": bad, "values": listed, "case": case, "variant": variant}
            call(
                flow, run_id, sweep=sweep, cluster=cluster, overrides=overrides or [], budget_gpu_hours=budget, **search
            )
        row = store.bisection(run_id)
        assert row
        results = bisection_results(store, row)
    print_bisection(results, as_json=as_json)
    raise typer.Exit({"found": Exit.DONE, "failed": Exit.TRIAL_FAILED}.get(results.state, Exit.NO_ANSWER))


def print_bisection(results: "BisectionResults", *, as_json: bool) -> None:
    from perfsweep.report import bisection, terminal

    if as_json:
        print_json(asdict(results))
    else:
        print_answer(terminal.render(bisection.document(results)))
