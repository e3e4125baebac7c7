"""Keeps the nights that fell due while nothing ran them. Prefect deletes them with a schedule that is replaced."""

from collections.abc import Iterable
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.states import Scheduled

from perfsweep.store.tables import now


def read(client: SyncPrefectClient, deployment_ids: Iterable[UUID]) -> list[FlowRun]:
    """All that are scheduled, because one may fall due while the project is being deployed."""
    if not (ids := [*deployment_ids]):
        return []
    wanted = {"deployment_id": {"any_": ids}, "state": {"type": {"any_": ["SCHEDULED"]}}}
    return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(wanted))


def put_back(client: SyncPrefectClient, scheduled: Iterable[FlowRun]) -> None:
    """Prefect's scheduler makes the later ones again by itself."""
    for run in scheduled:
        if not (run.deployment_id and run.expected_start_time and run.expected_start_time <= now()):
            continue
        try:
            client.read_flow_run(run.id)
        except ObjectNotFound:
            client.create_flow_run_from_deployment(
                run.deployment_id,
                parameters=run.parameters,
                state=Scheduled(scheduled_time=run.expected_start_time),
                tags=run.tags,
                idempotency_key=run.idempotency_key,
            )
