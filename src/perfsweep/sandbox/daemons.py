"""The sandbox's background processes, recorded in files so that another process can stop them."""

import json
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from perfsweep.errors import ClusterError

_START_SECONDS = 90
_STOP_SECONDS = 5


class Daemon:
    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.folder = folder
        self.log = folder / "log" / f"{name}.log"
        self._command = folder / "run" / f"{name}.command"
        self._identity = folder / "run" / f"{name}.process"

    def define(self, argv: list[str], env: Mapping[str, str]) -> "Daemon":
        self._command.write_text(json.dumps({"args": argv, "env": dict(env)}))
        return self

    def start(self) -> None:
        # A session of its own keeps the terminal's Ctrl-C away: the daemons must stop in order.
        with self.log.open("ab") as log:
            child = psutil.Popen(
                **json.loads(self._command.read_text()),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._identity.write_text(json.dumps([child.pid, _age_of_system_at_start(child)]))

    def process(self) -> psutil.Process | None:
        """The living process. The start time tells it from a stranger that was given the same pid."""
        with suppress(FileNotFoundError, psutil.NoSuchProcess):
            pid, started = json.loads(self._identity.read_text())
            process = psutil.Process(pid)
            if abs(_age_of_system_at_start(process) - started) < 0.5 and _alive(process):
                return process
        return None

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            if not self.process() or time.monotonic() > deadline:
                tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-12:])
                raise ClusterError(f"The sandbox's {self.name} did not start. Its log ends:\n{tail}")
            time.sleep(0.05)

    def family(self) -> list[psutil.Process]:
        """The process and its descendants: sshd's sessions, for one, outlive the listener."""
        process = self.process()
        with suppress(psutil.NoSuchProcess):
            return [process, *process.children(recursive=True)] if process else []
        return []

    def stop(self) -> None:
        end(self.family())


def end(processes: Iterable[psutil.Process]) -> None:
    """Ask the processes to end, and kill those that do not."""
    living = list(processes)
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for process in living:
            with suppress(psutil.NoSuchProcess):
                stop(process)
        deadline = time.monotonic() + _STOP_SECONDS
        while (living := list(filter(_alive, living))) and time.monotonic() < deadline:
            time.sleep(0.02)


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _age_of_system_at_start(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()
