"""All that a trial wrote to its logs, read as one log.

The measurements come from one file, since ranks and `tee` repeat them. Failures count in every file.
With `stop_after`, nothing counts that came after that step.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from perfsweep.measure.logs import causes, stopping
from perfsweep.measure.logs.formats import FORMATS, trainer_bar
from perfsweep.measure.logs.reader import Log, read_pieces
from perfsweep.measure.logs.steps import Findings
from perfsweep.measure.logs.stopping import Reach, Rule
from perfsweep.measure.logs.stretches import OUTPUT, Stretch, logs_in, texts, up_to
from perfsweep.measure.logs.window import interval
from perfsweep.outcomes import Failure
from perfsweep.sweep.built_in import MEMORY
from perfsweep.sweep.model import Sweep

#: Formats with a table and no steps. Each file is then a part of the benchmark, and not a rank's view of it.
_TABLES = ("nccl-tests", "serving")


@dataclass
class Written:
    log: Log
    #: Those that could hold the measurements, and were written.
    sources: list[str] = field(default_factory=list)
    #: The one that was measured, and the others whose measurements differ from its own.
    measured: str | None = None
    passed_over: list[str] = field(default_factory=list)
    #: Whether a trial of another job was writing to the measured one too.
    is_shared: bool = False
    #: The first step, if it lay beyond `stop_after`.
    resumed_at: int | None = None
    #: The failures that showed between the first step and that of `stop_after`.
    midway: Sequence[Failure] = ()


def read_written(folder: Path, sweep: Sweep) -> Written:
    return _Reading(folder, sweep).read()


class _Reading:
    def __init__(self, folder: Path, sweep: Sweep) -> None:
        self.sweep, self.logs = sweep, logs_in(folder)
        self.by_source: dict[str, list[Stretch]] = defaultdict(list)
        for each in self.logs.stretches:
            self.by_source[each.source].append(each)
        names = sorted(self.by_source, key=_in_order)
        self.candidates = [name for name in names if name in self.logs.named or not sweep.workload.log]
        #: These are known once `stop_after` has been looked for.
        self.rule: Rule | None = None
        self.setting: int | None = None
        self.reaches: dict[str, Reach] = {}

    def read(self) -> Written:
        stopped = self._stopped_source()
        if stopped:
            self._cut(stopped)
        own = {name: self._read(stretches) for name, stretches in self.by_source.items()}
        measuring = [name for name in self.candidates if self._count(own[name])]
        main = stopped or min(measuring, key=lambda name: self._rank(own[name]), default=None)
        written = Written(self._whole(own, main), self.candidates, main, is_shared=main in self.logs.shared)
        if not main:
            return written
        others = [name for name in measuring if name != main and not _repeats(own[name], own[main])]
        if others and (self.sweep.measure.by or own[main].format in _TABLES):
            parts = _without_repeats([name for name in measuring if own[name].format == own[main].format], own)
            own[main] = self._read(each for name in parts for each in self.by_source[name])
        else:
            written.passed_over = others
        _take_measurements(written.log, own[main], [each for name, each in own.items() if name != main])
        if stopped:
            self._end_at_the_step(written, stopped)
        return written

    def _read(self, stretches: Iterable[Stretch]) -> Log:
        measure = self.sweep.measure
        patterns = [each.pattern for each in self.sweep.metrics.values() if each.pattern]
        only_format = self.rule.format if self.rule and self.rule.format else measure.format
        return read_pieces(texts(stretches), measure.pattern, only_format, patterns)

    def _count(self, log: Log) -> int:
        return len(log.matches) if self.sweep.measure.pattern else log.found.measurements

    def _rank(self, log: Log) -> tuple[int, bool, int]:
        """As within one log: the first format wins, and numbered steps win over others."""
        if self.sweep.measure.pattern:
            return 0, False, -self._count(log)
        return [*FORMATS].index(log.format or ""), not log.found.printed, -self._count(log)

    def _whole(self, own: dict[str, Log], main: str | None) -> Log:
        """With the failures of all the sources, and as yet no measurements."""
        stretches = [each for name in self.by_source for each in self.by_source[name]]
        # Within a round, a crash is taken to come after the steps.
        stretches.sort(key=lambda each: (each.round, each.source != main, not self._count(own[each.source])))
        whole = next(iter(own.values())) if len(own) == 1 else self._read(stretches)
        found = Findings(losses=whole.found.losses, no_speed=whole.found.no_speed, figures=_memory(own.values()))
        whole = replace(whole, format=None, matches=[], named_matches={}, found=found)
        # One rank's steps do not show that another got over its crash.
        for each in filter(self._count, own.values()):
            whole.first_crash = whole.first_crash or each.first_crash
            if each.ends_in_crash:
                whole.crash, whole.ends_in_crash = each.crash, True
        return whole

    def _stopped_source(self) -> str | None:
        """The source that reached the step of `stop_after`, by the first rule that finds a step in any."""
        if not (stop_after := self.sweep.stop_after):
            return None
        for rule in stopping.rules_for(self.sweep.measure):
            settings, reaches = {}, {}
            for name, stretches in self.by_source.items():
                settings[name] = stopping.setting_of(rule, texts(stretches))
                if found := stopping.reach(rule, settings[name], texts(stretches), stop_after):
                    reaches[name] = found
            if having := [name for name in self.candidates if name in reaches]:
                if stopped := next((name for name in having if reaches[name].end), None):
                    self.rule, self.setting, self.reaches = rule, settings[stopped], reaches
                return stopped
        return None

    def _cut(self, stopped: str) -> None:
        """Each source ends at the step, or else with the round in which the step was seen."""
        for name, found in self.reaches.items():
            if found.end:
                self.by_source[name] = up_to(self.by_source[name], *found.end)
        seen_in = self.by_source[stopped][-1].round
        last_round = min(seen_in, self.logs.stopped_in or seen_in)
        for name, stretches in self.by_source.items():
            if name in self.reaches and self.reaches[name].end:
                continue
            # A trial that the job did not stop ended by itself after the step, and its last round tells of that.
            keeps_last = self.logs.stopped_in or name in self.reaches or not self._fails_in(stretches, last_round)
            end = last_round + 1 if keeps_last else last_round
            self.by_source[name] = [each for each in stretches if each.round < end]

    def _fails_in(self, stretches: Iterable[Stretch], number: int) -> bool:
        log = self._read(each for each in stretches if each.round == number)
        return bool(log.signs or log.crash)

    def _end_at_the_step(self, written: Written, stopped: str) -> None:
        log, found, own = written.log, self.reaches[stopped], self.by_source[stopped]
        if self.rule and self.rule.format == "hf-trainer" and self.setting:
            log.format, log.found = trainer_bar.NAME, Findings(figures=log.found.figures)
            for text in texts(own):
                trainer_bar.read(text, log.found, self.setting)
        log.stopped_at, log.found.ended = found.goal, None
        if found.goal != self.sweep.stop_after and len(log.steps) > 1 and found.first > interval([*log.steps]):
            written.resumed_at = found.first
        # The line that reached the step may lie beyond it. It stays if it shows a NaN, or only the first came before.
        if self.sweep.measure.pattern:
            log.matches = log.matches[: found.goal]
        # MLPerf's reports are counted, and not their steps.
        elif len(log.steps) > 2 and log.format != "mlperf":
            log.steps = {number: step for number, step in log.steps.items() if number <= found.goal or step.diverged}
        written.midway = self._failures_since_the_first_step(stopped)

    def _failures_since_the_first_step(self, stopped: str) -> list[Failure]:
        found, own = self.reaches[stopped], self.by_source[stopped]
        before = up_to(own, *found.start)
        began_in = before[-1].round if before else own[0].round
        since = [text[found.start[1] :] if at == found.start[0] else text for at, text in enumerate(texts(own))]
        since = since[found.start[0] :]
        for name, stretches in self.by_source.items():
            if name != stopped:
                since += texts(each for each in stretches if each.round >= began_in)
        return [failure for text in since for failure in causes.find(text)]


def _in_order(source: str) -> tuple[bool, list[str]]:
    """Standard output first, and rank 2 before rank 10."""
    return source != OUTPUT, [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", source)]


def _measurements(log: Log) -> Sequence[object]:
    return log.matches or log.found.table or log.found.printed or log.found.unnumbered or log.found.collectives


def _repeats(copy: Log, log: Log) -> bool:
    """Whether it has nothing but the first measurements of the other, as a copy by `tee` has."""
    own = _measurements(copy)
    return own == _measurements(log)[: len(own)]


def _without_repeats(names: Sequence[str], logs: dict[str, Log]) -> list[str]:
    """Standard output may hold what several files do, so it is left out when they have as much."""
    files = [name for name in names if name != OUTPUT]
    parts = [name for at, name in enumerate(files) if not any(_repeats(logs[name], logs[each]) for each in files[:at])]
    if OUTPUT in names and sum(len(_measurements(logs[name])) for name in parts) <= len(_measurements(logs[OUTPUT])):
        return [OUTPUT]
    return parts


def _memory(logs: Iterable[Log]) -> dict[str, float]:
    found: dict[str, float] = {}
    for log in logs:
        found |= {name: max(gb, found.get(name, 0)) for name, gb in log.found.figures.items() if name in MEMORY}
    return found


def _take_measurements(log: Log, main: Log, others: Sequence[Log]) -> None:
    """Other ranks add what only they print: the settings, the memory, and a loss that is not finite."""
    found = main.found
    for other in others:
        if other.format in (None, main.format):
            found.figures = other.found.figures | found.figures
            found.unnumbered = found.unnumbered or other.found.unnumbered
        found.printed += [step for step in other.steps.values() if step.diverged]
        found.wrong = found.wrong or other.found.wrong
    found.figures |= log.found.figures
    log.format, log.found, log.matches, log.named_matches = main.format, found, main.matches, main.named_matches
    for pattern in main.side_matches:
        having = next((each for each in (main, *others) if each.side_matches[pattern]), main)
        log.side_matches = log.side_matches | {pattern: having.side_matches[pattern]}
        if pattern in having.named_matches:
            log.named_matches = log.named_matches | {pattern: having.named_matches[pattern]}
