"""Finds a failure that a script hid by going on, as `python train.py | tee out` does. Such a script exits with 0.

The script's commands are not watched, since that would slow them. The evidence is the log, and the file `calls`, in
which workloads/script notes each srun, and each time that the script went to stop a process.
"""

import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from perfsweep.measure.logs.causes import say_status
from perfsweep.measure.logs.crashes import STEPS_AFTER, count_measurements
from perfsweep.measure.logs.reader import Log, as_text

#: The statuses of a command that `kill`, or a reader such as `head`, has ended.
_STOPPED = {128 + each for each in (signal.SIGINT, signal.SIGPIPE, signal.SIGTERM)}
_SRUN = re.compile(r"\x1esrun (\d{1,3}) +(\d{1,18}) +(\d{1,18}) (log|nowhere|elsewhere)\n([^\x1e]*)", re.ASCII)
_STOP = re.compile(r"\x1estop +(\d{1,18})\n", re.ASCII)
_OR_TRUE = re.compile(r"\|\|\s*(?:true|:)(?![\w-])")
_OF_BASH = re.compile(r"workload\.sh: line (\d{1,9}): ", re.ASCII)
_BY_TIMEOUT = re.compile(r": line \d+: +\d+ Killed +timeout ")
_NOT_FOUND = re.compile(r"(?m)^.{0,200}(?:: command not found|: \d+: \S+: not found)$")
#: How a script starts the program that it cares about.
_OF_TRAINING = re.compile(r"\| *tee\b|\b(?:srun|mpirun|mpiexec|torchrun|accelerate|deepspeed|torch\.distributed)\b")
_FRAME = re.compile(r'File "([^"<\n]+)", line')
_MOST_READ = 1 << 18


@dataclass(frozen=True)
class Hidden:
    words: str
    #: If not, it may have had nothing to do with what was measured, or the script allows it.
    spoils_trial: bool


@dataclass(frozen=True)
class _Srun:
    status: int
    #: The log's size before and after it.
    began: int
    ended: int
    #: Where its standard output went: log, nowhere or elsewhere.
    output: str
    #: Whether `|| true` follows it.
    is_allowed: bool


class Aftermath:
    """What a trial left, whose script exited with 0."""

    def __init__(self, file: Path, calls: str, script: str, pattern: str | None) -> None:
        self._file, self._script, self._pattern = file, script, pattern
        self._size = file.stat().st_size
        self._sruns = [
            _Srun(int(status), int(began), int(ended), output, bool(_OR_TRUE.search(_commands(lines)[0])))
            for status, began, ended, output, lines in _SRUN.findall(calls)
        ]
        self._over_at = self._find_end_of_work([int(size) for size in _STOP.findall(calls)])

    def failure(self, log: Log) -> Hidden | None:
        found = [*self._failed_sruns(log), *self._crash(log), *self._missing_command()]
        return next((each for each in found if each.spoils_trial), next(iter(found), None))

    def excuses(self, line: str) -> bool:
        """Whether a step that failed with this line of srun's did no harm."""
        if self._came_after_the_work(line):
            return True
        failed = [each for each in self._sruns if each.status]
        is_theirs = any(line in self._text(each.began, each.ended) for each in failed)
        # The measurements may be in a file, and something else must then have made them.
        has_other_work = len(failed) < len(self._sruns) or self._measured(0, self._size)
        are_allowed = all(each.is_allowed and not self._measured(each.began, each.ended) for each in failed)
        return is_theirs and has_other_work and are_allowed

    def _find_end_of_work(self, stops: list[int]) -> int | None:
        """The log's size when all had been measured: when the last srun ended well, or the script stopped things."""
        ends = [last.ended for last in self._sruns[-1:] if not last.status and last.output == "log"]
        # Each look reads the log, and a script may stop processes in a loop.
        sizes = sorted({*stops, *ends})[-20:]
        over_at = None
        for size in reversed(sizes):
            if self._measured(size, self._size):
                break
            over_at = size
        return over_at if over_at and self._measured(0, over_at) else None

    def _came_after_the_work(self, line: str) -> bool:
        if self._over_at is None:
            return False
        return line in self._text(self._over_at, self._size) and line not in self._text(0, self._over_at)

    def _failed_sruns(self, log: Log) -> Iterator[Hidden]:
        """A pipe can hide srun's own line too. One whose output went nowhere was a test."""
        for each in self._sruns:
            if not each.status or each.status in _STOPPED or (self._over_at and each.ended > self._over_at):
                continue
            is_hidden = each.output == "elsewhere"
            if is_hidden or (each.output == "log" and self._measured(each.began, each.ended)):
                words = f"an srun {say_status(each.status)}"
                yield Hidden(f"{words} ({log.crash})" if log.crash else words, not (is_hidden and each.is_allowed))

    def _crash(self, log: Log) -> Iterator[Hidden]:
        if not log.crash:
            return
        before, _, after = self._text(0, self._size).rpartition(log.crash)
        earlier, later = (count_measurements(each, self._pattern) for each in (before, after))
        is_last = log.ends_in_crash or 0 < later <= min(earlier, STEPS_AFTER)
        is_harmless = self._came_after_the_work(log.crash) or self._is_allowed(log.crash, before)
        yield Hidden(f"a program crashed ({log.crash})", is_last and not is_harmless)

    def _is_allowed(self, crash: str, before: str) -> bool:
        """Whether `timeout` ended the program, or `|| true` follows it wherever the script names it, or it is a plain
        command after the training, such as one that draws a plot."""
        if _BY_TIMEOUT.search(crash):
            return True
        if of_bash := _OF_BASH.search(crash):
            lines = self._script.split("\n")[int(of_bash[1]) - 1 :]
            return bool(_OR_TRUE.search(_commands("\n".join(lines))[0]))
        _, is_python, frames = before.rpartition("Traceback (most recent call last):")
        programs = [PurePosixPath(path).stem for path in _FRAME.findall(frames) if not path.endswith("runpy.py")]
        if not (is_python and programs):
            return False
        commands = _commands(self._script)
        if not (own := [each for each in commands if re.search(rf"\b{re.escape(programs[0])}\b", each)]):
            return False
        follows_training = any(
            ".py" in each and _OF_TRAINING.search(each) for each in commands[: commands.index(own[0])]
        )
        is_aside = follows_training and not any(_OF_TRAINING.search(each) or re.search("[|&]", each) for each in own)
        return is_aside or all(map(_OR_TRUE.search, own))

    def _missing_command(self) -> Iterator[Hidden]:
        """It measured nothing, so it can only explain why measurements are missing."""
        end = self._text(0, self._size)
        for found in [*_NOT_FOUND.finditer(end)][-1:]:
            if not count_measurements(end[found.end() :], self._pattern):
                yield Hidden(f"a command is missing ({found[0]})", spoils_trial=False)

    def _measured(self, start: int, end: int) -> bool:
        return count_measurements(self._text(start, end), self._pattern) > 0

    def _text(self, start: int, end: int) -> str:
        """The log between these places, or the last of that."""
        start = max(start, end - _MOST_READ)
        with self._file.open("rb") as stream:
            stream.seek(min(start, self._size))
            return as_text(stream.read(max(0, end - start)))


def _commands(script: str) -> list[str]:
    """Without comments. A pipe is one command, on however many lines."""
    code = re.sub(r"(?m)(^|[ \t])#.*", "", script)
    return re.split(r"[;\n]", re.sub(r"\\\n|(?<=\|)[ \t]*\n", " ", code))
