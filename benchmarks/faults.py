"""The faults that chaos.py throws at a sweep. Each is a signal, a proxy or a wrapper on PATH: nothing is patched."""

import os
import random
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from postgres import Server
from proxy import Proxy
from scenarios import FIRES, Scenario
from timing import PERFSWEEP

from perfsweep import home
from perfsweep.sandbox.cluster import Sandbox

_SBATCH = """
fail() { echo "sbatch: error: $1" >&2; exit 1; }
lost='Batch job submission failed: Socket timed out on send/recv operation'
fires lost-reply && { real "$@" >/dev/null; fail "$lost"; }
fires late-twin && { (sleep 2; real "$@") &>/dev/null & fail "$lost"; }
fires submit-limit && fail QOSMaxSubmitJobPerUserLimit
fires kill-in-sbatch && { real "$@" >/dev/null; kill -9 "$(cat "$CHAOS/pid")"; exit 1; }
[ -e "$CHAOS/slow" ] && mv "$CHAOS/slow" "$CHAOS/slowing" && { sleep 9; real "$@"; rm "$CHAOS/slowing"; exit; }
fires frozen-controller && {
  controller=$(cat "$PERFSWEEP_SANDBOX/run/slurmctld.pid")
  kill -STOP "$controller"; real "$@"; status=$?; kill -CONT "$controller"; exit $status
}"""
_WRAPPERS = {
    "sbatch": _SBATCH,
    "squeue": """
fires failed-poll && exit 1
fires purged-jobs && { real "$@" | grep -vE 'COMPLETED|CANCELLED|NODE_FAIL|PREEMPTED'; exit 0; }""",
    "mkdir": "[[ $2 == .c* ]] && fires full-disk && { echo 'mkdir: No space left on device' >&2; exit 1; }",
    "tar": "fires late-log && { real --exclude='*/log' --exclude='*/log-*' \"$@\"; exit; }",
}
_ARMED = (
    "lost-reply", "late-twin", "submit-limit", "kill-in-sbatch", "frozen-controller", "failed-poll", "purged-jobs",
    "full-disk", "late-log", "nccl-timeout", "leftover-process", "deleted-folder", "stuck-nvidia-smi",
)  # fmt: skip
#: The commonest faults of real clusters are thrown more often.
_COMMON = (*["cut-connection"] * 6, *["lost-reply", "late-twin", "submit-limit", "failed-poll", "purged-jobs"] * 2)
_NVIDIA_SMI = "fires stuck-nvidia-smi && { trap '' TERM; exec sleep 30; }; exit 1"
_RESUMED = (0, 3, 4, 128 + signal.SIGTERM, -signal.SIGKILL, -signal.SIGTERM)
#: What Ctrl-C gives to a command that is still starting, and has not taken up the run.
_INTERRUPTED = (128 + signal.SIGINT, -signal.SIGINT)
_DISK_FULL = b"Free some space"
_NO_ALLOCATION = b"Give another allocation"


