"""A run's results. The fields are the JSON of `run`, `show` and `demo`: add to them, never rename them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from perfsweep.errors import Exit
from perfsweep.hints import Hint
from perfsweep.judge.names import shown_names
from perfsweep.judge.series import Flip, SeriesResult
from perfsweep.measure.observation import Metric
from perfsweep.measure.traces.model import Explanation
from perfsweep.outcomes import Status
from perfsweep.stats.nodes import SlowNodes
from perfsweep.sweep.built_in import BUILT_IN
from perfsweep.wording import row_name

State = Literal["running", "interrupted", "cancelled", "refused", "failed", "no data", "done"]


@dataclass(frozen=True)
class CaseResult:
    #: What every other part of the results has as its `case`.
    label: str
    cluster: str = ""
    params: dict[str, str] = field(default_factory=dict)
    #: With `measure.by`, the row of the benchmark's table.
    row: dict[str, str] = field(default_factory=dict)
    #: Among several, the `run` or the `cluster` that it belongs to, or both.
    part: dict[str, str] = field(default_factory=dict)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """All that names it."""
        return [*self.part.items(), *self.params.items(), *self.row.items()]

    @property
    def shown_pairs(self) -> list[tuple[str, str]]:
        """With a message's size in KiB or MiB. A run's CSV has the rows of nccl-tests as parameters."""
        sizes = self.row or (self.params if "collective" in self.params else {})
        return [(key, row_name(value, key) if key in sizes else value) for key, value in self.pairs]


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
    #: Whether it ran a suspect of the night again. It is then no part of `comparisons`.
    confirms: bool = False
    #: The value by the mean step, and how many steps were measured.
    mean: float | None = None
    steps: int | None = None
    #: Whether it failed, and was then run again at a person's Retry. Its block has a later row too.
    retried: bool = False
    #: Whether that failure came before its first step and has not come back, so that it counts against nobody.
    mended: bool = False
    #: Those that slowed down for heat, as in `GPU 3 of gpu012`.
    hot_gpus: list[str] = field(default_factory=list)
    #: Set when it is no part of a verdict: `screening` or `profile`.
    purpose: str | None = None
    #: Its folder on the cluster. The paths of its artifacts on this machine, and of those that stayed there.
    cluster_folder: str | None = None
    artifacts: list[str] = field(default_factory=list)
    artifacts_left: list[str] = field(default_factory=list)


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
    #: What `value` is. Logs of different formats give different metrics.
    metric: str = ""
    unit: str = ""
    higher_is_better: bool = False
    #: For each metric that has a `max` or `min`: met, broken or not checked.
    limits: dict[str, str] = field(default_factory=dict)
    #: A sentence for each limit that it breaks.
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DeclaredMetric:
    """An entry of the sweep's `metrics`."""

    unit: str
    higher_is_better: bool
    max: float | None
    min: float | None
    #: What must keep to those: `every value`, or a statistic such as `the median`.
    limit_is_on: str = ""


@dataclass(frozen=True)
class MetricChange:
    change_pct: float | None
    interval_pct: tuple[float, float] | None
    #: better, worse, equivalent or inconclusive.
    verdict: str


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
    #: When inconclusive: how many more blocks a verdict would likely take.
    more_blocks: int | None = None
    #: Keys of judge.caveats.CAVEATS. Each has its sentence in `warnings`.
    caveats: list[str] = field(default_factory=list)
    #: Whether the two ran with the same settings.
    same_as_baseline: bool = False
    metrics: dict[str, MetricChange] = field(default_factory=dict)
    #: What a run pays for, where one side stalls more than the other. Its verdict is faster or slower, as above.
    by_mean: MetricChange | None = None
    #: Those of `caveats` that say that this variant, and not the baseline, fails or trains wrongly.
    harms: list[str] = field(default_factory=list)
    #: On how many different sets of nodes it was measured. None where that is not known.
    node_sets: int | None = None
    #: How to get a verdict, where more blocks would bring one.
    hint: Hint | None = None

    @property
    def verdict_that_counts(self) -> str:
        return self.by_mean.verdict if self.by_mean else self.verdict


