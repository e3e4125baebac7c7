"""An extension that comes to nothing leaves its run as it was. Only its cost still counts."""

from dataclasses import asdict, replace

from sqlalchemy.orm.attributes import flag_modified

from perfsweep import home
from perfsweep.errors import Exit, TakenBack
from perfsweep.judge.news import ending_of, news_of
from perfsweep.measure.observation import own_failure
from perfsweep.outcomes import Purpose, Status
from perfsweep.plan.extension import Before
from perfsweep.plan.pins import Pins
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import OPEN, Block, Run, Trial


def is_being_extended(run: Run) -> bool:
    """By an extension that may yet be taken back."""
    return any(part.extensions and part.extensions[-1].before for part in run.parts)


def settle(run: Run, *, is_cancelled: bool) -> TakenBack | None:
    """At a run's end: takes back its extension if that came to nothing, and otherwise keeps it for good."""
    if _can_go_back(run):
        trials = [trial for block in _new_blocks(run) for trial in block.trials]
        failed = [trial for trial in trials if trial.status == Status.FAILED]
        if is_cancelled:
            crashes = [trial for trial in failed if own_failure(trial.failure)]
            why = " ".join(["It was cancelled.", *(_about(run, trial) for trial in crashes[:1])])
            return _take_back(run, why, Exit.NO_ANSWER)
        if failed and not _shows_something(run, trials):
            return _take_back(run, _about(run, failed[0]), Exit.TRIAL_FAILED)
        if not _shows_something(run, trials):
            said = [*(trial.detail for trial in trials if trial.detail), *run.notes, "It had nothing to run."]
            is_refused = any(trial.block.job.refused for trial in trials)
            return _take_back(run, said[0], Exit.BAD_INPUT if is_refused else Exit.NO_ANSWER)
    run.extensions = [each.model_copy(update={"before": None}) for each in run.extensions]
    return None


def take_back_unbegun(run: Run, why: str, exit_status: Exit) -> TakenBack | None:
    """After an error that came before the extension's first block."""
    return _take_back(run, why, exit_status) if _can_go_back(run) and not _new_blocks(run) else None


def _can_go_back(run: Run) -> bool:
    """Not once a Retry has run one of the old blocks again."""
    if not is_being_extended(run) or run.jobs_in(*OPEN):
        return False
    new = _new_blocks(run)
    old = {(block.case_number, block.number) for block in {*run.blocks} - {*new}}
    return not any((block.case_number, block.number) in old for block in new)


def _before(run: Run) -> Before:
    before = run.extensions[-1].before
    assert before
    return before


def _new_blocks(run: Run) -> list[Block]:
    old = {*_before(run).blocks}
    return [block for block in run.blocks if block.token not in old]


def _shows_something(run: Run, trials: list[Trial]) -> bool:
    """A crash of one of the run's own variants is news too. A value of the baseline, with nothing beside it, is not."""
    extension, infeasible = run.extensions[-1], stored_plan(run).sweep.infeasible
    for trial in trials:
        more = extension.cases.get(trial.block.case_number)
        is_only_a_reference = more and len(more.variants) > 1 and trial.variant == more.variants[0]
        if trial.value and not is_only_a_reference:
            return True
        if trial.failure in infeasible or (own_failure(trial.failure) and trial.variant not in extension.variants):
            return True
    return False


def _about(run: Run, failed: Trial) -> str:
    said = "".join(f" ({line.strip()})" for line in failed.evidence[-1:] if line.strip() not in failed.detail)
    log = home.run_folder(run.id) / "jobs" / failed.path / "log"
    where = f" Its log is {log}." if log.exists() else ""
    return f"{failed.variant} failed: {failed.detail}{said}.{where}"


def _take_back(run: Run, why: str, exit_status: Exit) -> TakenBack:
    """Its jobs stay, with their cost. Their blocks keep their numbers, because they have folders on the cluster."""
    before, blocks = _before(run), _new_blocks(run)
    for block in blocks:
        block.purpose = Purpose.TAKEN_BACK
    run.extensions, run.pins = run.extensions[:-1], _pins_as(before, run.pins)
    run.finished_at, run.stopped_at, run.over_budget = before.finished_at, before.stopped_at, before.over_budget
    run.partition, run.allowance, run.night_id = before.partition, before.allowance, before.night_id
    run.cancelled_at, run.error, run.notes = None, None, before.notes
    # These are written past the session, which may think that there is nothing to clear.
    for name in ("cancelled_at", "error"):
        flag_modified(run, name)
    if run.news:
        run.news = asdict(replace(news_of(run), as_of=ending_of(run)))
    cost = ""
    if jobs := {block.job for block in blocks if block.job.nodes}:
        cost = f" Its {sum(job.gpu_hours or 0 for job in jobs):,.2f} GPU-hours still count."
        run.notes = [*run.notes, f"An extension came to nothing, and its trials are left out.{cost}"]
    return TakenBack(f"{why}\nThe extension was taken back, and the run is as it was.{cost}", exit_status)


def _pins_as(before: Before, pins: Pins) -> Pins:
    """So that a branch which is mended and added again is checked out again, in a folder of its own."""
    kept = replace(
        pins,
        commits={ref: each for ref, each in pins.commits.items() if ref in before.refs},
        texts={ref: each for ref, each in pins.texts.items() if ref in before.refs},
        prepared={inputs: each for inputs, each in pins.prepared.items() if inputs in before.prepared},
    )
    return pins if kept == pins else replace(kept, failures=pins.failures + 1)
