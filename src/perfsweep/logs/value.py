"""Reduces a log's steps to the trial's one number."""

import math
import re
import statistics

from perfsweep.logs.reader import Log
from perfsweep.outcomes import Failure, Outcome
from perfsweep.sweep.measure import Measure

#: 95% of 405 real Megatron runs were steady after this many steps.
WARMUP_STEPS = 10


class _NoValue(Exception):
    def __init__(self, failure: Failure, detail: str, *evidence: str) -> None:
        self.outcome = Outcome(failure=failure, detail=detail, evidence=evidence)


def measure_log(log: Log, measure: Measure) -> Outcome:
    try:
        _check_training(log)
        values = _window(_from_pattern(log) if measure.pattern else _from_steps(log, measure), measure)
        if not all(map(math.isfinite, values)):
            raise _NoValue(Failure.NAN, f"a measured {measure.name} is not finite", *log.tail)
        value = statistics.median(values) if measure.statistic == "median" else statistics.mean(values)
        if value <= 0:
            raise _NoValue(
                Failure.INCOMPLETE,
                f"{measure.name} is {value:g}, and only values above zero can be compared",
                *log.tail,
            )
    except _NoValue as reason:
        return reason.outcome
    return Outcome(value=value)


def reached_last_step(log: Log) -> bool:
    """A line is printed every so many steps, so the last one may stop short of the end by less than that."""
    numbers = sorted(log.steps)
    last = log.steps[numbers[-1]].last if numbers else None
    return last is not None and last - numbers[-1] < _interval(numbers)


def _check_training(log: Log) -> None:
    for step in log.steps.values():
        if step.diverged:
            raise _NoValue(Failure.NAN, f"the loss or gradient is not finite at step {step.step}", step.diverged)


def _from_steps(log: Log, measure: Measure) -> dict[int, float]:
    if not log.steps:
        raise _NoValue(
            Failure.INCOMPLETE,
            "the log has no Megatron iteration lines. For other output, set `measure.pattern`",
            *log.tail,
        )
    final = log.steps[max(log.steps)]
    # A declared window is all that is asked of a run that ends early on purpose, as with --exit-interval.
    if not reached_last_step(log) and not measure.steps:
        raise _NoValue(Failure.INCOMPLETE, f"the log ends at step {final.step} of {final.last}", *log.tail)
    field = "step_time_s" if measure.name == "step_time" else measure.name
    values = {number: value for number, step in log.steps.items() if (value := getattr(step, field)) is not None}
    if not values:
        raise _NoValue(Failure.INCOMPLETE, f"the log's steps have no {measure.name}. Pass --log-throughput to Megatron")
    return values


def _from_pattern(log: Log) -> dict[int, float]:
    if not log.matches:
        raise _NoValue(Failure.INCOMPLETE, "`measure.pattern` matches nothing in the log", *log.tail)
    values = {}
    for number, text in enumerate(log.matches, 1):
        grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text.strip())
        try:
            values[number] = float(text.replace(",", "") if grouped else text)
        except ValueError:
            raise _NoValue(
                Failure.INCOMPLETE, f"`measure.pattern` captured {text[:80]!r}, which is not a number"
            ) from None
    return values


def _window(values: dict[int, float], measure: Measure) -> list[float]:
    numbers = sorted(values)
    interval = _interval(numbers)
    if measure.steps:
        first, last = measure.steps
        kept = [number for number in numbers if first <= number <= last]
        if not kept or last - numbers[-1] >= interval:
            raise _NoValue(
                Failure.INCOMPLETE,
                f"`measure.steps` is {first}-{last}, and the log has steps {numbers[0]}-{numbers[-1]}",
            )
    elif measure.warmup is None:
        kept = numbers[min(math.ceil(WARMUP_STEPS / interval), len(numbers) // 2) :]
    elif not (kept := numbers[math.ceil(measure.warmup / interval) :]):
        raise _NoValue(
            Failure.INCOMPLETE,
            f"nothing is left after {measure.warmup} warm-up steps. Lower `measure.warmup` or run longer",
        )
    return [values[number] for number in kept]


def _interval(numbers: list[int]) -> int:
    """Megatron's --log-interval, as the last two lines show it."""
    return max(1, numbers[-1] - (numbers[-2] if len(numbers) > 1 else 0))
