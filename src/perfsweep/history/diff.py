"""Each case and variant of one run against itself in another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from perfsweep.history import differences
from perfsweep.history.expectations import as_nights, usable
from perfsweep.judge.advice import Advice
from perfsweep.judge.case import CaseTrials, cases_of
from perfsweep.judge.model import ComparisonResult, DeclaredMetric, MetricChange
from perfsweep.judge.side_metrics import declared_metrics
from perfsweep.plan.series import series_id
from perfsweep.plan.several import by_whom, cluster_label, joined
from perfsweep.stats import night
from perfsweep.stats.between_runs import rules_between
from perfsweep.store import history
from perfsweep.store.database import Store
from perfsweep.store.snapshot import stored_plan, stored_plans
from perfsweep.store.tables import Point, Run
from perfsweep.sweep.measure import Measure

_OLD, _NEW = "the old run", "the new run"
_OF_A_COMPARISON = ("change_pct", "interval_pct", "verdict", "n", "per_gpu", "caveats", "metrics")


@dataclass(frozen=True)
class Change:
    case: str
    variant: str
    change_pct: float | None
    interval_pct: tuple[float, float] | None
    verdict: str
    #: The trials of the smaller side, and the two values.
    n: int
    old: float | None
    new: float | None
    metric: str
    unit: str
    #: These four are as a comparison's.
    per_gpu: bool
    caveats: list[str]
    warnings: list[str]
    metrics: dict[str, MetricChange]


@dataclass(frozen=True)
class Diff:
    """The fields are the JSON of `diff`."""

    old: str
    new: str
    changes: list[Change]
    #: What the two runs were given or ran on, where it is not the same. A phrase each.
    differences: list[str]
    #: The cases and variants that the other run lacks.
    only_in_old: list[str]
    only_in_new: list[str]
    notes: list[str]
    metrics: dict[str, DeclaredMetric] = field(default_factory=dict)


@dataclass(frozen=True)
class _Side:
    run: Run
    trials: CaseTrials
    variant: str


def diff(store: Store, old: Run, new: Run) -> Diff:
    before, after = _sides(old, new), _sides(new, old)
    if len(before) == len(after) == 1:
        before = dict(zip(after, before.values(), strict=True))
    shared = [key for key in after if key in before]
    learnt = {key: max(_night_noise(store, each[key]) for each in (before, after)) for key in shared}
    changes = [each for key in shared for each in _changes(key, before[key], after[key], learnt[key], len(shared))]
    found = {_name(key): [*_differences(before[key], after[key])] for key in shared}
    noise = max([night.NIGHT_NOISE, *(variance**0.5 for variance, _ in learnt.values())])
    source = "as their history shows" if noise > night.NIGHT_NOISE else "which is assumed"
    notes = [f"The runs are unpaired. The intervals allow for nights that differ by {noise:.1%}, {source}."]
    return Diff(
        old=old.id,
        new=new.id,
        changes=changes,
        differences=[*by_whom(found)],
        only_in_old=[_name(key) for key in before if key not in after],
        only_in_new=[_name(key) for key in after if key not in before],
        notes=notes if shared else ["The two runs have no case and variant in common."],
        metrics=declared_metrics(stored_plans(new).sweep.metrics),
    )


def _sides(run: Run, other: Run) -> dict[tuple[str, str], _Side]:
    """By the case and the variant. A cluster is part of the case only when a run has several."""
    return {
        (joined(cluster_label(part.cluster_name) * (run.is_parent or other.is_parent), trials.case.label), name): _Side(
            part, trials, name
        )
        for part in run.parts
        for trials in cases_of(stored_plan(part), part)
        for name in trials.case.variants
    }


def _name(key: tuple[str, str]) -> str:
    return ", ".join(filter(None, key))


def _night_noise(store: Store, side: _Side) -> tuple[float, int]:
    key = series_id(side.trials.plan, side.trials.case, side.trials.case.variants[side.variant])
    with store.session() as session:
        return night.shared_variance(as_nights(usable(history.points(session, Point.series_id == key)[key])))


def _changes(key: tuple[str, str], old: _Side, new: _Side, learnt: tuple[float, int], among: int) -> Iterator[Change]:
    sides, sweep = {_OLD: old, _NEW: new}, new.trials.plan.sweep
    rows = [
        replace(side.trials.row(each), variant=name, block=None, position=None)
        for name, side in sides.items()
        for each in side.trials.last[side.variant].values()
    ]
    nodes = [[frozenset(row.nodes) for row in rows if row.variant == name and row.value] for name in sides]
    params = {name: side.trials.case.variants[side.variant].params for name, side in sides.items()}

    before = old.trials.plan.sweep
    if _meaning(before.measure) != _meaning(sweep.measure):
        why = ["The two runs have different `measure` sections, so their figures do not mean the same."]
        yield Change(*key, None, None, "inconclusive", 0, None, None, "", "", False, ["unequal_work"], why, {})
        return
    # A limit is no matter of two runs, and a metric is compared only if it means the same in both.
    both = {*before.metrics, *sweep.metrics}
    unlike = {name for name in both if len({_meaning(each.metrics.get(name)) for each in (before, sweep)}) > 1}
    rows = [
        replace(row, metrics={name: each for name, each in row.metrics.items() if name not in unlike}) for row in rows
    ]
    declared = {
        name: each.model_copy(update={"max": None, "min": None})
        for name, each in sweep.metrics.items()
        if name not in unlike
    }
    rules = rules_between(nodes[0], nodes[1], learnt, among, sweep.margin)
    for advice in Advice(key[0], rows, params, rules, sweep.measure, declared=declared).judged:
        values = advice.variant(_OLD), advice.variant(_NEW)
        why = [f"In {name}, it {words}." for name, words in advice.ruled_out.items()]
        found = advice.comparisons.get(_NEW) or ComparisonResult(
            "", _OLD, _NEW, 0, None, None, "inconclusive", why, False
        )
        yield Change(
            case=advice.case,
            variant=key[1],
            old=values[0].value,
            new=values[1].value if values[0].unit == values[1].unit or not values[0].n else None,
            metric=advice.metric.name,
            unit=advice.metric.unit,
            warnings=found.warnings,
            **{name: getattr(found, name) for name in _OF_A_COMPARISON},
        )


def _meaning(measure: Measure | None) -> object:
    """A built-in means the same in every run. Which one it is shows in the trials."""
    if not (measure and measure.is_users_own):
        return None
    return measure.pattern, measure.file, measure.key, measure.unit, measure.better, measure.by


def _differences(old: _Side, new: _Side) -> Iterator[str]:
    before, after = _settings(old), _settings(new)
    if not all(side.trials.counted(side.variant) for side in (old, new)):
        before, after = (
            {name: each[name] for name in each if name in before and name in after} for each in (before, after)
        )
    yield from differences.differing(before, after)


def _settings(side: _Side) -> Mapping[str, str]:
    plan, facts = side.trials.plan, differences.facts_of(side.run, side.trials, side.variant)
    sections = {"measure": plan.sweep.measure} | {f"metrics.{name}": each for name, each in plan.sweep.metrics.items()}
    return (
        {"sweep": plan.sweep.name, "cluster": plan.cluster.name, "perfsweep": side.run.version}
        | side.trials.case.variants[side.variant].params
        | {name: value for name, value in (facts.get("build", {}) | facts.get("around", {})).items() if value}
        | {
            f"{place}.{name}": str(value)
            for place, each in sections.items()
            for name, value in each.model_dump(mode="json", exclude_defaults=True).items()
        }
        | ({"nodes": facts["nodes"]} if facts else {})
    )
