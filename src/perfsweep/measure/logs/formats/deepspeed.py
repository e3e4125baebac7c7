"""DeepSpeed's throughput timer, every `steps_per_print` steps. Its GB are GiB:

epoch=0/micro_step=20/global_step=20, RunningAvgSamplesPerSec=65.2, CurrSamplesPerSec=62.5, MemAllocated=4.98GB, ...
"""

import re

from perfsweep.measure.logs.steps import NUMBER, Findings, Step

WORDS = "CurrSamplesPerSec|skipped="
_SPEED = re.compile(
    rf"RunningAvgSamplesPerSec=({NUMBER}), CurrSamplesPerSec=({NUMBER})(?=[,\s])"
    r"(?:, MemAllocated=[\d.]+GB, MaxMemAllocated=(\d+\.?\d*)GB)?",
    re.ASCII,
)
# Before version 0.8, a line began with the epoch and the step, as in 0/20.
_STEP = re.compile(r"(?:global_step=|\d/)(\d{1,12}), $", re.ASCII)
# Just before that line, the engine prints how many steps it has skipped in all.
_SKIPPED = re.compile(r"step=(\d{1,12}), skipped=(\d{1,12}),", re.ASCII)


def read(text: str, found: Findings) -> None:
    for record in sorted([*_SPEED.finditer(text), *_SKIPPED.finditer(text)], key=lambda record: record.start()):
        if record.re is _SKIPPED:
            found.figures |= {"engine_step": int(record[1]), "skipped_in_all": int(record[2])}
            continue
        step = _STEP.search(text, max(0, record.start() - 30), record.start())
        number = int(step[1]) if step else len(found.printed) + 1
        found.printed.append(Step(number, samples_per_s=float(record[2]), skipped=_newly_skipped(number, found)))
        found.figures["running_average"] = float(record[1])
        if record[3]:
            found.note_memory(float(record[3]) * 2**30 / 1e9)


def _newly_skipped(step: int, found: Findings) -> int | None:
    if (total := found.figures.get("skipped_in_all")) is None:
        return None
    # A checkpoint restores the engine's counts and not the timer's, so the first total may be that of an earlier run.
    before = found.figures.get("skipped_before", total if found.figures["engine_step"] > step else 0)
    found.figures["skipped_before"] = total
    return max(0, int(total - before))
