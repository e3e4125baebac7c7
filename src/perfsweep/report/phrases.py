"""The sentences and figures that every form of the report shares. All are plain text."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator

from perfsweep.report.layout import count
from perfsweep.report.results import ComparisonResult, Results
from perfsweep.slurm.queue import fold_nodes
from perfsweep.slurm.times import say_time

_MOST_SENTENCES = 8


def answers(results: Results, most: int = _MOST_SENTENCES) -> list[str]:
    """A sentence for each comparison that has an interval; past `most`, their tally and the largest change."""
    known = [each for each in results.comparisons if each.interval_pct]
    if len(known) <= most:
        return [_claim(each, results.margin_pct) for each in known]
    decided = [each for each in known if each.verdict in ("faster", "slower")]
    largest = sorted(decided, key=lambda each: abs(each.change_pct or 0))[-1:]
    flagged = sum(each.loss_differs for each in results.comparisons)
    loss = f" In {flagged}, the loss differs." if flagged else ""
    return [
        f"{count(len(results.comparisons), 'comparison')}: {tally(results)}.{loss}",
        *(f"The largest change: {_claim(each, results.margin_pct)}" for each in largest),
    ]


def tally(results: Results) -> str:
    verdicts = Counter(each.verdict for each in results.comparisons)
    return ", ".join(f"{number} {verdict}" for verdict, number in verdicts.most_common())


def opening(results: Results, most: int = _MOST_SENTENCES) -> list[str]:
    """The answers, or else the best that can be said."""
    if said := answers(results, most):
        return said
    measured = [each for each in results.variants if each.value]
    if not measured:
        return [f"Nothing was measured{' yet' if results.state == 'running' else ''}."]
    if results.comparisons:
        return [f"Too few trials for a verdict{' yet' if results.state == 'running' else ''}."]
    if len(measured) > most:
        return [f"{count(len(measured), 'case')} measured, with nothing to compare them with."]
    return [
        f"{f'{each.case}: ' if each.case else ''}{metric_name(results)} is "
        f"{quantity(each.value or 0, results.unit)} in {count(each.n, 'trial')}."
        for each in measured
    ]


def summary(results: Results) -> str:
    endings = Counter("infeasible" if trial.infeasible and trial.failure else trial.status for trial in results.trials)
    parts = ", ".join(f"{number} {status}" for status, number in endings.items())
    return f"{count(len(results.trials), 'trial')}: {parts}. {results.gpu_hours:,.2f} GPU-hours."


def provenance(results: Results) -> Iterator[str]:
    waits = [job.queue_wait_s for job in results.jobs if job.queue_wait_s is not None]
    runs = [job.elapsed_s for job in results.jobs if job.elapsed_s is not None]
    if waits and runs:
        nodes = fold_nodes({node for job in results.jobs for node in job.nodes})
        typical = f"waited {say_time(statistics.median(waits))} and ran {say_time(statistics.median(runs))}"
        yield f"{count(len(results.jobs), 'job')} on {nodes}: the median {typical}."
    gpus = [f"{trial.gpu_model}, driver {trial.driver}" for trial in results.trials if trial.gpu_model]
    images = [trial.image for trial in results.trials if trial.image]
    commits = [f"{ref} at {commit[:12]}" for ref, commit in results.commits.items()]
    for label, items in (("GPU", gpus), ("Image", images), ("Source", commits)):
        if items:
            yield f"{label}: {'; '.join(dict.fromkeys(items))}"


def metric_name(results: Results) -> str:
    return results.metric.replace("_", " ")


def quantity(value: float, unit: str, largest: float = 0) -> str:
    """Four figures, in the unit that suits the largest of its neighbours."""
    largest = max(largest, value)
    if unit == "s" and largest < 1:
        value, largest, unit = value * 1_000, largest * 1_000, "ms"
    decimals = max(0, 3 - math.floor(math.log10(max(value, largest / 10))))
    return f"{value:,.{decimals}f} {unit}".strip()


def percent(value: float, sign: str = "") -> str:
    """With a second decimal near zero, where the sign decides the verdict."""
    return f"{value:{sign}.{2 if abs(value) < 0.1 else 1}f}"


def _claim(each: ComparisonResult, margin_pct: float) -> str:
    if each.verdict in ("faster", "slower"):
        low, high = sorted(map(abs, each.interval_pct or ()))
        claim = f"is {percent(abs(each.change_pct or 0))}% {each.verdict} than {each.baseline}"
        claim += f" ({percent(low)} to {percent(high)})"
    elif each.verdict == "equivalent":
        claim = f"is within {margin_pct:g}% of {each.baseline}"
    else:
        claim = f"cannot be told apart from {each.baseline}"
    size = count(each.n, "paired block") if each.paired else f"{count(each.n, 'trial')} a side"
    size += ", by throughput a GPU" if each.per_gpu else ""
    where = f"{each.case}: " if each.case else ""
    return f"{where}{each.variant} {claim} in {size}.{' But its loss differs.' if each.loss_differs else ''}"
