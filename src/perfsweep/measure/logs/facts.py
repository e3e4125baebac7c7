"""What is kept of a log besides its number."""

import hashlib
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from perfsweep.measure.logs.metrics import Setting, finite, llmb_figures, metrics
from perfsweep.measure.logs.progress import progress
from perfsweep.measure.logs.reader import Log
from perfsweep.measure.logs.rows import rows_of
from perfsweep.measure.logs.value import curve
from perfsweep.measure.logs.window import counted, steps_counted
from perfsweep.outcomes import NoValue
from perfsweep.sweep.built_in import BUILT_IN
from perfsweep.sweep.measure import Measure

_MOST_POINTS = 200


def of_log(log: Log, measure: Measure, setting: Setting, beside: Mapping[str, Measure] = {}) -> dict[str, Any]:
    """`beside` are the sweep's `metrics`."""
    values = curve(log, measure, setting)
    window = counted(list(values), measure)
    return {
        "format": log.format,
        "metrics": metrics(log, measure, setting),
        "llmb": llmb_figures(log),
        "curve": _thinned(values),
        "window": [window[0], window[-1]] if window else None,
        "losses": _thinned(log.losses),
        "gpus": log.found.figures.get("gpus"),
        **progress(log, measure, setting),
        "mean": _mean([values[number] for number in window], measure, log.format),
        "steps": steps_counted(list(values), measure) or _requests(log),
        "reader": reader_id(),
    } | ({"rows": rows} if (rows := _rows(log, measure, beside)) else {})


def of_steps(facts: Mapping[str, Any], measure: Measure) -> tuple[float, dict[str, Any]] | None:
    """A trial's value, and the facts that go with it, from its stored steps. None unless they were all kept."""
    values = {int(number): value for number, value in facts.get("curve", ())}
    numbers = counted(list(values), measure)
    window = [values[number] for number in numbers]
    if not window or 2 * len(values) > _MOST_POINTS or min(window) <= 0:
        return None
    # The stored steps are rounded, so the stored value is the better one while the same steps count.
    if [numbers[0], numbers[-1]] == facts.get("window"):
        return None
    return measure.reduce(window), {
        "window": [numbers[0], numbers[-1]],
        "mean": _mean(window, measure, facts.get("format")),
        "steps": steps_counted(list(values), measure),
    }


@cache
def reader_id() -> str:
    """It changes with the code that reads logs, so that nobody has to say which release reads one otherwise."""
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:8]


def _rows(log: Log, measure: Measure, beside: Mapping[str, Measure]) -> dict[str, dict[str, float]]:
    """Each row's metrics, by its label. Those of nccl-tests are always kept, to tell when its sizes disagree."""
    if not (by := measure.by or ("size" if log.format == "nccl-tests" else None)):
        return {}
    printed = {name: Measure(metric=name) for row in log.found.table[-1:] for name in row if name in BUILT_IN}
    sources = printed | dict(beside)
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for name, each in {**sources, measure.metric_for(log.format): measure}.items():
        with suppress(NoValue):
            for label, value in rows_of(log, each, by).items():
                found[label] |= {name: value} if math.isfinite(value) else {}
    return dict(found)


def _requests(log: Log) -> int | None:
    """A serving benchmark's steps. Not every version says how many failed, but fewer then succeed."""
    return int(finite(sum(row.get("requests", 0) for row in log.found.table)) or 0) or None


def _mean(window: list[float], measure: Measure, log_format: str | None) -> float | None:
    if not window or not all(0 < each < math.inf for each in window):
        return None
    # The steps of a rate take 1 / rate each.
    if measure.settled(log_format).higher_is_better:
        return 1 / statistics.fmean(1 / each for each in window)
    return statistics.fmean(window)


def _thinned(values: Mapping[int, float]) -> list[list[float]]:
    points = [[number, float(f"{value:.6g}")] for number, value in values.items() if math.isfinite(value)]
    return points[:: -max(1, math.ceil(len(points) / _MOST_POINTS))][::-1]
