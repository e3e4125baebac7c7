"""The errors that a user is meant to read. Each says what failed and what to do, and sets the exit status."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    TRIAL_FAILED = 1
    BAD_INPUT = 2
    UNREACHABLE = 3
    NO_ANSWER = 4
    SLOWER = 5


class PerfsweepError(Exception):
    exit_status = Exit.BAD_INPUT


class InputError(PerfsweepError):
    """A file, flag or setting is wrong."""


class ClusterError(PerfsweepError):
    """The cluster cannot be used, and waiting will not help."""

    exit_status = Exit.UNREACHABLE


class Outage(ClusterError):
    """The login node or Slurm did not answer. Whatever was sent may or may not have happened."""


class LeaseError(PerfsweepError):
    """Another process drives this run."""

    exit_status = Exit.NO_ANSWER


class Interrupted(PerfsweepError):
    """Ctrl-C, before the run began or without waiting for its jobs to go."""

    exit_status = Exit.NO_ANSWER
