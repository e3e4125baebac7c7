"""What `perfsweep plan` shows."""

from dataclasses import asdict
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from perfsweep.report.layout import Cell, Sheet, count, draw, spaced
from perfsweep.slurm.times import say_time
from perfsweep.sweep.plan import Case, Plan


def describe(plan: Plan) -> dict[str, Any]:
    """Jobs, trials and GPU-hours are those of the most repeats, without retries."""
    repeats = plan.sweep.repeats
    return {
        "name": plan.sweep.name,
        "cluster": plan.cluster.name,
        "cases": [
            {
                "case": case.label,
                "params": case.params,
                "variants": list(case.variants),
                "paired": not plan.unpaired_because(case),
            }
            for case in plan.cases
        ],
        "variants": [{"name": name, "params": params} for name, params in plan.variants.items()],
        "skipped": [asdict(each) for each in plan.skipped],
        "baseline": next(iter(plan.variants)),
        "repeats": repeats.model_dump(),
        "jobs": len(plan.round) * repeats.max,
        "trials": sum(len(job.variants) for job in plan.round) * repeats.max,
        "max_gpu_hours": plan.max_gpu_hours,
        "budget_gpu_hours": plan.sweep.budget_gpu_hours,
        "warnings": list(plan.warnings()),
    }


def render(plan: Plan) -> RenderableType:
    return spaced(
        [Text.assemble((plan.sweep.name, "bold"), f" on {plan.cluster.name}")],
        *(section for sheet in sheets(plan) for section in draw(sheet)),
        [Text(total(plan)), *(Text(warning, "yellow") for warning in plan.warnings())],
    )


def sheets(plan: Plan) -> list[Sheet]:
    variants = Sheet(["variant", "parameters"], [])
    for index, (name, params) in enumerate(plan.variants.items()):
        mark = "(baseline)" if not index and len(plan.variants) > 1 else ""
        variants.rows.append(
            [Cell(name, marks=mark), Cell(" ".join(f"{key}={value}" for key, value in params.items()))]
        )
    numeric = ["nodes", "GPUs", "a trial", "variants"]
    cases = [list(map(Cell, _case_row(plan, case))) for case in plan.cases]
    return [variants, Sheet(["case", *numeric, "jobs"], numeric, cases)]


def total(plan: Plan) -> str:
    facts, repeats = describe(plan), plan.sweep.repeats
    blocks = count(repeats.max, "block") if repeats.min == repeats.max else f"{repeats.min} to {repeats.max} blocks"
    at_most = "" if repeats.min == repeats.max else "at most "
    text = f"{blocks} a case: {at_most}{count(facts['trials'], 'trial')} in {count(facts['jobs'], 'job')}"
    if plan.max_gpu_hours is not None:
        text += f", and at most {plan.max_gpu_hours:,.1f} GPU-hours without retries"
    budget = f" The budget stops it at {plan.sweep.budget_gpu_hours:g}." if plan.sweep.budget_gpu_hours else ""
    return f"{text}.{budget}"


def _case_row(plan: Plan, case: Case) -> list[str]:
    variants = case.variants.values()
    columns = (
        [str(each.allocation.nodes) for each in variants],
        [str(each.allocation.gpus) for each in variants],
        [say_time(each.seconds) if each.seconds else "no limit" for each in variants],
    )
    together = "one a trial, on the same nodes" if plan.sweep.workload.submits_itself else "one a block"
    jobs = "one a trial" if plan.unpaired_because(case) else together
    return [
        case.label or "(the only one)",
        *(", ".join(dict.fromkeys(column)) for column in columns),
        str(len(variants)),
        jobs,
    ]
