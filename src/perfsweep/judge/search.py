"""What a search found besides its choice. All of it was measured: none is the model's guess."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from perfsweep.judge.case import CaseTrials
from perfsweep.judge.curves import as_number
from perfsweep.judge.model import Edge, Screened, SearchResult, ValueTried
from perfsweep.judge.screening import Screening

_Params = Mapping[str, Mapping[str, str]]


def search_result(trials: CaseTrials, screening: Screening, choice: str | None) -> SearchResult:
    plan, variants, tried = trials.plan, screening.case.variants, {*trials.tried}
    params = {name: plan.variants[name] for name in variants}
    values = _values(params)
    untried = [name for name in variants if name not in tried]
    in_order = dict.fromkeys([*sorted(screening.speeds, key=screening.behind_pct), *screening.unfit])
    return SearchResult(
        case=screening.case.label,
        tried=len(tried),
        of=len(variants),
        params=dict(params[choice]) if choice else {},
        screened=[_screened(screening, name) for name in in_order],
        memory=screening.memory,
        values=[*_by_value(screening, params, values)],
        edges=[*_edges(screening, params, values)],
        untried=untried,
        untried_neighbours=[name for name in untried if choice and _step(params[choice], params[name], values)],
    )


def _screened(screening: Screening, name: str) -> Screened:
    row = screening.rows[name]
    behind, memory = (screening.behind_pct(name), row.metrics.get(screening.memory)) if row.value else (None, None)
    return Screened(name, row.value, behind, screening.unfit.get(name), memory)


def _values(params: _Params) -> dict[str, list[str]]:
    """Of each parameter that varies, numbers in their order. A variant that does not set it has the empty value."""
    found = {}
    for parameter in dict.fromkeys(each for own in params.values() for each in own):
        values = [*dict.fromkeys(own.get(parameter, "") for own in params.values())]
        if values[1:]:
            found[parameter] = sorted(
                values, key=lambda each: -math.inf if math.isnan(size := as_number(each)) else size
            )
    return found


def _by_value(screening: Screening, params: _Params, values: Mapping[str, Sequence[str]]) -> Iterator[ValueTried]:
    for parameter, own in values.items():
        every, tried, fit = (
            Counter(params[name].get(parameter, "") for name in names)
            for names in (params, screening.answered, screening.ranking)
        )
        best = {params[name].get(parameter, ""): name for name in reversed(screening.ranking)}
        # A parameter that only names each variant again would repeat the list of trials.
        for value in own if len(own) < len(params) else ():
            behind = screening.behind_pct(best[value]) if value in best else None
            yield ValueTried(parameter, value, tried[value], every[value], fit[value], behind)


def _edges(screening: Screening, params: _Params, values: Mapping[str, Sequence[str]]) -> Iterator[Edge]:
    """Those of the fastest variants first."""

    def without(name: str, parameter: str) -> frozenset[tuple[str, str]]:
        return frozenset({**params[name], parameter: ""}.items())

    unfit = defaultdict(list)
    for name in (each for each in screening.unfit if each not in screening.untrained):
        for parameter in values:
            unfit[parameter, without(name, parameter)].append(name)
    for name in screening.ranking:
        for parameter in values:
            for other in unfit.get((parameter, without(name, parameter)), ()):
                yield Edge(name, parameter, params[other].get(parameter, ""), screening.unfit[other])


def _step(one: Mapping[str, str], other: Mapping[str, str], values: Mapping[str, Sequence[str]]) -> bool:
    """Whether they differ in one parameter alone: by any word, or by the next number."""
    if len(differing := [name for name in values if one.get(name, "") != other.get(name, "")]) != 1:
        return False
    own = values[differing[0]]
    low, high = sorted(own.index(each.get(differing[0], "")) for each in (one, other))
    return high - low == 1 or not own[high][:1].isdigit()
