"""A trial's values of the sweep's `metrics`."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from perfsweep.measure.logs.metrics import Setting
from perfsweep.measure.logs.reader import Log
from perfsweep.measure.logs.value import about_the_files, values_of
from perfsweep.outcomes import Failure, NoValue, Outcome
from perfsweep.sweep.built_in import MEMORY
from perfsweep.sweep.measure import SideMetric


def measure_beside(
    log: Log, metrics: Mapping[str, SideMetric], setting: Setting, measured: Outcome, *, by_row: bool = False
) -> tuple[dict[str, float], Outcome]:
    """The values, and what becomes of `measured`. A missing built-in only warns: not every log or node has it.

    With `by_row`, this is the figure for the rows that have none of their own, so it is the worst that was seen.
    """
    found = {}
    for name, each in metrics.items():
        try:
            is_whole = each.is_users_own and (by_row or name in MEMORY)
            values = values_of(log, each.model_copy(update={"warmup": 0}) if is_whole else each, setting)
            is_the_worst = is_whole and each.statistic in (None, "median", "mean")
            if not all(map(math.isfinite, values)):
                raise NoValue(Failure.NAN, "it is not finite")
            found[name] = (min if each.higher_is_better else max)(values) if is_the_worst else each.reduce(values)
            if told := [warning for warning in about_the_files(log, each) if warning not in measured.warnings]:
                measured = replace(measured, warnings=(*measured.warnings, *told))
        except NoValue as reason:
            why = reason.outcome.detail
            if measured.failure:
                continue
            if each.is_users_own or reason.outcome.failure == Failure.NAN:
                measured = replace(reason.outcome, detail=f"the metric {name} has no value: {why}")
            else:
                measured = replace(measured, warnings=(*measured.warnings, f"It has no {name}: {why}."))
    return found, measured


def extremes(log: Log, metrics: Mapping[str, SideMetric], setting: Setting) -> dict[str, list[float]]:
    """The lowest and the highest step, where each step must keep to a limit. One of 0 holds in the warm-up too."""
    found = {}
    for name, each in metrics.items():
        if each.limits_every_step and each.has_limit:
            whole = each.model_copy(update={"warmup": 0}) if each.max == 0 and each.warmup is None else each
            with suppress(NoValue):
                if values := [*filter(math.isfinite, values_of(log, whole, setting))]:
                    found[name] = [min(values), max(values)]
    return found
