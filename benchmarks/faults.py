"""The faults that chaos.py throws at a sweep. Each is a signal, a proxy or a wrapper on PATH: nothing is patched."""

import os
import random
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from proxy import Proxy
from timing import PERFSWEEP

from perfsweep.sandbox.cluster import Sandbox

#: True for the one process that takes an armed fault. It is then counted.
FIRES = 'fires() { mv "$CHAOS/armed/$1" "$CHAOS/fired/$1.$BASHPID.$RANDOM" 2>/dev/null; }'
_SBATCH = """
fail() { echo "sbatch: error: $1" >&2; exit 1; }
lost='Batch job submission failed: Socket timed out on send/recv operation'
fires lost-reply && { real "$@" >/dev/null; fail "$lost"; }
fires late-twin && { (sleep 2; real "$@") &>/dev/null & fail "$lost"; }
fires submit-limit && fail QOSMaxSubmitJobPerUserLimit
fires kill-in-sbatch && { real "$@" >/dev/null; kill -9 "$(cat "$CHAOS/pid")"; exit 1; }
fires frozen-controller && {
  controller=$(cat "$PERFSWEEP_SANDBOX/run/slurmctld.pid")
  kill -STOP "$controller"; real "$@"; status=$?; kill -CONT "$controller"; exit $status
}"""
_WRAPPERS = {
    "sbatch": _SBATCH,
    "squeue": """
fires failed-poll && exit 1
fires purged-jobs && { real "$@" | grep -vE 'COMPLETED|CANCELLED|NODE_FAIL|PREEMPTED'; exit 0; }""",
    "mkdir": "[[ $1 == .c* ]] && fires full-disk && { echo 'mkdir: No space left on device' >&2; exit 1; }",
    "tar": "fires late-log && { real --exclude='*/2-*/log' \"$@\"; exit; }",
}
_ARMED = (
    "lost-reply", "late-twin", "submit-limit", "kill-in-sbatch", "frozen-controller", "failed-poll", "purged-jobs",
    "full-disk", "late-log", "nccl-timeout",
)  # fmt: skip


class Faults:
    """Drives one run, and makes trouble for it."""

    def __init__(self, sandbox: Sandbox, proxy: Proxy, folder: Path, chance: random.Random) -> None:
        self.sandbox, self.proxy, self.folder, self.chance = sandbox, proxy, folder, chance
        self._done: Counter[str] = Counter()
        self._cuts_before = proxy.cuts
        for name in ("bin", "armed", "fired"):
            (folder / name).mkdir()
        for program, body in _WRAPPERS.items():
            real = f'real() {{ PATH=${{PATH//"$CHAOS/bin:"/}} {program} "$@"; }}'
            in_a_job = '[ -z "$SLURM_JOB_ID" ] || { real "$@"; exit; }'
            (folder / "bin" / program).write_text(f'#!/bin/bash\n{FIRES}\n{real}\n{in_a_job}\n{body}\nreal "$@"\n')
            (folder / "bin" / program).chmod(0o755)
        self._direct: dict[str, Callable[[], object]] = {
            "kill-9": lambda: self._signal(signal.SIGKILL),
            "shutdown": lambda: self._signal(signal.SIGTERM),
            "ctrl-c": lambda: self._signal(signal.SIGINT),
            "cancel": lambda: self._perfsweep("cancel", folder.name).wait() == 0,
            "second-driver": lambda: self._run().wait() == 4,
            "login-node-away": lambda: self._away(lambda: proxy.refuse(True), lambda: proxy.refuse(False)),
            "slurmctld-away": lambda: self._away(sandbox.daemon("slurmctld").stop, sandbox.daemon("slurmctld").start),
            "slurmdbd-away": lambda: self._away(sandbox.daemon("slurmdbd").stop, sandbox.daemon("slurmdbd").start),
            "node-failure": lambda: self._hit(self._fail_node),
            "requeue": lambda: self._hit(self._requeue),
            "preemption": lambda: self._hit(self._preempt),
        }
        self.kinds = [*self._direct, *_ARMED, *["cut-connection"] * 3]
        self.driver = self._start()

    def throw(self, kind: str) -> None:
        if kind == "cut-connection":
            self.proxy.cut(self.chance.choice(["up", "down"]), self.chance.randrange(1, 6_000))
        elif kind in _ARMED:
            (self.folder / "armed" / kind).touch()
        else:
            # Slurm may refuse, as when the job has just ended. Then there was no fault.
            with suppress(subprocess.CalledProcessError):
                self._done[kind] += bool(self._direct[kind]())

    def count(self) -> Counter[str]:
        """Only faults that took effect."""
        fired = Counter(file.name.partition(".")[0] for file in (self.folder / "fired").iterdir())
        return self._done + fired + Counter({"cut-connection": self.proxy.cuts - self._cuts_before})

    def is_over(self) -> bool:
        """A run that was killed, cancelled or cut off is resumed, as its user would."""
        status = self.driver.poll()
        if status in (3, 4, 128 + signal.SIGTERM, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT):
            self.driver = self._start()
            return False
        return status is not None

    def _start(self) -> subprocess.Popen[bytes]:
        """Returns once the driver has the run, so that most faults meet a run and not Python's start."""
        log = self.folder / "log"
        seen = log.stat().st_size if log.exists() else 0
        driver = self._run()
        (self.folder / "pid").write_text(str(driver.pid))
        while driver.poll() is None and not any(word in log.read_bytes()[seen:] for word in (b"Resum", b"Jobs: ")):
            time.sleep(0.1)
        return driver

    def _run(self) -> subprocess.Popen[bytes]:
        return self._perfsweep("run", str(self.folder / "sweep.yaml"), "--run-id", self.folder.name)

    def _perfsweep(self, *arguments: str) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen([PERFSWEEP, *arguments], stdout=log, stderr=log, start_new_session=True)

    def _signal(self, number: signal.Signals) -> bool:
        if self.driver.poll() is not None:
            return False
        os.killpg(self.driver.pid, number)
        return self.driver.wait() != 0

    def _away(self, leave: Callable[[], None], come_back: Callable[[], None]) -> bool:
        leave()
        time.sleep(self.chance.uniform(0.5, 3))
        come_back()
        return True

    def _hit(self, fault: Callable[[str, str], None]) -> bool:
        running = self.sandbox.slurm("squeue", "--noheader", "--states=R", "--partition=gpu", "--format=%i %N")
        if running:
            fault(*self.chance.choice(running.splitlines()).split())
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
