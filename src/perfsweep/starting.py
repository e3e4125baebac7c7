"""What the command line and the Python API do before Prefect, which is slow to import, is needed."""

import os
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from perfsweep.engine.run_ids import name_run
from perfsweep.plan.load import NoClusterFile, cluster_from_file
from perfsweep.sweep.cluster import Cluster


def quieten_prefect() -> None:
    """Prefect reads these as it is imported. Its log still goes to its server."""
    os.environ["DO_NOT_TRACK"] = "1"
    os.environ["PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"] = "false"
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def fresh_id(name: str) -> str:
    return name_run(name, f"{time.strftime('%m%d')}-{secrets.token_hex(3)}")


def file_or_block(name: str, folders: Sequence[Path] = (Path(),)) -> Cluster:
    """Prefect is asked only when there is no file."""
    try:
        return cluster_from_file(name, folders)
    except NoClusterFile:
        from perfsweep.deployments.api import check_server
        from perfsweep.tasks.clusters import find_cluster

        check_server()
        return find_cluster(name, folders)
