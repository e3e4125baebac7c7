"""What a script's own bash costs in a trial, beside what it costs alone. Exits with 1 on a miss.

Each script runs alone and under a trial's trial.sh, in turns. It reads the CPU time of itself and its children before
and after its work, so the trial's start is not counted, and other load on the machine counts little.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from perfsweep.sweep.workload import Workload
from perfsweep.workloads.script.trial import trial_files

TARGET = 1.1
_LOOP = "for ((i = 0; i < 150000; i++)); do x=$((i * 2)); done"
WORK = {
    "a loop": _LOOP,
    "a loop in a child script": f"echo '{_LOOP}' >child.sh; bash child.sh",
    "calls of a function, some failing": "f() { (($1 % 2)); }; for ((i = 0; i < 60000; i++)); do f $i; done",
    "pipes and substitutions": "for ((i = 0; i < 200; i++)); do x=$(echo $i | cat); done",
    "starts of an empty child script": "echo : >child.sh; for ((i = 0; i < 300; i++)); do bash child.sh; done",
}


def cpu_seconds(folder: Path, file: str) -> float:
    environment = {"PATH": os.defpath, "HOME": str(folder)}
    with (folder / "log").open("w") as log:
        subprocess.run(["bash", file], cwd=folder, env=environment, stdout=log, check=True)
    times = [
        60 * int(minutes) + float(rest) for minutes, rest in re.findall(r"(\d+)m(\S+)s", (folder / "log").read_text())
    ]
    return sum(times[4:]) - sum(times[:4])


def ratios(work: str, rounds: int) -> list[float]:
    with tempfile.TemporaryDirectory(prefix="script-cost-") as name:
        folder = Path(name)
        for path, text in trial_files(Workload(script=f"times\n{work}\ntimes\n"), {"a": "1"}, "a", 1, []).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        found = []
        for turn in range(rounds):
            files = ("workload.sh", "trial.sh") if turn % 2 else ("trial.sh", "workload.sh")
            seconds = {file: cpu_seconds(folder, file) for file in files}
            found.append(seconds["trial.sh"] / seconds["workload.sh"])
        return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds, misses = parser.parse_args().rounds, 0
    print("| the script's work | in a trial, over alone | quartiles |\n|---|---|---|")
    for name, work in WORK.items():
        low, middle, high = statistics.quantiles(ratios(work, rounds))
        misses += middle > TARGET
        print(f"| {name} | {middle:.2f} | {low:.2f} to {high:.2f} |{' MISSED' if middle > TARGET else ''}", flush=True)
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
