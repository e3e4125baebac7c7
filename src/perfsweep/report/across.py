"""Several clusters or runs in one table: a row for each comparison, with the choice and the metrics beside it."""

from collections import defaultdict
from collections.abc import Sequence

from perfsweep.errors import InputError
from perfsweep.judge.model import ComparisonResult, Results, VariantResult
from perfsweep.plan.grid import params_in
from perfsweep.report import metric_sheets, sheets
from perfsweep.report.layout import Cell, Sheet
from perfsweep.report.phrases import change_and_interval, metric_name
from perfsweep.sweep.built_in import BUILT_IN, MEMORY, SPEEDS, in_words
from perfsweep.sweep.values import nearest
from perfsweep.wording import quantity

#: With more parameters that differ between the cases, they share one column.
_MOST_KEYS = 4
_KINDS = dict(zip(MEMORY, ("allocated", "reserved", "in use"), strict=True))


def one_table(results: Results, columns: Sequence[str] = ()) -> Sheet:
    """`columns` are the names of metrics. Each figure is the baseline's, and then the variant's."""
    variants, compared = defaultdict(list), {(each.case, each.variant): each for each in results.comparisons}
    for each in results.variants:
        variants[each.case].append(each)
    keys, names = _keys([*variants]), _read(results, columns) or _usual(results)
    numeric = [metric_name(results), "change", "95% interval"]
    headings = [in_words(name) for name in names]
    sheet = Sheet([*keys, "choice", "compared", *numeric, "verdict", *headings], [*numeric, *headings])
    for choice in results.choices:
        own, pairs = variants[choice.case], params_in(choice.case)
        baseline = next((each for each in own if each.is_baseline), None)
        where = [Cell(choice.case if key == "case" and key not in pairs else pairs.get(key, "")) for key in keys]
        chosen = Cell(choice.variant, "chosen") if choice.variant else Cell("none", "warning")
        for at, each in enumerate([each for each in own if each is not baseline] or own):
            comparison = compared.get((each.case, each.variant))
            sides = [baseline, each] if baseline and comparison else [each]
            figures = change_and_interval(comparison.change_pct, comparison.interval_pct) if comparison else ("", "")
            texts = _arrow([side.variant for side in sides]), _values(sides), *figures
            verdict = sheets.verdict(each, comparison, sheet) if own[1:] or each.infeasible else Cell("")
            beside = [_metric(results, name, sides, comparison) for name in names]
            sheet.rows.append([*where, Cell("") if at else chosen, *map(Cell, texts), verdict, *beside])
    if "memory" in names and (kinds := {_memory(own) for own in variants.values()} - {""}):
        kind = " or ".join(_KINDS[name] for name in MEMORY if name in kinds)
        sheet.headings[-len(names) + names.index("memory")] = heading = f"memory ({kind})"
        sheet.numeric.append(heading)
    if len(pairs_compared := {(each.baseline, each.variant) for each in results.comparisons}) == 1 and len(
        sheet.rows
    ) == len(compared):
        [(baseline_name, name)] = pairs_compared
        sheet.caption = f"Each pair of figures is {baseline_name} \u2192 {name}. The verdict is on {name}."
        return sheet.without("compared")
    return sheet


def _keys(cases: Sequence[str]) -> list[str]:
    """The parameters that tell the cases apart."""
    pairs = [*map(params_in, cases)]
    keys: list[str] = []

    def kinds(names: Sequence[str]) -> int:
        return len({tuple(map(own.get, names)) for own in pairs})

    for key in dict.fromkeys(key for own in pairs for key in own):
        keys += [key] * (len(pairs) == 1 or kinds([*keys, key]) > kinds(keys))
    return keys if len(keys) <= _MOST_KEYS else ["case"]


def _usual(results: Results) -> list[str]:
    known = {name for each in results.variants for name in each.metrics} - {results.metric}
    speed = [name for name in ("tflops_per_gpu", "tokens_per_s_per_gpu") if name in known][:1]
    latency = [name for name in ("p99_ttft_ms", "p99_tpot_ms") if name in known]
    return [*dict.fromkeys([*speed, *latency, *results.metrics, *["memory"] * bool(known & {*MEMORY})])]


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
    return _arrow([quantity(each.value, each.unit, largest) if each.value else "" for each in sides], has_units=True)


def _metric(results: Results, name: str, sides: Sequence[VariantResult], comparison: ComparisonResult | None) -> Cell:
    name = _memory(sides) if name == "memory" else name
    text = _arrow([metric_sheets.figure(results, name, each.metrics.get(name)) for each in sides], has_units=True)
    if any(each.limits.get(name) == "broken" for each in sides):
        return Cell(text, "alarm")
    change = comparison.metrics.get(name) if comparison else None
    return Cell(text, "warning" if change and change.verdict == "worse" and name not in SPEEDS else "")


def _arrow(texts: Sequence[str], *, has_units: bool = False) -> str:
    """A unit that both have is given once."""
    if not any(texts):
        return ""
    first, *rest = (text or "?" for text in texts)
    if has_units and rest and first.partition(" ")[2] == rest[0].partition(" ")[2]:
        first = first.partition(" ")[0]
    return " \u2192 ".join([first, *rest])