@dataclass(frozen=True)
class Choice:
    case: str
    #: The one to use. None when nothing can be advised.
    variant: str | None
    #: Those that cannot be told from it.
    tied: list[str]
    reason: str
    #: Whether the choice is the sweep's own baseline, so that nothing is to be changed.
    is_baseline: bool = False


@dataclass(frozen=True)
class Gain:
    """What a case's choice gains, as its reason states it."""

    case: str
    against: str
    #: Above zero when the choice is faster.
    gain_pct: float
    interval_pct: tuple[float, float]


@dataclass(frozen=True)
class Crossover:
    """The advice changes: `below` is shown to beat `above` up to `after`, and to lose to it from `before` on."""

    #: `above`, unless that is the baseline.
    variant: str
    after: str
    before: str
    below: str
    above: str


@dataclass(frozen=True)
class Best:
    at: str
    value: float


@dataclass(frozen=True)
class Peak:
    """The choice among the variants' best rows within the limits."""

    variant: str | None
    #: Its row, as in `concurrency 64`.
    where: str
    is_baseline: bool
    gain: Gain | None
    reason: str


@dataclass(frozen=True)
class Curve:
    """The rows of a benchmark's table that differ only in `by`."""

    case: str
    #: What they share, as in collective=all_reduce.
    name: str
    by: str
    #: Each row's value of `by`, and each variant's figure there.
    at: list[str]
    values: dict[str, list[float | None]]
    crossovers: list[Crossover]
    summary: str
    #: Each row's `case` in the choices and comparisons. Empty unless `measure.by` asked for those.
    cases: list[str]
    #: What `name` says, by the column.
    shared: dict[str, str] = field(default_factory=dict)
    #: Each variant's best row among those that keep the limits. One that has none is left out.
    best: dict[str, Best] = field(default_factory=dict)
    #: For each variant, the rows in which it breaks a limit.
    over_limit: dict[str, list[str]] = field(default_factory=dict)
    #: As `values`, for each metric that has a limit and differs by row. With none, for a server's p99 TTFT.
    metrics: dict[str, dict[str, list[float | None]]] = field(default_factory=dict)
    #: Set where a limit is on such a metric.
    peak: Peak | None = None
    #: What `summary` says after the reason of `peak`: the choice in each row.
    row_by_row: str = ""


@dataclass(frozen=True)
class Scaling:
    """Throughput a GPU, against the case that has the fewest GPUs and is otherwise the same."""

    case: str
    variant: str
    gpus: int
    against_gpus: int
    efficiency_pct: float
    interval_pct: tuple[float, float] | None
    #: What had to be taken for granted, if anything.
    assumes: str | None


@dataclass(frozen=True)
class ReferenceResult:
    case: str
    variant: str
    metric: str
    reference: float
    at_least_pct: float
    value: float | None
    #: Above 100 when it is better than the reference.
    reached_pct: float | None
    interval_pct: tuple[float, float] | None
    #: met, missed, too close to tell or no data.
    verdict: str
    #: What was held against it, if not the variant's usual figure: its mean step, its last steps, a row, or a caveat.
    by: str | None = None


@dataclass(frozen=True)
class Screened:
    """A variant's short trial in a search."""

    variant: str
    value: float | None
    #: How much longer it took than the fastest that fits, for the same work.
    behind_pct: float | None
    #: Why it cannot be used: a failure, `over a limit`, `not training` or `loss differs`.
    unfit: str | None
    memory_gb: float | None


@dataclass(frozen=True)
class ValueTried:
    """What the screened variants that have one value of a parameter did."""

    parameter: str
    value: str
    tried: int
    of: int
    fit: int
    #: That of the fastest of them. It may differ in other parameters too, so this is not the value's effect.
    behind_pct: float | None


