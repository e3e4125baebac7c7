"""Names a run, and keeps an id to the one sweep that it began with."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy.exc import IntegrityError

from perfsweep.errors import InputError
from perfsweep.hints import Hint, Option, list_of_runs
from perfsweep.plan import grid
from perfsweep.plan.load import Clusters, RunFlags, cluster_from_file, cluster_names, load_plans
from perfsweep.plan.several import Plans
from perfsweep.remote import folders
from perfsweep.store.database import Store, open_store
from perfsweep.store.snapshot import check_name, new_parent, new_run, stored_plans
from perfsweep.sweep.values import Mistake

#: What in a cluster file shapes the jobs. The rest, such as the key or the login node, may change under a run.
_SHAPING = ("workdir", "gpus_per_node", "request_gpus", "max_time", "slurm", "params")


def name_run(sweep_name: str, unique: str) -> str:
    return f"{folders.slug(sweep_name) or 'run'}-{unique}"


def own_id(given: str) -> str:
    """Of the run to resume, which may have been named by its flow run."""
    if not given:
        return ""
    with open_store() as store:
        return store.own_id(given)


def plans_for(
    sweep_file: str,
    cluster: str,
    overrides: Sequence[str],
    run_id: str,
    flags: RunFlags,
    clusters: Clusters = cluster_from_file,
) -> Plans:
    """From the files, or without a sweep file from the stored run."""
    if sweep_file.strip():
        return load_plans(sweep_file, cluster, overrides, flags, clusters)
    if not run_id or overrides or any(vars(flags).values()):
        raise InputError(
            "Name a sweep: a file, or its name in sweeps/. "
            f"To resume a run as it was, give only its id ({Option.RUN_ID})."
        )
    with open_store() as store:
        _check_not_a_bisection(store, run_id)
        if not (run := store.get(run_id)):
            raise InputError(
                f"There is no run `{run_id}` to resume. {list_of_runs()} lists them; a new run needs a sweep file."
            )
    plans = stored_plans(run)
    if not (names := cluster_names(cluster)):
        return plans
    if len(names) != len(plans):
        raise InputError(f"Run {run_id} began on {plans.cluster_names}. Name as many clusters, in that order, or none.")
    try:
        return Plans(plans.sweep, [each.on(clusters(name, [Path()])) for each, name in zip(plans, names, strict=True)])
    except Mistake as mistake:
        raise InputError(f"Run {run_id} does not fit that cluster: {mistake}.") from mistake


def check_run_id(store: Store, run_id: str, plans: Plans) -> None:
    """Refuse an id that cannot name a folder, or that belongs to another sweep."""
    check_name(run_id)
    _check_not_a_bisection(store, run_id)
    if not (run := store.get(run_id)):
        return
    if why := run.why_not_on_the_cluster:
        raise InputError(f"Run {run_id} was {why}, and cannot be resumed. Choose a new {Option.RUN_ID}.")
    if changed := [*changes(stored_plans(run), plans)]:
        raise InputError(
            f"Run {run_id} began with a different sweep ({', '.join(changed)} changed). Choose a new {Option.RUN_ID}.",
            Hint("run", run_id, purpose="To resume it as it was"),
        )


def changes(old: Plans, new: Plans) -> Iterator[str]:
    if keys := [key for key, value in new.sweep if key != "cluster" and value != getattr(old.sweep, key)]:
        yield from keys
    elif [*grid.variants(new.sweep)] != [*grid.variants(old.sweep)]:
        yield "the order of the variants"
    for key in _SHAPING:
        if any(getattr(one.cluster, key) != getattr(other.cluster, key) for one, other in zip(old, new, strict=False)):
            yield f"the cluster's {key}"
    if max(len(old), len(new)) > 1 and new.cluster_names != old.cluster_names:
        yield "the clusters"
    if new.first.all_overrides != old.first.all_overrides:
        yield str(Option.SET)


def _check_not_a_bisection(store: Store, run_id: str) -> None:
    if store.bisection(run_id):
        raise InputError(
            f"`{run_id}` is the id of a bisection. Choose a new {Option.RUN_ID}.",
            Hint("bisect", run_id, purpose="To resume that"),
        )


def store_run(store: Store, run_id: str, plans: Plans) -> None:
    """Unless it is there already."""
    with suppress(IntegrityError), store.session() as session:
        check_run_id(store, run_id, plans)
        session.add(new_parent(run_id, plans) if len(plans) > 1 else new_run(run_id, plans.first))
        session.commit()
    # Again, in case another process made the run between the look and the write.
    check_run_id(store, run_id, plans)
