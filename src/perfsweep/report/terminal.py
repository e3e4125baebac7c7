"""Results for a terminal. Everything is rich Text, so that users' brackets are never taken for markup."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from perfsweep.outcomes import Status
from perfsweep.report.layout import count, table
from perfsweep.report.results import ComparisonResult, Results, TrialResult, VariantResult

STYLES = {
    "faster": "bold green",
    "slower": "bold red",
    "equivalent": "cyan",
    "inconclusive": "yellow",
    "infeasible": "magenta",
}

_MOST_SENTENCES = 8


def render(results: Results) -> RenderableType:
    footnotes: dict[str, int] = {}
    verdicts = _verdicts(results, footnotes)
    sections = [
        [_heading(results)],
        [verdicts],
        [Text(f"[{number}] {text}", "dim") for text, number in footnotes.items()],
        list(_sentences(results)),
        list(_problems(results)),
        [Text(note, "yellow") for note in results.notes],
        [_summary(results), Text(f"Files: {results.folder}", "dim", overflow="ignore", no_wrap=True)],
    ]
    spaced: list[RenderableType] = []
    for section in filter(None, sections):
        spaced += [*section, Text()]  # type: ignore[misc]
    return Group(*spaced[:-1])


def _heading(results: Results) -> Text:
    state = "" if results.state == "done" else f"  ({results.state})"
    return Text.assemble((results.name, "bold"), f" on {results.cluster}, run {results.run_id}", (state, "bold yellow"))


def _verdicts(results: Results, footnotes: dict[str, int]) -> Table:
    metric = results.metric.replace("_", " ")
    has_cases = any(each.case for each in results.variants)
    numeric = (metric, "change", "95% interval", "n")
    made = table(*(["case"] if has_cases else []), "variant", *numeric, "verdict", numeric=numeric)
    comparisons = {(each.case, each.variant): each for each in results.comparisons}
    largest: dict[str, float] = defaultdict(float)
    for each in results.variants:
        largest[each.case] = max(largest[each.case], each.value or 0)
    previous = None
    for each in results.variants:
        comparison = comparisons.get((each.case, each.variant))
        value = _quantity(each.value, results.unit, largest[each.case]) if each.value else ""
        cells = [each.variant, value, *_figures(each, comparison)]
        case = [each.case if each.case != previous else ""] if has_cases else []
        made.add_row(*map(Text, case + cells), _verdict(each, comparison, footnotes))
        previous = each.case
    return made


def _figures(variant: VariantResult, comparison: ComparisonResult | None) -> list[str]:
    if not comparison:
        return ["", "", str(variant.n)]
    change = "" if comparison.change_pct is None else f"{_percent(comparison.change_pct, '+')}%"
    interval = " to ".join(_percent(end, "+") for end in comparison.interval_pct or ())
    return [change, interval, str(comparison.n)]


def _verdict(variant: VariantResult, comparison: ComparisonResult | None, footnotes: dict[str, int]) -> Text:
    if variant.infeasible:
        return Text(f"infeasible ({variant.infeasible})", STYLES["infeasible"])
    if not comparison:
        return Text("baseline", "dim")
    marks = "".join(f"[{footnotes.setdefault(text, len(footnotes) + 1)}]" for text in comparison.warnings)
    return Text.assemble((comparison.verdict, STYLES[comparison.verdict]), (f" {marks}" if marks else "", "dim"))


def _sentences(results: Results) -> Iterator[Text]:
    if len(results.comparisons) > _MOST_SENTENCES:
        tally = Counter(each.verdict for each in results.comparisons)
        yield Text(", ".join(f"{number} {verdict}" for verdict, number in tally.most_common()) + ".")
        return
    for each in results.comparisons:
        if not each.interval_pct or each.change_pct is None:
            continue
        low, high = sorted(map(abs, each.interval_pct))
        if each.verdict in ("faster", "slower"):
            claim = f"is {_percent(abs(each.change_pct))}% {each.verdict} than {each.baseline}"
            claim += f" ({_percent(low)} to {_percent(high)})"
        elif each.verdict == "equivalent":
            claim = f"is within {results.margin_pct:g}% of {each.baseline}"
        else:
            claim = f"cannot be told apart from {each.baseline}"
        size = count(each.n, "paired block") if each.paired else f"{count(each.n, 'trial')} a side"
        yield Text.assemble(f"{each.case}: " if each.case else "", (f"{each.variant} {claim}", "bold"), f" in {size}.")


def _problems(results: Results) -> Iterator[RenderableType]:
    """Trials that ended alike are told once, with the evidence of the first."""
    alike: dict[tuple[str, str, str | None, str], list[TrialResult]] = defaultdict(list)
    skipped: Counter[str] = Counter()
    for trial in results.trials:
        if trial.status == Status.FAILED:
            alike[trial.case, trial.variant, trial.failure, trial.detail].append(trial)
        elif trial.status == Status.SKIPPED and trial.detail and trial.detail not in results.notes:
            skipped[trial.detail] += 1
        for warning in trial.warnings:
            yield Text(f"{_where([trial])}: {warning}", "yellow")
    for (_, _, failure, detail), trials in alike.items():
        style = STYLES["infeasible"] if trials[0].infeasible else "red"
        yield Text.assemble((f"{_where(trials)}: {failure}", style), f": {detail}.")
        yield from (Padding(Text(line, "dim"), (0, 0, 0, 4), expand=False) for line in trials[0].evidence)
        if trials[0].log:
            yield Text(f"    Log: {trials[0].log}", "dim", overflow="ignore", no_wrap=True)
    for detail, number in skipped.items():
        yield Text.assemble((f"{count(number, 'trial')} not run. ", "red"), detail)


def _where(trials: list[TrialResult]) -> str:
    blocks = f"block{'s' if len(trials) > 1 else ''} {', '.join(str(trial.block) for trial in trials)}"
    return ", ".join(filter(None, [trials[0].case, trials[0].variant, blocks]))


def _summary(results: Results) -> Text:
    tally = Counter("infeasible" if trial.infeasible and trial.failure else trial.status for trial in results.trials)
    parts = ", ".join(f"{number} {status}" for status, number in tally.items())
    resume = (
        f" Resume with: perfsweep run --run-id {results.run_id}"
        if results.state in ("interrupted", "cancelled")
        else ""
    )
    return Text(f"{count(len(results.trials), 'trial')}: {parts}. {results.gpu_hours:.2f} GPU-hours.{resume}")


def _quantity(value: float, unit: str, largest: float) -> str:
    """Four figures, in one unit for the whole case."""
    if unit == "s" and largest < 1:
        value, largest, unit = value * 1_000, largest * 1_000, "ms"
    decimals = max(0, 3 - math.floor(math.log10(max(value, largest / 10))))
    return f"{value:,.{decimals}f} {unit}".strip()


def _percent(value: float, sign: str = "") -> str:
    """With a second decimal near zero, where the sign decides the verdict."""
    return f"{value:{sign}.{2 if abs(value) < 0.1 else 1}f}"
