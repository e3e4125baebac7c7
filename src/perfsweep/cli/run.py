"""`plan`, `run`, `extend` and `cancel`."""

from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from perfsweep.cli import options
from perfsweep.cli.options import AsJson, RunName
from perfsweep.cli.output import print_answer, print_json
from perfsweep.errors import Exit, InputError
from perfsweep.hints import to_resume


class SeveralSweeps(TyperCommand):
    """Keeps what follows `--` apart, in the context's `obj`. The parser would take it for more sweeps."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.obj = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def plan(
    context: typer.Context,
    sweeps: Annotated[
        list[str],
        typer.Argument(
            metavar="SWEEP... [-- ARGS]",
            help="A sweep file, its name in sweeps/, or a batch script. Several are checked at once.",
        ),
    ],
    clusters: options.ClusterNames = None,
    configs: options.Configs = None,
    vary: options.Vary = None,
    stop_after: options.StopAfter = 0,
    overrides: options.Overrides = None,
    variants: options.Variants = None,
    cases: options.Cases = None,
    slurm: options.SlurmOptions = None,
    repeats: options.Repeats = 0,
    aa: options.AA = False,
    as_json: AsJson = False,
) -> None:
    """Show what a sweep would run, and the most that it can cost."""
    from perfsweep.plan.load import RunFlags, load_plans
    from perfsweep.report import several_plans, terminal
    from perfsweep.report.plan import describe, document, expected_gpu_hours

    flags = RunFlags(
        variants or [], repeats, aa, cases or [], slurm or [], vary or [], configs or [], context.obj, stop_after
    )
    load = partial(load_plans, cluster="\n".join(clusters or []), overrides=overrides or [], flags=flags)
    if len(sweeps) > 1:
        found, errors = {}, {}
        for source in sweeps:
            try:
                found[source] = load(source)
            except InputError as error:
                errors[source] = str(error)
        described = several_plans.describe(found, errors)
        if as_json:
            print_json(described)
        else:
            print_answer(terminal.render(several_plans.document(described)))
        raise typer.Exit(Exit.BAD_INPUT if errors else Exit.DONE)
    loaded = load(sweeps[0])
    if as_json:
        print_json(describe(loaded, expected_gpu_hours(loaded)))
    else:
        print_answer(terminal.render(document(loaded, expected_gpu_hours(loaded))))


def run(
    sweep: Annotated[
        str,
        typer.Argument(
            metavar="SWEEP",
            help="A sweep file, its name in sweeps/, or a batch script. Not needed to resume a run.",
            show_default=False,
        ),
    ] = "",
    args: options.Args = None,
    clusters: options.ClusterNames = None,
    configs: options.Configs = None,
    vary: options.Vary = None,
    stop_after: options.StopAfter = 0,
    overrides: options.Overrides = None,
    variants: options.Variants = None,
    cases: options.Cases = None,
    slurm: options.SlurmOptions = None,
    repeats: options.Repeats = 0,
    aa: options.AA = False,
    record: Annotated[bool, typer.Option("--record", help="Add the run to the nightly history.")] = False,
    run_id: Annotated[
        str,
        typer.Option(metavar="ID", help="Name the run. The same id again resumes it.", show_default=False),
    ] = "",
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="On resuming, run failed trials again.")] = False,
    jobid: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Run in this allocation, which you already hold.", show_default=False),
    ] = 0,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id, and leave it running.")] = False,
    fail_on: options.FailOn = None,
    form: options.Format = "text",
    as_json: AsJson = False,
) -> None:
    """Run a sweep and say which variant to use."""
    from perfsweep.cli.launch import launch
    from perfsweep.cli.results import conclude
    from perfsweep.judge import gate
    from perfsweep.plan.load import RunFlags

    conditions = gate.read_conditions(fail_on or [])
    flags = RunFlags(
        variants or [], repeats, aa, cases or [], slurm or [], vary or [], configs or [], args or [], stop_after
    )
    cluster = "\n".join(clusters or [])
    if detach:
        from perfsweep.cli import detach as detaching

        if conditions or form != "text":
            raise InputError("--detach does not wait for the results. Leave it out, or --fail-on and --format.")
        found = detaching.detach(
            sweep, cluster, overrides or [], run_id, flags, record=record, retry_failed=retry_failed, jobid=jobid
        )
        detaching.tell(found, as_json=as_json)
        return
    results = launch(
        sweep,
        cluster,
        overrides or [],
        run_id,
        flags,
        record=record,
        retry_failed=retry_failed,
        jobid=jobid,
        conditions=conditions,
    )
    conclude(results, conditions, form, as_json=as_json)


def extend(
    name: RunName,
    blocks: Annotated[
        int,
        typer.Option(
            min=0,
            metavar="N",
            help="How many to add. Default: what the inconclusive verdicts need.",
            show_default=False,
        ),
    ] = 0,
    cases: options.Cases = None,
    variants: Annotated[
        list[str] | None,
        typer.Option("--variant", metavar="NAME", help="Only this one, beside the baseline. May be repeated."),
    ] = None,
    add_variants: Annotated[
        list[str] | None,
        typer.Option("--add-variant", metavar="NAME:KEY=VALUE", help="A new variant. May be repeated."),
    ] = None,
    slurm: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="An option of sbatch for the new jobs, such as exclude=gpu012."),
    ] = None,
    budget: Annotated[
        float, typer.Option(metavar="GPU-HOURS", help="A new cap, including what is already spent.", show_default=False)
    ] = 0,
    fail_on: options.FailOn = None,
    form: options.Format = "text",
    as_json: AsJson = False,
) -> None:
    """Add blocks or a variant to a run that has ended."""
    from perfsweep.cli.launch import launch
    from perfsweep.cli.results import conclude
    from perfsweep.judge import gate
    from perfsweep.store.database import open_store
    from perfsweep.store.snapshot import stored_plans
    from perfsweep.strategies import extending

    conditions = gate.read_conditions(fail_on or [])
    request = extending.Request(blocks, cases or [], variants or [], add_variants or [], slurm or [], budget)
    with open_store() as store:
        gate.check_conditions(stored_plans(store.find(name)), conditions)
        run_id = extending.extend(store, name, request)
    conclude(launch("", "", [], run_id), conditions, form, as_json=as_json)


def cancel(name: RunName, as_json: AsJson = False) -> None:
    """Cancel a run and its jobs."""
    from perfsweep.engine import cancel as cancelling
    from perfsweep.engine.taking_back import is_being_extended
    from perfsweep.store.database import open_store
    from perfsweep.store.lease import is_driven

    with open_store() as store:
        found = store.find(name)
        cancelled = cancelling.cancel(store, found.id)
        if is_being_extended(found) and not is_driven(found):
            from perfsweep.tasks.cancelling import collect_the_rest

            collect_the_rest(store.find(found.id))
    if as_json:
        print_json({"run_id": found.id, "cancelled_jobs": cancelled.job_ids, "unanswered": cancelled.unanswered})
    elif cancelled.unanswered:
        print(
            f"Run {found.id} is cancelled, but sbatch has not yet answered for one of its jobs. If that job arrives, "
            f"it is cancelled too, and runs nothing. To check, run `perfsweep cancel {found.id}` again."
        )
    elif is_being_extended(found):
        print(f"The extension of run {found.id} is cancelled, and has no job in the queue.")
    elif found.finished_at and not cancelled.job_ids:
        print(f"Run {found.id} had already ended, and has no job in the queue.")
    else:
        print(f"Run {found.id} is cancelled, and has no job in the queue. {to_resume(found.id)}")
