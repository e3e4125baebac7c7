"""How often verdicts are wrong when all blocks run in one or two allocations. Exits with 1 on a miss."""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from verdicts import ALLOCATION, RULES, TRIAL

from perfsweep.plan.order import balanced
from perfsweep.stats.compare import Contest, Verdict
from perfsweep.stats.model import Reading


@dataclass(frozen=True)
class World:
    """The standard noise model, where the blocks take turns on a few sets of nodes."""

    #: Each variant's true change in percent, over all the cluster's nodes. The baseline is first.
    effects: Sequence[float]
    sets: int = 1
    #: The standard deviation of what a set of nodes adds to the difference of two variants.
    favour: float = 0
    #: What each trial of an allocation adds to the next: always, and at random.
    drift: float = 0
    wander: float = 0
    #: How much slower an allocation's first trial is. That halves with each trial.
    warm_up: float = 0
    #: If not, each variant has sets of its own.
    paired: bool = True
    has_target: bool = True


def sweep(world: World, random: np.random.Generator, *, knows_nodes: bool) -> Contest:
    effects = {f"v{at}": math.log1p(each / 100) for at, each in enumerate(world.effects)}
    running = names = [*effects]
    rules, readings = replace(RULES, paired=world.paired), []
    levels, favours, ages = dict[str, float](), dict[tuple[str, str], float](), dict[str, int]()
    for block in range(1, rules.looks[1] + 1):
        for position, name in enumerate(balanced(running, block), 1):
            node = f"n{block % world.sets}" + ("" if world.paired else name)
            level = levels.get(node, random.normal(0, ALLOCATION))
            levels[node], ages[node] = level + random.normal(world.drift, world.wander), ages.get(node, -1) + 1
            favour = favours.setdefault((node, name), random.normal(0, world.favour / math.sqrt(2)))
            log = effects[name] + level + favour + world.warm_up / 2 ** ages[node] + random.normal(0, TRIAL)
            readings.append(Reading(name, block, math.exp(log), position, (node,) if knows_nodes else ()))
        if block >= rules.looks[0]:
            contest = Contest([*readings], names, rules)
            if len(running := [names[0], *contest.undecided()]) == 1:
                break
    return contest


def simulate(world: World, sweeps: int, *, knows_nodes: bool) -> tuple[float, float, float]:
    """The shares with a false verdict and with the last variant found, and the trials a variant."""
    random, false, found, trials = np.random.default_rng(1), 0, 0, 0
    for _ in range(sweeps):
        contest = sweep(world, random, knows_nodes=knows_nodes)
        said = [each.verdict for each in contest.comparisons.values()]
        signs = [{Verdict.FASTER: -1, Verdict.SLOWER: 1}.get(each) for each in said]
        false += any(sign and sign * truth <= 0 for sign, truth in zip(signs, world.effects[1:], strict=True))
        found += said[-1] == Verdict.FASTER
        trials += len(contest.readings)
    return false / sweeps, found / sweeps, trials / sweeps / len(world.effects)


def worlds() -> Iterator[tuple[str, World]]:
    two, favoured = World([0, 0]), World([0, 0], favour=0.0025)
    yield "2 equal, one set that favours by 0.25%", favoured
    yield "the same on two sets", replace(favoured, sets=2)
    yield "8 equal, one set that favours by 0.25%", replace(favoured, effects=[0] * 8)
    yield "2 equal, one set, each trial 0.3% slower than the last", replace(two, drift=0.003)
    yield "2 equal, one set, wandering by 0.3% a trial", replace(two, wander=0.003)
    yield "2 equal, one set, 2% slower at first", replace(two, warm_up=0.02)
    yield (
        "2 equal, one set, the favour and all three drifts",
        replace(favoured, drift=0.003, wander=0.003, warm_up=0.02),
    )
    yield "2 equal, unpaired, each on a set of its own", replace(favoured, paired=False)
    yield "2 equal, unpaired, each on two sets", replace(favoured, paired=False, sets=2)
    yield "2 equal, one set that favours by 0.35%", replace(two, favour=0.0035, has_target=False)
    yield "2 equal, one set that favours by 1%", replace(two, favour=0.01, has_target=False)
    yield "one 1% faster, one set", World([0, -1])
    yield "one 3% faster, one set", World([0, -3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1_000)
    sweeps, misses = parser.parse_args().sweeps, 0
    print("| variants | a false verdict | with no allowance | found | trials a variant |\n|---|--:|--:|--:|--:|")
    for name, world in worlds():
        false, found, trials = simulate(world, sweeps, knows_nodes=True)
        blind, _, blind_trials = simulate(world, sweeps // 4, knows_nodes=False)
        # Two standard errors of the simulation.
        is_missed = world.has_target and false > 0.05 + 2 * math.sqrt(0.05 * 0.95 / sweeps)
        misses += is_missed
        power = f"{found:.1%} | {trials:.2f}, from {blind_trials:.2f}" if any(world.effects) else " |"
        print(f"| {name} | {false:.1%} | {blind:.1%} | {power} |{' MISSED' if is_missed else ''}", flush=True)
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
