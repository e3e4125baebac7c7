"""Which strategy a run has."""

from perfsweep.plan.plan import Plan
from perfsweep.store.tables import Run
from perfsweep.strategies.confirming import Confirming
from perfsweep.strategies.extending import Extending
from perfsweep.strategies.profiling import Profiling
from perfsweep.strategies.repeating import Repeating
from perfsweep.strategies.searching import Searching
from perfsweep.strategies.strategy import Strategy


def strategy_of(plan: Plan, run: Run) -> Strategy:
    comparing = _comparing(plan, run)
    return Searching(plan.sweep.searching, comparing) if plan.sweep.searching else comparing


def _comparing(plan: Plan, run: Run) -> Strategy:
    if run.profile_of:
        return Profiling(plan, run)
    if plan.is_extended:
        return Extending(plan, run)
    if run.recorded:
        return Confirming(plan, run)
    return Repeating(plan, run)
