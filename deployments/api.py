"""Gives a flow started from the command line a Prefect API: the user's own, or Prefect's temporary server."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from prefect import Flow, get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

from perfsweep import home, privacy
from perfsweep.credentials.blotting import blot_all, learn
from perfsweep.deployments.disk import room_in
from perfsweep.deployments.proxies import bypass_for_loopback
from perfsweep.errors import InputError
from perfsweep.tasks.secret_blocks import on_temporary_server

_START_SECONDS = 300
#: The temporary server has no UI and no automations, so nothing would read what these record.
UNUSED_SERVICES = {
    f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in ("TRIGGERS", "EVENT_PERSISTER", "TASK_RUN_RECORDER")
}


def check_server() -> str | None:
    """The address of the user's own server, if there is one."""
    bypass_for_loopback()
    if url := get_current_settings().api.url:
        try:
            with get_client(sync_client=True) as client:
                client.read_flow_runs(limit=1)
        except (httpx.HTTPError, RuntimeError) as error:
            raise InputError(
                f"The Prefect server at {url} cannot be used "
                f"({str(error).splitlines()[0] if str(error) else 'no answer'}). "
                "Start it or check its password, or unset PREFECT_API_URL to run without one."
            ) from error
    return url


def call(flow: "Flow[..., Any]", run_id: str, **parameters: Any) -> None:
    learn(parameters)
    named = flow.with_options(flow_run_name=run_id)
    # The server keeps this copy only to show it: with no deployment, nothing is ever run from it.
    named.serialize_parameters = lambda parameters: blot_all(flow.serialize_parameters(parameters))  # type: ignore[method-assign]
    with prefect_api():
        state = named(run_id=run_id, return_state=True, **parameters)
        # A run that ended badly has results, which say how. Only an exception is for the caller.
        if state.data is not None and isinstance(error := state.result(raise_on_failure=False), BaseException):
            raise error


@contextmanager
def prefect_api() -> Iterator[None]:
    if check_server():
        yield
        return
    with (
        _temporary_server() as (url, password),
        temporary_settings({PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: password}),
    ):
        try:
            yield
        finally:
            APILogWorker.drain_all(timeout=5)
            EventsWorker.drain_all(timeout=5)


@contextmanager
def _temporary_server() -> Iterator[tuple[str, str]]:
    """Started by Prefect, it would have no password, share the user's database, die of Ctrl-C and outlive a kill -9."""
    password = f"perfsweep:{secrets.token_hex(16)}"
    log = home.home() / "prefect-server.log"
    # Not tempfile's choice, which is the current folder when the others are full.
    scratch = Path(os.environ.get("TMPDIR") or "/tmp").absolute()
    with ExitStack() as running:
        with (
            room_in(home.home(), "PERFSWEEP_HOME"),
            room_in(scratch, "TMPDIR"),
            socket.create_server(("127.0.0.1", 0)) as listener,
            log.open("wb") as output,
        ):
            privacy.close_home()
            folder = running.enter_context(TemporaryDirectory(prefix="perfsweep-prefect-", dir=scratch))
            database = f"{folder}/prefect.db"
            settings = {
                "PREFECT_SERVER_API_AUTH_STRING": password,
                "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
                "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
                "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
                # A block's type is registered when one is saved.
                "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
                "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
            }
            server = subprocess.Popen(
                [sys.executable, "-Pm", "perfsweep.deployments.temporary_server", str(listener.fileno()), database],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[listener.fileno()],
                env=UNUSED_SERVICES | os.environ | settings,
                start_new_session=True,
            )
            running.enter_context(server)
            running.callback(server.kill)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            wait_for_server(url, server, log)
        running.callback(on_temporary_server.reset, on_temporary_server.set(True))
        yield url, password


def wait_for_server(url: str, server: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(timeout=1, trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            try:
                client.get(f"{url}/health").raise_for_status()
            except httpx.HTTPError:
                time.sleep(0.1)
            else:
                return
    last_line = "".join(log.read_text(errors="replace").strip().splitlines()[-1:])
    raise InputError(f"Prefect's server did not start ({last_line}). See {log}.")