def _within(seconds: float, condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(found)


class Faults:
    """Drives one run, and makes trouble for it."""

    def __init__(
        self, sandbox: Sandbox, proxy: Proxy, postgres: Server | None, scenario: Scenario, folder: Path
    ) -> None:
        self.sandbox, self.proxy, self.postgres, self.scenario, self.folder = sandbox, proxy, postgres, scenario, folder
        #: Promises that were seen to break while a fault was being made.
        self.broken: list[str] = []
        self.bystander = self._hold_a_job()
        self._chance, self._log, self._log_at = random.Random(), folder / "log", 0
        self._done: Counter[str] = Counter()
        self._cuts_before = proxy.cuts
        self._interrupted: subprocess.Popen[bytes] | None = None
        for name in ("bin", "armed", "fired"):
            (folder / name).mkdir()
        for name in ("log", "ledger"):
            (folder / name).touch()
        programs = {"nvidia-smi": _NVIDIA_SMI}
        for program, body in _WRAPPERS.items():
            real = f'real() {{ PATH=${{PATH//"$CHAOS/bin:"/}} {program} "$@"; }}'
            programs[program] = f'{real}\n[ -z "$SLURM_JOB_ID" ] || {{ real "$@"; exit; }}\n{body}\nreal "$@"'
        for program, body in programs.items():
            (folder / "bin" / program).write_text(f"#!/bin/bash\n{FIRES}\n{body}\n")
            (folder / "bin" / program).chmod(0o755)
        self._direct: dict[str, Callable[[], object]] = {
            "kill-9": lambda: self._signal(signal.SIGKILL),
            "shutdown": lambda: self._signal(signal.SIGTERM),
            "ctrl-c": lambda: self._signal(signal.SIGINT),
            "cancel": lambda: self._perfsweep("cancel", folder.name).wait() == 0,
            "second-driver": self._drive_twice,
            "login-node-away": lambda: self._away(lambda: proxy.refuse(True), lambda: proxy.refuse(False)),
            "slurmctld-away": lambda: self._away(sandbox.daemon("slurmctld").stop, sandbox.daemon("slurmctld").start),
            "slurmdbd-away": lambda: self._away(sandbox.daemon("slurmdbd").stop, sandbox.daemon("slurmdbd").start),
            "node-failure": lambda: self._hit(self._fail_node),
            "requeue": lambda: self._hit(self._requeue),
            "preemption": lambda: self._hit(self._preempt),
            "lost-state": self._lose_state,
            "cancel-in-slow-sbatch": self._cancel_in_slow_sbatch,
            "store-away": self._take_the_store_away,
            "own-disk-full": self._fill_own_disk,
        }
        self.kinds = [each for each in (*self._direct, *_ARMED, *_COMMON) if each not in scenario.without]
        self.driver = self._start(scenario.next_command(folder))

    def throw(self, kind: str, seed: float) -> None:
        self._chance.seed(seed)
        with self._log.open("a") as log:
            print(time.strftime("%T"), "FAULT", kind, file=log)
        if kind == "cut-connection":
            self.proxy.cut(self._chance.choice(["up", "down"]), self._chance.randrange(1, 6_000))
        elif kind in _ARMED:
            (self.folder / "armed" / f"{kind}.{seed}").touch()
        else:
            # Slurm may refuse, as when the job has just ended. Then there was no fault.
            with suppress(subprocess.CalledProcessError):
                self._done[kind] += bool(self._direct[kind]())

    def count(self) -> Counter[str]:
        """Only faults that took effect."""
        fired = Counter(file.name.partition(".")[0] for file in (self.folder / "fired").iterdir())
        return self._done + fired + Counter({"cut-connection": self.proxy.cuts - self._cuts_before})

    def hold(self, holding: bool) -> None:
        """While it holds, no trial that begins can end. So a sweep cannot outrun the faults that are due."""
        (self.folder / "hold").touch() if holding else (self.folder / "hold").unlink(missing_ok=True)

    def resume_drained_nodes(self) -> None:
        """After losing its state, Slurm drains a node that is given a job's id twice. An administrator resumes it."""
        with suppress(subprocess.CalledProcessError):
            for node in {*self.sandbox.slurm("sinfo", "--noheader", "--Node", "--states=drain", "--format=%N").split()}:
                self.sandbox.slurm("scontrol", "update", f"nodename={node}", "state=resume")

    def ledger(self) -> list[str]:
        return (self.folder / "ledger").read_text().splitlines()

    def is_over(self) -> bool:
        """A run that was killed, cancelled or cut off is resumed, as its user would."""
        if (status := self.driver.poll()) is None:
            return False
        if was_full := _DISK_FULL in self._said():
            self._free_own_disk()
        was_refused = status == 2 and (was_full or _NO_ALLOCATION in self._said())
        was_interrupted = status in _INTERRUPTED and self.driver is self._interrupted
        if not (status in _RESUMED or was_refused or was_interrupted):
            self.broken.append(f"a command ended with status {status}")
        elif command := self.scenario.next_command(self.folder):
            self.driver = self._start(command)
            return False
        return True

    def _said(self) -> bytes:
        """Since the driver's start."""
        return self._log.read_bytes()[self._log_at :]

    def _start(self, command: list[str]) -> subprocess.Popen[bytes]:
        """Returns once the driver has the run, so that most faults meet a run and not Python's start."""
        if self.scenario.borrows:
            command = [*command, "--jobid", self._allocate()]
        self._log_at, driver = self._log.stat().st_size, self._perfsweep(*command)
        (self.folder / "pid").write_text(str(driver.pid))
        # A resumed run's jobs are counted before it has the run. Only a new run never says that it resumes.
        is_new = not self.ledger() or command[0] == "profile"
        words = [b"Resuming", b"Blocks: " if is_new else b"Comparing"]
        _within(60, lambda: driver.poll() is not None or any(word in self._said() for word in words))
        return driver

    def _perfsweep(self, *arguments: str) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            return subprocess.Popen([PERFSWEEP, *arguments], stdout=log, stderr=log, start_new_session=True)

    def _hold_a_job(self) -> str:
        """Someone else's, with the sweep's name."""
        return self.sandbox.slurm("sbatch", "--parsable", "--hold", "--job-name=chaos", "--wrap=true").strip()

    def _allocate(self) -> str:
        """The user's own allocation. When a fault has ended it, they make another."""

        def running() -> list[str]:
            return self.sandbox.slurm("squeue", "--noheader", "--states=R", "--name=mine", "--format=%i").split()

        if not running():
            self.give_back()
            whole_node = "--job-name=mine", "--exclusive", "--mem=0", "--gres=gpu:8", "--output=/dev/null"
            self.sandbox.slurm("sbatch", *whole_node, "--wrap=sleep 3600")
            while not _within(10, running):
                self.resume_drained_nodes()
        return "".join(running()[:1]) or self._allocate()

    def give_back(self) -> None:
        self.sandbox.slurm("scancel", "--name=mine")

    def _signal(self, number: signal.Signals) -> bool:
        if self.driver.poll() is not None:
            return False
        if number == signal.SIGINT:
            self._interrupted = self.driver
        os.killpg(self.driver.pid, number)
        return self.driver.wait() != 0

    def _away(self, leave: Callable[[], object], come_back: Callable[[], object]) -> bool:
        leave()
        time.sleep(self._chance.uniform(0.5, 3))
        come_back()
        return True

    def _hit(self, fault: Callable[[str, str], None]) -> bool:
        running = self.sandbox.slurm("squeue", "--noheader", "--states=R", "--partition=gpu", "--format=%i %N")
        if running:
            fault(*self._chance.choice(running.splitlines()).split())
        return bool(running)

    def _fail_node(self, job_id: str, node: str) -> None:
        self.sandbox.slurm("scontrol", "update", f"nodename={node}", "state=down", "reason=chaos")
        self.sandbox.slurm("scontrol", "update", f"nodename={node}", "state=resume")

    def _requeue(self, job_id: str, node: str) -> None:
        self.sandbox.slurm("scontrol", "update", f"jobid={job_id}", "requeue=1")
        self.sandbox.slurm("scontrol", "requeue", job_id)

    def _preempt(self, job_id: str, node: str) -> None:
        urgent = ["--partition=urgent", f"--nodelist={node}", "--exclusive", "--output=/dev/null"]
        self.sandbox.slurm("sbatch", *urgent, "--wrap=true")

    def _drive_twice(self) -> bool:
        """A second process must leave the run to the first, or take it over if that has died."""
        second = self._perfsweep(*self.scenario.resume(self.folder))
        _within(60, lambda: second.poll() is not None or self.driver.poll() is not None)
        if second.poll() is None:
            self.driver.kill()
            self.driver = second
            (self.folder / "pid").write_text(str(second.pid))
        return second.poll() == 4

    def _lose_state(self) -> bool:
        if self.bystander not in self.sandbox.slurm("squeue", "--noheader", "--format=%i").split():
            self.broken.append("someone else's job left the queue")
        self.sandbox.daemon("slurmctld").stop()
        for file in self.sandbox.folder.glob("state/job_state*"):
            file.unlink()
        self.sandbox.daemon("slurmctld").start()
        self.bystander = self._hold_a_job()
        return True

    def _cancel_in_slow_sbatch(self) -> bool:
        """The driver is killed while sbatch hangs. The job arrives after the cancel, and must run nothing."""
        (self.folder / "slow").touch()
        self.hold(False)
        _within(5, (slowing := self.folder / "slowing").exists)
        (self.folder / "slow").unlink(missing_ok=True)
        if (
            not (slowing.exists() and self._signal(signal.SIGKILL))
            or self._perfsweep("cancel", self.folder.name).wait()
        ):
            return False
        before = self.ledger()
        _within(20, lambda: not slowing.exists())
        time.sleep(2)
        self.broken += [f"after the cancel: {line}" for line in self.ledger()[len(before) :]]
        return True

    def _take_the_store_away(self) -> bool:
        if postgres := self.postgres:
            return self._away(lambda: postgres.pg_ctl("stop", "--mode=fast"), lambda: postgres.pg_ctl("start"))
        with closing(sqlite3.connect(home.home() / "perfsweep.db", timeout=60)) as other:
            return self._away(lambda: other.execute("BEGIN EXCLUSIVE"), other.rollback)

    def _fill_own_disk(self) -> bool:
        """The next write of one of the run's files fails. It is counted then."""
        for name in ("resolved.yaml", "results.json"):
            for folder in home.home().glob(f"runs/{self.folder.name}*"):
                (folder / name).unlink(missing_ok=True)
                with suppress(FileExistsError):
                    (folder / name).symlink_to("/dev/full")
        return False

    def _free_own_disk(self) -> None:
        self._done["own-disk-full"] += 1
        for file in home.home().glob(f"runs/{self.folder.name}*/*"):
            if file.is_symlink():
                file.unlink()
