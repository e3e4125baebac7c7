"""Reduces a log to the trial's one number, or to the reason why there is none."""

import math
import re
import statistics
from collections.abc import Iterator
from contextlib import suppress

from perfsweep.measure.logs import causes
from perfsweep.measure.logs.formats import IN_WORDS, deepspeed
from perfsweep.measure.logs.metrics import Setting, collectives, figures_of, full_steps
from perfsweep.measure.logs.reader import Log
from perfsweep.measure.logs.rows import as_number, rows_of
from perfsweep.measure.logs.window import after_warm_up, counted, doubts, interval, reached_last_step
from perfsweep.outcomes import Failure, NoValue, Outcome
from perfsweep.sweep.built_in import MEMORY, SPEEDS
from perfsweep.sweep.measure import Measure

_CURES = {
    "tflops_per_gpu": "Pass --log-throughput to Megatron",
    "tokens_per_s": "Give the sweep a `seq_length` parameter, or for torchtitan `gpus`",
    "tokens_per_s_per_gpu": "Give the sweep the parameters `seq_length` and `gpus`",
    "mfu_pct": "It needs TFLOPS in the log, the cluster's `gpu_type` and a `dtype` parameter",
    "last_loss": "Have the program print its loss, as in `loss: 2.31`",
} | dict.fromkeys(MEMORY, "It needs memory in the log, or `gpus` and nvidia-smi or rocm-smi on the nodes")
#: Above this share of failed requests, a serving benchmark's figures are only those of the survivors.
_MOST_FAILED = 0.01


def measure_log(log: Log, measure: Measure, setting: Setting | None = None, tolerance_pct: float = 2.0) -> Outcome:
    """`tolerance_pct` is how far the window may drift, or its mean stray from its median, without a warning."""
    metric = measure.metric_for(log.format)
    try:
        _check_training(log)
        # A declared window is all that is asked of a run that ends early on purpose, as with --exit-interval.
        has_window = measure.steps and (measure.is_users_own or (log.steps and log.found.ended is None))
        if reached_last_step(log) is False and not (has_window or (measure.file and log.found.ended is False)):
            raise _cut_short(log)
        if not measure.is_users_own:
            _check_requests(log)
        values = [*rows_of(log, measure, measure.by).values()] if measure.by else []
        values = (
            values
            if values and (measure.is_users_own or log.format != "nccl-tests")
            else values_of(log, measure, setting or Setting())
        )
        if not all(map(math.isfinite, values)):
            raise NoValue(Failure.NAN, f"a measured {metric} is not finite", *log.tail)
        if (value := min(values) if measure.by else measure.reduce(values)) <= 0:
            raise NoValue(
                Failure.INCOMPLETE, f"{metric} is {value:g}, and only values above zero can be compared", *log.tail
            )
    except NoValue as reason:
        return reason.outcome
    warnings: list[str] = []
    if min(values) > 0 and not measure.by:
        every = interval([*log.steps]) if log.steps and not measure.is_users_own else 1
        warnings += doubts(values, tolerance_pct, every, is_a_rate=measure.settled(log.format).higher_is_better)
    if not measure.is_users_own:
        warnings += _about_the_format(log, measure, value)
    warnings += about_the_files(log, measure)
    return Outcome(
        value=statistics.geometric_mean(values) if len(values) > 1 and measure.by else value, warnings=(*warnings,)
    )


