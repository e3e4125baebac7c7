"""Where each case stands: the trials that count, and the comparisons that follow from them."""

from collections import defaultdict
from dataclasses import dataclass, replace

from perfsweep.outcomes import Status
from perfsweep.stats.compare import FEWEST_TRIALS, Comparison, compare
from perfsweep.store.tables import Job, Run, Trial
from perfsweep.sweep.plan import Case, Plan


@dataclass(frozen=True)
class Attempt:
    job: Job
    trial: Trial


class Standing:
    def __init__(self, plan: Plan, case: Case, jobs: list[Job]) -> None:
        self.plan = plan
        self.case = case
        self.jobs = jobs
        #: By variant and block. Only the last attempt counts, so a pair never joins two allocations.
        self.last: dict[str, dict[int, Attempt]] = {name: {} for name in case.variants}
        for job in jobs:
            for trial in job.trials:
                self.last[trial.variant][job.block] = Attempt(job, trial)
        #: The failure of each variant that does not fit.
        self.infeasible = {
            name: str(each.trial.failure)
            for name, attempts in self.last.items()
            for each in attempts.values()
            if each.trial.failure in plan.sweep.infeasible
        }
        self.feasible = [name for name in case.variants if name not in self.infeasible]
        self.baseline = next(iter(self.feasible), None)
        self.paired = all(job.paired for job in jobs)

    def values(self, variant: str) -> dict[int, float]:
        trials = {block: each.trial for block, each in self.last[variant].items()}
        return {block: trial.value for block, trial in trials.items() if trial.status == Status.OK and trial.value}

    def comparisons(self) -> dict[str, Comparison]:
        """Each feasible variant against the first of them."""
        return {name: self._compare(self.feasible[0], name) for name in self.feasible[1:]}

    def _compare(self, baseline: str, variant: str) -> Comparison:
        sweep = self.plan.sweep
        looks = max(1, sweep.repeats.max - max(sweep.repeats.min, FEWEST_TRIALS) + 1)
        # The baseline may go on for other variants' sake; a comparison that is decided does not move with it.
        until = max(self.last[variant], default=0)
        result = compare(
            {block: value for block, value in self.values(baseline).items() if block <= until},
            self.values(variant),
            paired=self.paired,
            margin_pct=sweep.margin,
            higher_is_better=sweep.measure.higher_is_better,
            chances=looks * (len(self.case.variants) - 1),
        )
        warnings = list(result.warnings)
        if result.interval_pct is None and sweep.repeats.max < FEWEST_TRIALS:
            warnings[0] += f" Set `repeats` to {FEWEST_TRIALS} or more."
        declared = next(iter(self.plan.variants))
        if baseline != declared:
            why = "is infeasible" if declared in self.infeasible else "is excluded"
            warnings.append(f"The baseline, {declared}, {why} here, so {baseline} takes its place.")
        if len({self.case.variants[name].params.get("gpus") for name in (baseline, variant)}) > 1:
            warnings.append("The two use different numbers of GPUs, so this says nothing of the cost.")
        return replace(result, warnings=tuple(warnings))


def standings(plan: Plan, run: Run) -> list[Standing]:
    jobs = defaultdict(list)
    for job in run.jobs:
        jobs[job.case_number].append(job)
    return [Standing(plan, case, jobs[case.number]) for case in plan.cases]
