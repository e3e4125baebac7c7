"""Tells the failures that a log shows from those that only followed from an earlier one."""

from perfsweep.measure.logs import causes
from perfsweep.measure.logs.crashes import STEPS_AFTER, count_measurements
from perfsweep.outcomes import Failure

#: A failure that only follows from another, if that came first: a broken GPU gives out no memory, and the peers of a
#: task that has exited time out.
_FOLLOWS = {Failure.CUDA_OOM: Failure.NODE_FAILURE, Failure.NCCL_TIMEOUT: Failure.EXIT_CODE}


def without_echoes(
    signs: dict[Failure, str], first_crash: str | None, end: str, pattern: str | None
) -> dict[Failure, str]:
    """`signs` are in the log's order. `end` is the log's last part, and `pattern` the user's."""
    if _killed_to_clean_up(signs, first_crash):
        signs = {each: line for each, line in signs.items() if each != Failure.HOST_OOM}
    if first_crash and (echoes := [each for each, line in signs.items() if causes.may_follow_a_crash(each, line)]):
        return {each: line for each, line in signs.items() if each not in echoes} | {Failure.EXIT_CODE: first_crash}
    order = list(signs)
    own = {each: line for at, (each, line) in enumerate(signs.items()) if _FOLLOWS.get(each) not in order[:at]}
    if _hung_until_the_limit(own, end, pattern):
        del own[Failure.TIME_LIMIT]
    return own


def _killed_to_clean_up(signs: dict[Failure, str], first_crash: str | None) -> bool:
    """Slurm and launchers send SIGKILL too, when something else has failed."""
    if not causes.is_only_a_kill(signs.get(Failure.HOST_OOM, "")):
        return False
    # PyTorch raises a second error about the worker that it lost.
    has_crashed = first_crash is not None and "DataLoader worker" not in first_crash
    return has_crashed or next(iter(signs)) != Failure.HOST_OOM


def _hung_until_the_limit(signs: dict[Failure, str], end: str, pattern: str | None) -> bool:
    """Whether NCCL failed, and the run did nothing more before its time was up."""
    order = [each for each in signs if each in (Failure.NCCL_TIMEOUT, Failure.TIME_LIMIT)]
    if order != [Failure.NCCL_TIMEOUT, Failure.TIME_LIMIT]:
        return False
    return count_measurements(end.rpartition(signs[Failure.NCCL_TIMEOUT])[2], pattern) <= STEPS_AFTER
