"""A variant's trials in a stored run, as they were read then and as today's perfsweep reads them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from perfsweep import home
from perfsweep.judge.case import CaseTrials
from perfsweep.measure.logs.facts import of_log, of_steps, reader_id
from perfsweep.measure.logs.metrics import Setting
from perfsweep.measure.logs.reader import read_log
from perfsweep.measure.logs.side_metrics import measure_beside
from perfsweep.measure.logs.stretches import COPY
from perfsweep.measure.logs.trim import MOST_BYTES
from perfsweep.measure.logs.value import measure_log
from perfsweep.measure.observation import BATCH, GPUS, LENGTH, Observation
from perfsweep.store.tables import Run, Trial
from perfsweep.sweep.model import Sweep


def attempts_of(trials: CaseTrials, variant: str) -> list[Trial]:
    """Each block's last, if it gave a value or failed by its own fault."""
    blocks = {row.block for row in as_stored(trials, variant)}
    return [each for block, each in trials.last[variant].items() if block in blocks]


def as_stored(trials: CaseTrials, variant: str) -> list[Observation]:
    return [row for row in trials.observations if row.variant == variant and (row.value or row.failure)]


def as_read_today(run: Run, trials: CaseTrials, variant: str) -> list[Observation]:
    """What another release read is read again: from its log, or else from its stored steps, or else not at all."""
    pairs = zip(attempts_of(trials, variant), as_stored(trials, variant), strict=True)
    return [_read_again(run, trials, trial, row) for trial, row in pairs]


def _read_again(run: Run, trials: CaseTrials, trial: Trial, row: Observation) -> Observation:
    facts, sweep = trial.facts, trials.plan.sweep
    if not row.value or facts.get("reader") == reader_id():
        return row
    variant, folder = trials.case.variants[row.variant], home.run_folder(run.id) / "jobs" / trial.path
    sizes = row.sizes.get(LENGTH), row.sizes.get(BATCH), row.sizes.get(GPUS)
    setting = Setting(trials.plan.cluster.gpu_type, variant.params.get("dtype"), *sizes)
    if not (found := _from_its_log(folder, sweep, setting, row) or of_steps(facts, sweep.measure)):
        return row
    value, anew = found
    return replace(row, value=value).with_facts(facts | anew, sweep.measure, variant.gpus)


def _from_its_log(
    folder: Path, sweep: Sweep, setting: Setting, row: Observation
) -> tuple[float, dict[str, Any]] | None:
    if not _is_as_it_was_read(folder, sweep):
        return None
    patterns = [each.pattern for each in sweep.metrics.values() if each.pattern]
    log = read_log(folder / "log", sweep.measure.pattern, sweep.measure.format, patterns)
    if sampled := row.metrics.get("gpu_memory_gb"):
        log.found.figures["gpu_memory_gb"] = sampled
    if not (value := (outcome := measure_log(log, sweep.measure, setting)).value):
        return None
    in_the_log = {name: each for name, each in sweep.side_metrics.items() if not each.file}
    beside, _ = measure_beside(log, in_the_log, setting, outcome, by_row=bool(sweep.measure.by))
    facts = of_log(log, sweep.measure, setting, in_the_log)
    figures = {name: each for name, each in facts["metrics"].items() if each is not None}
    return value, facts | {"metrics": {**row.metrics, **figures, **beside}}


def _is_as_it_was_read(folder: Path, sweep: Sweep) -> bool:
    """A log that was trimmed, joined with others or read up to a step would give another figure for that reason."""
    log = folder / "log"
    if sweep.stop_after or sweep.measure.file or (folder / COPY).parent.exists():
        return False
    return log.is_file() and log.stat().st_size < MOST_BYTES // 2
