"""What became of a trial, from its exit status, its log and Slurm's last word.

COMPLETED is not a result: a trial counts when it ended well, its log is whole and its numbers are finite.
"""

from dataclasses import dataclass, replace

from perfsweep.measure.logs import causes
from perfsweep.measure.logs.reader import Log
from perfsweep.measure.logs.value import container_failure, crash_failure, sign_failure
from perfsweep.measure.logs.window import shows_its_end
from perfsweep.outcomes import Failure, Outcome
from perfsweep.remote.folders import Marks
from perfsweep.slurm.queue import BY_NOBODY
from perfsweep.slurm.times import say_time
from perfsweep.store.tables import Job, Run, Trial
from perfsweep.sweep.model import Sweep
from perfsweep.workloads.script.steps import REFUSAL_MARK

_SLURM_ENDINGS = {
    "BOOT_FAIL": Failure.NODE_FAILURE,
    "CANCELLED": Failure.CANCELLED,
    "DEADLINE": Failure.TIME_LIMIT,
    "NODE_FAIL": Failure.NODE_FAILURE,
    "OUT_OF_MEMORY": Failure.HOST_OOM,
    "PREEMPTED": Failure.PREEMPTED,
    "REQUEUED": Failure.PREEMPTED,
    "TIMEOUT": Failure.TIME_LIMIT,
}
#: What the workload did to itself, whatever happened to the job afterwards.
_OWN = (Failure.CUDA_OOM, Failure.HOST_OOM, Failure.NAN)
#: Signs of one step that failed or was cancelled, which need not be the step that was measured.
OF_ONE_STEP = (Failure.EXIT_CODE, Failure.CANCELLED)
_THEN_HUNG = "it crashed, and then hung"
#: Slurm counts whole seconds, and a busy node takes a few to start a job.
_STARTING_SECONDS = 5


@dataclass(frozen=True)
class Exit:
    status: int
    #: Set when a watchdog ended the trial.
    stopped: Failure | None = None
    #: Whether the job skipped it.
    dropped: bool = False


def own_fault(log: Log) -> Outcome | None:
    return sign_failure(log, *_OWN)


def of_job(run: Run, job: Job, marks: Marks, output: Log, *, cancelled: bool) -> Failure | None:
    """How the job was cut short, if it was. When Slurm no longer remembers, its note in the job's output serves."""
    if job.borrowed and cancelled and not marks.done:
        return Failure.CANCELLED
    if marks.restarted:
        return Failure.PREEMPTED
    if marks.seal == "cancelled":
        return Failure.CANCELLED
    if job.slurm_state:
        is_lost = _was_dropped(run, job, is_unexplained=not (cancelled or output.tail))
        return Failure.LOST if is_lost else _SLURM_ENDINGS.get(job.slurm_state)
    noted = next(
        (failure for failure in causes.RANKING if failure in output.signs and failure in _SLURM_ENDINGS.values()),
        None,
    )
    # Slurm also writes CANCELLED when it kills a job that it has forgotten. Unless we cancelled it, it is lost.
    if noted == Failure.CANCELLED and not cancelled:
        return Failure.LOST
    return noted or (Failure.CANCELLED if cancelled and not marks.done else None)


def finished(trial: Trial, record: Exit, log: Log, ending: Failure | None, sweep: Sweep, measured: Outcome) -> Outcome:
    # A script can catch an error of its own and go on. Any other sign means that a step was cut short.
    cut_short = {sign for sign in log.signs if sign not in _OWN}
    ended_well = record.status == 0 and not record.stopped
    if REFUSAL_MARK in (line := log.signs.get(Failure.EXIT_CODE, "")):
        return submitted_itself("salloc" if "salloc" in line else "sbatch", log)
    if measured.failure == Failure.NAN:
        return measured
    # When the script hid a step's status, only a log that shows its own end is still evidence.
    if ended_well and not measured.failure and (not cut_short or shows_its_end(log, sweep.measure)):
        return _with_its_sign(log, measured)
    if cause := own_fault(log):
        return cause
    if log.first_crash and (record.stopped or ending == Failure.TIME_LIMIT):
        return crash_failure(log, _THEN_HUNG)
    if record.stopped:
        waited = say_time(trial.limit_s or 0) if record.stopped == Failure.TIME_LIMIT else say_time(sweep.stall_after)
        detail = {
            Failure.TIME_LIMIT: f"it was still running after {waited}. If it needs longer, raise `time`",
            Failure.STALLED: f"its log was silent for {waited}. If that is normal, raise `stall_after`",
        }[record.stopped]
        return sign_failure(log, Failure.NODE_FAILURE, Failure.NCCL_TIMEOUT) or Outcome(
            None, record.stopped, detail, tuple(log.tail)
        )
    # Slurm signals a job's steps first, so a trial may still record the end that Slurm gave it.
    if ending and (
        record.status > 128 or Failure.CANCELLED in log.signs or ending in log.signs or ending == Failure.LOST
    ):
        return _ended_by_slurm(ending, log, log.tail)
    if cause := sign_failure(
        log, Failure.NODE_FAILURE, Failure.PREEMPTED, Failure.TIME_LIMIT, Failure.NCCL_TIMEOUT, Failure.LOST
    ):
        return cause
    if container := container_failure(log):
        return container
    if record.status:
        return crash_failure(log, f"the script {causes.say_status(record.status)}")
    if not cut_short:
        return measured
    # A script's sruns are on record, so engine/trials/hidden.py can tell whether it was the measured one that failed.
    if sweep.workload.launcher == "script" and not measured.failure:
        return _with_its_sign(log, measured)
    return failed_step(log, measured)


