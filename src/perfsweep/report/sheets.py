"""The report's tables as plain text, for the terminal, Markdown and HTML to draw."""

from collections import defaultdict

from perfsweep.report.layout import Cell, Sheet
from perfsweep.report.phrases import metric_name, percent, quantity
from perfsweep.report.results import ComparisonResult, Results, VariantResult

_METRICS = {
    "tflops_per_gpu": ("TFLOP/s a GPU", "{:,.1f}"),
    "tokens_per_s": ("tokens/s", "{:,.0f}"),
    "mfu_pct": ("MFU", "{:.1f}%"),
    "peak_memory_gb": ("memory", "{:,.1f} GB"),
    "last_loss": ("last loss", "{:.3f}"),
    "llmb": ("llmb-run's step", "{:#.4g} s"),
}


def verdicts(results: Results) -> Sheet | None:
    if not any(each.n or each.infeasible for each in results.variants):
        return None
    per_gpu = any(each.throughput_unit for each in results.variants)
    numeric = [metric_name(results), *(["a GPU"] if per_gpu else []), "change", "95% interval", "n"]
    sheet = Sheet(["case", "variant", *numeric, "verdict"], numeric)
    comparisons = {(each.case, each.variant): each for each in results.comparisons}
    largest: dict[str, float] = defaultdict(float)
    for each in results.variants:
        largest[each.case] = max(largest[each.case], each.value or 0)
    for each in results.variants:
        comparison = comparisons.get((each.case, each.variant))
        value = quantity(each.value, results.unit, largest[each.case]) if each.value else ""
        rate = each.throughput_per_gpu
        rates = [quantity(rate, each.throughput_unit or "") if rate else ""] if per_gpu else []
        texts = [each.case, each.variant, value, *rates, *_figures(each, comparison)]
        sheet.rows.append([*map(Cell, texts), _verdict(each, comparison, sheet)])
    return by_case(sheet)


def metrics(results: Results) -> Sheet | None:
    """For language models: a log that has only step times and losses gets none."""
    figures = [each.metrics | {"llmb": each.llmb.get("step_time_s")} for each in results.variants]
    shown = {name: how for name, how in _METRICS.items() if any(each.get(name) for each in figures)}
    if not shown.keys() - {"last_loss", "llmb"}:
        return None
    headings = [heading for heading, _ in shown.values()]
    sheet = Sheet(["case", "variant", *headings], headings)
    for each, own in zip(results.variants, figures, strict=True):
        if each.metrics:
            texts = [form.format(own[name]) if own.get(name) else "" for name, (_, form) in shown.items()]
            sheet.rows.append([*map(Cell, [each.case, each.variant, *texts])])
    return by_case(sheet)


def by_case(sheet: Sheet) -> Sheet:
    """Each case is named once, and with no matrix there is no such column."""
    labels = [row[0].text for row in sheet.rows]
    for row, before in zip(sheet.rows[1:], labels, strict=False):
        if row[0].text == before:
            row[0] = Cell("")
    if any(labels):
        return sheet
    return Sheet(sheet.headings[1:], sheet.numeric, [row[1:] for row in sheet.rows], sheet.footnotes)


def _figures(variant: VariantResult, comparison: ComparisonResult | None) -> list[str]:
    if not comparison:
        return ["", "", str(variant.n)]
    change = "" if comparison.change_pct is None else f"{percent(comparison.change_pct, '+')}%"
    interval = " to ".join(percent(end, "+") for end in comparison.interval_pct or ())
    return [change, interval, str(comparison.n)]


def _verdict(variant: VariantResult, comparison: ComparisonResult | None, sheet: Sheet) -> Cell:
    if variant.infeasible:
        return Cell(f"infeasible ({variant.infeasible})", "infeasible")
    if not comparison:
        return Cell("baseline", "baseline")
    marks = sheet.mark(comparison.warnings)
    if comparison.loss_differs:
        return Cell(f"{comparison.verdict}, loss differs", "alarm", marks)
    return Cell(comparison.verdict, comparison.verdict, marks)
