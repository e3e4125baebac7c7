"""What went wrong in a run. Trials that ended alike are told once, with the evidence of the first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from perfsweep.judge.model import Results, TrialResult
from perfsweep.outcomes import Purpose, Status
from perfsweep.wording import count, listed

Tone = Literal["warning", "alarm", "infeasible"]


@dataclass(frozen=True)
class Problem:
    tone: Tone
    #: Which trials, and then what happened to them.
    subject: str
    detail: str
    evidence: Sequence[str] = ()
    #: The paths of the trials' logs, by what tells each from the others.
    logs: Mapping[str, str] = field(default_factory=dict)


def problems(results: Results) -> Iterator[Problem]:
    """Real failures first, and last those that the sweep expects."""
    skipped: Counter[str] = Counter()
    warned: dict[str, list[tuple[TrialResult, str]]] = defaultdict(list)
    for trial in results.trials:
        if trial.status == Status.SKIPPED and trial.detail and trial.detail not in results.notes:
            skipped[trial.detail] += 1
        for warning in trial.warnings:
            warned[_kind(warning)].append((trial, warning))
    yield from (_failure(trials) for trials in failed_alike(results) if not trials[0].infeasible)
    for detail, number in skipped.items():
        yield Problem("alarm", f"{count(number, 'trial')} not run.", detail)
    for (trial, warning), *others in warned.values():
        also = f" Likewise in {count(len(others), 'other trial')}." if others else ""
        yield Problem("warning", f"{_where([trial])}:", warning + also, logs=_logs([trial]))
    yield from (_failure(trials) for trials in failed_alike(results) if trials[0].infeasible)


def failed_alike(results: Results) -> list[list[TrialResult]]:
    """The failed trials, by error and, but for screening, by variant. Those that have been retried since come last."""
    alike: dict[object, list[TrialResult]] = defaultdict(list)
    for trial in sorted(results.trials, key=lambda trial: trial.retried):
        if trial.status == Status.FAILED:
            whose = trial.purpose if trial.purpose == Purpose.SCREENING else trial.variant
            alike[whose, trial.failure, _kind(trial.detail), trial.retried].append(trial)
    return list(alike.values())


def _kind(text: str) -> str:
    """The same error or warning comes with other ranks, times and sizes."""
    return re.sub(r"[-+]?\d[\d.,]*", "0", text)


def _failure(trials: list[TrialResult]) -> Problem:
    first = trials[0]
    which = f"{_where(trials)}, before a Retry" if first.retried else _where(trials)
    tone: Tone = "infeasible" if first.infeasible else "warning" if first.retried else "alarm"
    return Problem(tone, f"{which}: {first.failure}:", f"{first.detail}.", first.evidence, _logs(trials))


def _logs(trials: list[TrialResult]) -> dict[str, str]:
    has_cases, has_variants = len({each.case for each in trials}) > 1, len({each.variant for each in trials}) > 1
    logs = {}
    for trial in trials:
        words = [trial.case if has_cases else "", trial.variant if has_variants else "", f"block {trial.block}"]
        if trial.attempt and trial.attempt > 1:
            words.append(f"attempt {trial.attempt}")
        if trial.log:
            logs[", ".join(filter(None, words))] = trial.log
    return logs


def _where(trials: list[TrialResult]) -> str:
    first = trials[0]
    name = ", ".join(filter(None, [first.case, first.variant]))
    if first.purpose == Purpose.SCREENING and len(trials) > 1:
        return f"{len(trials)} screening trials, such as {name}"
    if len(cases := [*dict.fromkeys(trial.case for trial in trials)]) > 1:
        return f"{first.variant}, {len(trials)} trials in {listed(cases, 4)}"
    if first.purpose:
        return f"{name}, {first.purpose}"
    return f"{name}, {'blocks' if len(trials) > 1 else 'block'} {', '.join(str(trial.block) for trial in trials)}"
