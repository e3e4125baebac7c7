"""What a trial is worth whose script exited with 0, when a program in it may have failed."""

from dataclasses import replace
from pathlib import Path

from perfsweep.logs.hidden import hidden_failure
from perfsweep.logs.reader import Log, as_text
from perfsweep.logs.window import shows_its_end
from perfsweep.outcomes import Failure, Outcome
from perfsweep.sweep.model import Sweep
from perfsweep.trials import endings

#: What to fetch from the trial's folder.
FILES = ("failed",)


def despite_exit_0(folder: Path, log: Log, sweep: Sweep, outcome: Outcome) -> Outcome:
    notes = as_text((folder / "failed").read_bytes()) if (folder / "failed").exists() else ""
    hidden = hidden_failure(notes, log, sweep.workload.script or "", sweep.measure.pattern)
    if not hidden:
        return outcome
    if outcome.failure or (hidden.spoils_trial and not shows_its_end(log, sweep.measure)):
        detail = f"{hidden.words}, though the script went on and exited with 0"
        return endings.own_fault(log) or Outcome(None, Failure.EXIT_CODE, detail, tuple(log.tail))
    return replace(outcome, warnings=(*outcome.warnings, f"The script ended well, but {hidden.words}."))
