"""A user's project under `perfsweep serve`."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

import httpx
import psutil
from lab import PERFSWEEP, until
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, LogFilter
from prefect.events.worker import EventsWorker
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

from perfsweep.tasks.children import sweeps_of

ZONE = ZoneInfo("America/Los_Angeles")


def children_of(flow_run_id):
    return [*sweeps_of(flow_run_id)]


class Served:
    def __init__(self, folder, proxy=None, env=None):
        self.project, self.home, self.proxy = folder / "project", folder / "home", proxy
        self.database = self.home / "prefect/prefect.db"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"http://127.0.0.1:{free.getsockname()[1]}"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        self.env |= {"PERFSWEEP_HOME": str(self.home)} | (env or {})
        subprocess.run([PERFSWEEP, "init", self.project], check=True)
        (self.project / "clusters/example.yaml").unlink()
        # The starter's own hour could come in the middle of the tests.
        self.cron = f"0 {(datetime.now(ZONE).hour + 12) % 24} * * *"
        (file := self.project / "prefect.yaml").write_text(file.read_text().replace("0 1 * * *", self.cron))
        self._at_first = self.env | (proxy.env if proxy else {})
        self.begin()

    def begin(self):
        command = [PERFSWEEP, "serve", "--port", self.address.rpartition(":")[2]]
        self.process = psutil.Popen(
            command, cwd=self.project, env=self._at_first, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def wait(self):
        self.said = "".join(takewhile(lambda line: self.address not in line, self.process.stdout))
        assert self.process.poll() is None, self.said
        self.password = (self.home / "password").read_text().strip()
        self.env |= {"PREFECT_API_URL": f"{self.address}/api", "PREFECT_API_AUTH_STRING": self.password}
        self.env["PREFECT_HOME"] = os.environ["PREFECT_HOME"]

    def child(self, word):
        return next(each for each in self.process.children() if any(part.endswith(word) for part in each.cmdline()))

    def start(self, deployment="sweep/ad-hoc", state=None, **parameters):
        with get_client(sync_client=True) as client:
            chosen = client.read_deployment_by_name(deployment).id
            return client.create_flow_run_from_deployment(chosen, parameters=parameters, state=state).id

    def set(self, flow_run, state, force=False):
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(flow_run, state, force=force)

    def history(self, flow_run):
        with get_client(sync_client=True) as client:
            return sorted(client.read_flow_run_states(flow_run), key=lambda state: state.timestamp)

    def reach(self, flow_run, name):
        def reached():
            with suppress(httpx.HTTPError):
                return (state := self.history(flow_run)[-1]).name == name and state

        return until(reached, 300, pause=1)

    def events(self, name, resource):
        wanted = {"event": {"name": [name]}, "resource": {"id": [resource]}}
        with get_client(sync_client=True) as client:
            return client.request("POST", "/events/filter", json={"filter": wanted}).json()["events"]

    def artifacts(self, flow_run):
        with get_client(sync_client=True) as client:
            return client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [flow_run]}))

    def log(self, flow_run):
        with get_client(sync_client=True) as client:
            return "\n".join(each.message for each in client.read_logs(LogFilter(flow_run_id={"any_": [flow_run]})))

    def sign_in(self, page):
        page.goto(self.address)
        page.locator("input[type=password]").fill(self.password)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Deployments").first.wait_for()

    @contextmanager
    def in_use(self):
        try:
            self.wait()
            # A process sends all its events to the server that got its first, until it is drained.
            EventsWorker.drain_all(timeout=5)
            with temporary_settings({PREFECT_API_URL: f"{self.address}/api", PREFECT_API_AUTH_STRING: self.password}):
                yield self
                EventsWorker.drain_all(timeout=5)
        finally:
            family = self.process.children(recursive=True)
            self.process.send_signal(signal.SIGINT)
            self.process.communicate(timeout=60)
        assert (self.process.returncode, psutil.wait_procs(family, 10)[1]) == (0, [])
