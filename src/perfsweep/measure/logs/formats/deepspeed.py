"""DeepSpeed's throughput timer, every `steps_per_print` steps. Its GB are GiB:

epoch=0/micro_step=20/global_step=20, RunningAvgSamplesPerSec=65.2, CurrSamplesPerSec=62.5, MemAllocated=4.98GB, ...
"""

import re

from perfsweep.measure.logs.steps import NUMBER, Findings, Step

WORDS = "CurrSamplesPerSec"
_SPEED = re.compile(
    rf"RunningAvgSamplesPerSec=({NUMBER}), CurrSamplesPerSec=({NUMBER})(?=[,\s])"
    r"(?:, MemAllocated=[\d.]+GB, MaxMemAllocated=(\d+\.?\d*)GB)?",
    re.ASCII,
)
# Before version 0.8, a line began with the epoch and the step, as in 0/20.
_STEP = re.compile(r"(?:global_step=|\d/)(\d{1,12}), $", re.ASCII)


def read(text: str, found: Findings) -> None:
    for record in _SPEED.finditer(text):
        step = _STEP.search(text, max(0, record.start() - 30), record.start())
        found.printed.append(Step(int(step[1]) if step else len(found.printed) + 1, samples_per_s=float(record[2])))
        found.figures["running_average"] = float(record[1])
        if record[3]:
            found.note_memory(float(record[3]) * 2**30 / 1e9)
