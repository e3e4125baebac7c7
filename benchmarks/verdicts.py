"""How often verdicts are wrong, and how many trials they take, over simulated sweeps. Exits with 1 on a miss."""

import argparse
import json
import math
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import flaws
import numpy as np
from scipy.special import nctdtr, stdtrit

from perfsweep.judge.advice import Advice
from perfsweep.judge.choice import choose
from perfsweep.judge.nodes import slow_only_there
from perfsweep.measure.observation import Metric, Observation
from perfsweep.plan.order import balanced
from perfsweep.stats import noise
from perfsweep.stats.compare import Contest, KnownNoise, Rules, Verdict
from perfsweep.stats.model import Reading
from perfsweep.sweep.measure import Measure

ALLOCATION, TRIAL = 0.008, 0.0025
REAL = Path(__file__).parents[2] / "shared/samples/series/mlperf_v5.1_run_means.json"
STEPS = 30
_TIME, _MEASURE = Metric("step_time", "s"), Measure(pattern="took (.*) s", better="lower")
RULES = Rules(margin_pct=0, looks=(3, 10))


@dataclass(frozen=True)
class World:
    """The standard noise model, and what may be added to it."""

    #: Each variant's true change in percent, the baseline first.
    effects: Sequence[float]
    heavy_tails: bool = False
    first_slot: float = 0
    #: From each slot to the next.
    drift: float = 0
    #: How much slower one trial of the first three blocks is.
    stall: float = 0
    #: How many times noisier the last variant is.
    noisier: float = 1
    paired: bool = True
    #: Whether the noise of seven "earlier runs" is known, or that of "quieter runs", which `scale` does not apply to.
    known: str = ""
    #: The standard deviation of the logarithm of the trials' noise: between cases, and between nights of one case.
    unlike: tuple[float, float] = (0, 0)
    scale: float = 1
    #: What the last variant gains when it does not run first.
    carry_over: float = 0
    #: What stalls add to the mean step: of the last variant, or of all. At random, a trial has three on average.
    stalls: float = 0
    all_stall: bool = False
    stalls_at_random: bool = False
    #: Of the last variant: another "batch", a "crash" or a "short" log in a third of its first blocks, an "unread"
    #: parameter, or one of flaws.FLAWS.
    fault: str = ""
    #: How far a step's loss depends on its batch. Each variant has its own seed. None: trials have no steps.
    seeds: float | None = None
    #: Whether each "trial" has the steps of some real run, or all the trials of a "sweep" those of one.
    real_steps: str = ""
    #: How much slower the node of the second block is.
    slow_node: float = 0


@dataclass(frozen=True)
class Row:
    name: str
    world: World
    most_trials: float | None = None
    #: The caveat that it should get. With none, it is clean.
    caveat: str = ""
    #: False for a row that shows a limit, and has no target.
    has_target: bool = True


def sweep(world: World, random: np.random.Generator, rules: Rules) -> Advice:
    """The fewest blocks, then one at a time for the undecided. extensions.py adds those for close leaders."""
    effects = {f"v{at}": math.log1p(each / 100) for at, each in enumerate(world.effects)}
    running = names = list(effects)
    stalled = int(random.integers(1, 4)), names[random.integers(len(names))]
    spoilt = random.permutation(rules.looks[0])[: math.ceil(rules.looks[0] / 3)] + 1
    rows = []
    batches = {name: flaws.batches(random, world.seeds) for name in names if world.seeds is not None}
    real = random.integers(len(flaws.real_windows())) if world.real_steps else 0
    for block in range(1, rules.looks[1] + 1):
        allocation = random.normal(0, ALLOCATION)
        for position, name in enumerate(balanced(running, block), 1):
            own = TRIAL * world.scale * (random.standard_t(3) if world.heavy_tails else random.normal())
            log = effects[name] + own * (world.noisier if name == names[-1] else 1)
            log += allocation if world.paired else random.normal(0, ALLOCATION)
            log += (
                world.first_slot * (position == 1) + world.drift * position + world.stall * (stalled == (block, name))
            )
            log -= world.carry_over * (name == names[-1] and position > 1)
            if block == 2:
                log += math.log1p(world.slow_node)
            nodes = [f"n{block}"] if world.paired else []
            row = Observation("", name, block, position, math.exp(log), _TIME, nodes=nodes, steps=STEPS)
            if batches:
                row = flaws.healthy(row, batches[name], random)
            if world.real_steps == "trial":
                real = random.integers(len(flaws.real_windows()))
            if name in (names if world.all_stall else names[-1:]):
                stalls = world.stalls * (random.poisson(3) / 3 if world.stalls_at_random else 1)
                row = replace(row, mean=math.exp(log) * (1 + stalls))
            if world.real_steps:
                row = flaws.with_steps(row, flaws.real_windows()[real])
            rows.append(_with_fault(row, world.fault, block in spoilt) if name == names[-1] else row)
        if block >= rules.looks[0]:
            params = {name: {"gbs": "16" if name == names[-1] and world.fault == "batch" else "8"} for name in names}
            more = flaws.unread if world.fault == "unread" else lambda baseline, variant: ()
            advice = Advice("", rows, params, rules, _MEASURE, more, flaws.LIMITS if batches else {})
            if len(running := [names[0], *advice.undecided]) == 1:
                break
    return advice


