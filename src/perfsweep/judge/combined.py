"""The results of several runs as one: a parent's children, or those that `show` is given."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from perfsweep.judge.model import CaseResult, Curve, JobResult, Part, Results, State
from perfsweep.plan.grid import label
from perfsweep.plan.several import by_whom, joined

#: The state of the whole is the first of these that any of its runs has.
_STATES: Sequence[State] = ("running", "cancelled", "refused", "interrupted", "failed", "no data", "done")
_BY_CASE = (
    *("variants", "comparisons", "trials", "jobs", "rankings", "axes", "noise", "series", "flips"),
    *("choices", "gains", "curves", "scaling", "references", "search", "profiles", "cases"),
)


def side_by_side(runs: Sequence[Results]) -> Results:
    """Their cases are told apart by the cluster if that is enough, and else by the run."""
    if len(runs := [*{each.run_id: each for each in runs}.values()]) == 1:
        return runs[0]
    if len({each.cluster for each in runs}) == len(runs) and not any(each.runs for each in runs):
        return combine("cluster", {each.cluster: each for each in runs})
    return combine("run", {each.run_id: each for each in runs})


def combine(key: Literal["cluster", "run"], named: Mapping[str, Results], statuses: Mapping[str, int] = {}) -> Results:
    """`named` are by their value of `key`. `statuses` are the exit statuses of their errors, by run id."""
    every = [*named.values()]
    first = next((each for each in every if any(variant.n for variant in each.variants)), every[0])
    lists: dict[str, Any] = {
        field: [_as_part(item, key, name) for name, each in named.items() for item in getattr(each, field)]
        for field in _BY_CASE
    }
    is_one_source = len({commit for each in every for commit in each.commits.items()}) == len(
        {ref for each in every for ref in each.commits}
    )
    return replace(
        first,
        **lists,
        run_id=", ".join(each.run_id for each in every),
        name=", ".join(dict.fromkeys(each.name for each in every)),
        cluster=", ".join(dict.fromkeys(each.cluster for each in every)),
        state=next(state for state in _STATES if any(each.state == state for each in every)),
        gpu_hours=sum(each.gpu_hours for each in every),
        queue_waits=max(each.queue_waits for each in every),
        folder="",
        baseline=first.baseline if len({each.baseline for each in every}) == 1 else "",
        notes=[*by_whom({name: each.notes for name, each in named.items()})],
        commits={
            ref if is_one_source else f"{ref} ({name})": commit
            for name, each in named.items()
            for ref, commit in each.commits.items()
        },
        slow_nodes=[nodes for each in every for nodes in each.slow_nodes],
        bad_nodes=[node for each in every for node in each.bad_nodes],
        aa=all(each.aa for each in every),
        paused=any(each.paused for each in every),
        over_budget=any(each.over_budget for each in every),
        error="\n".join(f"{name}: {each.error}" for name, each in named.items() if each.error) or None,
        metrics={name: metric for each in every for name, metric in each.metrics.items()},
        runs=[
            Part(
                each.run_id,
                each.cluster,
                label({key: name}),
                each.state,
                each.gpu_hours,
                each.error,
                statuses.get(each.run_id, each.exit_status),
            )
            for name, each in named.items()
        ],
    )


def _as_part(item: Any, key: str, name: str) -> Any:
    prefix = label({key: name})
    if isinstance(item, CaseResult):
        return replace(item, label=joined(prefix, item.label), part={key: name, **item.part})
    if isinstance(item, Curve):
        item = replace(item, cases=[joined(prefix, each) for each in item.cases])
    if isinstance(item, JobResult):
        item = replace(item, label=f"{name}, {item.label}")
    return replace(item, case=joined(prefix, item.case))
