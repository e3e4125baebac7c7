"""Brings back a run whose process has died. Prefect by itself would leave it Running for ever."""

from datetime import datetime, timedelta

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import State, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.states import Crashed, Scheduled

from perfsweep.tasks.states import PAUSE_ENDED, RESUMING

MOST_RESUMES = 3
#: A restart of `serve` is usually nobody's fault, but a run may also be what brings the machine down.
MOST_STARTS = 10
SILENCE = timedelta(seconds=90)
#: A run that crashes before it starts keeps its count of starts, so its resumes are counted too.
_MOST_RESUMES_AN_HOUR = 6

# Heartbeats do not carry their deployment's name, but they do carry its tags.
_OURS = {"match_related": {"prefect.resource.id": "prefect.tag.perfsweep"}, "for_each": ["prefect.resource.id"]}
_STARTED = [f"prefect.flow-run.{name}" for name in ("Pending", "Submitting", "InfrastructurePending", "Running")]


def _automation(name: str, description: str, action: ChangeFlowRunState, **trigger: object) -> AutomationCore:
    when = EventTrigger.model_validate({"posture": Posture.Reactive, **_OURS, **trigger})
    return AutomationCore(name=f"perfsweep: {name}", description=description, trigger=when, actions=[action])


def _resume(message: str) -> ChangeFlowRunState:
    return ChangeFlowRunState(state=StateType.SCHEDULED, name=RESUMING, message=message, force=True)


AUTOMATIONS = [
    _automation(
        "mark a silent run as crashed",
        "Its Slurm jobs are left alone.",
        ChangeFlowRunState(state=StateType.CRASHED, message="No heartbeat: its worker has stopped."),
        after=[*_STARTED, "prefect.flow-run.heartbeat"],
        expect=["prefect.flow-run.*"],
        posture=Posture.Proactive,
        within=SILENCE,
    ),
    _automation(
        "resume a crashed run",
        f"Up to {MOST_RESUMES} times. It takes up its Slurm jobs, and submits nothing twice.",
        _resume("After a crash."),
        match={"prefect.run-count": [str(count) for count in range(MOST_RESUMES + 1)]},
        expect=["prefect.flow-run.Crashed"],
    ),
    _automation(
        "give up a run that cannot start",
        f"After {_MOST_RESUMES_AN_HOUR} resumes in an hour.",
        ChangeFlowRunState(
            state=StateType.FAILED,
            message="It keeps crashing as it starts. Its log and the worker's say why. Then press Retry.",
            force=True,
        ),
        match={"prefect.state-message": "After a crash."},
        expect=[f"prefect.flow-run.{RESUMING}"],
        threshold=_MOST_RESUMES_AN_HOUR,
        within=timedelta(hours=1),
    ),
    _automation(
        "resume a run when its pause ends",
        "The UI's Pause says that it will, but Prefect fails the run.",
        _resume("Its pause has ended."),
        match={"prefect.state-message": PAUSE_ENDED},
        expect=["prefect.flow-run.Failed"],
    ),
]


def apply(client: SyncPrefectClient, *, afresh: bool) -> None:
    """An update makes an automation forget the runs that it is watching, so only `afresh` touches one that is right."""
    for ours in AUTOMATIONS:
        if not (known := client.read_automations_by_name(ours.name)):
            client.create_automation(ours)
        elif afresh or (known[0].trigger, known[0].actions) != (ours.trigger, ours.actions):
            client.update_automation(known[0].id, ours.model_copy(update={"enabled": known[0].enabled}))


def resume_orphans(client: SyncPrefectClient, server_started: datetime) -> None:
    """Reschedules the runs that stopped with the server, also those marked Crashed since it restarted."""
    wanted = {"tags": {"all_": ["perfsweep"]}, "state": {"type": {"any_": ["PENDING", "RUNNING", "CRASHED"]}}}
    for run in client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(wanted), sort=FlowRunSort.START_TIME_DESC
    ):
        if run.state and (not run.state.is_crashed() or run.state.timestamp > server_started):
            state: State[None] = Scheduled(name=RESUMING, message="After a restart.")
            if run.run_count >= MOST_STARTS:
                state = Crashed(message=f"It has been started {run.run_count} times. To go on, press Retry.")
            client.set_flow_run_state(run.id, state, force=True)
