"""What a trial can be for, and how it can end."""

from dataclasses import dataclass
from enum import StrEnum


class Purpose(StrEnum):
    """Of a block whose trials are no part of the run's verdicts."""

    #: A short trial, which only sorts the variants of a search.
    SCREENING = "screening"
    #: It runs a suspect of the night again.
    CONFIRMING = "confirming"
    #: It was part of an extension that came to nothing. Only its cost counts.
    TAKEN_BACK = "taken back"


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    OK = "ok"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


class Failure(StrEnum):
    CUDA_OOM = "cuda_oom"
    HOST_OOM = "host_oom"
    NAN = "nan"
    NCCL_TIMEOUT = "nccl_timeout"
    NODE_FAILURE = "node_failure"
    PREEMPTED = "preempted"
    TIME_LIMIT = "time_limit"
    STALLED = "stalled"
    CANCELLED = "cancelled"
    EXIT_CODE = "exit_code"
    INCOMPLETE = "incomplete"
    NOT_APPLIED = "not_applied"
    LOST = "lost"


#: Faults of the cluster rather than of the workload: the only ones that are tried again.
INFRASTRUCTURE = frozenset({Failure.NCCL_TIMEOUT, Failure.NODE_FAILURE, Failure.PREEMPTED, Failure.LOST})
OUT_OF_MEMORY = frozenset({Failure.CUDA_OOM, Failure.HOST_OOM})
#: The `detail` of a trial that was skipped because its variant only fails.
DROPPED = "A variant that fails in its first two blocks is not run again."


@dataclass(frozen=True)
class Outcome:
    """A trial's number, or its failure with a sentence and the lines of the log that say why."""

    value: float | None = None
    failure: Failure | None = None
    detail: str = ""
    evidence: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class NoValue(Exception):
    """Why a trial's log or result file gives no number."""

    def __init__(self, failure: Failure, detail: str, *evidence: str) -> None:
        self.outcome = Outcome(failure=failure, detail=detail, evidence=evidence)
