"""The iteration lines of Megatron-LM and Megatron-Bridge:

[2026-01-01 00:00:02] iteration  2/  50 | consumed samples: 64 | elapsed time per iteration (ms): 284.2 | ... |
"""

import math
import re
from collections.abc import Iterator

from perfsweep.logs.steps import Step, line_at

# Not anchored, and ended by the next record as well as by the line: ranks prefix lines and fuse them.
_RECORD = re.compile(r"iteration +(\d{1,12}) */ *(\d{1,12}) *(\|(?:(?!iteration +\d+ */)[^\n]){0,4000})", re.ASCII)
# A field counts only with its closing bar, so a line cut inside a number gives no wrong number.
_FIELD = re.compile(r"\| *([^|:]+): *([-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)) *(?=\|)", re.ASCII | re.I)


def read(text: str) -> Iterator[Step]:
    for record in _RECORD.finditer(text):
        fields = {name: float(number) for name, number in _FIELD.findall(record[3])}
        if (milliseconds := fields.get("elapsed time per iteration (ms)")) is None:
            continue
        loss = fields.get("lm loss")
        # In fp16 a gradient may overflow while the loss scale settles; Megatron then skips the step, and says so.
        gradient = None if fields.get("number of skipped iterations") else fields.get("grad norm")
        finite = all(math.isfinite(number or 0) for number in (loss, gradient)) and not fields.get(
            "number of nan iterations"
        )
        yield Step(
            step=int(record[1]),
            last=int(record[2]),
            step_time_s=milliseconds / 1_000,
            tflops_per_gpu=fields.get("throughput per GPU (TFLOP/s/GPU)", fields.get("TFLOPs")),
            loss=loss,
            diverged=None if finite else line_at(text, record.start()),
        )
