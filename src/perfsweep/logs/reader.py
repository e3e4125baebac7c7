"""Reads a log once, a piece at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from perfsweep.logs import causes
from perfsweep.logs.formats import FORMATS
from perfsweep.logs.steps import Findings, Step
from perfsweep.outcomes import Failure

_PIECE = 1 << 20
_TAIL_LINES = 8
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass
class Log:
    format: str | None = None
    found: Findings = field(default_factory=Findings)
    #: What `measure.pattern` captured, in order.
    matches: list[str] = field(default_factory=list)
    #: The first line that shows each kind of failure.
    signs: dict[Failure, str] = field(default_factory=dict)
    tail: list[str] = field(default_factory=list)

    @cached_property
    def steps(self) -> dict[int, Step]:
        """By step number, in order. Of a step printed twice, as after a restart, the later counts."""
        printed, unnumbered = self.found.printed, self.found.unnumbered
        if not printed:
            printed = [Step(number, step_time_s=seconds) for number, (seconds, _) in enumerate(unnumbered, 1)]
        with_tflops = [
            replace(step, tflops_per_gpu=tflops) for step, (_, tflops) in zip(printed, unnumbered, strict=False)
        ]
        return dict(sorted({step.step: step for step in (*with_tflops, *printed[len(with_tflops) :])}.items()))


def read_log(file: Path, pattern: str | None = None, only_format: str = "auto") -> Log:
    log = Log()
    wanted = re.compile(pattern, re.MULTILINE) if pattern else None
    findings = {name: Findings() for name in FORMATS if only_format in ("auto", name)}
    for text in _pieces(file):
        for name, found in findings.items():
            FORMATS[name](text, found)
        if wanted:
            group = "value" if "value" in wanted.groupindex else 1
            log.matches += [match[group] for match in wanted.finditer(text) if match[group] is not None]
        for failure, line in causes.find(text):
            log.signs.setdefault(failure, line)
        log.tail = [*log.tail, *(line[:400] for line in text[-20_000:].splitlines() if line.strip())][-_TAIL_LINES:]
    for name, found in findings.items():
        if found.printed or found.unnumbered or found.table or "bus_bandwidth_gbps" in found.figures:
            log.format, log.found = name, found
            break
    return log


def _pieces(file: Path) -> Iterator[str]:
    """Each ends with a line. A progress bar's carriage return is read as the end of one."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        while text := stream.read(_PIECE):
            yield _COLOURS.sub("", text + stream.readline(_PIECE)).replace("\xa0", " ")
