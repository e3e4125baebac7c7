"""A run's results. The fields are the JSON of `run`, `show` and `demo`: add to them, never rename them."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal

from perfsweep import home
from perfsweep.errors import Exit
from perfsweep.outcomes import Failure, Status
from perfsweep.report.standing import Attempt, Standing, standings
from perfsweep.store.lease import is_held
from perfsweep.store.snapshot import stored_limits, stored_pins, stored_plan
from perfsweep.store.tables import Job, Phase, Run

State = Literal["running", "interrupted", "cancelled", "refused", "failed", "no data", "done"]

_FACTS = ("metrics", "llmb", "gpu_model", "driver", "image", "commit", "prepared", "resolved")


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
    metrics: dict[str, float | None] = field(default_factory=dict)
    #: By llmb-run's method.
    llmb: dict[str, float | None] | None = None
    gpu_model: str | None = None
    driver: str | None = None
    image: str | None = None
    commit: str | None = None
    prepared: dict[str, str] = field(default_factory=dict)
    #: What the run's own config shows for the varied parameters.
    resolved: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class JobResult:
    job_id: str
    case: str
    block: int
    attempt: int
    state: str | None
    nodes: list[str]
    gpus: int
    queue_wait_s: int | None
    elapsed_s: int | None
    gpu_hours: float | None
    label: str
    #: Whether none of its trials failed.
    ok: bool
    submitted_at: str | None
    started_at: str | None
    ended_at: str | None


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
    #: Set where this, and not `value`, is what is compared.
    throughput_per_gpu: float | None = None
    throughput_unit: str | None = None
    #: The median of its trials', for each metric, and the mean of their figures by llmb-run's method.
    metrics: dict[str, float] = field(default_factory=dict)
    llmb: dict[str, float] = field(default_factory=dict)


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
    #: Whether the change is that of throughput a GPU.
    per_gpu: bool = False
    loss_differs: bool = False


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
    jobs: list[JobResult] = field(default_factory=list)
    #: The commit of each ref.
    commits: dict[str, str] = field(default_factory=dict)
    #: Whether the run is part of the nightly series.
    recorded: bool = False

    @property
    def exit_status(self) -> Exit:
        return {"done": Exit.DONE, "failed": Exit.TRIAL_FAILED, "refused": Exit.BAD_INPUT}.get(
            self.state, Exit.NO_ANSWER
        )


def results_of(run: Run) -> Results:
    plan = stored_plan(run)
    cases = standings(plan, run)
    trials = [trial for standing in cases for trial in _trials(run, standing)]
    measure = next((each.measure for each in cases if any(map(each.counted, each.feasible))), plan.sweep.measure)
    return Results(
        run_id=run.id,
        name=run.name,
        cluster=run.cluster_name,
        state=_state(run, cases, trials),
        started_at=run.created_at.isoformat(timespec="seconds"),
        metric=measure.name,
        unit=measure.unit_name,
        higher_is_better=measure.higher_is_better,
        margin_pct=plan.sweep.margin,
        gpu_hours=sum(job.gpu_hours or 0.0 for job in run.jobs),
        folder=str(home.run_folder(run.id)),
        notes=[*([] if run.imported_from else plan.warnings(stored_limits(run).seconds)), *run.notes],
        variants=[_variant(standing, name) for standing in cases for name in standing.case.variants],
        comparisons=[comparison for standing in cases for comparison in _comparisons(standing)],
        trials=trials,
        jobs=[_job(job, job.slurm_id) for job in run.jobs if job.slurm_id],
        commits=stored_pins(run).commits,
        recorded=run.recorded,
    )


def _job(job: Job, job_id: str) -> JobResult:
    where = job_id, job.case_label, job.block, job.attempt, job.slurm_state, job.nodes, job.gpus
    cost = job.queue_wait_s, job.elapsed_s, job.gpu_hours
    # By the cluster's clock where it is known, like the other two.
    sent = job.started_at - timedelta(seconds=job.queue_wait_s or 0) if job.started_at else job.sent_at
    submitted, started, ended = (
        each.isoformat("T", "seconds") if each else None for each in (sent, job.started_at, job.ended_at)
    )
    return JobResult(*where, *cost, str(job), not any(trial.failure for trial in job.trials), submitted, started, ended)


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
    unit = standing.throughput_unit if values and name in standing.feasible else None

    def figures(key: str, reduce: Callable[[list[float]], float]) -> dict[str, float]:
        found: dict[str, list[float]] = defaultdict(list)
        for trial in standing.counted(name).values():
            for metric, value in (trial.facts.get(key) or {}).items():
                found[metric] += [] if value is None else [value]
        return {metric: reduce(each) for metric, each in found.items() if each}

    return VariantResult(
        case=standing.case.label,
        variant=name,
        n=len(values),
        value=mean,
        infeasible=standing.infeasible.get(name),
        is_baseline=name == standing.baseline,
        throughput_per_gpu=statistics.geometric_mean(standing.throughputs(name).values()) if unit else None,
        throughput_unit=unit,
        metrics=figures("metrics", statistics.median),
        llmb=figures("llmb", statistics.fmean),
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
            paired=standing.is_paired(name),
            per_gpu=bool(standing.throughput_unit),
            loss_differs=bool(standing.loss_warning(name)),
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
        **{name: trial.facts[name] for name in _FACTS if name in trial.facts},
    )


def _never_attempted(run: Run, standing: Standing, variant: str, block: int) -> TrialResult:
    label = standing.case.label
    if variant in standing.infeasible:
        return TrialResult(label, variant, block, status=Status.SKIPPED, infeasible=True)
    if run.cancelled_at:
        return TrialResult(label, variant, block, status=Status.CANCELLED, failure=Failure.CANCELLED)
    return TrialResult(label, variant, block, status=Status.SKIPPED if run.finished_at else Status.PENDING)
