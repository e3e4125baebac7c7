"""The trials of a job that left before the first of them, because its nodes were not fit; see remote.node_checks."""

import logging
from collections.abc import Collection

from perfsweep.credentials.blotting import blot
from perfsweep.engine.trials.ended import EndedBlock
from perfsweep.judge import bad_nodes
from perfsweep.measure.logs.reader import as_text
from perfsweep.outcomes import Failure, Outcome, Status
from perfsweep.plan.plan import Plan
from perfsweep.remote.node_checks import CROWDED, UNHEALTHY, read_health
from perfsweep.slurm.queue import fold_nodes
from perfsweep.store.tables import Block, Job, Run

log = logging.getLogger(__name__)

#: Fewer may all be bad by chance: a broken node is idle, so it gets the next job.
_ENOUGH_NODES = 3


def take_note(ended: EndedBlock) -> None:
    """For a block that has just been concluded."""
    if (file := ended.job_folder / UNHEALTHY).exists():
        _blame(ended, blot(as_text(file.read_bytes())))
    elif (ended.job_folder / CROWDED).exists():
        log.info("Job %s met another job of perfsweep on its node, and left. It is sent again", ended.job.slurm_id)
        # Nothing went wrong, so it spends no retry.
        ended.block.reopened = True
        for trial in ended.block.trials:
            trial.take(Outcome(detail="Another job of perfsweep was on its node."))
            trial.facts = trial.facts | {CROWDED: True}


def was_crowded(job: Job) -> bool:
    return any(CROWDED in (trial.facts or {}) for trial in job.trials)


def why_no_node_passes(plan: Plan, run: Run, fresh: Collection[str]) -> str | None:
    """When a block has just spent its retries, and `health_check` has passed nowhere."""
    failed = [block for block in run.blocks if _failed_the_check(block)]
    if not any(block.token in fresh and block.retries >= plan.sweep.retries for block in failed):
        return None
    if any(trial.status in (Status.OK, Status.RUNNING) for trial in run.trials):
        return None
    nodes = {node for block in failed for node in block.job.blamed_nodes or block.job.nodes}
    if len(nodes) < min(_ENOUGH_NODES, run.partition.limits.total_nodes or _ENOUGH_NODES):
        return None
    return (
        f"No job has passed the cluster's `health_check`, which failed on {fold_nodes(nodes)}, so the rest were not "
        f"run. The check itself may be wrong. Last, {failed[-1].trials[0].detail}. "
        "Mend it in the cluster file, and try it with `perfsweep doctor`."
    )


def _failed_the_check(block: Block) -> bool:
    return any(bad_nodes.UNHEALTHY in (trial.facts or {}) for trial in block.trials)


def _blame(ended: EndedBlock, text: str) -> None:
    job = ended.job
    found = read_health(text, job.nodes, ended.plan.cluster.health_check_time)
    whys = {node: f"`health_check` {how}" for node, how in found.items() if node in job.nodes}
    job.blamed_nodes = [*whys]
    if whys:
        first = next(iter(whys.values()))
        detail = f"on {fold_nodes(node for node, why in whys.items() if why == first)}, {first}"
    else:
        detail = f"`health_check` could not be started: {'; '.join(text.strip().splitlines()[-3:]) or 'srun hung'}"
    for trial in ended.block.trials:
        trial.take(Outcome(None, Failure.NODE_FAILURE, detail))
        trial.facts = trial.facts | {bad_nodes.UNHEALTHY: whys}