@dataclass(frozen=True)
class Edge:
    """A variant that fits, and a change of one parameter with which it does not."""

    variant: str
    parameter: str
    value: str
    unfit: str


@dataclass(frozen=True)
class SearchResult:
    case: str
    tried: int
    of: int
    #: Those of the choice that tell the variants apart.
    params: dict[str, str]
    #: The fastest first.
    screened: list[Screened]
    #: Which built-in metric their memory is.
    memory: str
    values: list[ValueTried]
    edges: list[Edge]
    untried: list[str]
    #: Those of them that are one step from the choice in one parameter.
    untried_neighbours: list[str]
    #: The most promising of those, if one is likely to fit.
    worth_a_try: str | None = None
    #: The choice's, with those of the sweep and its case.
    all_params: dict[str, str] = field(default_factory=dict)
    #: The choice, where adding it as the sweep's `only` would run it.
    only: str | None = None


@dataclass(frozen=True)
class ProfileResult:
    #: The profile's own, and that of the run which it explains.
    run_id: str
    of: str
    case: str
    #: The series whose regression it explains, if any.
    series: str | None
    explanation: Explanation | None
    #: Why there is none.
    problem: str | None
    #: For each side, its files on this machine and those that stayed on the cluster.
    traces: dict[str, list[str]]
    on_the_cluster: dict[str, list[str]]
    gpu_hours: float


@dataclass(frozen=True)
class BadNode:
    node: str
    why: str


@dataclass(frozen=True)
class Part:
    """One of the runs whose results stand together."""

    run_id: str
    cluster: str
    #: What the labels of its cases begin with.
    label: str
    state: State
    gpu_hours: float
    error: str | None
    exit_status: int


@dataclass(frozen=True)
class Ranking:
    case: str
    #: The fastest first.
    order: list[str]
    #: Those that no other is known to beat.
    best: list[str]


@dataclass(frozen=True)
class Effect:
    """What one change does, from two variants that differ in nothing else."""

    change_pct: float | None
    interval_pct: tuple[float, float] | None
    verdict: str
    #: The codes of the pair's caveats.
    caveats: list[str] = field(default_factory=list)
    #: Whether it is from one short trial of each.
    screened: bool = False
    #: The failure of the variant that has the change, and of the one that has not.
    fails_with: str | None = None
    fails_without: str | None = None


@dataclass(frozen=True)
class AxisResult:
    """One value of a setting against the baseline's. Its figures are over all the pairs that have no caveat."""

    case: str
    axis: str
    baseline: str
    value: str
    change_pct: float | None
    interval_pct: tuple[float, float] | None
    #: That of a comparison, or `depends` or `not known`.
    verdict: str
    range_pct: tuple[float, float] | None
    #: With the other settings as in the baseline, and as in the choice. None if that pair was not run.
    alone: Effect | None
    at_choice: Effect | None
    #: The settings that are shown to alter its effect.
    depends_on: list[str]
    #: Those of `alone` and `at_choice` in full blocks.
    caveats: list[str]
    #: How many pairs the average has besides those two.
    other_pairs: int
    #: Whether the choice has this value.
    chosen: bool
    #: Whether a change above zero is a gain.
    higher_is_better: bool


@dataclass(frozen=True)
class NoiseResult:
    """A stats.noise.Noise, and the smallest effect that the sweep would find nine times in ten."""

    case: str
    trial_pct: float
    allocation_pct: float | None
    first_slot_pct: float | None
    smallest_effect_pct: float
    freedom: int = 0