def _with_fault(row: Observation, fault: str, is_spoilt: bool) -> Observation:
    if fault in flaws.FLAWS:
        return flaws.FLAWS[fault][1](row)
    if fault == "crash" and is_spoilt:
        return replace(row, value=None, failure="nan")
    return replace(row, steps=1) if fault == "short" and is_spoilt else row


def known_noise(world: World, random: np.random.Generator, case: float) -> KnownNoise | None:
    """From seven sweeps of three blocks."""
    earlier = []
    for _ in range(7):
        scale = case if world.known == "earlier runs" else random.lognormal(0, world.unlike[0])
        then = replace(world, scale=scale * random.lognormal(0, world.unlike[1]))
        if found := noise.of_contest(sweep(then, random, replace(RULES, looks=(3, 3))).contest):
            earlier.append((found.trial_pct, found.freedom))
    return noise.known_from(earlier)


def sweeps_of(row: Row, sweeps: int, seed: int) -> Iterator[Advice]:
    random, world = np.random.default_rng([seed, *row.name.encode()]), row.world
    for _ in range(sweeps):
        rules = replace(RULES, paired=world.paired)
        if world.known:
            case = world.scale * random.lognormal(0, world.unlike[0])
            rules = replace(rules, looks=(2, 10), known=known_noise(world, random, case))
            yield sweep(replace(world, scale=case * random.lognormal(0, world.unlike[1])), random, rules)
        else:
            yield sweep(world, random, rules)


def simulate(row: Row, sweeps: int, seed: int) -> tuple[str, bool]:
    effects = row.world.effects
    false = covered = found = flagged = trials = 0.0
    real = [at for at, each in enumerate(effects) if each]
    for advice in sweeps_of(row, sweeps, seed):
        pairs = list(zip(advice.comparisons.values(), effects[1:], strict=True))
        right = [Verdict.SLOWER if truth > 0 else Verdict.FASTER if truth else None for _, truth in pairs]
        said = [each.verdict if each.verdict in (Verdict.FASTER, Verdict.SLOWER) else None for each, _ in pairs]
        false += any(ours and ours != truth for ours, truth in zip(said, right, strict=True))
        found += sum(said[at - 1] == right[at - 1] for at in real) / max(1, len(real))
        covered += all(
            each.interval_pct and each.interval_pct[0] <= truth <= each.interval_pct[1] for each, truth in pairs
        )
        flagged += any(each.caveats for each, _ in pairs)
        trials += len(advice.rows) / len(effects)
    held = false / sweeps <= 0.05 + _slack(0.05, sweeps) and covered / sweeps >= 0.95 - _slack(0.05, sweeps)
    held = held and flagged / sweeps <= 0.02 + _slack(0.02, sweeps)
    if row.most_trials:
        held = held and found / sweeps >= 0.9 and trials / sweeps <= row.most_trials
    figures = [f"{false / sweeps:.1%}", f"{covered / sweeps:.1%}", f"{found / sweeps:.1%}" if real else ""]
    return " | ".join(
        [row.name, *figures, f"{trials / sweeps:.2f}", f"{flagged / sweeps:.1%}"]
    ), held or not row.has_target


