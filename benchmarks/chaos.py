"""Drives sweeps on the sandbox through random faults, and checks the outcome against the workload's own ledger.

The seed fixes the order of the faults and the pauses between them. Where in a run each one lands is up to the clock.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from faults import FIRES, Faults
from prefect.settings import get_current_settings
from proxy import Proxy
from timing import PERFSWEEP

from perfsweep.deployments.api import prefect_api
from perfsweep.sandbox.cluster import Sandbox, running

VARIANTS = ("a", "b")
SLURM_CONF = """
MinJobAge=86400
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=urgent Nodes=ALL PriorityTier=10
"""
# Each execution prints a number of its own, so a result shows which execution it came from.
WORKLOAD = f"""{FIRES}
value=1$RANDOM$RANDOM
note() {{ echo "$1 $PERFSWEEP_VARIANT $PERFSWEEP_BLOCK $SLURM_JOB_ID $value $PWD" >>"$CHAOS/ledger"; }}
note began
srun sleep 1.$((RANDOM % 10)) || exit
fires nccl-timeout && {{ echo 'Watchdog caught collective operation timeout'; exit 1; }}
echo "took $value"
note ended
"""


def violations(
    ledger: list[str], trials: list[dict[str, Any]], states: Mapping[str, str], blocks: int
) -> Iterator[str]:
    """`states` is what Slurm says of each job, by its id."""
    began: Counter[str] = Counter()
    ended: dict[str, dict[tuple[str, int], float]] = defaultdict(dict)
    for event, variant, block, job_id, value, folder in map(str.split, ledger):
        if event == "began":
            began[folder] += 1
        else:
            ended[job_id][variant, int(block)] = float(value)
    yield from (f"{folder} ran {times} times" for folder, times in began.items() if times > 1)
    for number in range(1, blocks + 1):
        rows = [trial for trial in trials if trial["block"] == number]
        if sorted(trial["variant"] for trial in rows) != sorted(VARIANTS) or len({t["job_id"] for t in rows}) != 1:
            yield f"block {number} is not one trial of each variant, from one job"
        for trial in rows:
            if trial["status"] != "ok" or trial["value"] != ended[trial["job_id"]].get((trial["variant"], number)):
                yield f"block {number}, {trial['variant']} has no result that its job printed: {trial}"
    counted = {trial["job_id"] for trial in trials}
    for job_id, values in ended.items():
        if len(values) == len(VARIANTS) and states[job_id] == "COMPLETED" and job_id not in counted:
            yield f"job {job_id} did all its work, and was not counted"


def write_sweep(sandbox: Sandbox, proxy: Proxy, folder: Path, blocks: int) -> None:
    cluster = yaml.safe_load(sandbox.cluster_file.read_text()) | {
        "port": proxy.port,
        "known_hosts": str(proxy.known_hosts(sandbox, folder)),
        "setup": f"export CHAOS={folder} PATH={folder}/bin:$PATH",
        "poll_seconds": 0.5,
        "max_queued": 3,
        "file_wait": "15s",
    }
    sweep = {
        "name": "chaos",
        "cluster": "cluster.yaml",
        "workload": {"script": WORKLOAD},
        "params": {"gpus": 8},
        "variants": {name: {} for name in VARIANTS},
        "repeats": blocks,
        "retries": 10,
        "slurm": {"time": "10:00"},
        "measure": {"pattern": r"took (\d+)", "better": "lower"},
    }
    for name, document in (("cluster", cluster), ("sweep", sweep)):
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(document))


def one_sweep(
    sandbox: Sandbox, proxy: Proxy, folder: Path, chance: random.Random, blocks: int, most: int
) -> tuple[Counter[str], list[str]]:
    """The faults that took effect, and the promises that were broken."""
    folder.mkdir()
    write_sweep(sandbox, proxy, folder, blocks)
    bystander = sandbox.slurm("sbatch", "--parsable", "--hold", "--job-name=chaos", "--wrap=true").strip()
    faults = Faults(sandbox, proxy, folder, chance)
    try:
        deck: list[str] = []
        while not faults.is_over():
            if faults.count().total() < most:
                deck = deck or chance.sample(faults.kinds, len(faults.kinds))
                faults.throw(deck.pop())
            time.sleep(chance.uniform(0, 1.2))
    finally:
        faults.driver.kill()
    # A twin that is still on its way finds its folder claimed, and leaves.
    time.sleep(4)
    listed = sandbox.slurm("squeue", "--noheader", "--states=all", "--partition=gpu", "--format=%i %T")
    states = dict(line.split() for line in listed.splitlines())
    shown = subprocess.run([PERFSWEEP, "show", folder.name, "--json"], capture_output=True, check=True)
    ledger = (folder / "ledger").read_text().splitlines()
    broken = list(violations(ledger, json.loads(shown.stdout)["trials"], states, blocks))
    if (queue := sandbox.slurm("squeue", "--noheader", "--partition=gpu", "--format=%i").split()) != [bystander]:
        broken.append(f"the queue holds {queue}, where only someone else's job {bystander} should be")
    if faults.driver.returncode or "Traceback" in (folder / "log").read_text():
        broken.append(f"the run ended with status {faults.driver.returncode}, or printed a traceback")
    sandbox.slurm("scancel", bystander)
    return faults.count(), broken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--faults", type=int, default=200, help="go on until this many have taken effect")
    parser.add_argument("--blocks", type=int, default=20, help="in each sweep")
    arguments = parser.parse_args()
    root = Path(tempfile.mkdtemp(prefix="chaos-"))
    os.environ["PERFSWEEP_HOME"] = str(root / "home")
    os.environ.pop("PERFSWEEP_DATABASE_URL", None)
    chance, began, sweeps = random.Random(arguments.seed), time.monotonic(), 0
    total: Counter[str] = Counter()
    with prefect_api(), running(slurm_conf=SLURM_CONF) as sandbox:
        api = get_current_settings().api
        os.environ["PREFECT_API_URL"] = str(api.url)
        if api.auth_string:
            os.environ["PREFECT_API_AUTH_STRING"] = api.auth_string.get_secret_value()
        while (left := arguments.faults - total.total()) > 0:
            sweeps += 1
            with Proxy(int(yaml.safe_load(sandbox.cluster_file.read_text())["port"])) as proxy:
                count, broken = one_sweep(sandbox, proxy, root / f"sweep{sweeps}", chance, arguments.blocks, left)
            total += count
            print(f"sweep {sweeps}: {count.total()} faults, {len(broken)} violations", *broken, sep="\n", flush=True)
            if broken:
                shutil.copytree(sandbox.folder / "home/perfsweep", root / "cluster", symlinks=True)
                print(f"The logs are in {root}")
                return 1
    shutil.rmtree(root)
    print(", ".join(f"{kind} {times}" for kind, times in total.most_common()))
    trials = sweeps * arguments.blocks * len(VARIANTS)
    print(f"{total.total()} faults, {trials} trials, no violation, {time.monotonic() - began:.0f} s")
    return 0


if __name__ == "__main__":
    sys.exit(main())
