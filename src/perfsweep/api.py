"""perfsweep from Python: load a sweep, run it, read results. See docs/python.md."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from perfsweep.engine.run_ids import store_run
from perfsweep.errors import ClusterError, InputError, PerfsweepError
from perfsweep.history import diff as diffs
from perfsweep.history.diff import Diff
from perfsweep.judge.combined import side_by_side
from perfsweep.judge.gate import check_conditions_of, findings
from perfsweep.judge.model import ProfileResult, Results
from perfsweep.judge.of_run import results_of
from perfsweep.measure.traces.explaining import explain_files
from perfsweep.measure.traces.model import Explanation
from perfsweep.plan.load import RunFlags, load_plans
from perfsweep.plan.plan import Plan
from perfsweep.plan.several import Plans
from perfsweep.report.export import as_csv
from perfsweep.starting import file_or_block, fresh_id, quieten_prefect
from perfsweep.store.database import open_store
from perfsweep.store.snapshot import stored_plans
from perfsweep.strategies import extending, profiling
from perfsweep.sweep.profile import Tool

__all__ = [
    "ClusterError",
    "Diff",
    "Explanation",
    "InputError",
    "PerfsweepError",
    "Plan",
    "Plans",
    "Results",
    "diff",
    "explain",
    "export",
    "extend",
    "gate",
    "load",
    "profile",
    "results",
    "run",
    "runs",
]


def load(
    sweep: str | Path | Mapping[str, object],
    cluster: str | Path | Sequence[str | Path] = "",
    *,
    params: Mapping[str, object] | None = None,
    variants: Sequence[str] = (),
    repeats: int = 0,
    aa: bool = False,
    cases: Sequence[str] = (),
    slurm: Mapping[str, object] | None = None,
    vary: Mapping[str, Sequence[object]] | None = None,
    configs: Sequence[str | Path] = (),
    args: Sequence[object] = (),
    stop_after: int = 0,
) -> Plan | Plans:
    """`sweep` is a path, a name in sweeps/, YAML, a dict or a batch script. The rest are as the flags of `run`."""
    overrides, options = ([f"{name}={value}" for name, value in (each or {}).items()] for each in (params, slurm))
    clusters = str(cluster) if isinstance(cluster, str | Path) else "\n".join(map(str, cluster))
    axes = [
        f"{name}={values if isinstance(values, str) else ','.join(map(_as_a_value, values))}"
        for name, values in (vary or {}).items()
    ]
    paths = [str(configs)] if isinstance(configs, str | Path) else [*map(str, configs)]
    cases = [cases] if isinstance(cases, str) else cases
    flags = RunFlags(variants, repeats, aa, cases, options, axes, paths, [*map(str, args)], stop_after)
    plans = load_plans(sweep, clusters, overrides, flags, file_or_block)
    return plans if len(plans) > 1 else plans.first


def _as_a_value(value: object) -> str:
    if isinstance(value, bool | list | tuple | None):
        return json.dumps(value, separators=(",", ":"))
    return f'"{value}"' if "," in str(value) or value == "" else str(value)


def run(
    plan: Plan | Plans, *, run_id: str = "", record: bool = False, retry_failed: bool = False, jobid: int = 0
) -> Results:
    """Run it to its end. The same `run_id` again resumes it. A failed trial is in the results, and raises nothing."""
    quieten_prefect()
    from perfsweep.deployments.api import call
    from perfsweep.flows.sweep import run_sweep

    run_id = run_id or fresh_id(plan.sweep.name)
    with open_store() as store:
        store_run(store, run_id, plan if isinstance(plan, Plans) else Plans.of(plan))
    call(run_sweep, run_id, record=record, retry_failed=retry_failed, jobid=jobid)
    return results(run_id)


def extend(
    run_id: str,
    *,
    blocks: int = 0,
    cases: Sequence[str] = (),
    variants: Sequence[str] = (),
    add_variants: Mapping[str, Mapping[str, object]] | None = None,
    slurm: Mapping[str, object] | None = None,
    budget_gpu_hours: float = 0,
) -> Results:
    """Add blocks or variants to a run that has ended, and run them. The rest are as the flags of `perfsweep extend`."""
    added = [f"{name}:{key}={value}" for name, own in (add_variants or {}).items() for key, value in own.items()]
    options = [f"{name}={value}" for name, value in (slurm or {}).items()]
    with open_store() as store:
        request = extending.Request(blocks, cases, variants, added, options, budget_gpu_hours)
        found = store.find(extending.extend(store, run_id, request))
    return run(stored_plans(found), run_id=found.id)


def profile(
    run_id: str = "last",
    *,
    cases: Sequence[str] = (),
    variants: Sequence[str] = (),
    tool: Tool | None = None,
    budget_gpu_hours: float = 0,
) -> ProfileResult:
    """Profile two variants of a run. It has their `explanation`, or else a `problem`."""
    with open_store() as store:
        found = store.find(profiling.begin(store, run_id, profiling.Request(cases, variants, tool, budget_gpu_hours)))
    return run(stored_plans(found), run_id=found.id).profiles[0]


def explain(first: str | Path, second: str | Path, *, steps: int = 0) -> Explanation:
    """Two PyTorch traces, folders of them, or tables of `nsys stats`."""
    return explain_files((None, Path(first)), (None, Path(second)), steps)


def results(run_id: str = "last", *more: str) -> Results:
    """By a run's id, or the start of one. Several stand side by side, as in `perfsweep show A B`."""
    with open_store() as store:
        return side_by_side([results_of(store.find(each)) for each in (run_id, *more)])


def diff(old: str, new: str = "last") -> Diff:
    """Each case and variant of the run `new` against itself in `old`."""
    with open_store() as store:
        return diffs.diff(store, store.find(old), store.find(new))


def export(run_id: str = "last", *more: str, steps: bool = False) -> str:
    """Tidy CSV: a row a trial, or with `steps` a row a step."""
    with open_store() as store:
        return as_csv([store.find(each) for each in (run_id, *more)], steps=steps)


def gate(results: Results, *fail_on: str) -> list[str]:
    """A sentence for each finding that `--fail-on` would fail the run for. Empty when it passes."""
    check_conditions_of(results, fail_on)
    return findings(results, fail_on)


def runs(limit: int = 20) -> list[Results]:
    """The newest first."""
    with open_store() as store:
        return [results_of(each) for each in store.latest(limit)]
