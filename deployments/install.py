"""Sets a Prefect server up for a project: work pool, block type, clusters, automations and deployments."""

import hashlib
import logging
import os
import subprocess
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import DeploymentUpdate, WorkPoolCreate
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectAlreadyExists
from prefect.settings import get_current_settings
from prefect.variables import Variable
from prefect.workers.process import ProcessWorker

from perfsweep.deployments import automations, edits, overdue
from perfsweep.errors import InputError
from perfsweep.plan.load import load_cluster
from perfsweep.site import forms
from perfsweep.sweep.cluster import Cluster
from perfsweep.tasks import channels
from perfsweep.tasks.clusters import SlurmCluster, block_name, differences, load_block
from perfsweep.tasks.site import save_site

log = logging.getLogger(__name__)

POOL = "perfsweep"
PREFECT = [sys.executable, "-P", "-m", "prefect", "--no-prompt"]

_NOW: dict[str, Any] = {"_sync": True}


def install(project: Path, *, afresh: bool = False, site: str = "", form: Mapping[str, str] | None = None) -> None:
    """Safe to repeat. `afresh` is for a server on which nothing is running.

    `site` is the results site's address, and `form` what to fill in for `ad-hoc`.
    """
    if not (project / "prefect.yaml").is_file():
        raise InputError(f"{project} has no prefect.yaml. Go to your project's folder, or make one: perfsweep init")
    clusters = {file.stem: load_cluster(file) for file in sorted(project.glob("clusters/*.y*ml"))}
    with get_client(sync_client=True) as client:
        with suppress(ObjectAlreadyExists):
            template = ProcessWorker.get_default_base_job_template()
            client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=template))
        automations.apply(client, afresh=afresh)
    if site:
        save_site(site)
    SlurmCluster.register_type_and_schema(**_NOW)
    for name, cluster in clusters.items():
        _offer_cluster(block_name(name), cluster)
    with get_client(sync_client=True) as client:
        before = edits.read_ours(client)
        due = overdue.read(client, before)
        try:
            _deploy(project)
            for each in edits.read_ours(client).values():
                if form and each.name == "ad-hoc":
                    client.update_deployment(each.id, DeploymentUpdate(parameters={**form}))
        finally:
            edits.restore(client, before)
            overdue.put_back(client, due)
        ours = edits.read_ours(client).values()
    forms.save(get_current_settings().ui_url or "", {each.name: str(each.id) for each in ours})
    _check_channels(ours)


def _check_channels(deployments: Collection[DeploymentResponse]) -> None:
    for each in deployments:
        try:
            if notify := each.parameters.get("notify", "").strip():
                channels.load(notify)
        except InputError as error:
            log.warning("%s will not run. %s", each.name, error)


def _deploy(project: Path) -> None:
    environment = os.environ | get_current_settings().to_environment_variables(exclude_unset=True) | {"COLUMNS": "200"}
    done = subprocess.run(
        [*PREFECT, "deploy", "--all"], cwd=project, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        said = "\n".join(f"{done.stdout}{done.stderr}".strip().splitlines()[-8:])
        raise InputError(f"Prefect could not apply {project / 'prefect.yaml'}. Mend what it names:\n{said}")


def save_cluster(name: str, cluster: Cluster) -> None:
    SlurmCluster.of(cluster).save(name, overwrite=True, **_NOW)
    Variable.set(_variable(name), _digest(cluster), overwrite=True, **_NOW)


def _offer_cluster(name: str, cluster: Cluster) -> None:
    """A block follows its file until someone edits it in the UI."""
    with suppress(InputError):
        block = load_block(name)
        stored = block.cluster(name) if block else cluster
        if not differences(stored, cluster) or _digest(stored) == Variable.get(_variable(name), **_NOW):
            save_cluster(name, cluster)
            return
    log.warning("The block of cluster %s has been edited, and is kept. To go by its file again, delete it", name)


def _variable(name: str) -> str:
    return f"perfsweep_cluster_{name.replace('-', '_')}"


def _digest(cluster: Cluster) -> str:
    return hashlib.sha256(repr(sorted((key, str(value)) for key, value in cluster)).encode()).hexdigest()[:16]
