"""Holds the parent of a sweep on several clusters, while its children are driven."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from perfsweep.engine.opening import DriveOptions, take_up
from perfsweep.engine.run_ids import store_run
from perfsweep.errors import Exit, PerfsweepError
from perfsweep.judge.of_run import results_of
from perfsweep.plan.several import Plans
from perfsweep.store.database import open_store
from perfsweep.store.lease import HeldRun, Lease
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import ChildError, Run, now
from perfsweep.strategies import budget


@contextmanager
def lead(plans: Plans, run_id: str, options: DriveOptions) -> Iterator[HeldRun]:
    with open_store() as store:
        store_run(store, run_id, plans)
        with Lease(store, run_id) as lease, store.session() as session:
            held = HeldRun(store, session, lease, run_id)
            take_up(held, options)
            held.run.child_errors, held.run.finished_at = {}, None
            held.save()
            yield held


def to_drive(parent: Run) -> dict[str, float | None]:
    """The ids of the children that are not done, each with its share of the budget."""
    results = {each.id: results_of(each) for each in parent.children}
    left = [each.id for each in parent.children if results[each.id].state != "done" or each.recorded != parent.recorded]
    if not (cap := budget.cap_of(stored_plan(parent.children[0]), parent)):
        return dict.fromkeys(left)
    most = [(stored_plan(each).max_gpu_hours or 0) if each.id in left else 0 for each in parent.children]
    shares = budget.shares(cap, [*map(budget.committed, parent.children)], most)
    return {each.id: share for each, share in zip(parent.children, shares, strict=True) if each.id in left}


def close(held: HeldRun, errors: Mapping[str, BaseException]) -> None:
    """`errors` are what ended children before their time, by their ids."""
    held.run.child_errors = {
        run_id: ChildError(error.what, int(error.exit_status))
        if isinstance(error, PerfsweepError)
        else ChildError(f"{type(error).__name__}: {error}", int(Exit.NO_ANSWER))
        for run_id, error in errors.items()
    }
    if all(each.finished_at for each in held.store.find(held.run.id).children):
        held.run.finished_at = now()
    held.save()