def failed_step(log: Log, measured: Outcome) -> Outcome:
    crash = log.first_crash or log.crash
    detail = f"an srun failed{f' ({crash})' if crash else ''}, though the script went on and exited with 0"
    cure = "" if measured.failure or crash else ". If that does no harm, name the steps in `measure.steps`"
    lines = [line for line in log.signs.values() if line not in log.tail]
    return Outcome(None, Failure.EXIT_CODE, detail + cure, (*lines, *log.tail))


def submitted_itself(command: str, log: Log) -> Outcome:
    detail = (
        f"the script called {command}, and no job was submitted, because it would be outside the budget. "
        "Name the batch script that trains in `workload.file`, and perfsweep submits it"
    )
    return Outcome(None, Failure.EXIT_CODE, detail, tuple(log.tail))


def _with_its_sign(log: Log, measured: Outcome) -> Outcome:
    sign = sign_failure(log, *causes.RANKING)
    told = [f"The script ended well, but its log says: {sign.evidence[0]}"] if sign else []
    return replace(measured, warnings=(*measured.warnings, *told))


def unfinished(job: Job, marks: Marks, log: Log, ending: Failure | None, output: Log, lacking: str) -> Outcome:
    """For a trial whose end is not on record. `lacking` names what it should have left."""
    if ending != Failure.CANCELLED and (cause := own_fault(log)):
        return cause
    if log.first_crash and ending == Failure.TIME_LIMIT:
        return crash_failure(log, _THEN_HUNG)
    # A job that the kernel killed for memory takes with it trials that had not begun, and did nothing wrong.
    if ending and (log.tail or ending != Failure.HOST_OOM):
        return _ended_by_slurm(ending, log, log.tail or output.tail)
    if marks.deleted and job.slurm_id:
        detail = "its folder on the cluster was deleted. Keep `workdir` clear of purges and clean-ups during a run"
    elif marks.claimant:
        state = f"ended as {job.slurm_state}" if job.slurm_state else "is no longer known to Slurm"
        detail = f"the job {state}, and the trial left no whole {lacking}"
    elif job.nodes:
        detail = (
            "the job never wrote to its folder. Check that the compute nodes share `workdir`, and that it has space"
        )
    else:
        detail = f"the job left the queue without running{f' ({job.reason})' if job.reason else ''}"
    return Outcome(None, Failure.LOST, detail, tuple(output.tail or log.tail))


def _ended_by_slurm(ending: Failure, log: Log, tail: list[str]) -> Outcome:
    if ending == Failure.LOST:
        detail = "Slurm dropped the job though nobody cancelled it, as when its controller loses its state"
        return Outcome(None, ending, detail, tuple(tail))
    # A log keeps its line about the limit unless NCCL's failure made the run hang.
    if ending == Failure.TIME_LIMIT and (cause := sign_failure(log, ending, Failure.NCCL_TIMEOUT)):
        return cause
    return sign_failure(log, ending) or Outcome(None, ending, causes.say(ending), tuple(tail))


def _was_dropped(run: Run, job: Job, *, is_unexplained: bool) -> bool:
    """Whether the job was cancelled by Slurm itself, because the controller lost its state.

    The controller then gives out its ids again. Ending a job that it has forgotten, it also cancels, in root's name, a
    new job with the same id. If the forgotten job was another run's, the only sign is a cancel before any output.
    """
    if job.slurm_state != "CANCELLED":
        return False
    ids = [other.slurm_id for other in run.jobs if other.slurm_cluster == job.slurm_cluster]
    at_its_start = bool(job.nodes) and job.elapsed_s in range(_STARTING_SECONDS + 1) and is_unexplained
    return job.reason == BY_NOBODY or ids.count(job.slurm_id) > 1 or at_its_start
