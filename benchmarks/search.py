"""How often a search ends within 2% of the best of real layouts, and at what cost. Exits with 1 on a miss."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import csv
import json
import math
import random
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from peers import python_with
from replay import finish, next_jobs, replay

from perfsweep.judge.of_run import results_of
from perfsweep.outcomes import Failure
from perfsweep.plan.plan import Plan
from perfsweep.store.snapshot import new_run
from perfsweep.store.tables import Block, Trial
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.model import Sweep

REAL = Path(__file__).parents[2] / "shared/samples/grids/ultrascale.csv"
PARAMETERS = ("micro_batch_size", "pp", "tp", "zero")
NOISE, STEPS, SCREEN_STEPS = 0.01, 50, 15
#: What a trial costs is modelled: a start, and then steps of so many tokens. One that crashes has only its start.
START_SECONDS, TOKENS = 120, 2**20
_CLUSTER = Cluster(name="replay", host="none", workdir="/none")
_MEASURE = {"pattern": "(.*)", "better": "higher", "unit": "tokens/s a GPU"}


@dataclass(frozen=True)
class Grid:
    model: str
    nodes: int
    #: By the values of PARAMETERS: tokens/s a GPU and memory, or None for a crash.
    layouts: dict[tuple[int, ...], tuple[float, float] | None]

    def is_near_the_best(self, layout: tuple[int, ...] | None) -> bool:
        found = self.layouts[layout] if layout else None
        return bool(found and found[0] >= 0.98 * max(filter(None, self.layouts.values()))[0])

    def seconds(self, layout: tuple[int, ...], steps: int) -> float:
        found = self.layouts[layout]
        return START_SECONDS + (steps * TOKENS / (found[0] * 8 * self.nodes) if found else 0)

    def tries(self, share: float) -> int:
        return max(4, int(share * len(self.layouts)))


def read_grids() -> list[Grid]:
    """Those with ten or more measured layouts. Of a layout that the file has twice, the better row counts."""
    grids: dict[tuple[str, int], dict[tuple[int, ...], Any]] = defaultdict(dict)
    with REAL.open() as file:
        for row in csv.DictReader(file):
            own, layout = grids[row["model"], int(row["nodes"])], tuple(int(row[name]) for name in PARAMETERS)
            found = row["tokens_per_s_per_gpu"] and (float(row["tokens_per_s_per_gpu"]), float(row["memory_gb"]))
            own[layout] = max(filter(None, [found, own.get(layout)]), default=None)
    return [Grid(*key, own) for key, own in grids.items() if sum(map(bool, own.values())) >= 10]


def plan_of(grids: Sequence[Grid], share: float, seed: int) -> Plan:
    layouts = {
        _name(each): dict(zip(PARAMETERS, map(str, each), strict=True)) for grid in grids for each in grid.layouts
    }
    absent = [
        {"gpus": str(8 * grid.nodes), **params}
        for grid in grids
        for name, params in layouts.items()
        if _layout(name) not in grid.layouts
    ]
    # `tries` is one number for all cases, so at another share than the default they get that of the average case.
    tries = None if share == 0.25 else round(statistics.fmean(grid.tries(share) for grid in grids))
    keys = {
        "matrix": {"gpus": [str(8 * grid.nodes) for grid in grids], "exclude": absent},
        "search": {"tries": tries, "seed": seed, "screen": {"steps": str(SCREEN_STEPS)}},
    }
    sweep = {"name": "layouts", "workload": {"script": "train $STEPS"}, "variants": layouts, "measure": _MEASURE}
    return Plan(Sweep.model_validate(sweep | keys), _CLUSTER)


def ours(grids: Sequence[Grid], seed: int, share: float, *, has_memory: bool) -> list[tuple[bool, bool, float]]:
    """For each grid: whether a layout near the best was tried, whether the choice is one, and the cost as a share."""
    chance, run = random.Random(seed), new_run("replay", plan_of(grids, share, seed))

    def measure(block: Block, trial: Trial) -> tuple[float | Failure, float, dict[str, Any]]:
        grid, layout = grids[block.case_number - 1], _layout(trial.variant)
        seconds = grid.seconds(layout, SCREEN_STEPS if block.purpose else STEPS)
        if not (found := grid.layouts[layout]):
            return Failure.CUDA_OOM if has_memory else Failure.EXIT_CODE, seconds, {}
        return found[0] * chance.lognormvariate(0, NOISE), seconds, {"peak_memory_gb": found[1]} if has_memory else {}

    results, found = results_of(replay(run, measure)), []
    for grid, choice, search in zip(grids, results.choices, results.search, strict=True):
        spent = sum(job.elapsed_s or 0 for job in results.jobs if job.case == choice.case)
        # What crashes is run only once.
        everything = sum(grid.seconds(each, STEPS) * (3 if own else 1) for each, own in grid.layouts.items())
        was_tried = any(grid.is_near_the_best(_layout(each.variant)) for each in search.screened)
        found.append(
            (was_tried, grid.is_near_the_best(_layout(choice.variant) if choice.variant else None), spent / everything)
        )
    return found


def theirs(grids: Sequence[Grid], seeds: int, share: float) -> dict[str, list[tuple[bool, bool, float]]]:
    """A peer's choice is the layout whose one trial was fastest."""
    cases, chance = [(grid, seed) for seed in range(seeds) for grid in grids], random.Random(0)
    speeds = [[own and own[0] * chance.lognormvariate(0, NOISE) for own in grid.layouts.values()] for grid, _ in cases]
    tasks = [
        {"rows": [*grid.layouts], "speeds": own, "tries": grid.tries(share), "seed": seed}
        for (grid, seed), own in zip(cases, speeds, strict=True)
    ]
    command = [python_with("optuna==5.1.0", "scikit-learn==1.9.1"), Path(__file__).with_name("search_peers.py")]
    answer = subprocess.run(command, input=json.dumps(tasks), stdout=subprocess.PIPE, text=True, check=True)
    found = defaultdict(list)
    for name, searches in json.loads(answer.stdout).items():
        for (grid, _), own, tried in zip(cases, speeds, searches, strict=True):
            layouts, best = [*grid.layouts], max(tried, key=lambda at: own[at] or 0)
            was_tried = any(grid.is_near_the_best(layouts[at]) for at in tried)
            found[name].append((was_tried, grid.is_near_the_best(layouts[best]), math.nan))
    return found


