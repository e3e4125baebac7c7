"""Hugging Face's Trainer. It prints no step's time, only the speed of the whole run. Version 5 quotes the numbers:

{'loss': 2.71, 'grad_norm': 1.9, 'learning_rate': 4e-05, 'epoch': 0.2}
{'train_runtime': 41.9, 'train_samples_per_second': 19.09, 'train_steps_per_second': 1.193, 'epoch': 1.0}
"""

import re

from perfsweep.measure.logs.steps import NUMBER, Findings, Step, all_finite, line_at

WORDS = "'loss': |train_samples_per|train_steps_per|Total train batch"
_LOSS = re.compile(r"\{'loss': [^\n]{0,4000}?'epoch': [^\n}]{1,400}\}")
_FIELD = re.compile(rf"'(loss|grad_norm)': '?({NUMBER})", re.ASCII)
# As a dict, as JSON, or as the table of `log_metrics`. A number counts only when something follows it.
_SPEED = re.compile(rf"train_(samples|steps|tokens)_per_second['\"]? *[:=] *['\"]?({NUMBER})(?=['\",}}\s])", re.ASCII)
_BATCH = re.compile(r"Total train batch size \(w\. [^)\n]{1,80}\) = (\d[\d,]{0,14})\s", re.ASCII)


def read(text: str, found: Findings) -> None:
    for record in sorted([*_LOSS.finditer(text), *_SPEED.finditer(text)], key=lambda record: record.start()):
        if record.re is _LOSS:
            _read_loss(record[0], line_at(text, record.start()), found)
        elif record[1] == "samples":
            found.figures["samples_per_s"], found.ended = float(record[2]), True
            found.summaries += 1
        elif record[1] == "tokens":
            found.figures["tokens_per_s"] = float(record[2])
        # It is printed with three decimals, which is too coarse for a long step.
        elif float(record[2]) >= 0.2:
            found.figures["step_time"] = 1 / float(record[2])
    if batch := _BATCH.search(text):
        found.figures["global_batch_size"] = float(batch[1].replace(",", ""))


def _read_loss(record: str, line: str, found: Findings) -> None:
    """These lines have no step number, so they are counted."""
    fields = {name: float(number) for name, number in _FIELD.findall(record)}
    if (loss := fields.get("loss")) is None:
        return
    # Trainer prints a loss of NaN as 0. A gradient alone may overflow in fp16, and that step is then skipped.
    is_sound = all_finite(loss) and (loss != 0 or all_finite(fields.get("grad_norm")))
    # Of the steps since the line before, only the last shows whether it was.
    skipped = int(not all_finite(fields["grad_norm"])) if "grad_norm" in fields else None
    found.printed.append(Step(len(found.printed) + 1, loss=loss, diverged=None if is_sound else line, skipped=skipped))
    found.ended = False
