"""Keeps what someone has set on a deployment in the UI, which `prefect deploy` would replace with prefect.yaml's.

A Variable holds a digest of each setting as the file last gave it. A setting follows the UI until the file changes it.
"""

import hashlib
import json
import logging
from collections.abc import Iterable
from typing import Any, cast
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, DeploymentUpdate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.variables import Variable

log = logging.getLogger(__name__)

#: No parameter can have this name.
_SCHEDULE = "the schedule"
_NOW: dict[str, Any] = {"_sync": True}


def read_ours(client: SyncPrefectClient) -> dict[UUID, DeploymentResponse]:
    every = client.read_deployments()
    return {each.id: each for each in every if (each.entrypoint or "").startswith("perfsweep.flows.")}


def restore(client: SyncPrefectClient, before: dict[UUID, DeploymentResponse]) -> None:
    """After `prefect deploy`. `before` is from before it."""
    for deployment in read_ours(client).values():
        old = before.get(deployment.id, deployment)
        # One that was made from another project's file has not been deployed just now.
        if deployment.id in before and old.updated == deployment.updated:
            continue
        variable = f"perfsweep_deployment_{deployment.id.hex}"
        last = cast(dict[str, str], Variable.get(variable, {}, **_NOW))
        in_the_ui, in_the_file = _settings(old), _settings(deployment)
        differing = [name for name, value in in_the_file.items() if in_the_ui.get(name, value) != value]
        kept = [name for name in differing if last.get(name) == _digest(in_the_file[name])]
        replaced = [name for name in differing if name not in kept and last.get(name) != _digest(in_the_ui[name])]
        _put_back(client, deployment, old, kept)
        Variable.set(variable, {name: _digest(value) for name, value in in_the_file.items()}, overwrite=True, **_NOW)
        for name in kept:
            log.warning(
                "%s: %s is kept as it was set in the UI (%s), until prefect.yaml changes it",
                *(deployment.name, _say(name), _show(name, in_the_ui[name])),
            )
        for name in replaced:
            log.warning(
                "%s: %s now follows prefect.yaml (%s), and no longer the UI (%s)",
                *(deployment.name, _say(name), _show(name, in_the_file[name]), _show(name, in_the_ui[name])),
            )


def _settings(deployment: DeploymentResponse) -> dict[str, Any]:
    """The UI saves a parameter's default like any value."""
    fields = (deployment.parameter_openapi_schema or {}).get("properties", {})
    parameters = {name: deployment.parameters.get(name, field.get("default")) for name, field in fields.items()}
    schedules = [
        each.model_dump(mode="json", include={"schedule", "active", "parameters"}) for each in deployment.schedules
    ]
    for each in schedules:
        # An interval is anchored at the time of deploying, unless the file says otherwise.
        each["schedule"].pop("anchor_date", None)
    return parameters | {_SCHEDULE: sorted(schedules, key=_digest)}


def _put_back(
    client: SyncPrefectClient, new: DeploymentResponse, old: DeploymentResponse, names: Iterable[str]
) -> None:
    kept = {name: value for name, value in _settings(old).items() if name in names}
    if kept.pop(_SCHEDULE, None) is not None:
        for each in new.schedules:
            client.delete_deployment_schedule(new.id, each.id)
        fields = set(DeploymentScheduleCreate.model_fields)
        schedules = [each.model_dump(mode="json", include=fields) for each in old.schedules]
        client.request("POST", "/deployments/{id}/schedules", path_params={"id": new.id}, json=schedules)
    if kept:
        client.update_deployment(new.id, DeploymentUpdate(parameters=new.parameters | kept))
    if old.paused and not new.paused:
        client.update_deployment(new.id, DeploymentUpdate(paused=True))
        log.warning("%s: it stays paused, as it was set in the UI", new.name)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _say(name: str) -> str:
    return name if name == _SCHEDULE else f"`{name}`"


def _show(name: str, value: Any) -> str:
    if name != _SCHEDULE:
        return json.dumps(value, ensure_ascii=False)[:100]
    keys = "cron", "interval", "rrule", "timezone"
    said = [
        " ".join(str(each["schedule"][key]) for key in keys if each["schedule"].get(key))
        + ("" if each["active"] else ", off")
        for each in value
    ]
    return "; ".join(said) or "none"
