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
from typing import Any

import httpx
from filelock import FileLock
from prefect import Flow, get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

from perfsweep import home
from perfsweep.errors import InputError

_START_SECONDS = 300


def check_server() -> str | None:
    """The address of the user's own server, if there is one."""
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
    with prefect_api():
        state = flow.with_options(flow_run_name=run_id)(run_id=run_id, return_state=True, **parameters)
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
    """Started by Prefect, this server would have no password, die of Ctrl-C and outlive a kill -9."""
    password = f"perfsweep:{secrets.token_hex(16)}"
    prefect_home = get_current_settings().home
    prefect_home.mkdir(parents=True, exist_ok=True)
    home.home().mkdir(parents=True, exist_ok=True)
    log = home.home() / "prefect-server.log"
    with ExitStack() as running:
        # Two servers that start at once would both set up Prefect's database.
        with (
            FileLock(prefect_home / "perfsweep.lock"),
            socket.create_server(("127.0.0.1", 0)) as listener,
            log.open("wb") as output,
        ):
            server = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "perfsweep.deployments.temporary_server",
                    str(listener.fileno()),
                ],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[listener.fileno()],
                env=os.environ
                | {"PREFECT_SERVER_API_AUTH_STRING": password, "PREFECT_SERVER_ANALYTICS_ENABLED": "false"},
                start_new_session=True,
            )
            running.callback(_stop, server)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            wait_for_server(url, server, log)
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
    raise InputError(f"Prefect's server did not start ({last_line}). See {log}, or set PREFECT_API_URL to use another.")


def _stop(server: subprocess.Popen[bytes]) -> None:
    try:
        server.communicate(timeout=5)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
