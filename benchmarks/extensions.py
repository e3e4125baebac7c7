"""What extensions cost in false verdicts, and close leaders in trials. Exits with 1 on a miss."""

import argparse
import math
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
from verdicts import ALLOCATION, TRIAL

from perfsweep.plan.order import balanced
from perfsweep.stats.compare import Contest, LaterLook, Rules, Verdict
from perfsweep.stats.model import Reading

MOST_EXTENSIONS = 20
#: The variants, the first and last look, and the blocks of each extension.
DESIGNS = (2, (3, 3), 1), (2, (3, 3), 5), (2, (3, 10), 5), (8, (3, 3), 3)
#: The true changes, and the margin.
FIELDS: list[tuple[list[float], float]] = [
    ([0, -5, -5, -6.5], 1),
    ([0, -5, -5, -5.5], 0),
    ([0, *[-3] * 7], 1),
    ([0, *[-1] * 7], 0),
]


class Simulation:
    def __init__(self, effects_pct: Sequence[float], rules: Rules, random: np.random.Generator) -> None:
        """A run to its end, as the policy takes it."""
        self.effects = {f"v{at}": math.log1p(each / 100) for at, each in enumerate(effects_pct)}
        self.rules, self.random, self.blocks, self.readings = rules, random, 0, list[Reading]()
        self.add([*self.effects], rules.looks[0])
        while self.blocks < rules.looks[1]:
            undecided = self.contest.undecided()
            if not (wanted := {*["v0"] * bool(undecided), *undecided, *self.contest.close_leaders()}):
                break
            self.add(sorted(wanted), 1)

    def add(self, names: Sequence[str], blocks: int) -> None:
        for _ in range(blocks):
            self.blocks, allocation = self.blocks + 1, self.random.normal(0, ALLOCATION)
            for position, name in enumerate(balanced(names, self.blocks), 1):
                value = math.exp(self.effects[name] + allocation + self.random.normal(0, TRIAL))
                self.readings.append(Reading(name, self.blocks, value, position))
        self.contest = Contest([*self.readings], [*self.effects], self.rules)

    def extend(self, blocks: int) -> None:
        self.rules = replace(self.rules, later=(*(self.rules.later or ()), LaterLook(self.blocks)))
        self.add([*self.effects], blocks)


def false_verdicts(variants: int, looks: tuple[int, int], blocks: int, sweeps: int) -> tuple[str, bool]:
    """All variants are equal, and the user extends until one seems not to be."""
    random, firsts = np.random.default_rng([variants, *looks, blocks]), []
    for _ in range(sweeps):
        run = Simulation([0] * variants, Rules(margin_pct=0, looks=looks), random)
        for extensions in range(MOST_EXTENSIONS + 1):
            if any(each.verdict in (Verdict.FASTER, Verdict.SLOWER) for each in run.contest.comparisons.values()):
                firsts.append(extensions)
                break
            run.extend(blocks)
    rates = [sum(each <= most for each in firsts) / sweeps for most in (0, 1, MOST_EXTENSIONS)]
    name = f"{variants} variants, {' to '.join(map(str, dict.fromkeys(looks)))} blocks, {blocks} more each time"
    return " | ".join([name, *(f"{each:.1%}" for each in rates)]), rates[1] <= 0.075 and rates[2] < 0.1


def leaders(effects_pct: Sequence[float], margin_pct: float, sweeps: int) -> tuple[str, bool]:
    random = np.random.default_rng(len(effects_pct))
    runs = [Simulation(effects_pct, Rules(margin_pct=margin_pct, looks=(3, 10)), random) for _ in range(sweeps)]
    best = {name for name, effect in runs[0].effects.items() if effect == min(runs[0].effects.values())}
    left = [{*run.contest.ranking} - {*run.contest.beaten} for run in runs]
    trials = statistics.fmean(len(run.readings) / len(effects_pct) for run in runs)
    right = statistics.fmean(each == best for each in left)
    return f"{', '.join(map(str, effects_pct))}; margin {margin_pct}% | {right:.1%} | {trials:.2f}", True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=4_000)
    sweeps, misses = parser.parse_args().sweeps, 0
    with ProcessPoolExecutor() as pool:
        tables = {
            f"design | false verdicts | after 1 extension | after {MOST_EXTENSIONS}": [
                pool.submit(false_verdicts, *each, sweeps) for each in DESIGNS
            ],
            "true changes in percent | exactly the best are left | trials a variant": [
                pool.submit(leaders, *each, sweeps) for each in FIELDS
            ],
        }
        for heading, tasks in tables.items():
            print(f"\n| {heading} |\n|---|{'--:|' * heading.count('|')}")
            for line, held in (task.result() for task in tasks):
                misses += not held
                print(f"| {line} |{'' if held else ' MISSED'}", flush=True)
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
