"""Trivial jobs on the sandbox. perfsweep goes through SSH and a running Prefect server; the peers sit next to Slurm."""

import json
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import yaml
from bounds import Figure, at_most
from peers import python_with
from prefect.settings import get_current_settings
from timing import PERFSWEEP, ROUNDS, Timed, middle, timed

from perfsweep.deployments.api import UNUSED_SERVICES, prefect_api
from perfsweep.sandbox.cluster import Sandbox, running

SUBMITIT = """
import sys, submitit
executor = submitit.SlurmExecutor(sys.argv[1])
executor.update_parameters(time=5, account="sandbox")
work = [submitit.helpers.CommandFunction(["echo", "took 1"], verbose=False)] * 50
jobs = executor.submit_array(work) if sys.argv[2] == "array" else [executor.submit(each) for each in work]
assert [job.result() for job in jobs] == ["took 1"] * 50
"""
REFRAME_TEST = """
import reframe, reframe.utility.sanity as sanity
@reframe.simple_test
class Trivial(reframe.RunOnlyRegressionTest):
    number = parameter(range(50))
    valid_systems = valid_prog_environs = ["*"]
    executable, time_limit = "echo took 1", "5m"
    @sanity_function
    def took(self):
        return sanity.assert_found("took 1", self.stdout)
"""
REFRAME_SITE = {
    "systems": [
        {
            "name": "sandbox",
            "descr": "",
            "hostnames": [".*"],
            "partitions": [
                {"name": "gpu", "scheduler": "slurm", "launcher": "local", "environs": ["builtin"], "max_jobs": 100}
            ],
        }
    ]
}
WORKLOAD = 'echo "took $TOOK"'
BARE_LOOP = """
for number in $(seq "$0"); do TOOK=$((1 + number % 2)) sbatch --quiet --account=sandbox --time=5:00 job.sh || exit; done
while [ -n "$(squeue --noheader)" ]; do sleep 1; done
"""


