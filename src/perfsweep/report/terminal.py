"""Results for a terminal. Everything is rich Text, so that users' brackets are never taken for markup."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from perfsweep.outcomes import Status
from perfsweep.report.layout import count, table
from perfsweep.report.results import ComparisonResult, Results, TrialResult, VariantResult
from perfsweep.slurm.queue import fold_nodes
from perfsweep.slurm.times import say_time

STYLES = {
    "faster": "bold green",
    "slower": "bold red",
    "equivalent": "cyan",
    "inconclusive": "yellow",
    "infeasible": "magenta",
}

_MOST_SENTENCES = 8
_METRICS = {
    "tflops_per_gpu": ("TFLOP/s a GPU", "{:,.1f}"),
    "tokens_per_s": ("tokens/s", "{:,.0f}"),
    "mfu_pct": ("MFU", "{:.1f}%"),
    "peak_memory_gb": ("memory", "{:,.1f} GB"),
    "last_loss": ("last loss", "{:.3f}"),
    "llmb": ("llmb-run's step", "{:#.4g} s"),
}


def render(results: Results) -> RenderableType:
    footnotes: dict[str, int] = {}
    verdicts = [_verdicts(results, footnotes)] if any(each.n or each.infeasible for each in results.variants) else []
    sections = [
        [_heading(results)],
        verdicts,
        [Text(f"[{number}] {text}", "dim") for text, number in footnotes.items()],
        list(_sentences(results)),
        list(_metrics(results)),
        list(_problems(results)),
        [Text(note, "yellow") for note in results.notes],
        [
            _summary(results),
            *_provenance(results),
            Text(f"Files: {results.folder}", "dim", overflow="ignore", no_wrap=True),
        ],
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
    per_gpu = any(each.throughput_unit for each in results.variants)
    numeric = (metric, *(["a GPU"] if per_gpu else []), "change", "95% interval", "n")
    made = table(*(["case"] if has_cases else []), "variant", *numeric, "verdict", numeric=numeric)
    comparisons = {(each.case, each.variant): each for each in results.comparisons}
    largest: dict[str, float] = defaultdict(float)
    for each in results.variants:
        largest[each.case] = max(largest[each.case], each.value or 0)
    previous = None
    for each in results.variants:
        comparison = comparisons.get((each.case, each.variant))
        value = _quantity(each.value, results.unit, largest[each.case]) if each.value else ""
        rate = each.throughput_per_gpu
        rates = [_quantity(rate, each.throughput_unit or "", rate) if rate else ""] if per_gpu else []
        cells = [each.variant, value, *rates, *_figures(each, comparison)]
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
    flag = (", loss differs" if comparison.loss_differs else "", "bold red")
    return Text.assemble((comparison.verdict, STYLES[comparison.verdict]), flag, (f" {marks}" if marks else "", "dim"))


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
        size += ", by throughput a GPU" if each.per_gpu else ""
        flag = (" But its loss differs." if each.loss_differs else "", "bold red")
        where = f"{each.case}: " if each.case else ""
        yield Text.assemble(where, (f"{each.variant} {claim}", "bold"), f" in {size}.", flag)


def _metrics(results: Results) -> Iterator[Table]:
    """For language models: a log that has only step times and losses gets no second table."""
    figures = [each.metrics | {"llmb": each.llmb.get("step_time_s")} for each in results.variants]
    shown = {name: how for name, how in _METRICS.items() if any(each.get(name) for each in figures)}
    if not shown.keys() - {"last_loss", "llmb"}:
        return
    has_cases, headings = any(each.case for each in results.variants), [heading for heading, _ in shown.values()]
    made = table(*(["case"] if has_cases else []), "variant", *headings, numeric=headings)
    previous = None
    for each, own in zip(results.variants, figures, strict=True):
        if each.metrics:
            cells = [form.format(own[name]) if own.get(name) else "" for name, (_, form) in shown.items()]
            case = [each.case if each.case != previous else ""] if has_cases else []
            made.add_row(*map(Text, [*case, each.variant, *cells]))
            previous = each.case
    yield made


def _provenance(results: Results) -> Iterator[Text]:
    waits = [job.queue_wait_s for job in results.jobs if job.queue_wait_s is not None]
    runs = [job.elapsed_s for job in results.jobs if job.elapsed_s is not None]
    if waits and runs:
        nodes = fold_nodes({node for job in results.jobs for node in job.nodes})
        typical = f"waited {say_time(statistics.median(waits))} and ran {say_time(statistics.median(runs))}"
        yield Text(f"{count(len(results.jobs), 'job')} on {nodes}: the median {typical}.", "dim")
    gpus = [f"{trial.gpu_model}, driver {trial.driver}" for trial in results.trials if trial.gpu_model]
    images = [trial.image for trial in results.trials if trial.image]
    commits = [f"{ref} at {commit[:12]}" for ref, commit in results.commits.items()]
    for label, items in (("GPU", gpus), ("Image", images), ("Source", commits)):
        if items:
            yield Text(f"{label}: {'; '.join(dict.fromkeys(items))}", "dim")


def _problems(results: Results) -> Iterator[RenderableType]:
    """Trials that ended alike are told once, with the evidence of the first."""
    alike: dict[tuple[str, str, str | None, str], list[TrialResult]] = defaultdict(list)
    skipped: Counter[str] = Counter()
    warned: dict[str, list[tuple[TrialResult, str]]] = defaultdict(list)
    for trial in results.trials:
        if trial.status == Status.FAILED:
            alike[trial.case, trial.variant, trial.failure, trial.detail].append(trial)
        elif trial.status == Status.SKIPPED and trial.detail and trial.detail not in results.notes:
            skipped[trial.detail] += 1
        for warning in trial.warnings:
            warned[warning.partition(":")[0]].append((trial, warning))
    for (trial, warning), *others in warned.values():
        also = f" Likewise in {count(len(others), 'other trial')}." if others else ""
        yield Text(f"{_where([trial])}: {warning}{also}", "yellow")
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
