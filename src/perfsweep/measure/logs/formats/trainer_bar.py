"""Trainer's progress bar. It is all that gives the speed of a run that is stopped before its closing summary:

10%|#         | 50/500 [00:10<01:30,  4.99it/s]
"""

import re
from dataclasses import replace

from perfsweep.measure.logs.formats import hf_trainer
from perfsweep.measure.logs.steps import Findings, Step

#: Not `hf-trainer`, whose metric is samples a second.
NAME = "hf-trainer-bar"


def read(text: str, found: Findings, total: int) -> None:
    """`total` tells the bar of the training from those of evaluations. A loss goes to the step drawn before it."""
    bar = rf"\d%\|[^|\n]*\| *(\d{{1,12}})/{total} \[[^\]\n]*?(\d+\.\d+)(it/s|s/it)"
    for record in re.finditer(rf"{bar}|\{{'loss': [^\n}}]{{1,4400}}\}}", text, re.ASCII):
        if not record[1]:
            hf_trainer.read(record[0], losses := Findings())
            if found.printed and losses.printed:
                last, told = found.printed[-1], losses.printed[0]
                found.printed[-1] = replace(last, loss=told.loss, diverged=last.diverged or told.diverged)
        elif float(record[2]) and not (found.printed and found.printed[-1].step == int(record[1])):
            seconds = float(record[2]) if record[3] == "s/it" else 1 / float(record[2])
            found.printed.append(Step(int(record[1]), total, seconds))