class Bench:
    def __init__(self, sandbox: Sandbox, folder: Path) -> None:
        self.sandbox, self.folder, self._count = sandbox, folder, 0
        api = get_current_settings().api
        assert api.url
        assert api.auth_string
        self._server = {"PREFECT_API_URL": api.url, "PREFECT_API_AUTH_STRING": api.auth_string.get_secret_value()}

    @property
    def environment(self) -> dict[str, str]:
        return {"PERFSWEEP_HOME": str(self.folder / "home")} | self._server

    def next_to_slurm(self, *command: str | Path) -> Timed:
        return timed(
            ["bash", "-c", '. "$0" && exec "$@"', self.sandbox.folder / "env.sh", *command], folder=self.folder
        )

    def ours(self, jobs: int, setup: str = "", *, with_server: bool = True) -> Timed:
        """Two variants, a trial a block."""
        self._count += 1
        work = self.folder / f"work-{self._count}"
        cluster = yaml.safe_load(self.sandbox.cluster_file.read_text()) | {"workdir": str(work), "setup": setup}
        sweep = {"name": "trivial", "workload": {"script": WORKLOAD}, "variants": {"took": [1, 2]}}
        rest = {"repeats": jobs // 2, "pairing": "none", "slurm": {"time": "5:00"}, "cluster": "cluster.yaml"}
        measure = {"measure": {"pattern": r"took (\S+)", "better": "lower"}}
        (self.folder / "cluster.yaml").write_text(yaml.safe_dump(cluster))
        (self.folder / "sweep.yaml").write_text(yaml.safe_dump(sweep | rest | measure))
        env = self.environment if with_server else {"PERFSWEEP_HOME": str(self.folder / "home")}
        run = timed([PERFSWEEP, "run", "sweep.yaml", "--json"], env, self.folder)
        [comparison] = json.loads(run.output)["comparisons"]
        assert (comparison["verdict"], comparison["n"]) == ("slower", jobs // 2)
        return run

    def bare(self, jobs: int) -> Timed:
        """The user's own workload, with nothing of perfsweep's round it, and no log read."""
        self._count += 1
        (work := self.folder / f"work-{self._count}").mkdir()
        (work / "job.sh").write_text(f"#!/bin/bash\n{WORKLOAD}\n")
        found = self.next_to_slurm("bash", "-c", f'cd "$1" || exit; {BARE_LOOP}', str(jobs), work)
        assert sum(file.read_text().startswith("took") for file in work.glob("slurm-*.out")) == jobs
        return found


@contextmanager
def bench(folder: Path) -> Iterator[Bench]:
    """With a Prefect server that records what a user's own would."""
    with patch.dict(os.environ, dict.fromkeys(UNUSED_SERVICES, "true")), prefect_api():
        for name in UNUSED_SERVICES:
            del os.environ[name]
        with running() as sandbox:
            yield Bench(sandbox, folder)


def without_a_server(folder: Path) -> Iterator[Figure]:
    importing = [sys.executable, "-c", "from prefect import flow, task"]
    with bench(folder) as on:
        # The first run makes the store, and the temporary server's cached database.
        rounds = [(on.ours(6, with_server=False), timed(importing)) for _ in range(ROUNDS + 1)][1:]
    ours, theirs = (statistics.median(run.cpu_seconds for run in runs) for runs in zip(*rounds, strict=True))
    name = "CPU of 6 trivial jobs with no Prefect server, over importing Prefect"
    yield Figure(name, ours / theirs, at_most(target=5), "{:.1f} times", f"{ours:.1f} s against {theirs:.1f} s")


def beside_a_loop(folder: Path) -> Iterator[Figure]:
    with bench(folder) as on:
        rounds = [(on.ours(50), on.bare(50)) for _ in range(ROUNDS)]
    ours, bare = (middle(runs).seconds for runs in zip(*rounds, strict=True))
    yield Figure("50 trivial jobs", ours, at_most(15), "{:.1f} s", f"a bare loop {bare:.1f} s")


def beside_peers(folder: Path) -> Iterator[Figure]:
    python = python_with("submitit==1.5.4", "reframe-hpc==4.10.4")
    (folder / "site.json").write_text(json.dumps(REFRAME_SITE))
    (folder / "trivial.py").write_text(REFRAME_TEST)
    reframe = [python.with_name("reframe"), "-C", "site.json", "-c", "trivial.py", "--report-file=report.json", "--run"]
    with bench(folder) as on:
        tools: dict[str, Callable[[], Timed]] = {
            "perfsweep": lambda: on.ours(50),
            "submitit": lambda: on.next_to_slurm(python, "-c", SUBMITIT, "submitit", "each"),
            "submitit as an array": lambda: on.next_to_slurm(python, "-c", SUBMITIT, "submitit", "array"),
            "ReFrame": lambda: on.next_to_slurm(*map(str, reframe)),
        }
        rounds = [{name: tool() for name, tool in tools.items()} for _ in range(ROUNDS)]
    times = {name: middle([each[name] for each in rounds]).seconds for name in tools}
    ours = times.pop("perfsweep")
    misses = {"submitit": at_most(1.4, target=1), "submitit as an array": at_most(1.9, target=1)}
    for name, seconds in times.items():
        bound = misses.get(name, at_most(target=1))
        note = f"{ours:.1f} s against {seconds:.1f} s"
        yield Figure(f"50 trivial jobs, over {name}", ours / seconds, bound, "{:.2f} times", note)


def at_scale(folder: Path) -> Iterator[Figure]:
    """What 400 more jobs add to 50, so that the start of either side does not count."""
    with bench(folder) as on:
        # The first run makes the store.
        on.ours(6)
        few, many, some, lots = (tool(jobs) for tool in (on.ours, on.bare) for jobs in (50, 450))
    ours, bare = many.seconds - few.seconds, lots.seconds - some.seconds
    name, note = "400 more trivial jobs", f"{ours:.0f} s against {bare:.0f} s"
    yield Figure(f"{name}, over a bare loop", ours / bare, at_most(4.5, target=2), "{:.1f} times", note)
    yield Figure(f"{name}, memory", many.megabytes, at_most(target=300), "{:.0f} MB")


def load(folder: Path) -> Iterator[Figure]:
    """Wrappers note each of Slurm's queries, on the login node and inside the jobs."""
    wrappers, calls, jobs = folder / "bin", folder / "calls", 200
    wrappers.mkdir()
    for name in ("squeue", "sacct", "scontrol", "sinfo"):
        note = f'[[ $SLURM_JOB_ID || $* == *"show job"* ]] && echo job >>{calls} || echo {name} >>{calls}'
        (wrappers / name).write_text(f'#!/bin/bash\n{note}\nPATH=${{PATH//"{wrappers}:"/}} exec {name} "$@"\n')
        (wrappers / name).chmod(0o755)
    with bench(folder) as on:
        on.ours(jobs, f"export PATH={wrappers}:$PATH")
        connections = on.sandbox.daemon("sshd").log.read_text().count("Accepted publickey")
    names = calls.read_text().split()
    # A poll starts with squeue, and lasts until the next.
    most = max(len(poll.split()) + 1 for poll in " ".join(each for each in names if each != "job").split("squeue")[1:])
    yield Figure(f"{jobs} jobs of one trial, SSH connections", connections, at_most(target=1), "{:.0f}")
    yield Figure(f"{jobs} jobs of one trial, the most queries in a poll", most, at_most(target=3), "{:.0f}")
    yield Figure(f"{jobs} jobs of one trial, queries a job", names.count("job") / jobs, at_most(2.3), "{:.1f}")