def simulate_caveat(row: Row, sweeps: int, seed: int) -> tuple[str, bool]:
    flagged = chosen = trials = 0.0
    for advice in sweeps_of(row, sweeps, seed):
        last = advice.feasible[-1]
        if row.world.slow_node:
            flagged += bool(advice.spoilt) or [each.nodes for each in slow_only_there(advice.rows)] == [["n2"]]
        else:
            flagged += row.caveat in advice.comparisons[last].caveats
        chosen += choose(advice).variant == last
        trials += len(advice.rows) / len(advice.params)
    line = f"{row.name} | `{row.caveat}` | {flagged / sweeps:.1%} | {chosen / sweeps:.1%} | {trials / sweeps:.2f}"
    return line, flagged / sweeps >= 0.95 - _slack(0.05, sweeps) or not row.has_target


def _slack(chance: float, sweeps: int) -> float:
    """Two standard errors of the simulation."""
    return 2 * math.sqrt(chance * (1 - chance) / sweeps)


def fixed_design(*, paired: bool) -> int:
    """The trials a variant with which one plain t test at 5% finds 1% nine times in ten, if all that is known."""
    spread = TRIAL if paired else math.hypot(TRIAL, ALLOCATION)

    def power(n: int) -> float:
        freedom, shift = (n - 1) * (2 - paired), -math.log(0.99) / spread / math.sqrt(2 / n)
        return 1 - float(nctdtr(freedom, shift, stdtrit(freedom, 0.975)))

    return next(n for n in range(2, 100) if power(n) >= 0.9)


