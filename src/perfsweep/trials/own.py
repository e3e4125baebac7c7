"""The trials of a job that ran job.sh, which leaves an exit record for each."""

import re

from perfsweep.logs.reader import Log, as_text
from perfsweep.outcomes import DROPPED, Failure, Outcome
from perfsweep.store.tables import Job, Trial
from perfsweep.trials import endings, hidden, result_files
from perfsweep.trials.ended import EndedJob
from perfsweep.trials.endings import Exit


def read_exit_record(text: str) -> tuple[Exit, int] | None:
    """How the trial ended, and the size that its log then had."""
    found = re.fullmatch(r"(\d{1,3}) +(\d{1,18}) (?:(time_limit|stalled)|(dropped))?\n", text, re.ASCII)
    return (
        (Exit(int(found[1]), Failure(found[3]) if found[3] else None, bool(found[4])), int(found[2])) if found else None
    )


class EndedOwnJob(EndedJob):
    @classmethod
    def files_of(cls, job: Job) -> list[str]:
        """A trial's exit record is read before its log, whose size it gives."""
        notes = [
            f"{trial.folder}/{name}" for trial in job.trials for name in ("exit", *hidden.FILES, *result_files.FILES)
        ]
        return [*notes, *super().files_of(job)]

    def is_late(self) -> bool:
        return super().is_late() or any(
            not self._exit(trial) and (self.marks.done or read_exit_record(self._text(trial, "exit")))
            for trial in self.job.trials
        )

    def _outcome(self, trial: Trial, log: Log, measured: Outcome) -> Outcome:
        sweep = self.plan.sweep
        if not (exited := self._exit(trial)):
            return endings.unfinished(self.job, self.marks, log, self.ending, self.output, "log and exit record")
        if exited.dropped:
            return Outcome(detail=DROPPED)
        outcome = endings.finished(trial, exited, log, self.ending, sweep, measured)
        if exited != Exit(0) or outcome.failure not in (None, Failure.INCOMPLETE):
            return outcome
        return hidden.despite_exit_0(self.folder / trial.folder, log, sweep, outcome)

    def _exit(self, trial: Trial) -> Exit | None:
        """None when the record, or part of the log or of a result file, never came."""
        if not (record := read_exit_record(self._text(trial, "exit"))):
            return None
        due = {"log": record[1]} | result_files.due(self.folder / trial.folder, self.plan.sweep)
        folder = f"{self.job.folder}/{trial.folder}"
        return record[0] if all(self.sizes.get(f"{folder}/{name}", -1) >= size for name, size in due.items()) else None

    def _read_log(self, trial: Trial) -> Log:
        log = super()._read_log(trial)
        log.files = result_files.read(self.folder / trial.folder)
        return log

    def _text(self, trial: Trial, name: str) -> str:
        file = self.folder / trial.folder / name
        return as_text(file.read_bytes()) if file.exists() else ""
