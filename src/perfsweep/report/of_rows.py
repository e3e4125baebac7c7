"""The results of `compare`: a run's statistics, for trials from elsewhere."""

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from perfsweep.errors import InputError
from perfsweep.outcomes import Status
from perfsweep.report import verdicts
from perfsweep.report.layout import count
from perfsweep.report.results import Results, TrialResult, VariantResult
from perfsweep.stats.compare import Contest, Rules
from perfsweep.stats.model import Reading
from perfsweep.sweep.values import nearest
from perfsweep.tables.trials import Row

_MOST_TOLD = 5


def results_of_rows(rows: Sequence[Row], rules: Rules, baseline: str, metric: str = "value", unit: str = "") -> Results:
    """The last of `rules.looks` is 0 when the rows are all that there will be."""
    names = list(dict.fromkeys(row.variant for row in rows))
    if len(names) < 2:
        raise InputError(
            f"There is only one variant, {names[0]}. Add another; for one over time, use `perfsweep trend`."
        )
    if (baseline := baseline or names[0]) not in names:
        raise InputError(f"--baseline: no variant is called `{baseline}`. {nearest(baseline, names)}")
    if not any(row.value for row in rows):
        raise InputError(
            f"Nothing has a value. {rows[0].source}: {rows[0].problem.replace('`measure.pattern`', '--pattern')}."
        )
    cases = defaultdict(list)
    for row in rows:
        cases[row.case].append(row)
    contests = {label: _contest(own, rules, baseline) for label, own in cases.items()}
    trials = [
        TrialResult(row.case, row.variant, row.block or 0, None, [*row.nodes], Status.OK, None, row.value, row.position)
        for row in rows
        if row.value
    ]
    comparisons = []
    for label, contest in contests.items():
        for each in verdicts.comparisons(label, contest):
            warnings = [*each.warnings, *_about_rows(cases[label], contest, each.variant)]
            if each.baseline != baseline:
                warnings.append(f"The baseline, {baseline}, has no value here, so {each.baseline} takes its place.")
            comparisons.append(replace(each, warnings=warnings))
    notes = [f"{label} has only {each.variants[0]}." for label, each in contests.items() if not each.rivals]
    notes += [f"{row.source}: {warning}" for row in rows for warning in row.warnings]
    return Results(
        *("", "", "", "done", "", metric, unit, rules.higher_is_better, rules.margin_pct, 0, ""),
        notes=notes[:_MOST_TOLD],
        variants=[_variant(label, each, name) for label, each in contests.items() for name in each.variants],
        comparisons=comparisons,
        trials=trials,
        rankings=verdicts.rankings(contests),
        axes=verdicts.axis_effects(contests, {name: dict(re.findall(r"([^,=]+)=([^,]*)", name)) for name in names}),
        noise=verdicts.noises(contests),
        slow_nodes=verdicts.slow_nodes(trials, higher_is_better=rules.higher_is_better),
    )


def _contest(rows: Sequence[Row], rules: Rules, baseline: str) -> Contest:
    readings = [Reading(row.variant, row.block or 0, row.value, row.position) for row in rows if row.value]
    measured = {each.variant for each in readings}
    names = sorted(dict.fromkeys(row.variant for row in rows), key=lambda name: name != baseline)
    first = next((name for name in names if name in measured), names[0])
    names = [first, *(name for name in names if name != first)]
    most = max(sum(row.variant == name for row in rows) for name in names)
    looks = (rules.looks[0], max(rules.looks[1], most)) if rules.looks[1] else (most, most)
    return Contest(readings, names, replace(rules, paired=rows[0].block is not None, looks=looks))


def _variant(case: str, contest: Contest, name: str) -> VariantResult:
    values = [each.value for each in contest.readings if each.variant == name]
    mean = statistics.geometric_mean(values) if values else None
    return VariantResult(case, name, len(values), mean, None, name == contest.variants[0])


def _about_rows(rows: Sequence[Row], contest: Contest, name: str) -> list[str]:
    pair = name, contest.variants[0]
    unused = [f"{row.source} is left out: {row.problem}." for row in rows if row.variant in pair and not row.value]
    if len(unused) > _MOST_TOLD:
        unused[_MOST_TOLD - 1 :] = [f"{len(unused) - _MOST_TOLD + 1} more are left out."]
    ours, theirs = ({each.block for each in contest.readings if each.variant == side} for side in pair)
    alone = len({block for block in ours ^ theirs if block <= max(ours, default=0) or contest.rivals == 1})
    return [*unused, *([f"{count(alone, 'block')} had only one of the two."] if alone and not unused else [])]
