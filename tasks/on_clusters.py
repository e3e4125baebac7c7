"""A sweep on several clusters: a child flow run on each, side by side."""

import itertools
import time
from typing import Any

from prefect import Flow
from prefect.exceptions import Pause

from perfsweep.engine import parent
from perfsweep.engine.opening import DriveOptions
from perfsweep.errors import Interrupted, TakenBack
from perfsweep.judge.model import Results
from perfsweep.plan.several import Plans
from perfsweep.report import files
from perfsweep.store.database import open_store
from perfsweep.tasks.artifacts import show_results, show_unfinished
from perfsweep.tasks.children import ChildRun
from perfsweep.tasks.driving import holding
from perfsweep.tasks.root import RootFlowRun
from perfsweep.wording import speaker

_LOOKS_BETWEEN_COUNTS = 25


def run_on_clusters(
    root: RootFlowRun, flow: "Flow[..., Any]", plans: Plans, run_id: str, asked: DriveOptions
) -> Results:
    with holding(root, run_id, asked, lambda options: parent.lead(plans, run_id, options)) as (held, watch):
        run, children = held.store.find(run_id), dict[str, ChildRun]()
        shares, given = parent.to_drive(run), {"record": run.recorded, "retry_failed": asked.retry_failed}
        for each, part in zip(run.children, plans, strict=True):
            if each.id in shares:
                root.plans[each.id], own = Plans.of(part), {"run_id": each.id, "budget_gpu_hours": shares[each.id] or 0}
                before = speaker.set(f"{each.cluster_name}: ")
                children[each.id] = ChildRun(root, flow, each.id, f"{run.name} on {each.cluster_name}", **given, **own)
                speaker.reset(before)
        for look in itertools.count():
            if all(each.ended.is_set() for each in children.values()):
                break
            if not look % _LOOKS_BETWEEN_COUNTS:
                watch.progress.note(held.store.find(run_id))
            time.sleep(0.2)
        errors = {name: each.error for name, each in children.items() if each.error}
        if root.stop.is_set():
            raise Interrupted("The flow has ended.")
        if pauses := [each for each in errors.values() if isinstance(each, Pause)]:
            show_unfinished(held.store.find(run_id), root.site)
            raise pauses[0]
        parent.close(held, errors)
        watch.progress.note(held.store.find(run_id))
    with open_store() as store:
        results = files.write(store.find(run_id))
    show_results(results, root.site)
    taken_back = [each for each in errors.values() if isinstance(each, TakenBack)]
    if taken_back and len(taken_back) == len(children):
        raise taken_back[0]
    return results
