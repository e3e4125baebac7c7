"""Along the rows of a benchmark's table: where to use which variant, and where two cross."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from perfsweep.judge.advice import Advice
from perfsweep.judge.choice import choose, gains
from perfsweep.judge.model import CaseResult, Crossover, Curve
from perfsweep.plan.grid import label, params_in
from perfsweep.stats.compare import Verdict
from perfsweep.wording import in_bytes, percent

_MOST_STRETCHES = 6
_MOST_CROSSOVERS = 3


def curves(case: Advice) -> Iterator[Curve]:
    by = _by(case)
    groups: dict[tuple[tuple[str, str], ...], dict[str, Advice]] = defaultdict(dict)
    for stored, row in case.by_row.items():
        columns = _columns(stored, by)
        at = columns.pop(by)
        groups[tuple(columns.items())][at] = row
    for shared, own in groups.items():
        is_ordered = all(map(math.isfinite, map(as_number, own)))
        rows = {at: own[at] for at in (sorted(own, key=as_number) if is_ordered else own)}
        crossovers = [*_crossovers(rows)] if is_ordered else []
        yield Curve(
            case=case.case,
            name=label(dict(shared)),
            shared=dict(shared),
            by=by,
            at=[*rows],
            values={each: [row.variant(each).value for row in rows.values()] for each in case.feasible},
            crossovers=crossovers,
            summary=" ".join(
                [_where_to_use(rows, by), *(_tell(each, case, by) for each in crossovers[:_MOST_CROSSOVERS])]
            ),
            cases=[row.case for row in rows.values()] if case.judged != [case] else [],
        )


def with_its_rows(case: CaseResult, advice: Advice) -> list[CaseResult]:
    """The case, and each row of its table that has a choice of its own."""
    if advice.judged == [advice]:
        return [case]
    rows = (replace(case, label=row.case, row=_columns(stored, _by(advice))) for stored, row in advice.by_row.items())
    return [case, *rows]


def _by(case: Advice) -> str:
    return (case.measure and case.measure.by) or "size"


def _columns(stored: str, by: str) -> dict[str, str]:
    """A trial's facts have each row under one key, such as collective=all_reduce,size=1024. `by` comes last."""
    shared, _, at = f",{stored}".partition(f",{by}=")
    return params_in(shared.removeprefix(",")) | {by: at}


def as_number(at: str) -> float:
    """NaN for a row that has a name."""
    try:
        return float(at)
    except ValueError:
        return math.nan


def say(at: str, by: str) -> str:
    return in_bytes(int(at)) if by == "size" and at.isdecimal() and len(at) < 19 else at


def _crossovers(rows: Mapping[str, Advice]) -> Iterator[Crossover]:
    for name in next(iter(rows.values())).feasible[1:]:
        verdicts = {at: row.comparisons[name].verdict for at, row in rows.items() if name in row.comparisons}
        decided = [at for at, verdict in verdicts.items() if verdict in (Verdict.FASTER, Verdict.SLOWER)]
        yield from (Crossover(name, *pair) for pair in pairwise(decided) if verdicts[pair[0]] != verdicts[pair[1]])


def _tell(crossover: Crossover, case: Advice, by: str) -> str:
    between = f"{say(crossover.after, by)} and {say(crossover.before, by)}"
    return f"The crossover of {crossover.variant} and {case.feasible[0]} is between {between}."


def _where_to_use(rows: Mapping[str, Advice], by: str) -> str:
    choices = {at: choose(row) for at, row in rows.items()}
    if not any(each.variant for each in choices.values()):
        return next(iter(choices.values())).reason
    stretches = []
    for name, group in groupby(choices, lambda at: choices[at].variant):
        own = [*group]
        ends = " to ".join(dict.fromkeys(say(at, by) for at in (own[0], own[-1])))
        where = f"at every {by}" if len(own) == len(rows) > 1 else f"at {by} {ends}"
        if not name:
            stretches.append(f"no choice {where}")
        elif found := [each.gain_pct for each in gains([rows[at] for at in own], [choices[at] for at in own])]:
            stretches.append(f"use {name} {where}, where it is {_size(found)}")
        else:
            verb = "keep" if choices[own[0]].is_baseline else "use"
            stretches.append(f"{verb} {name} {where}{_about_rivals([rows[at] for at in own])}")
    if len(stretches) > _MOST_STRETCHES:
        stretches[_MOST_STRETCHES:] = [f"the table has {len(stretches) - _MOST_STRETCHES} more stretches"]
    text = "; ".join(stretches)
    return f"{text[0].upper()}{text[1:]}."


def _size(gains_pct: Sequence[float]) -> str:
    way = "faster" if max(gains_pct) > 0 else "slower"
    sizes = [abs(each) for each in gains_pct if (each > 0) == (way == "faster")]
    return f"{' to '.join(dict.fromkeys(map(percent, (min(sizes), max(sizes)))))}% {way}"


def _about_rivals(rows: Sequence[Advice]) -> str:
    if len(rows[0].params) < 2:
        return ""
    if ruled_out := [f"{name} {words}" for row in rows for name, words in row.ruled_out.items()]:
        return f", where {ruled_out[0]}"
    compared = [each for row in rows for each in row.comparisons.values()]
    if len(rows[0].params) > 2 or not (slower := [each for each in compared if each.verdict == Verdict.SLOWER]):
        return ", where nothing is shown to be faster"
    return f", where {slower[0].variant} is up to {percent(max(abs(each.change_pct or 0) for each in slower))}% slower"
