"""torchtitan. It prints no step time, and its tokens a second are those of one GPU:

step: 1990  loss:  3.4370  grad_norm:  0.31  memory: 68.57GiB(86.69%)  tps: 6,785  tflops: 392.9  mfu: 39.73%
"""

import math
import re

from perfsweep.measure.logs.steps import NUMBER, Findings, Step, all_finite, line_at

_RECORD = re.compile(
    rf"step: +(\d{{1,12}}) +loss: +({NUMBER})(?: +grad_norm: +({NUMBER}))? +memory: +(\d+\.?\d*)GiB\([\d.]+%\)"
    r" +[tw]ps: +(\d[\d,]*)(?: +tflops: +(\d[\d,]*\.?\d*))? +mfu: +(?:(\d+\.?\d*)%|N/A)",
    re.ASCII,
)
# Its line "Trainer is initialized with ..." is worded differently in each version, but always ends alike.
_PLAN = re.compile(r"total steps (\d{1,12})(?: \(warmup|$)", re.ASCII | re.MULTILINE)
_BATCH = re.compile(r"global batch size (\d{1,9}),", re.ASCII)
_LENGTH = re.compile(r"(?:sequence|context) length (\d{1,9}),", re.ASCII)
_TOKENS = re.compile(r"(\d{1,15}) tokens per train step", re.ASCII)
# The sizes of its mesh, as a list or by name. Experts are spread over GPUs that the other sizes count already.
_MESH = re.compile(
    r"device mesh with (?:\[[^\]\n]{0,200}\], \[([\d, ]{0,60})\]|parallelism: (pp=[^\n]{0,200}))", re.ASCII
)
_MESH_SIZE = re.compile(r"\b(?:pp|dp_replicate|dp_shard|cp|tp)=(\d{1,6})\b", re.ASCII)


def read(text: str, found: Findings) -> None:
    if plan := _PLAN.search(text):
        found.figures |= _planned(text[max(0, plan.start() - 400) : plan.start()].rpartition("\n")[2], int(plan[1]))
    if mesh := _MESH.search(text):
        sizes = _MESH_SIZE.findall(mesh[2]) if mesh[2] else re.findall(r"\d+", mesh[1])
        found.figures.setdefault("gpus", float(math.prod(map(int, sizes))))
    for record in _RECORD.finditer(text):
        loss, gradient, memory, tokens, tflops, mfu = (
            float(number.replace(",", "")) if number else None for number in record.groups()[1:]
        )
        # Only the last stage of a pipeline has a loss; the others print -1.
        if loss == -1 and found.printed and found.printed[-1].step == int(record[1]):
            continue
        found.printed.append(
            Step(
                step=int(record[1]),
                last=int(found.figures.get("total_steps", 0)) or None,
                tflops_per_gpu=tflops,
                tokens_per_s_per_gpu=tokens,
                mfu_pct=mfu,
                loss=None if loss == -1 else loss,
                diverged=None if all_finite(loss, gradient) else line_at(text, record.start()),
            )
        )
        # It prints only what is reserved.
        for kind in ("peak_memory_gb", "reserved_memory_gb"):
            found.note_memory((memory or 0) * 2**30 / 1e9, kind)


def _planned(line: str, steps: int) -> dict[str, float]:
    batch, length, tokens = (int(got[1]) if (got := each.search(line)) else 0 for each in (_BATCH, _LENGTH, _TOKENS))
    figures = {"total_steps": steps, "seq_length": length, "global_batch_size": batch or (length and tokens // length)}
    return {name: float(figure) for name, figure in figures.items() if figure}
