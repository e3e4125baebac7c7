"""Asks the policy what the run needs next, and says whether the run is over."""

import logging
from collections.abc import Sequence

from perfsweep.engine.driver import Driver
from perfsweep.engine.policy import Decision, decide
from perfsweep.judge.case import CaseTrials, cases_of
from perfsweep.judge.caveats import with_caveats
from perfsweep.store.tables import OPEN, now

log = logging.getLogger(__name__)


def judge(driver: Driver, collected: Sequence[str] = ()) -> Decision | None:
    """`collected` are the tokens of the blocks that have just come in. None when nothing is left to do."""
    run, strategy, tokens = driver.run, driver.strategy, set(collected)
    cases, fresh = cases_of(driver.plan, run), [block for block in run.blocks if block.token in tokens]
    if strategy.gives_verdicts and not driver.plan.sweep.measure.by:
        for number in sorted({block.case_number for block in fresh}):
            _tell_verdicts(cases[number - 1])
    decision = decide(strategy, cases, tokens, driver.timers.looked_at, cancelled=driver.is_cancelled())
    if any(each.ends_run for each in decision.withdrawals):
        run.stopped_at = now()
    if decision.over_budget:
        run.over_budget = True
        driver.note(decision.over_budget)
    driver.save()
    is_waiting = any(not driver.timers.jobs[job.token].left_for_resume for job in run.jobs_in(*OPEN))
    return decision if decision.blocks or is_waiting else None


def _tell_verdicts(trials: CaseTrials) -> None:
    if not (trials.blocks and trials.feasible and trials.is_settled):
        return
    where = f"{trials.case.label}: " if trials.case.label else ""
    for name, comparison in trials.advice.comparisons.items():
        if comparison.n:
            log.info("%s%s is %s at n = %d", where, name, with_caveats(comparison), comparison.n)
