"""Reads trials' logs: the collected copy, or the one on the cluster while the job runs."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from perfsweep import home
from perfsweep.engine import folders
from perfsweep.engine.secrets import Redactor
from perfsweep.ssh.shell import Shell, quote_path
from perfsweep.store.database import Store
from perfsweep.store.lease import is_held
from perfsweep.store.snapshot import stored_plan
from perfsweep.store.tables import Job, Phase, Trial

_LINES_AT_ONCE = 10_000


@dataclass(frozen=True)
class Piece:
    job: Job
    trial: Trial
    text: str


def read_logs(store: Store, run_id: str, wanted: Callable[[Job, Trial], bool], *, follow: bool) -> Iterator[Piece]:
    """With `follow`, go on with what is new for as long as some process drives the run."""
    plan = stored_plan(store.find(run_id))
    redact = Redactor({name: os.environ[name] for name in plan.sweep.secrets if os.environ.get(name)})
    shown: Counter[str] = Counter()
    finished: set[str] = set()
    with Shell(plan.cluster) as shell:
        while True:
            run = store.find(run_id)
            again = follow and is_held(run.lease_holder, run.lease_expires_at)
            chosen = {
                f"{job.folder}/{trial.folder}/log": (job, trial)
                for job in run.jobs
                for trial in job.trials
                if wanted(job, trial)
            }
            for name, (job, trial) in chosen.items():
                file = home.run_folder(run.id) / "jobs" / name
                if job.phase == Phase.COLLECTED and name not in finished and file.exists():
                    finished.add(name)
                    with file.open(encoding="utf-8", errors="replace", newline="\n") as stream:
                        lines = islice(stream, shown[name], None)
                        while text := "".join(islice(lines, _LINES_AT_ONCE)):
                            yield Piece(job, trial, text)
            live = [name for name, (job, _) in chosen.items() if job.sent_at and job.phase != Phase.COLLECTED]
            run_folder = folders.of_run(plan.cluster, run)
            replies = shell.run_each(
                [f"tail -n +{shown[name] + 1} {quote_path(f'{run_folder}/{name}')}" for name in live]
            )
            for name, reply in zip(live, replies, strict=True):
                if text := reply.stdout[: reply.stdout.rfind("\n") + 1] if again else reply.stdout:
                    shown[name] += text.count("\n")
                    yield Piece(*chosen[name], redact(text.encode()).decode())
            if not again:
                return
            time.sleep(min(plan.cluster.poll_seconds, 3))