def values_of(log: Log, measure: Measure, setting: Setting) -> list[float]:
    """Those of the steps that count, or the one figure of the whole run."""
    if measure.is_users_own:
        return _window(_users_own(log, measure), measure)
    metric = measure.metric_for(log.format)
    if values := curve(log, measure, setting):
        return _window(values, measure)
    if (figure := figures_of(log, setting).get(metric)) is not None:
        return [figure]
    no_speed = deepspeed.NO_SPEED if measure.format == "deepspeed" and not log.format else log.found.no_speed
    if no_speed and metric in SPEEDS:
        otherwise = "" if log.format else f". {_for_other_output(measure)}"
        raise NoValue(Failure.INCOMPLETE, no_speed + otherwise, *log.tail)
    if not log.format and metric not in (*MEMORY, "last_loss"):
        formats = IN_WORDS if measure.format == "auto" else measure.format
        detail = f"the log has no lines of {formats}. {_for_other_output(measure)}"
        raise NoValue(Failure.INCOMPLETE, detail, *log.tail)
    cure = _CURES.get(metric, f"Choose another `{measure.section}.metric`")
    raise NoValue(Failure.INCOMPLETE, f"the log's steps have no {metric}. {cure}")


def _for_other_output(measure: Measure) -> str:
    return f"For other output, set `{measure.section}.pattern` or `{measure.section}.file`"


def curve(log: Log, measure: Measure, setting: Setting) -> dict[int, float]:
    """The metric by step, by match of the pattern, or by record of the file. Empty when the log does not have it so."""
    if measure.is_users_own:
        with suppress(NoValue):
            return {} if measure.by else _users_own(log, measure)
        return {}
    metric = measure.metric_for(log.format)
    field = "step_time_s" if metric == "step_time" else metric
    steps = full_steps(log, setting)
    return {number: value for number, step in steps.items() if (value := getattr(step, field, None)) is not None}


def about_the_files(log: Log, measure: Measure) -> list[str]:
    warning = log.files and log.files.warnings.get((measure.file or "", measure.key or ""))
    return [warning] if warning else []


def _about_the_format(log: Log, measure: Measure, value: float) -> Iterator[str]:
    if log.format == "hf-trainer":
        yield "Trainer's speed is that of the whole run, with its warm-up. Run long enough for that not to matter."
    elif log.steps and not measure.steps and not after_warm_up(list(log.steps), measure):
        yield "The one line that counts is a mean that includes the warm-up. Run longer, or log more often."
    if (share := log.found.figures.get("share_done", 1)) < 1:
        yield f"Trainer counts steps that this run did not do, so its speed is corrected: it did {share:.0%} of them."
    average = log.found.figures.get("running_average", 0)
    if measure.metric_for(log.format) == "samples_per_s" and average > 0 and not 0.5 < value / average < 2:
        yield f"The steps that DeepSpeed printed are unlike the rest: its running average is {average:g} samples/s."
    if len(each_one := collectives(log)) > 1 and not measure.by:
        figures = ", ".join(f"{name} {average:g}" for name, average in each_one.items())
        yield f"The bus bandwidth is the geometric mean of several tests: {figures} GB/s."
    if log.format == "serving" and len(log.found.table) > 1 and not measure.by:
        yield (
            f"Only the last of the log's results counts: it has {len(log.found.table)}. "
            "To judge each load, set `measure: {by: concurrency}`."
        )
    if failed := sum(row.get("failed_requests", 0) for row in log.found.table):
        yield f"Some requests failed, and are in no figure: {failed:,.0f}."


def _check_requests(log: Log) -> None:
    for row in log.found.table if log.format == "serving" else ():
        done, failed = row.get("requests"), row.get("failed_requests", 0)
        if done == 0 or failed > _MOST_FAILED * (done or 0):
            detail = f"{failed:,.0f} of {failed + done:,.0f} requests failed" if done else "no request succeeded"
            raise NoValue(Failure.INCOMPLETE, detail, *log.tail)


