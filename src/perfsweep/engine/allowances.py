"""A run's part of a budget that it shares: with a night's other sweeps, a sweep's clusters or a bisection's steps.

What a run leaves may have gone to another by the time that it is resumed. So its part is settled anew whenever it is
taken up, however that came about.
"""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from perfsweep.store.database import Store
from perfsweep.store.lease import is_driven
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import Bisection, Night, Run
from perfsweep.strategies.budget import NOTHING_LEFT, cap_of, committed


def open_night(store: Store, night_id: str, budget_gpu_hours: float) -> None:
    with store.alone() as session:
        session.merge(Night(id=night_id, budget_gpu_hours=budget_gpu_hours))


def claim(store: Store, run: Run, asked: float | None, started_by: str | None) -> None:
    """The run must be held. `started_by` is the id of the flow run above its own, which may be a night."""
    with store.alone() as session:
        if started_by and session.get(Night, started_by):
            run.night_id = started_by
        # A step is given no part: it may have whatever the others leave, also of a cap that has been raised.
        had = None if _bisection_of(session, run) else run.allowance
        allowance, left = asked or had, _left_for(session, run)
        run.allowance = allowance if left is None else max(NOTHING_LEFT, min(allowance or left, left))
        session.execute(update(Run).filter_by(id=run.id).values(allowance=run.allowance, night_id=run.night_id))


def _left_for(session: Session, run: Run) -> float | None:
    """What the others leave. None when it shares no budget."""
    if run.parent_id:
        parent = session.get_one(Run, run.parent_id)
        caps = [cap_of(stored_plan(parent.children[0]), parent), _left_for(session, parent)]
        cap, sharers = min((each for each in caps if each is not None), default=None), parent.children
    elif run.night_id:
        cap = session.get_one(Night, run.night_id).budget_gpu_hours
        sharers = [*session.scalars(select(Run).filter_by(night_id=run.night_id))]
    elif bisection := _bisection_of(session, run):
        step_ids = [bisection.step_id(number) for number in range(1, len(bisection.tried) + 1)]
        cap, sharers = bisection.budget_gpu_hours, [*session.scalars(select(Run).where(Run.id.in_(step_ids)))]
    else:
        return None
    return None if cap is None else cap - sum(_holding(each) for each in sharers if each.id != run.id)


def _bisection_of(session: Session, run: Run) -> Bisection | None:
    """Unless `extend` has given the step a budget of its own."""
    if any(each.budget_gpu_hours for each in run.extensions):
        return None
    return session.get(Bisection, run.id.rpartition(".")[0])


def _holding(run: Run) -> float:
    """What it has committed. While it is driven, all that it may."""
    is_active = is_driven(run) or any(is_driven(each) for part in run.parts for each in part.profiles)
    return max(committed(run), (run.allowance or 0) if is_active else 0)
