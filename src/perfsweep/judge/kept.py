"""A run's verdicts are stored when it ends, so that a later release shows them as they were told."""

from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter

from perfsweep.judge.model import (
    AxisResult,
    Choice,
    ComparisonResult,
    Curve,
    Gain,
    NoiseResult,
    Ranking,
    ReferenceResult,
    Results,
)
from perfsweep.outcomes import Status
from perfsweep.store.tables import Run

_KEPT: dict[str, TypeAdapter[Any]] = {
    "comparisons": TypeAdapter(list[ComparisonResult]),
    "choices": TypeAdapter(list[Choice]),
    "gains": TypeAdapter(list[Gain]),
    "rankings": TypeAdapter(list[Ranking]),
    "axes": TypeAdapter(list[AxisResult]),
    "curves": TypeAdapter(list[Curve]),
    "noise": TypeAdapter(list[NoiseResult]),
    "references": TypeAdapter(list[ReferenceResult]),
}


def to_keep(results: Results, run: Run) -> dict[str, Any]:
    return {name: [asdict(each) for each in getattr(results, name)] for name in _KEPT} | {"trials": _ended_trials(run)}


def still_hold(run: Run) -> bool:
    """A resume that runs nothing leaves them as they are."""
    return bool(run.verdicts and run.verdicts["trials"] == _ended_trials(run))


def _ended_trials(run: Run) -> int:
    return sum(trial.status in (Status.OK, Status.FAILED) for trial in run.trials)


def as_told(results: Results, run: Run) -> Results:
    """`results` are by today's rules. They stand where those make other cases or another baseline of the trials."""
    if not (run.finished_at and run.verdicts):
        return results
    kept = {name: _KEPT[name].validate_python(items) for name, items in run.verdicts.items() if name in _KEPT}
    if _pairs(kept["comparisons"]) != _pairs(results.comparisons):
        return results
    if run.cleaned_at:
        kept["comparisons"] = [replace(each, hint=None) for each in kept["comparisons"]]
    return replace(results, **kept)


def _pairs(comparisons: list[ComparisonResult]) -> set[tuple[str, str, str]]:
    return {(each.case, each.baseline, each.variant) for each in comparisons}
