"""The nodes that spoilt a run's trials, which a user needs for a ticket."""

from collections.abc import Iterator, Sequence

from perfsweep.judge.advice import Advice
from perfsweep.judge.model import BadNode
from perfsweep.outcomes import Failure
from perfsweep.slurm.queue import fold_nodes
from perfsweep.store.tables import Run


def bad_nodes(run: Run | None, cases: Sequence[Advice]) -> list[BadNode]:
    """Each once, with the first thing that it did."""
    found = {node: each.sentence for case in cases for each in case.spoilt for node in each.nodes}
    for job in run.jobs if run else ():
        for trial in (each for each in job.trials if each.failure == Failure.NODE_FAILURE):
            nodes = job.blamed_nodes or job.nodes
            among = f", on one of {len(nodes)} nodes" if len(nodes) > 1 else ""
            for node in nodes:
                found.setdefault(node, f"{trial.detail} (job {job.slurm_id}{among})")
    return [BadNode(node, why) for node, why in found.items()]


def about_bad_nodes(nodes: Sequence[BadNode]) -> Iterator[str]:
    for why in dict.fromkeys(each.why for each in nodes):
        yield f"Bad node {fold_nodes([each.node for each in nodes if each.why == why])}: {why}."
