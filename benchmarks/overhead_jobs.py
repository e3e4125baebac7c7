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
from peers import python_with
from prefect.settings import get_current_settings
from timing import PERFSWEEP, ROUNDS, Line, Timed, middle, timed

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


def without_a_server(folder: Path) -> Iterator[Line]:
    importing = [sys.executable, "-c", "from prefect import flow, task"]
    with bench(folder) as on:
        # The first run makes the store, and the temporary server's cached database.
        rounds = [(on.ours(6, with_server=False), timed(importing)) for _ in range(ROUNDS + 1)][1:]
    ours, theirs = (statistics.median(run.cpu_seconds for run in runs) for runs in zip(*rounds, strict=True))
    figures = f"{ours:.1f} s of CPU: {ours / theirs:.1f} times `{importing[-1]}` ({theirs:.2f} s)"
    yield "a run of 6 trivial jobs, with no Prefect server set", figures, ours <= 5 * theirs


def beside_peers(folder: Path) -> Iterator[Line]:
    python = python_with("submitit==1.5.4", "reframe-hpc==4.10.4")
    (folder / "site.json").write_text(json.dumps(REFRAME_SITE))
    (folder / "trivial.py").write_text(REFRAME_TEST)
    reframe = [python.with_name("reframe"), "-C", "site.json", "-c", "trivial.py", "--report-file=report.json", "--run"]
    with bench(folder) as on:
        tools: dict[str, Callable[[], Timed]] = {
            "perfsweep": lambda: on.ours(50),
            "a bare loop": lambda: on.bare(50),
            "submitit": lambda: on.next_to_slurm(python, "-c", SUBMITIT, "submitit", "each"),
            "submitit as an array": lambda: on.next_to_slurm(python, "-c", SUBMITIT, "submitit", "array"),
            "ReFrame": lambda: on.next_to_slurm(*map(str, reframe)),
        }
        rounds = [{name: tool() for name, tool in tools.items()} for _ in range(ROUNDS)]
        times = {name: middle([each[name] for each in rounds]).seconds for name in tools}
        held = all(times["perfsweep"] < seconds for name, seconds in times.items() if name not in list(tools)[:2])
        yield "50 trivial jobs", "; ".join(f"{name} {seconds:.1f} s" for name, seconds in times.items()), held


def at_scale(folder: Path) -> Iterator[Line]:
    """What 400 more jobs add to 50, so that the start of either side does not count."""
    with bench(folder) as on:
        rounds = [[tool(jobs) for tool in (on.ours, on.bare) for jobs in (50, 450)] for _ in range(ROUNDS)]
    added = [(many.seconds - few.seconds, lots.seconds - some.seconds) for few, many, some, lots in rounds]
    ours, bare = (statistics.median(each) for each in zip(*added, strict=True))
    ratios, megabytes = [one / other for one, other in added], max(each[1].megabytes for each in rounds)
    yield (
        "400 more trivial jobs",
        f"{ours:.1f} s in {megabytes:.0f} MB: {ours / bare:.2f} times a bare loop "
        f"({bare:.1f} s; single rounds {min(ratios):.2f} to {max(ratios):.2f})",
        ours <= 2 * bare and megabytes < 300,
    )


def load(folder: Path) -> Iterator[Line]:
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
    figures = f"{connections} SSH connection; at most {most} a poll, and {names.count('job') / jobs:.1f} a job"
    yield f"Slurm's queries, with {jobs} jobs of one trial", figures, connections == 1 and most <= 3
