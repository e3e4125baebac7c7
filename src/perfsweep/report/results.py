"""A run's results. The fields are the JSON of `run`, `show` and `demo`: add to them, never rename them."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from perfsweep import home
from perfsweep.errors import Exit
from perfsweep.outcomes import Failure, Status
from perfsweep.report.standing import Attempt, Standing, standings
from perfsweep.store.lease import is_held
from perfsweep.store.snapshot import stored_limits, stored_plan
from perfsweep.store.tables import Phase, Run

State = Literal["running", "interrupted", "cancelled", "refused", "failed", "no data", "done"]


@dataclass(frozen=True)
class TrialResult:
    case: str
    variant: str
    block: int
    job_id: str | None = None
    nodes: list[str] = field(default_factory=list)
    status: str = Status.PENDING
    failure: str | None = None
    value: float | None = None
    position: int | None = None
    attempt: int | None = None
    infeasible: bool = False
    detail: str = ""
    evidence: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    log: str | None = None


@dataclass(frozen=True)
class VariantResult:
    case: str
    variant: str
    n: int
    #: The geometric mean of its trials.
    value: float | None
    #: The failure that shows that it does not fit.
    infeasible: str | None
    is_baseline: bool


@dataclass(frozen=True)
class ComparisonResult:
    case: str
    baseline: str
    variant: str
    n: int
    change_pct: float | None
    interval_pct: tuple[float, float] | None
    verdict: str
    warnings: list[str]
    paired: bool


@dataclass(frozen=True)
class Results:
    run_id: str
    name: str
    cluster: str
    state: State
    started_at: str
    metric: str
    unit: str
    higher_is_better: bool
    margin_pct: float
    gpu_hours: float
    folder: str
    notes: list[str]
    variants: list[VariantResult]
    comparisons: list[ComparisonResult]
    trials: list[TrialResult]

    @property
    def exit_status(self) -> Exit:
        return {"done": Exit.DONE, "failed": Exit.TRIAL_FAILED, "refused": Exit.BAD_INPUT}.get(
            self.state, Exit.NO_ANSWER
        )


def results_of(run: Run) -> Results:
    plan = stored_plan(run)
    cases = standings(plan, run)
    trials = [trial for standing in cases for trial in _trials(run, standing)]
    return Results(
        run_id=run.id,
        name=run.name,
        cluster=run.cluster_name,
        state=_state(run, cases, trials),
        started_at=run.created_at.isoformat(timespec="seconds"),
        metric=plan.sweep.measure.name,
        unit=plan.sweep.measure.unit_name,
        higher_is_better=plan.sweep.measure.higher_is_better,
        margin_pct=plan.sweep.margin,
        gpu_hours=sum(job.gpu_hours or 0.0 for job in run.jobs),
        folder=str(home.run_folder(run.id)),
        notes=[*plan.warnings(stored_limits(run).seconds), *run.notes],
        variants=[_variant(standing, name) for standing in cases for name in standing.case.variants],
        comparisons=[comparison for standing in cases for comparison in _comparisons(standing)],
        trials=trials,
    )


def _state(run: Run, cases: list[Standing], trials: list[TrialResult]) -> State:
    if run.cancelled_at:
        return "cancelled"
    if not run.finished_at:
        return "running" if is_held(run.lease_holder, run.lease_expires_at) else "interrupted"
    if any(job.refused and not job.reopened for job in run.jobs):
        return "refused"
    if any(trial.status == Status.FAILED and not trial.infeasible for trial in trials):
        return "failed"
    if any(trial.status == Status.CANCELLED for trial in trials):
        return "cancelled"
    answered = all(standing.values(name) for standing in cases for name in standing.feasible)
    return "done" if answered else "no data"


def _variant(standing: Standing, name: str) -> VariantResult:
    values = list(standing.values(name).values())
    mean = statistics.geometric_mean(values) if values else None
    return VariantResult(
        standing.case.label, name, len(values), mean, standing.infeasible.get(name), name == standing.baseline
    )


def _comparisons(standing: Standing) -> Iterator[ComparisonResult]:
    for name, each in standing.comparisons().items():
        yield ComparisonResult(
            case=standing.case.label,
            baseline=standing.feasible[0],
            variant=name,
            n=each.n,
            change_pct=each.change_pct,
            interval_pct=each.interval_pct,
            verdict=each.verdict,
            warnings=list(each.warnings),
            paired=standing.paired,
        )


def _trials(run: Run, standing: Standing) -> Iterator[TrialResult]:
    """A row for each planned trial: those of the first `min` blocks, and those added since."""
    fewest = standing.plan.sweep.repeats.min
    for block in range(1, max([fewest, *(job.block for job in standing.jobs)]) + 1):
        for name, attempts in standing.last.items():
            if block in attempts:
                yield _attempted(run, standing, attempts[block])
            elif block <= fewest:
                yield _never_attempted(run, standing, name, block)


def _attempted(run: Run, standing: Standing, attempt: Attempt) -> TrialResult:
    job, trial = attempt.job, attempt.trial
    # With no process driving the run, a cancel is stored and carried out, but nobody has written it into these rows.
    cancelled = run.cancelled_at and job.phase != Phase.COLLECTED
    log = home.run_folder(run.id) / "jobs" / job.folder / trial.folder / "log"
    return TrialResult(
        case=job.case_label,
        variant=trial.variant,
        block=job.block,
        job_id=job.slurm_id,
        nodes=job.nodes,
        status=Status.CANCELLED if cancelled else trial.status,
        failure=Failure.CANCELLED if cancelled else trial.failure,
        value=trial.value,
        position=trial.position,
        attempt=job.attempt,
        infeasible=trial.failure in standing.plan.sweep.infeasible,
        detail=trial.detail,
        evidence=trial.evidence,
        warnings=trial.warnings,
        log=str(log) if job.phase == Phase.COLLECTED and log.exists() else None,
    )


def _never_attempted(run: Run, standing: Standing, variant: str, block: int) -> TrialResult:
    label = standing.case.label
    if variant in standing.infeasible:
        return TrialResult(label, variant, block, status=Status.SKIPPED, infeasible=True)
    if run.cancelled_at:
        return TrialResult(label, variant, block, status=Status.CANCELLED, failure=Failure.CANCELLED)
    return TrialResult(label, variant, block, status=Status.SKIPPED if run.finished_at else Status.PENDING)