def seconds_to_choose() -> float:
    """The slowest round of a whole search among 5,000 variants, from the stored run to the next jobs."""
    axes = {
        name: [str(2**power) for power in range(size)] for name, size in zip("abcde", (10, 10, 5, 5, 2), strict=True)
    }
    sweep = {"name": "large", "workload": {"script": "train"}, "variants": axes, "measure": _MEASURE, "search": {}}
    plan, chance = Plan(Sweep.model_validate(sweep), _CLUSTER), random.Random(0)
    run, slowest = new_run("large", plan), 0.0

    def measure(block: Block, trial: Trial) -> tuple[float | Failure, float, dict[str, Any]]:
        a, b, c, d, e = (math.log2(int(each)) for each in plan.variants[trial.variant].values())
        memory, speed = 20 * 2 ** ((a - c) / 2), math.exp(-((a - 6) ** 2 + (b - 3) ** 2 + c + d * e) / 20)
        return (
            speed * chance.lognormvariate(0, NOISE) if memory < 80 else Failure.CUDA_OOM,
            1,
            {"peak_memory_gb": memory},
        )

    while True:
        began = time.perf_counter()
        _, jobs = next_jobs(plan, run)
        slowest = max(slowest, time.perf_counter() - began)
        if not jobs:
            return slowest
        for job in jobs:
            finish(job, measure)


def _name(layout: tuple[int, ...]) -> str:
    return "-".join(map(str, layout))


def _layout(name: str) -> tuple[int, ...]:
    return tuple(map(int, name.split("-")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--no-peers", action="store_true")
    given, grids = parser.parse_args(), read_grids()
    models = [[each for each in grids if each.model == model] for model in dict.fromkeys(each.model for each in grids)]
    misses = int((seconds := seconds_to_choose()) > 2)
    print(f"Choosing a round among 5,000 variants takes at most {seconds:.2f} s.{' MISSED' * misses}\n")
    print(
        "| tried | search | tried one within 2% | chose one | GPU-hours, of everything 3 times |\n|---|---|--:|--:|--:|"
    )
    for share in (0.25, 0.1):
        rows, targets = {} if given.no_peers else theirs(grids, given.seeds, share), {}
        for name, sweeps, target in (
            ("each grid alone", [[each] for each in grids], 0.8),
            ("a model's grids as cases", models, 0.9),
        ):
            for has_memory in (True, False):
                tasks = [(each, seed) for seed in range(given.seeds) for each in sweeps]
                with ProcessPoolExecutor() as pool:
                    found = pool.map(partial(ours, share=share, has_memory=has_memory), *zip(*tasks, strict=True))
                    title = f"perfsweep, {name}" + ", with no memory in the logs" * (not has_memory)
                    rows[title], targets[title] = [each for own in found for each in own], target * (share == 0.25)
        for name, own in rows.items():
            tried, chosen, cost = map(statistics.fmean, zip(*own, strict=True))
            misses += (missed := chosen < targets.get(name, 0))
            spent = "" if math.isnan(cost) else f"{cost:.0%}"
            print(f"| {share:.0%} | {name} | {tried:.0%} | {chosen:.0%} | {spent} |{' MISSED' * missed}", flush=True)
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
