"""Finds the `serve` of this PERFSWEEP_HOME, and starts a stored run there. It does without Prefect's slow import."""

import base64
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx
import psutil

from perfsweep import home
from perfsweep.plan.several import Plans

#: With these, a shell reaches a cluster that another may not.
_OF_THE_CONNECTION = ("SSH_AUTH_SOCK", "PERFSWEEP_SSH_PASSPHRASE", "KRB5CCNAME")


@dataclass(frozen=True)
class Serve:
    url: str
    password: str

    def start(self, name: str, parameters: object) -> bool:
        """False if the server does not take it. Should it have, unheard, the run's lease lets only one drive."""
        try:
            deployment = self._ask("GET", "deployments/name/sweep/ad-hoc")["id"]
            self._ask("POST", f"deployments/{deployment}/create_flow_run", {"name": name, "parameters": parameters})
        except httpx.HTTPError:
            return False
        return True

    def has_secret(self, name: str) -> bool:
        try:
            self._ask(
                "GET", f"block_types/slug/secret/block_documents/name/{name.lower().replace('_', '-').strip('-')}"
            )
        except httpx.HTTPError:
            return False
        return True

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Basic {base64.b64encode(self.password.encode()).decode()}"}
        reply = httpx.request(
            method,
            f"{self.url}/{path}",
            json=body,
            headers=headers if self.password else {},
            trust_env=False,
            timeout=30,
        )
        return reply.raise_for_status().json()


@contextmanager
def announced(port: int) -> Iterator[None]:
    """For `serve`, while it takes runs."""
    home.serving_file().write_text(json.dumps({"port": port, "pid": os.getpid(), "began": _began(os.getpid())}))
    try:
        yield
    finally:
        home.serving_file().unlink(missing_ok=True)


def serve_for(plans: Plans) -> Serve | None:
    """None unless one is running that would run this sweep just as this shell would."""
    # Over `local`, the jobs inherit this shell's environment.
    if any(plan.cluster.transport == "local" for plan in plans) or not (found := _running()):
        return None
    serve, theirs = found
    if os.environ.get("PREFECT_API_URL", serve.url).rstrip("/") != serve.url:
        return None
    if (theirs.get("PERFSWEEP_DATABASE_URL") or None) != home.database_url():
        return None
    secrets = plans.sweep.secrets
    if any(os.environ.get(name) and os.environ[name] != theirs.get(name) for name in (*secrets, *_OF_THE_CONNECTION)):
        return None
    return serve if all(theirs.get(name) or serve.has_secret(name) for name in secrets) else None


def _running() -> tuple[Serve, dict[str, str]] | None:
    """With its environment. The file may be left by one that was killed, or that runs on another machine."""
    with suppress(OSError, ValueError, KeyError, TypeError, psutil.Error):
        said = json.loads(home.serving_file().read_text())
        if abs(_began(said["pid"]) - said["began"]) < 2:
            theirs, file = psutil.Process(said["pid"]).environ(), home.home() / "password"
            password = theirs.get("PREFECT_SERVER_API_AUTH_STRING") or (file.read_text() if file.exists() else "")
            return Serve(f"http://127.0.0.1:{said['port']:d}/api", password.strip()), theirs
    return None


def _began(pid: int) -> float:
    return float(psutil.Process(pid).create_time())
