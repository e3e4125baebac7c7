"""Takes a run to its end through perfsweep's own policy, with a function in place of the cluster."""

from collections.abc import Callable
from typing import Any

from perfsweep.engine.generate import add_jobs
from perfsweep.engine.policy import Decision, decide
from perfsweep.judge.case import cases_of
from perfsweep.outcomes import Failure, Outcome
from perfsweep.plan.plan import Plan
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import Block, Job, Phase, Run, Trial, now
from perfsweep.strategies.choosing import strategy_of

#: A trial's value or its failure, the seconds that it takes, and its other metrics.
Measure = Callable[[Block, Trial], tuple[float | Failure, float, dict[str, Any]]]


def next_jobs(plan: Plan, run: Run) -> tuple[Decision, list[Job]]:
    decision = decide(strategy_of(plan, run), cases_of(plan, run), (), None)
    before = len(run.jobs)
    add_jobs(plan, run, decision.blocks)
    # The store would fill in this default.
    for trial in (each for job in run.jobs[before:] for each in job.trials):
        trial.facts = trial.facts or {}
    return decision, run.jobs[before:]


def finish(job: Job, measure: Measure) -> None:
    seconds = 0.0
    for trial in job.trials:
        value, took, metrics = measure(trial.block, trial)
        trial.take(Outcome(failure=value, detail="it crashed") if isinstance(value, Failure) else Outcome(value))
        trial.facts, seconds = {"metrics": metrics}, seconds + took
    job.phase, job.slurm_id, job.nodes = Phase.COLLECTED, str(job.number), [f"node{job.number % 4}"]
    job.elapsed_s, job.blamed_nodes = round(seconds), []


def replay(run: Run, measure: Measure) -> Run:
    plan = stored_plan(run)
    while True:
        decision, jobs = next_jobs(plan, run)
        if not jobs:
            run.finished_at, run.over_budget = now(), bool(decision.over_budget)
            return run
        for job in jobs:
            finish(job, measure)
