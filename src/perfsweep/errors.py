"""The errors that a user is meant to read. Each says what failed and what to do, and sets the exit status."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from perfsweep.credentials.blotting import blot
from perfsweep.hints import Hint


class Exit(IntEnum):
    DONE = 0
    TRIAL_FAILED = 1
    BAD_INPUT = 2
    UNREACHABLE = 3
    NO_ANSWER = 4
    SLOWER = 5


class PerfsweepError(Exception):
    exit_status = Exit.BAD_INPUT

    def __init__(self, what: str, hint: Hint | None = None) -> None:
        super().__init__(what)
        #: The message without the hint, to be stored or told as part of another.
        self.what = blot(what)
        self.hint = hint

    def __str__(self) -> str:
        return blot(f"{self.what} {self.hint}" if self.hint else self.what)


class InputError(PerfsweepError):
    """A file, flag or setting is wrong."""


class PinError(InputError):
    """A checkout or `prepare` failed, or what they made cannot be run."""

    def __init__(self, what: str, hint: Hint | None = None, why: str = "") -> None:
        super().__init__(what, hint)
        #: The cause alone, in one line.
        self.why = blot(why.strip().rpartition("\n")[2].strip())


class StoreError(InputError):
    """The store, or the disk of this machine, cannot be used."""


class ClusterError(PerfsweepError):
    """The cluster cannot be used, and waiting will not help."""

    exit_status = Exit.UNREACHABLE


class Outage(ClusterError):
    """The login node or Slurm did not answer. Whatever was sent may or may not have happened."""


class LeaseError(PerfsweepError):
    """Another process drives this run."""

    exit_status = Exit.NO_ANSWER


class TakenBack(InputError):
    """An extension came to nothing, and its run is as it was."""

    def __init__(self, why: str, exit_status: Exit) -> None:
        super().__init__(why)
        self.exit_status = exit_status


class Interrupted(PerfsweepError):
    """Ctrl-C, before the run began or without waiting for its jobs to go."""

    exit_status = Exit.NO_ANSWER


@contextmanager
def explaining_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            raise
        raise StoreError(
            f"{error.filename or 'A file'} cannot be written on this machine: {error.strerror}. Free some space in "
            "PERFSWEEP_HOME and the temporary folder. `perfsweep clean` removes old runs."
        ) from error