@dataclass(frozen=True)
class Results:
    run_id: str
    name: str
    cluster: str
    state: State
    started_at: str
    #: These three are those of the first variant that was measured. Each variant has its own.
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
    #: How many times in a row it waited for nodes.
    queue_waits: int = 0
    #: The commit of each ref.
    commits: dict[str, str] = field(default_factory=dict)
    #: Whether the run is part of the nightly series.
    recorded: bool = False
    rankings: list[Ranking] = field(default_factory=list)
    axes: list[AxisResult] = field(default_factory=list)
    noise: list[NoiseResult] = field(default_factory=list)
    slow_nodes: list[SlowNodes] = field(default_factory=list)
    #: Those that spoilt a trial, also where the retry went well.
    bad_nodes: list[BadNode] = field(default_factory=list)
    #: Whether the baseline ran against itself.
    aa: bool = False
    #: Whether `budget_gpu_hours` ended it.
    over_budget: bool = False
    #: These two are empty until a recorded run has ended.
    series: list[SeriesResult] = field(default_factory=list)
    flips: list[Flip] = field(default_factory=list)
    #: One for every case.
    choices: list[Choice] = field(default_factory=list)
    #: One for every case whose choice is not its baseline.
    gains: list[Gain] = field(default_factory=list)
    #: What stopped the run before its end.
    error: str | None = None
    #: Whether that is a person's Pause.
    paused: bool = False
    metrics: dict[str, DeclaredMetric] = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)
    scaling: list[Scaling] = field(default_factory=list)
    references: list[ReferenceResult] = field(default_factory=list)
    #: Empty unless these are the results of several clusters or runs.
    runs: list[Part] = field(default_factory=list)
    #: One for every case of a search. `variants` and `comparisons` then have only its leaders.
    search: list[SearchResult] = field(default_factory=list)
    #: Their GPU-hours are part of `gpu_hours`. A profile's own results have itself here, and no verdict.
    profiles: list[ProfileResult] = field(default_factory=list)
    #: Every case, and after it those that are the rows of its table.
    cases: list[CaseResult] = field(default_factory=list)
    #: The sweep's own. Empty for runs side by side that have different ones.
    baseline: str = ""

    @property
    def is_a_profile(self) -> bool:
        return any(each.run_id == self.run_id for each in self.profiles)

    @property
    def state_in_words(self) -> str:
        return "paused" if self.state == "interrupted" and self.paused else self.state

    def case(self, label: str) -> CaseResult:
        return self._cases.get(label) or CaseResult(label, self.cluster)

    def case_name(self, label: str) -> str:
        """As a person is shown it."""
        case = self.case(label)
        return label if case.shown_pairs == case.pairs else ",".join(map("=".join, case.shown_pairs))

    def name_of(self, variant: str) -> str:
        """As a person is shown it."""
        return self.shown.get(variant, variant)

    @cached_property
    def shown(self) -> dict[str, str]:
        names = [each.variant for each in self.variants]
        for search in self.search:
            names += [*(each.variant for each in search.screened), *search.untried_neighbours]
        return shown_names(self.baseline, names)

    @cached_property
    def _cases(self) -> dict[str, CaseResult]:
        return {each.label: each for each in self.cases}

    def side_metric(self, name: str) -> Metric:
        known = self.metrics.get(name) or BUILT_IN.get(name)
        return Metric(name, known.unit, known.higher_is_better) if known else Metric(name)

    def metric_of_series(self, series: SeriesResult) -> Metric:
        return self.side_metric(series.metric) if series.metric else self.metric_of(series.case, series.variant)

    def metric_of(self, case: str, variant: str) -> Metric:
        return self._metrics.get((case, variant)) or Metric(self.metric, self.unit, self.higher_is_better)

    @cached_property
    def _metrics(self) -> dict[tuple[str, str], Metric]:
        return {(v.case, v.variant): Metric(v.metric, v.unit, v.higher_is_better) for v in self.variants if v.metric}

    @property
    def exit_status(self) -> Exit:
        if stopped := [each.exit_status for each in self.runs if each.error and self.state != "cancelled"]:
            return Exit(stopped[0])
        if self.state == "done" and any(each.status == "regression" for each in self.series):
            return Exit.SLOWER
        return {"done": Exit.DONE, "failed": Exit.TRIAL_FAILED, "refused": Exit.BAD_INPUT}.get(
            self.state, Exit.NO_ANSWER
        )
