"""MLPerf's MLLOG: an event a line. Most benchmarks report their speed as `tracked_stats`, once a step or a block:

:::MLLOG {"time_ms": 1760059898338, "key": "tracked_stats", "value": {"train_step_time": 3.15}, "metadata": {...}}
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from perfsweep.measure.logs.steps import Findings, Step, all_finite, line_at

_EVENT = re.compile(r":::MLLOG (?=\{)")
_LONGEST = 20_000
_SETTINGS = {
    "global_batch_size": "global_batch_size",
    "max_sequence_length": "seq_length",
    "train_samples": "train_samples",
}
#: MLPerf Inference has only a result.
_RESULTS = ("result_samples_per_second", "result_completed_samples_per_sec")
#: Some benchmarks count samples under `epoch_num`.
_MOST_EPOCHS = 10_000


def read(text: str, found: Findings) -> None:
    for mark in _EVENT.finditer(text):
        try:
            event, _ = json.JSONDecoder(parse_int=float).raw_decode(text[mark.end() : mark.end() + _LONGEST])
        except (ValueError, RecursionError):
            continue
        key, value, about = event.get("key"), event.get("value"), event.get("metadata")
        about, milliseconds = about if isinstance(about, dict) else {}, _number(event, "time_ms")
        if key == "tracked_stats" and isinstance(value, dict):
            _read_stats(value, about, milliseconds, line_at(text, mark.start()), found)
        elif (key, value) == ("submission_benchmark", "gpt3"):
            found.figures["is_gpt3"] = True
        elif key in (*_SETTINGS, *_RESULTS) and isinstance(value, float):
            found.figures[_SETTINGS.get(key, "samples_per_s")] = value
            if key in _RESULTS:
                found.summaries += 1
        elif milliseconds is not None:
            _follow(key, milliseconds / 1_000, about, found)


def _read_stats(
    stats: Mapping[str, Any], about: Mapping[str, Any], milliseconds: float | None, line: str, found: Findings
) -> None:
    seconds, rate = _number(stats, "train_step_time"), _number(stats, "throughput")
    loss = _number(stats, "reduced_train_loss", "train_loss", "loss")
    # Up to v3.1, GPT-3 reported tokens a second. No system does ten of its steps in a second.
    if rate and found.figures.get("is_gpt3") and rate > 10 * found.figures.get("global_batch_size", 10_000):
        rate /= found.figures.get("seq_length") or 2_048
    # A report after the run's end is of the whole run.
    if not (seconds or rate) or (found.ended and found.printed):
        return
    # `tee` and a second handler print a report twice.
    if about and milliseconds and found.figures.get("reported_ms") == milliseconds:
        return
    found.figures["reported_ms"] = milliseconds or 0
    number, diverged = _step_of(about, seconds, rate, found), None if all_finite(loss) else line
    found.printed.append(Step(number, step_time_s=seconds, samples_per_s=rate, loss=loss, diverged=diverged))


def _step_of(about: Mapping[str, Any], seconds: float | None, rate: float | None, found: Findings) -> int:
    """The last step that a report covers. Where nothing says how many it covers, it is taken for one."""
    figures, last = found.figures, found.printed[-1].step if found.printed else 0
    batch, start = figures.get("global_batch_size", 0), int(figures.get("steps_before_run", 0))
    samples, step = _count(about, "samples_count"), _count(about, "step")
    if samples and batch >= 1:
        steps = max(1, round(samples / batch))
        # Most benchmarks count the samples since the start. NVIDIA's count those since the report before.
        if start + steps <= last and not figures.get("counts_each_block"):
            figures["counts_each_block"], last = True, _add_up(found.printed, start)
        return last + steps if figures.get("counts_each_block") else start + steps
    if step and batch >= 1 and "run_start" in figures:
        # Some benchmarks give samples under `step`. So many steps would not fit in the time.
        claimed = step * (seconds or batch / (rate or 1))
        if claimed > 2 * (figures["reported_ms"] / 1_000 - figures["run_start"]):
            step = round(step / batch)
    return max(last + 1, start + step)


def _add_up(reports: list[Step], start: int) -> int:
    """Renumbers those after the step `start`, whose counts were taken for totals. Returns the last step."""
    last = start
    for at, report in enumerate(reports):
        if report.step > start:
            last += report.step - start
            reports[at] = replace(report, step=last)
    return last


def _follow(key: object, now: float, about: Mapping[str, Any], found: Findings) -> None:
    """For a benchmark that reports no speed: the samples up to its last evaluation, over the time spent training."""
    figures = found.figures
    if key == "run_start":
        figures |= {
            "run_start": now,
            "evaluating": 0,
            "steps_before_run": found.printed[-1].step if found.printed else 0,
        }
        found.ended, found.summaries = False, found.summaries + 1
    elif key == "run_stop":
        found.ended, found.summaries = True, found.summaries + 1
        if about.get("status") == "success" and "run_start" in figures:
            figures["time_to_train_s"] = now - figures["run_start"]
    elif key == "eval_stop" and "eval_start" in figures:
        figures["evaluating"] += now - figures.pop("eval_start")
    elif key == "eval_start" and "run_start" in figures and "eval_start" not in figures:
        epochs, training = _number(about, "epoch_num") or 0, now - figures["run_start"] - figures["evaluating"]
        by_epochs = epochs if epochs > _MOST_EPOCHS else epochs * figures.get("train_samples", 0)
        figures["eval_start"] = now
        if (samples := _number(about, "samples_count") or by_epochs) and training > 0:
            figures["samples_per_s"] = samples / training


def _number(fields: Mapping[str, Any], *names: str) -> float | None:
    return next((value for name in names if isinstance(value := fields.get(name), float)), None)


def _count(fields: Mapping[str, Any], name: str) -> int:
    """0 where it is not a whole number."""
    number = _number(fields, name)
    return int(number) if number and 0 < number < 1e15 and number.is_integer() else 0
