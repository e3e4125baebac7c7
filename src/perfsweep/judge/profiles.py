"""A profile's run, as its explanation and its files."""

import os
from dataclasses import dataclass, replace
from os.path import commonpath
from pathlib import Path

from pydantic import TypeAdapter

from perfsweep import home
from perfsweep.errors import InputError
from perfsweep.hints import Option
from perfsweep.judge.model import ProfileResult
from perfsweep.measure.traces.explaining import explain
from perfsweep.measure.traces.model import Explanation
from perfsweep.measure.traces.reading import read_profile
from perfsweep.outcomes import Status
from perfsweep.plan.plan import Plan
from perfsweep.remote.artifacts import Artifacts
from perfsweep.remote.packed import is_plain
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import Run, Trial
from perfsweep.sweep.patterns import matches
from perfsweep.sweep.profile import FOLDERS

PATTERNS = [f"{folder}/**/*.{ending}" for folder in FOLDERS for ending in ("json", "json.gz", "csv", "csv.gz")]


@dataclass(frozen=True)
class Explained:
    """What came of a profile. It is stored as the run's `explained`."""

    explanation: Explanation | None = None
    problem: str | None = None


def artifacts_of(trial: Trial) -> Artifacts:
    return Artifacts(**(trial.facts or {}).get("artifacts", {}))


def at_home(run: Run, trial: Trial) -> dict[str, Path]:
    """Its artifacts on this machine by their paths in its folder, until `clean` removes them."""
    names = [] if run.cleaned_at else sorted(artifacts_of(trial).home)
    return {name: home.run_folder(run.id) / "jobs" / trial.path / "artifacts" / name for name in names}


def withheld(run: Run, trial: Trial) -> set[Path]:
    """Those of `at_home` that may hold a secret. Nothing may serve them or link to them."""
    files, names = at_home(run, trial), artifacts_of(trial).withheld
    if names is not None:
        return {files[name] for name in files.keys() & names}
    if not files or not (run.sweep.get("secrets") or stored_plan(run).credentials):
        return set()
    return {file for file in files.values() if not (os.access(file, os.R_OK) and is_plain(file))}


def profile_result(run: Run) -> ProfileResult:
    assert run.profile
    subject, last = run.profile, _last_trials(run)
    if run.finished_at and run.explained:
        found = TypeAdapter(Explained).validate_python(run.explained)
    else:
        found = Explained(problem="It was cancelled." if run.cancelled_at else run.error or "It has not ended yet.")
    return ProfileResult(
        run_id=run.id,
        of=run.profile_of or "",
        case=subject.case,
        series=subject.series,
        explanation=found.explanation,
        problem=found.problem,
        traces={name: _traces_to_link(run, each) for name, each in last.items()},
        on_the_cluster={
            name: [] if run.cleaned_at else artifacts_of(trial).on_the_cluster for name, trial in last.items()
        },
        gpu_hours=sum(job.gpu_hours or 0 for job in run.jobs),
    )


def explain_run(plan: Plan, run: Run) -> Explained:
    """Reads the traces of a profile whose jobs have ended."""
    assert run.profile
    subject, last, profiles = run.profile, _last_trials(run), []
    for name, steps in zip(plan.variants, subject.steps, strict=True):
        if run.cancelled_at or name not in last:
            return Explained(problem="It was cancelled." if run.cancelled_at else " ".join(run.notes))
        if not (traces := _traces(run, last[name])):
            return Explained(problem=f"{name} gave no profile: {_why_none(plan, last[name])}")
        try:
            profiles.append(read_profile(Path(commonpath(traces)), name, steps))
        except InputError as error:
            return Explained(problem=f"The profile of {name} cannot be read. {error}")
    found = explain(profiles[0], profiles[1], subject.measured_us)
    failed = {name: trial for name, trial in last.items() if trial.failure}
    warnings = [
        f"The profiled trial of {name} ended in {each.failure}: {each.detail}." for name, each in failed.items()
    ]
    if len({frozenset(trial.nodes) for trial in last.values()}) > 1:
        warnings.append("The two ran on different nodes.")
    if subject.is_unequal:
        warnings.append("A step is not the same work in the two, so a longer one need not be slower.")
    return Explained(replace(found, warnings=[*found.warnings, *warnings]))


def _last_trials(run: Run) -> dict[str, Trial]:
    return {trial.variant: trial for trial in run.trials}


def _traces(run: Run, trial: Trial) -> list[Path]:
    return [file for name, file in at_home(run, trial).items() if any(matches(each, name) for each in PATTERNS)]


def _traces_to_link(run: Run, trial: Trial) -> list[str]:
    kept_back = withheld(run, trial)
    return [str(each) for each in _traces(run, trial) if each not in kept_back]


def _why_none(plan: Plan, trial: Trial) -> str:
    artifacts = artifacts_of(trial)
    if artifacts.too_large:
        return f"its trace is too large to bring home. Profile fewer steps, or copy {artifacts.on_the_cluster[0]}."
    if trial.status != Status.OK:
        how = f"ended in {trial.failure}" if trial.failure else "was not run"
        return (
            f"its trial {how}: {trial.detail.rstrip('.')}" + "".join(f" ({line})" for line in trial.evidence[-1:]) + "."
        )
    if artifacts.listed:
        return (
            f"`nsys stats` could not be run on {artifacts.on_the_cluster[0]}. "
            "Put nsys on the job's PATH, as with the cluster file's `setup`."
        )
    if plan.sweep.workload.submits_itself:
        return (
            f"the launcher wrote none to {artifacts.folder}. "
            f"Its recipe may lack this profiler: try another {Option.TOOL}."
        )
    return "the script wrote no trace to $PERFSWEEP_PROFILE_DIR. When that is set, have it write a profile there."
