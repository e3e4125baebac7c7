"""Several clusters or runs in one table: a row for each comparison, with the choice and the metrics beside it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from perfsweep.errors import InputError
from perfsweep.judge.model import CaseResult, ComparisonResult, Results, VariantResult
from perfsweep.report import metric_sheets, sheets
from perfsweep.report.document import Cell, Sheet
from perfsweep.report.phrases import change_and_interval, metric_name
from perfsweep.sweep.built_in import BUILT_IN, MEMORY, SPEEDS, in_words
from perfsweep.sweep.values import nearest
from perfsweep.wording import scaled

#: With more parameters that differ between the cases, they share one column.
_MOST_KEYS = 4
_KINDS = dict(zip(MEMORY, ("allocated", "reserved", "in use"), strict=True))


def one_table(results: Results, columns: Sequence[str] = ()) -> Sheet:
    """`columns` are the names of metrics. Each figure is the baseline's, and then the variant's."""
    variants, compared = defaultdict(list), {(each.case, each.variant): each for each in results.comparisons}
    for each in results.variants:
        variants[each.case].append(each)
    keys, names = _keys([*map(results.case, variants)]), _read(results, columns) or _usual(results)
    numeric = [metric_name(results), "change", "95% interval"]
    headings = [_heading(name, variants.values()) for name in names]
    first = ["case"] if keys is None else keys
    columns = [*first, "choice", "compared", *numeric, "verdict", *headings]
    sheet = Sheet(columns, [*numeric, *headings], kind="across", named=keys or ())
    for choice in results.choices:
        own, pairs = variants[choice.case], dict(results.case(choice.case).shown_pairs)
        baseline = next((each for each in own if each.is_baseline), None)
        where = [results.case_name(choice.case)] if keys is None else [pairs.get(key, "") for key in keys]
        chosen = Cell(results.name_of(choice.variant), "chosen") if choice.variant else Cell("none", "warning")
        for at, each in enumerate([each for each in own if each is not baseline] or own):
            comparison = compared.get((each.case, each.variant))
            sides = [baseline, each] if baseline and comparison else [each]
            figures = change_and_interval(comparison.change_pct, comparison.interval_pct) if comparison else ("", "")
            texts = " \u2192 ".join(results.name_of(side.variant) for side in sides), _values(sides), *figures
            verdict = sheets.verdict(results, each, comparison, sheet) if len(own) > 1 or each.infeasible else Cell("")
            beside = [_metric(results, name, sides, comparison) for name in names]
            sheet.rows.append([*map(Cell, where), Cell("") if at else chosen, *map(Cell, texts), verdict, *beside])
    pairs_compared = {(each.baseline, each.variant) for each in results.comparisons}
    if len(pairs_compared) == 1 and len(sheet.rows) == len(compared):
        [(baseline_name, name)] = pairs_compared
        sheet.caption = f"Each pair of figures is {baseline_name} \u2192 {name}. The verdict is on {name}."
        return sheet.without("compared")
    sheet.caption = sheets.about_names(results)
    return sheet


def _keys(cases: Sequence[CaseResult]) -> list[str] | None:
    """The parameters that tell the cases apart. None when they are too many for a column each."""
    pairs = [dict(each.pairs) for each in cases]
    keys: list[str] = []

    def kinds(names: Sequence[str]) -> int:
        return len({tuple(map(own.get, names)) for own in pairs})

    for key in dict.fromkeys(key for own in pairs for key in own):
        if len(pairs) == 1 or kinds([*keys, key]) > kinds(keys):
            keys.append(key)
    return keys if len(keys) <= _MOST_KEYS else None


def _heading(name: str, cases: Iterable[Sequence[VariantResult]]) -> str:
    if name == "memory" and (kinds := {*map(_memory, cases)} - {""}):
        return f"memory ({' or '.join(_KINDS[each] for each in MEMORY if each in kinds)})"
    return in_words(name)


def _usual(results: Results) -> list[str]:
    known = {name for each in results.variants for name in each.metrics} - {results.metric}
    speed = [name for name in ("tflops_per_gpu", "tokens_per_s_per_gpu") if name in known][:1]
    latency = [name for name in ("p99_ttft_ms", "p99_tpot_ms") if name in known]
    memory = ["memory"] if known & {*MEMORY} else []
    return [*dict.fromkeys([*speed, *latency, *results.metrics, *memory])]


def _read(results: Results, columns: Sequence[str]) -> list[str]:
    names = [name.strip() for text in columns for name in text.split(",") if name.strip()]
    known = dict.fromkeys(
        [*results.metrics, *(name for each in results.variants for name in each.metrics), "memory", *BUILT_IN]
    )
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"--columns: no metric is called `{unknown[0]}`. {nearest(unknown[0], known)}")
    return [*dict.fromkeys("step_time_s" if name == "step_time" else name for name in names)]


def _memory(variants: Sequence[VariantResult]) -> str:
    """The fullest kind that every measured variant has."""
    measured = [each for each in variants if each.n]
    return next((name for name in reversed(MEMORY) if measured and all(name in each.metrics for each in measured)), "")


def _values(sides: Sequence[VariantResult]) -> str:
    largest = max(each.value or 0 for each in sides)
    return _arrow([scaled(each.value, each.unit, largest) if each.value else ("", "") for each in sides])


def _metric(results: Results, name: str, sides: Sequence[VariantResult], comparison: ComparisonResult | None) -> Cell:
    name = _memory(sides) if name == "memory" else name
    text = _arrow([metric_sheets.number_and_unit(results, name, each.metrics.get(name)) for each in sides])
    if any(each.limits.get(name) == "broken" for each in sides):
        return Cell(text, "alarm")
    change = comparison.metrics.get(name) if comparison else None
    return Cell(text, "warning" if change and change.verdict == "worse" and name not in SPEEDS else "")


def _arrow(figures: Sequence[tuple[str, str]]) -> str:
    """Each is a number and its unit. A unit that both have is given once."""
    if not any(number for number, _ in figures):
        return ""
    texts = [f"{number} {unit}".strip() or "?" for number, unit in figures]
    if len(figures) == 2 and figures[0][1] == figures[1][1]:
        texts[0] = figures[0][0] or "?"
    return " \u2192 ".join(texts)
