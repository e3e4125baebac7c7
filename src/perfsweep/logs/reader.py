"""Reads a log once, a piece at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from perfsweep.logs import causes, megatron
from perfsweep.logs.steps import Step
from perfsweep.outcomes import Failure

_PIECE = 1 << 20
_TAIL_LINES = 8
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass
class Log:
    #: By step number. Of a step printed twice, as after a restart, the later counts.
    steps: dict[int, Step] = field(default_factory=dict)
    #: What `measure.pattern` captured, in order.
    matches: list[str] = field(default_factory=list)
    #: The first line that shows each kind of failure.
    signs: dict[Failure, str] = field(default_factory=dict)
    tail: list[str] = field(default_factory=list)


def read_log(file: Path, pattern: str | None = None) -> Log:
    log = Log()
    wanted = re.compile(pattern, re.MULTILINE) if pattern else None
    for text in _pieces(file):
        log.steps.update((step.step, step) for step in megatron.read(text))
        if wanted:
            group = "value" if "value" in wanted.groupindex else 1
            log.matches += [found[group] for found in wanted.finditer(text) if found[group] is not None]
        for failure, line in causes.find(text):
            log.signs.setdefault(failure, line)
        log.tail = [*log.tail, *(line[:400] for line in text[-20_000:].splitlines() if line.strip())][-_TAIL_LINES:]
    return log


def _pieces(file: Path) -> Iterator[str]:
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        while text := stream.read(_PIECE):
            yield _COLOURS.sub("", text + stream.readline(_PIECE))