def real_repeats(paired: bool, sweeps: int, seed: int) -> tuple[str, bool]:
    """Each configuration's runs are dealt at random to two variants, for 3 blocks to as many as they fill."""
    random = np.random.default_rng([seed, paired])
    pools = [each["run_means_s"] for each in json.loads(REAL.read_text()).values() if len(each["run_means_s"]) >= 6]
    false = trials = 0.0
    for number in range(sweeps):
        runs = random.permutation(pools[number % len(pools)])
        rules = replace(RULES, paired=paired, looks=(3, len(runs) // 2))
        readings: list[Reading] = []
        for block in range(1, rules.looks[1] + 1):
            for position, name in enumerate(balanced("ab", block), 1):
                readings.append(Reading(name, block, runs[len(readings)], position))
            if block >= 3 and not (contest := Contest(readings, "ab", rules)).undecided():
                break
        false += contest.comparisons["b"].verdict in (Verdict.FASTER, Verdict.SLOWER)
        trials += len(readings) / 2
    name = f"real repeats of {len(pools)} configurations, {'paired' if paired else 'unpaired'}"
    return f"{name} | {false / sweeps:.1%} | | | {trials / sweeps:.2f} |", false / sweeps <= 0.05 + _slack(0.05, sweeps)


def rows() -> Iterator[Row]:
    slots = {"": 0, ", first slot": 0.01}
    for count in (2, 8):
        for tails in ("", ", heavy tails"):
            for slot, penalty in slots.items():
                yield Row(f"{count} equal{tails}{slot}", World([0] * count, bool(tails), penalty))
    for slot, penalty in slots.items():
        yield Row(f"2, one 1% faster{slot}", World([0, -1], first_slot=penalty), 5.2)
        yield Row(f"2, one 1% slower{slot}", World([0, 1], first_slot=penalty), 5.2)
        yield Row(f"8, one 1% faster{slot}", World([0, 0, 0, -1, 0, 0, 0, 0], first_slot=penalty), 4.5)
        yield Row(f"8, seven 1% faster{slot}", World([0] + [-1] * 7, first_slot=penalty), 4.5)
    yield Row("3 equal", World([0] * 3))
    yield Row("8, one 1% slower", World([0, 0, 0, 1, 0, 0, 0, 0]))
    yield Row("8 equal, drift of 0.3% a slot", World([0] * 8, drift=0.003))
    yield Row("8, one 1% faster, that drift", World([0, 0, 0, -1, 0, 0, 0, 0], drift=0.003))
    yield Row("8 equal, one 4 times as noisy", World([0] * 8, noisier=4))
    yield Row("2 equal, a stall of 30%", World([0, 0], stall=0.3))
    yield Row("2, one 1% faster, that stall", World([0, -1], stall=0.3))
    yield Row("2 equal, unpaired", World([0, 0], paired=False))
    yield Row("2, one 1% faster, unpaired", World([0, -1], paired=False))
    history = World([0, 0], known="earlier runs", unlike=(0.7, 0.3))
    yield Row("earlier runs: 2 equal, unlike cases", history)
    yield Row("earlier runs: the same, heavy tails", replace(history, heavy_tails=True))
    yield Row("earlier runs: 8 equal, unlike cases", replace(history, effects=[0] * 8))
    for effect in (1, 3):
        yield Row(f"earlier runs: 2, one {effect}% faster", World([0, -effect], known="earlier runs"), 3)
    yield Row("earlier runs: 2, one 1% faster, unlike nights", World([0, -1], known="earlier runs", unlike=(0, 0.3)), 3)
    yield Row("2, one 3% faster", World([0, -3]))
    for penalty in (0.025, 0.05):
        yield Row(
            f"2, one {penalty:.1%} faster, and as much for the first slot",
            World([0, -100 * penalty], first_slot=penalty),
        )
    yield Row("2, one 5% faster, both stall", World([0, -5], stalls=0.2, all_stall=True))
    yield Row("the same, at random", World([0, -5], stalls=0.2, all_stall=True, stalls_at_random=True))
    for noise_pct in (1, 5, 20):
        yield Row(
            f"one 5% faster, with another seed whose batches differ by {noise_pct}%",
            World([0, -5], seeds=noise_pct / 100),
        )
    if flaws.REAL_STEPS.exists():
        yield Row("one 5% faster, with a real run's steps", World([0, -5], real_steps="sweep"))
        yield Row("one 5% faster, each trial with another real run's steps", World([0, -5], real_steps="trial"))
    yield Row(
        "earlier runs: 2 equal, tonight 5 times as noisy",
        World([0, 0], known="quieter runs", scale=5),
        has_target=False,
    )


def flawed_rows() -> Iterator[Row]:
    """In each, the last variant seems faster, and should not be chosen."""
    yield Row("a third of its trials crash", World([0, -5], fault="crash"), caveat="failed_trials")
    yield Row("a third of its logs have one step", World([0, -5], fault="short"), caveat="unequal_steps")
    yield Row("another batch", World([0, -5], fault="batch"), caveat="unequal_work")
    for name, (caveat, _) in flaws.FLAWS.items():
        yield Row(name, World([0, -5], fault=name, seeds=0.02), caveat=caveat)
    yield Row("nothing reads its parameter", World([0, 0], fault="unread"), caveat="not_shown")
    yield Row("one node is 40% slower", World([0, -5], slow_node=0.4), caveat="bad_nodes")
    yield Row("stalls add 70%", World([0, -5], stalls=0.7), caveat="mean_disagrees")
    yield Row("stalls at random add 20%", World([0, -5], stalls=0.2, stalls_at_random=True), caveat="mean_disagrees")
    for count, gain in ((2, 0.1), (2, 0.06), (2, 0.05), (2, 0.04), (2, 0.02), (3, 0.05), (3, 0.02), (8, 0.05)):
        world, is_large = World([0] * count, carry_over=gain), (count, gain) in ((2, 0.1), (2, 0.06), (3, 0.05))
        yield Row(f"one of {count} gains {gain:.0%} unless first", world, caveat="order_dependent", has_target=is_large)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=4_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="Only the rows that have this in their name.")
    given = parser.parse_args()
    misses = 0
    with ProcessPoolExecutor() as pool:
        clean, flawed = (
            [
                pool.submit(how, row, given.sweeps, given.seed)
                for row in each
                if given.only in f"{row.name} {row.caveat}"
            ]
            for how, each in ((simulate, rows()), (simulate_caveat, flawed_rows()))
        )
        if not REAL.exists():
            print(f"Without {REAL}, the real repeats are left out.", file=sys.stderr)
        elif given.only in "real repeats":
            clean += [pool.submit(real_repeats, paired, given.sweeps, given.seed) for paired in (True, False)]
        for heading, tasks in (
            ("variants | a false verdict | all intervals cover | found | trials a variant | a caveat", clean),
            ("flaw | caveat | flagged | chosen | trials a variant", flawed),
        ):
            print(f"| {heading} |\n|---|{'--:|' * heading.count('|')}")
            for line, held in (task.result() for task in tasks):
                misses += not held
                print(f"| {line} |{'' if held else ' MISSED'}", flush=True)
            print()
    print(
        f"A fixed design needs {fixed_design(paired=True)} trials a variant, or {fixed_design(paired=False)} unpaired."
    )
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
