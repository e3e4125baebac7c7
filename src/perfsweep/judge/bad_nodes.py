"""The nodes that spoilt a run's trials, which a user needs for a ticket."""

from collections.abc import Iterator, Sequence

from perfsweep.judge.advice import Advice
from perfsweep.judge.model import BadNode
from perfsweep.outcomes import Failure
from perfsweep.slurm.queue import fold_nodes
from perfsweep.store.tables import Job, Run

#: Among the facts of a trial whose nodes failed `health_check`: why each did.
UNHEALTHY = "unhealthy"


def bad_nodes(run: Run | None, cases: Sequence[Advice]) -> list[BadNode]:
    """Each once, with the first thing that it did."""
    found = {node: each.sentence for case in cases for each in case.spoilt for node in each.nodes}
    for job in run.jobs if run else ():
        found |= {node: why for node, why in of_job(job).items() if node not in found}
    return [BadNode(node, why) for node, why in found.items()]


def of_job(job: Job) -> dict[str, str]:
    """Why each is bad, by its name."""
    if not (trial := next((each for each in job.trials if each.failure == Failure.NODE_FAILURE), None)):
        return {}
    if UNHEALTHY in trial.facts:
        return {node: f"{why} (job {job.slurm_id})" for node, why in trial.facts[UNHEALTHY].items()}
    nodes = job.blamed_nodes or job.nodes
    among = f", on one of {len(nodes)} nodes" if len(nodes) > 1 else ""
    return dict.fromkeys(nodes, f"{trial.detail} (job {job.slurm_id}{among})")


def about_bad_nodes(nodes: Sequence[BadNode]) -> Iterator[str]:
    for why in dict.fromkeys(each.why for each in nodes):
        yield f"Bad node {fold_nodes([each.node for each in nodes if each.why == why])}: {why}."
