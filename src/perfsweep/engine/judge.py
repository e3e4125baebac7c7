"""Asks the policy what the run needs next, and says whether the run is over."""

import logging
from collections.abc import Sequence

from perfsweep.engine.driver import Driver
from perfsweep.engine.policy.decision import Decision, decide
from perfsweep.judge.case import cases_of
from perfsweep.judge.caveats import with_caveats
from perfsweep.store.tables import OPEN, now

log = logging.getLogger(__name__)


def judge(driver: Driver, collected: Sequence[str] = ()) -> Decision | None:
    """`collected` are the tokens of the jobs that have just come in. None when nothing is left to do."""
    run, fresh = driver.run, set(collected)
    cases = cases_of(driver.plan, run)
    numbers = {job.case_number for job in run.jobs if job.token in fresh}
    is_quiet = driver.plan.sweep.measure.by or run.profile_of
    for each in cases:
        if each.case.number in numbers and each.jobs and each.feasible and each.is_settled and not is_quiet:
            where = f"{each.case.label}: " if each.case.label else ""
            for name, comparison in each.advice.comparisons.items():
                if comparison.n:
                    log.info("%s%s is %s at n = %d", where, name, with_caveats(comparison), comparison.n)
    decision = decide(driver.plan, run, cases, fresh, driver.timers.looked_at, cancelled=driver.is_cancelled())
    if any(each.ends_run for each in decision.withdrawals):
        run.stopped_at = now()
    if decision.over_budget:
        run.over_budget = True
        driver.note(decision.over_budget)
    driver.save()
    is_waiting = any(not driver.timers.jobs[job.token].left_for_resume for job in run.jobs_in(*OPEN))
    return decision if decision.blocks or is_waiting else None
