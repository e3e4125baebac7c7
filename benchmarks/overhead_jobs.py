"""Trivial jobs on the sandbox. perfsweep goes through SSH and a running Prefect server; the peers sit next to Slurm."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from peers import python_with
from prefect.settings import get_current_settings
from timing import PERFSWEEP, ROUNDS, Line, Timed, middle, timed

from perfsweep.deployments.api import prefect_api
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
BARE_LOOP = """
for folder in "$0"/*/; do (cd "$folder" && sbatch --quiet job.sh) || exit; done
while [ -n "$(squeue --noheader)" ]; do sleep 1; done
"""


class Bench:
    def __init__(self, sandbox: Sandbox, folder: Path) -> None:
        self.sandbox, self.folder, self._count = sandbox, folder, 0
        api = get_current_settings().api
        assert api.url
        assert api.auth_string
        self._env = {"PREFECT_API_URL": api.url, "PREFECT_API_AUTH_STRING": api.auth_string.get_secret_value()}
        self._env["PERFSWEEP_HOME"] = str(folder / "home")

    def next_to_slurm(self, *command: str | Path) -> Timed:
        return timed(
            ["bash", "-c", '. "$0" && exec "$@"', self.sandbox.folder / "env.sh", *command], folder=self.folder
        )

    def ours(self, jobs: int, setup: str = "") -> Timed:
        """Two variants, a trial a job."""
        self._count += 1
        self.work = self.folder / f"work-{self._count}"
        cluster = yaml.safe_load(self.sandbox.cluster_file.read_text()) | {"workdir": str(self.work), "setup": setup}
        sweep = {"name": "trivial", "workload": {"script": 'echo "took $TOOK"'}, "variants": {"took": [1, 2]}}
        rest = {"repeats": jobs // 2, "pairing": "none", "slurm": {"time": "5:00"}, "cluster": "cluster.yaml"}
        measure = {"measure": {"pattern": r"took (\S+)", "better": "lower"}}
        (self.folder / "cluster.yaml").write_text(yaml.safe_dump(cluster))
        (self.folder / "sweep.yaml").write_text(yaml.safe_dump(sweep | rest | measure))
        run = timed([PERFSWEEP, "run", "sweep.yaml", "--json"], self._env, self.folder)
        [comparison] = json.loads(run.output)["comparisons"]
        assert (comparison["verdict"], comparison["n"]) == ("slower", jobs // 2)
        return run

    def bare(self) -> Timed:
        """The scripts of our last run, in their folders, with what that left there removed."""
        [run] = self.work.iterdir()
        for file in [*run.glob("*/*"), *run.glob("*/*/*")]:
            if file.suffix != ".sh" and not file.is_dir():
                file.unlink()
        found = self.next_to_slurm("bash", "-c", BARE_LOOP, run)
        assert len([*run.glob("*/done")]) == len([*run.glob("*/job.sh")])
        return found


@contextmanager
def bench(folder: Path) -> Iterator[Bench]:
    with running() as sandbox, prefect_api():
        yield Bench(sandbox, folder)


def beside_peers(folder: Path) -> Iterator[Line]:
    python = python_with("submitit==1.5.4", "reframe-hpc==4.10.4")
    (folder / "site.json").write_text(json.dumps(REFRAME_SITE))
    (folder / "trivial.py").write_text(REFRAME_TEST)
    reframe = [python.with_name("reframe"), "-C", "site.json", "-c", "trivial.py", "--report-file=report.json", "--run"]
    with bench(folder) as on:
        tools: dict[str, Callable[[], Timed]] = {
            "perfsweep": lambda: on.ours(50),
            "a bare loop": on.bare,
            "submitit": lambda: on.next_to_slurm(python, "-c", SUBMITIT, "submitit", "each"),
            "submitit as an array": lambda: on.next_to_slurm(python, "-c", SUBMITIT, "submitit", "array"),
            "ReFrame": lambda: on.next_to_slurm(*map(str, reframe)),
        }
        rounds = [{name: tool() for name, tool in tools.items()} for _ in range(ROUNDS)]
        times = {name: middle([each[name] for each in rounds]).seconds for name in tools}
        held = all(times["perfsweep"] < seconds for name, seconds in times.items() if name not in list(tools)[:2])
        yield "50 trivial jobs", "; ".join(f"{name} {seconds:.1f} s" for name, seconds in times.items()), held
        yield _load(on)


def at_scale(folder: Path) -> Iterator[Line]:
    with bench(folder) as on:
        rounds = [(on.ours(100), on.ours(1_000), on.bare()) for _ in range(ROUNDS)]
    hundred, thousand, bare = (middle(runs) for runs in zip(*rounds, strict=True))
    ratio, growth = thousand.seconds / bare.seconds, thousand.seconds / hundred.seconds
    ratios = [ours.seconds / loop.seconds for _, ours, loop in rounds]
    yield (
        "1,000 trivial jobs",
        f"{thousand.seconds:.0f} s in {thousand.megabytes:.0f} MB: {ratio:.2f} times a bare loop "
        f"({bare.seconds:.0f} s; single rounds {min(ratios):.2f} to {max(ratios):.2f}), "
        f"and {growth:.1f} times the time of 100",
        ratio <= 1.5 and growth <= 12 and thousand.megabytes < 300,
    )


def _load(on: Bench) -> Line:
    """Wrappers on the login node note each of Slurm's commands."""
    wrappers, calls = on.folder / "bin", on.folder / "calls"
    wrappers.mkdir()
    for name in ("squeue", "sacct", "scontrol", "sinfo"):
        note = f'[ -n "$SLURM_JOB_ID" ] || [[ $* == *"show job"* ]] || echo {name} >>{calls}'
        (wrappers / name).write_text(f'#!/bin/bash\n{note}\nPATH=${{PATH//"{wrappers}:"/}} exec {name} "$@"\n')
        (wrappers / name).chmod(0o755)
    log = on.sandbox.daemon("sshd").log
    before = log.read_text().count("Accepted publickey")
    on.ours(200, f"export PATH={wrappers}:$PATH")
    connections = log.read_text().count("Accepted publickey") - before
    names = calls.read_text().split()
    # A poll starts with squeue, and lasts until the next.
    most = max(len(poll.split()) + 1 for poll in " ".join(names).split("squeue")[1:])
    figures = f"{connections} SSH connection; at most {most} a poll, besides the jobs' records"
    return "Slurm queries, with 200 jobs", figures, connections == 1 and most <= 3
