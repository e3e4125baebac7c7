"""A Prefect server and a worker on this machine."""

import ctypes
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from prefect import get_client
from prefect.settings import PREFECT_SERVER_DATABASE_CONNECTION_URL

from perfsweep import home, privacy
from perfsweep.deployments.api import wait_for_server
from perfsweep.deployments.automations import resume_orphans
from perfsweep.deployments.install import POOL, PREFECT, install, save_cluster
from perfsweep.deployments.proxies import bypass_for_loopback
from perfsweep.errors import InputError
from perfsweep.plan.load import load_cluster
from perfsweep.store.tables import now

log = logging.getLogger(__name__)

_PR_SET_PDEATHSIG = 1
_LOG_BYTES = 10_000_000
_SERVER = [sys.executable, "-Pm", "perfsweep.deployments.server"]


class Service:
    def __init__(self, name: str, command: Sequence[str], folder: Path) -> None:
        self.name, self._command, self._folder = name, command, folder
        self.log = home.home() / f"{name}.log"
        self._start()

    def revive(self) -> None:
        if self.process.poll() is None:
            return
        if time.monotonic() - self._started < 20:
            raise InputError(f"Prefect's {self.name} ended as soon as it had started. See {self.log}.")
        log.warning("Prefect's %s has ended. Starting it again; its log is %s", self.name, self.log)
        self._start()

    def rotate_log(self) -> None:
        """By copying, because the process and its flow runs keep the file open."""
        with suppress(OSError), self.log.open("r+b") as file:
            if file.seek(0, os.SEEK_END) > _LOG_BYTES:
                file.seek(-_LOG_BYTES, os.SEEK_END)
                latest = file.read()
                file.truncate(0)
                (older := self.log.with_suffix(".log.1")).touch(0o600)
                older.write_bytes(latest)

    def stop(self) -> None:
        """With the flows that it started. Their Slurm jobs go on, and the runs are resumed at the next start."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, number)
                self.process.wait(10)

    def _start(self) -> None:
        self._started, prctl = time.monotonic(), ctypes.CDLL(None).prctl

        def follow_parent() -> None:
            prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
            # A worker that inherits an ignored SIGINT, as from `&` in a script, also ignores SIGTERM.
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        with self.log.open("ab") as output:
            privacy.close_home()
            self.process = subprocess.Popen(
                self._command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=follow_parent,
            )


@contextmanager
def serving(project: Path, port: int, site: str, sandbox_file: Path | None) -> Iterator[list[Service]]:
    """The environment must already hold the server's settings."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Give another --port."
        ) from error
    bypass_for_loopback()
    # A database of the user's choosing may hold other flows' runs, which are not ours to delete.
    if PREFECT_SERVER_DATABASE_CONNECTION_URL.value().endswith(f"///{home.prefect_folder()}/prefect.db"):
        os.environ.setdefault("PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED", "events,flow_runs")
    started = now()
    with ExitStack() as stack:
        server = Service("server", [*_SERVER, str(port)], project)
        stack.callback(server.stop)
        wait_for_server(f"http://127.0.0.1:{port}/api", server.process, server.log)
        form = {"sweep": "demo", "cluster": "sandbox"} if sandbox_file else None
        install(project, afresh=True, site=site, form=form)
        with get_client(sync_client=True) as client:
            resume_orphans(client, started)
        if sandbox_file:
            save_cluster("sandbox", load_cluster(sandbox_file))
        worker = Service(
            "worker", [*PREFECT, "worker", "start", f"--pool={POOL}", f"--name={socket.gethostname()}"], project
        )
        stack.callback(worker.stop)
        yield [server, worker]
