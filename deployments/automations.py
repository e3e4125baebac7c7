"""Brings back a run whose process has died. Prefect by itself would leave it Running for ever."""

from datetime import timedelta

from prefect.client.schemas.objects import StateType
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture

from perfsweep.tasks.attending import RESUMING

MOST_RESUMES = 3
SILENCE = timedelta(seconds=90)

# Heartbeats do not carry their deployment's name, but they do carry its tags.
_OURS = {"match_related": {"prefect.resource.id": "prefect.tag.perfsweep"}, "for_each": ["prefect.resource.id"]}

AUTOMATIONS = [
    AutomationCore(
        name="perfsweep: mark a silent run as crashed",
        description="Its Slurm jobs are left alone.",
        trigger=EventTrigger.model_validate(
            {
                "after": ["prefect.flow-run.Running", "prefect.flow-run.heartbeat"],
                "expect": ["prefect.flow-run.*"],
                "posture": Posture.Proactive,
                "within": SILENCE,
                **_OURS,
            }
        ),
        actions=[ChangeFlowRunState(state=StateType.CRASHED, message="No heartbeat: its worker has stopped.")],
    ),
    AutomationCore(
        name="perfsweep: resume a crashed run",
        description=f"Up to {MOST_RESUMES} times. It takes up its Slurm jobs, and submits nothing twice.",
        trigger=EventTrigger.model_validate(
            {
                "match": {"prefect.run-count": [str(count) for count in range(1, MOST_RESUMES + 1)]},
                # A run that crashes before it starts keeps its count, and would come round for ever.
                "after": ["prefect.flow-run.Running"],
                "expect": ["prefect.flow-run.Crashed"],
                "within": timedelta(days=14),
                **_OURS,
            }
        ),
        actions=[ChangeFlowRunState(state=StateType.SCHEDULED, name=RESUMING, message="After a crash.", force=True)],
    ),
]