def failure_of(log: Log) -> Outcome | None:
    """From the log alone. What a run got over, as by restarting from a checkpoint, is no failure."""
    try:
        _check_training(log)
        _check_requests(log)
    except NoValue as reason:
        return reason.outcome
    if ended := reached_last_step(log):
        return None
    if container := container_failure(log):
        return container
    failure = next((each for each in causes.RANKING if each in log.signs), None)
    # The other ranks may hang until the time limit, or until someone cancels the job.
    if log.first_crash and failure in (Failure.TIME_LIMIT, Failure.CANCELLED):
        return crash_failure(log)
    if failure and failure != Failure.EXIT_CODE:
        return sign_failure(log, failure)
    if log.ends_in_crash or (log.first_crash and (failure or ended is False)):
        return crash_failure(log)
    return sign_failure(log, Failure.EXIT_CODE) or (None if ended is None else _cut_short(log).outcome)


def sign_failure(log: Log, *failures: Failure) -> Outcome | None:
    """The first of these that the log shows."""
    if not (failure := next((each for each in failures if each in log.signs), None)):
        return None
    words = causes.say(failure, log.signs[failure])
    if failure == Failure.NODE_FAILURE and (node := causes.failed_node(log.signs)):
        words += f" ({node})"
    return Outcome(None, failure, words, (log.signs[failure],))


def crash_failure(log: Log, words: str = "it crashed") -> Outcome:
    """With the line that names the crash, if there is one."""
    if not (line := log.first_crash or log.crash):
        return Outcome(None, Failure.EXIT_CODE, words, tuple(log.tail))
    # The last lines up to it show where it crashed. Those after it only show what followed.
    evidence = next((log.tail[:at] for at, each in enumerate(log.tail, 1) if each.strip() == line), [line])
    return Outcome(None, Failure.EXIT_CODE, f"{words} ({line})", tuple(evidence))


def container_failure(log: Log) -> Outcome | None:
    if not (line := log.container_error):
        return None
    return Outcome(failure=Failure.EXIT_CODE, detail=f"the container could not start: {line}", evidence=(line,))


def _check_training(log: Log) -> None:
    if log.found.wrong:
        raise NoValue(Failure.NAN, "the benchmark found wrong values in its own results", log.found.wrong)
    for step in (*log.steps.values(), *log.found.losses):
        if step.diverged:
            raise NoValue(Failure.NAN, f"the loss or gradient is not finite at step {step.step}", step.diverged)


def _cut_short(log: Log) -> NoValue:
    final = log.steps[max(log.steps)] if log.steps else None
    where = f"at step {final.step} of {final.last}" if final else "before the average bandwidth"
    where = "before its closing summary" if log.found.ended is False else where
    return NoValue(Failure.INCOMPLETE, f"the log ends {where}", *log.tail)


def _users_own(log: Log, measure: Measure) -> dict[int, float]:
    if measure.file and measure.key and log.files:
        # With no warm-up, no row is dropped, and they need not be steps.
        return log.files.steps(measure.file, measure.key, any_rows=measure.warmup == 0)
    if not (matches := log.side_matches.get(measure.pattern or "", log.matches)):
        raise NoValue(Failure.INCOMPLETE, f"`{measure.section}.pattern` matches nothing in the log", *log.tail)
    return dict(enumerate(map(_figure, matches), 1))


def _figure(captured: str) -> float:
    """tqdm turns its rate over when it falls below 1. Captured with its unit, it is read as a rate either way."""
    if not (found := re.fullmatch(r"\s*([\d.]+) ?(?:[A-Za-z]+/s|(?P<inverse>s/[A-Za-z]+))", captured)):
        return as_number(captured)
    number = as_number(found[1])
    return 1 / number if found["inverse"] and number else number


def _window(values: dict[int, float], measure: Measure) -> list[float]:
    numbers = list(values)
    if kept := counted(numbers, measure):
        return [values[number] for number in kept]
    if measure.steps:
        first, last = measure.steps
        detail = f"`{measure.section}.steps` is {first}-{last}, and the log has steps {numbers[0]}-{numbers[-1]}"
    else:
        detail = f"nothing is left after {measure.warmup} warm-up steps. Lower `{measure.section}.warmup` or run longer"
    raise NoValue(Failure.INCOMPLETE, detail)
