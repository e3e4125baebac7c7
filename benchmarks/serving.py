"""What someone in a browser waits for: the results site with 2,000 runs stored, and Submit with ten runs active.

It starts `serve` on SQLite, and asks as a browser does. A run from 0.1.0 has no stored summary, so the site works out
its choices when it first lists it. During the Submits, a busy loop runs on each core.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import httpx
from bounds import Bound, Figure, at_most, report

PERFSWEEP = str(Path(sys.executable).with_name("perfsweep"))
RUNS, ACTIVE, SUBMITS = 2_000, 10, 35
#: Its jobs end every few seconds, so that the run keeps polling, collecting and logging.
BUSY = """
name: busy
cluster: sandbox
workload: {script: 'sleep 1; echo "took 1.$RANDOM"'}
params: {gpus: 1}
variants: {a: {}, b: {}}
measure: {pattern: 'took (\\S+)', better: lower}
slurm: {time: '5:00'}
margin: 0
repeats: {min: 3, max: 500}
"""


@contextmanager
def serving(folder: Path) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [PERFSWEEP, "serve", "--sandbox", f"--port={port}"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not any(str(port) in line for line in process.stdout or ()):
                sys.exit("serve did not start.")
            user, _, password = (folder / "password").read_text().strip().partition(":")
            yield httpx.Client(base_url=f"http://127.0.0.1:{port}", auth=(user, password), trust_env=False, timeout=120)
        finally:
            process.terminate()
            process.wait()
            subprocess.run([PERFSWEEP, "sandbox", "down"], capture_output=True, check=False)


def fill_store() -> None:
    """Each run has 6 cases of 8 variants in 4 blocks. The older half is as 0.1.0 left it, with no stored overview."""
    from dataclasses import asdict

    from perfsweep.judge.of_run import results_of
    from perfsweep.judge.overview import overview_of
    from perfsweep.store.database import open_store
    from perfsweep.store.tables import now

    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    large: Any = __import__("stored").large
    overview = asdict(overview_of(results_of(large())))
    with open_store() as store:
        for number in range(RUNS):
            run = large(f"run-{number}", now() - timedelta(hours=number))
            run.overview = overview if number < RUNS / 2 else None
            with store.session() as session:
                session.add(run)
                session.commit()


def slowest(name: str, replies: list[httpx.Response], bound: Bound) -> Figure:
    seconds = [each.elapsed.total_seconds() for each in replies]
    return Figure(f"{name}, the slowest", max(seconds), bound, "{:.2f} s", f"median {statistics.median(seconds):.2f} s")


def time_site(client: httpx.Client) -> Iterator[Figure]:
    quick, old = at_most(target=1), [f"/?page={page}" for page in range(50, 55)]
    for name, paths, bound in (
        ("the list", [f"/?page={page}" for page in range(1, 6)], quick),
        ("a search", [f"/?q=run-{number}0" for number in range(11, 16)], at_most(2.5, target=1)),
        ("a report", [f"/runs/run-{number}/" for number in range(5)], quick),
        ("a page of runs from 0.1.0, seen for the first time", old, at_most(6, target=1)),
        ("a page of runs from 0.1.0, seen again", old, quick),
    ):
        yield slowest(name, [client.get(f"/perfsweep{path}").raise_for_status() for path in paths], bound)


def time_submits(client: httpx.Client) -> Iterator[Figure]:
    """As the UI does, it tries each request once. Two loops take both cores meanwhile."""
    deployment = client.get("/api/deployments/name/sweep/ad-hoc").json()["id"]

    def submit(**parameters: object) -> httpx.Response:
        return client.post(f"/api/deployments/{deployment}/create_flow_run", json={"parameters": parameters})

    def states(replies: list[httpx.Response]) -> Counter[str]:
        wanted = {"flow_runs": {"id": {"any_": [each.json()["id"] for each in replies if each.is_success]}}}
        return Counter(each["state_name"] for each in client.post("/api/flow_runs/filter", json=wanted).json())

    active = [submit(sweep=BUSY) for _ in range(ACTIVE)]
    while states(active)["Running"] < ACTIVE:
        time.sleep(2)
    with ExitStack() as loops:
        for _ in range(os.cpu_count() or 1):
            loop = loops.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            loops.callback(loop.kill)
        replies, saves = [], []
        for number in range(SUBMITS):
            replies.append(submit(sweep=BUSY, dry_run=True))
            saves.append(client.patch(f"/api/deployments/{deployment}", json={"description": str(number)}))
            time.sleep(5)
    deadline = time.monotonic() + 300
    while states(replies)["Planned"] < SUBMITS and time.monotonic() < deadline:
        time.sleep(2)
    for name, own in (("Submits", replies), ("saves", saves)):
        failed = sum(not each.is_success for each in own)
        yield Figure(f"{len(own)} {name}, failed", failed, at_most(target=0), "{:.0f}")
        yield slowest(f"{len(own)} {name}", own, at_most(60))
    note = f"submitted {dict(states(replies))}; active {dict(states(active))}"
    yield Figure("Submits that did not run", SUBMITS - states(replies)["Planned"], at_most(target=0), "{:.0f}", note)


def main() -> None:
    parts = {"site": time_site, "submits": time_submits}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    chosen = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PERFSWEEP_HOME"] = folder
        if "site" in chosen:
            fill_store()
        with serving(Path(folder)) as client:
            report(figure for part in chosen for figure in parts[part](client))


if __name__ == "__main__":
    main()
