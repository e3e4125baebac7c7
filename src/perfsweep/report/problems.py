"""What went wrong in a run. Trials that ended alike are told once, with the evidence of the first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from perfsweep.judge.model import Results, TrialResult
from perfsweep.outcomes import Purpose, Status
from perfsweep.wording import count


@dataclass(frozen=True)
class Problem:
    tone: Literal["warning", "alarm", "infeasible"]
    #: `subject` followed by `detail` reads as one sentence.
    subject: str
    detail: str
    evidence: Sequence[str] = ()
    log: str | None = None


def problems(results: Results) -> Iterator[Problem]:
    """Real failures first, and last those that the sweep expects."""
    skipped: Counter[str] = Counter()
    warned: dict[str, list[tuple[TrialResult, str]]] = defaultdict(list)
    for trial in results.trials:
        if trial.status == Status.SKIPPED and trial.detail and trial.detail not in results.notes:
            skipped[trial.detail] += 1
        for warning in trial.warnings:
            warned[warning.partition(":")[0]].append((trial, warning))
    yield from (_failure(trials) for trials in failed_alike(results) if not trials[0].infeasible)
    for detail, number in skipped.items():
        yield Problem("alarm", f"{count(number, 'trial')} not run.", f" {detail}")
    for (trial, warning), *others in warned.values():
        also = f" Likewise in {count(len(others), 'other trial')}." if others else ""
        yield Problem("warning", _where([trial]), f": {warning}{also}")
    yield from (_failure(trials) for trials in failed_alike(results) if trials[0].infeasible)


def failed_alike(results: Results) -> list[list[TrialResult]]:
    """The failed trials, by error and, but for screening, by variant. Those that have been retried since come last."""
    alike: dict[object, list[TrialResult]] = defaultdict(list)
    for trial in sorted(results.trials, key=lambda trial: trial.retried):
        if trial.status == Status.FAILED:
            # The same error comes with other ranks, times and sizes.
            whose = trial.purpose if trial.purpose == Purpose.SCREENING else trial.variant
            alike[whose, trial.failure, re.sub(r"\d+", "0", trial.detail), trial.retried].append(trial)
    return list(alike.values())


def _failure(trials: list[TrialResult]) -> Problem:
    first = trials[0]
    subject = f"{_where(trials)}{', before a Retry' * first.retried}: {first.failure}"
    return Problem(
        "infeasible" if first.infeasible else "warning" if first.retried else "alarm",
        subject,
        f": {first.detail}.",
        first.evidence,
        first.log,
    )


def _where(trials: list[TrialResult]) -> str:
    if trials[0].purpose == Purpose.SCREENING and trials[1:]:
        return f"{len(trials)} screening trials, such as {', '.join(filter(None, [trials[0].case, trials[0].variant]))}"
    if len(cases := list(dict.fromkeys(trial.case for trial in trials))) > 1:
        return f"{trials[0].variant}, {len(trials)} trials in {len(cases)} cases"
    blocks = (
        trials[0].purpose or f"block{'s' if len(trials) > 1 else ''} {', '.join(str(trial.block) for trial in trials)}"
    )
    return ", ".join(filter(None, [trials[0].case, trials[0].variant, blocks]))
