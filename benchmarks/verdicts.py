"""How often verdicts are wrong, how many trials they take, and whether a flawed variant gets its caveat.

A row gives perfsweep's own advice seeded sweeps of 3 to 10 blocks, with no margin. Each allocation is off by a normal
0.8%, and each trial by a further 0.25%, which for heavy tails is scaled from Student's t with 3 degrees of freedom.
"First slot" is a 1% penalty for running first. The trials are counted until each variant has its verdict. With no
margin, equal variants are never decided, and run all 10 blocks unless another beats them.

"Earlier runs" have `min: 2` and the noise of seven runs before. That differs by a factor of 2 between "unlike cases",
and of 1.35 between their nights or "unlike nights", as log-normal standard deviations.

The real repeats are from MLPerf Training v5.1. The real steps are those of 406 Megatron runs, with their spikes and
slow starts. Both are read from ../shared/samples, and are left out without it.

A row whose figure is near its bound has thousands of sweeps, and one that is far from it a few hundred.
"""

import argparse
import json
import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import flaws
import numpy as np
from bounds import Bound, Figure, at_least, at_most, in_parallel, mean, report, scaled, share
from scipy.special import nctdtr, stdtrit

from perfsweep.judge.advice import Advice
from perfsweep.judge.choice import choose
from perfsweep.judge.nodes import slow_only_there
from perfsweep.measure.observation import Metric, Observation
from perfsweep.plan.order import balanced
from perfsweep.stats import noise
from perfsweep.stats.compare import Contest
from perfsweep.stats.model import Reading
from perfsweep.stats.rules import KnownNoise, Rules, Verdict
from perfsweep.sweep.measure import Measure

ALLOCATION, TRIAL = 0.008, 0.0025
REAL = Path(__file__).parents[2] / "shared/samples/series/mlperf_v5.1_run_means.json"
STEPS = 30
_TIME, _MEASURE = Metric("step_time", "s"), Measure(pattern="took (.*) s", better="lower")
RULES = Rules(margin_pct=0, looks=(3, 10))
FALSE, COVERED, FOUND = at_most(target=0.05), at_least(target=0.95), at_least(target=0.9)
#: How often a clean case gets a caveat, and a flawed one its own.
NEEDLESS, FLAGGED = at_most(target=0.02), at_least(target=0.95)
#: For a variant that is decided at the first look.
_AT_ONCE = at_most(3.1)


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
    #: What the last variants gain when they do not run first, and how many they are.
    carry_over: float = 0
    carried: int = 1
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
class Equal:
    """A row in which all variants are equal."""

    name: str
    world: World
    sweeps: int
    false: Bound = FALSE
    caveats: Bound = NEEDLESS

    def measure(self, scale: float, seed: int) -> list[Figure]:
        false, flagged = [], []
        for advice in sweeps_of(self.name, self.world, scaled(self.sweeps, scale), seed):
            false.append(any(each.verdict in (Verdict.FASTER, Verdict.SLOWER) for each in advice.comparisons.values()))
            flagged.append(_has_a_caveat(advice))
        return [
            share(f"{self.name}, a false verdict", false, self.false),
            share(f"{self.name}, a caveat", flagged, self.caveats),
        ]


@dataclass(frozen=True)
class Unequal:
    """A row in which some variants are truly faster or slower. A false verdict is an interval that does not cover."""

    name: str
    world: World
    trials: Bound
    sweeps: int = 500
    found: Bound = FOUND
    caveats: Bound = NEEDLESS

    def measure(self, scale: float, seed: int) -> list[Figure]:
        found, covered, flagged, trials = [], [], [], []
        for advice in sweeps_of(self.name, self.world, scaled(self.sweeps, scale), seed):
            pairs = [*zip(advice.comparisons.values(), self.world.effects[1:], strict=True)]
            found += [each.verdict == (Verdict.SLOWER if true > 0 else Verdict.FASTER) for each, true in pairs if true]
            intervals = [(each.interval_pct, true) for each, true in pairs]
            covered.append(all(interval and interval[0] <= true <= interval[1] for interval, true in intervals))
            flagged.append(_has_a_caveat(advice))
            trials.append(len(advice.rows) / len(advice.params))
        return [
            share(f"{self.name}, found", found, self.found),
            share(f"{self.name}, all intervals cover", covered, COVERED),
            mean(f"{self.name}, trials a variant", trials, self.trials),
            share(f"{self.name}, a caveat", flagged, self.caveats),
        ]


@dataclass(frozen=True)
class Flawed:
    """A row in which the last variant seems faster, and should get this caveat."""

    name: str
    world: World
    caveat: str
    trials: Bound = _AT_ONCE
    sweeps: int = 200
    flagged: Bound = FLAGGED

    def measure(self, scale: float, seed: int) -> list[Figure]:
        flagged, trials, chosen = [], [], 0
        for advice in sweeps_of(self.name, self.world, scaled(self.sweeps, scale), seed):
            last = advice.feasible[-1]
            if self.world.slow_node:
                flagged.append(bool(advice.spoilt) or [each.nodes for each in slow_only_there(advice.rows)] == [["n2"]])
            else:
                flawed = advice.feasible[-self.world.carried :]
                flagged.append(all(self.caveat in advice.comparisons[name].caveats for name in flawed))
            chosen += choose(advice).variant == last
            trials.append(len(advice.rows) / len(advice.params))
        return [
            share(f"{self.name}, flagged as {self.caveat}", flagged, self.flagged, f"chosen in {chosen:,}"),
            mean(f"{self.name}, trials a variant", trials, self.trials),
        ]


def _has_a_caveat(advice: Advice) -> bool:
    return any(each.caveats for each in advice.comparisons.values())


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
            first_slot = world.first_slot if position == 1 else 0
            stall = world.stall if stalled == (block, name) else 0
            log += first_slot + world.drift * position + stall
            if name in names[-world.carried :] and position > 1:
                log -= world.carry_over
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


def sweeps_of(name: str, world: World, sweeps: int, seed: int) -> Iterator[Advice]:
    random = np.random.default_rng([seed, *name.encode()])
    for _ in range(sweeps):
        rules = replace(RULES, paired=world.paired)
        if world.known:
            case = world.scale * random.lognormal(0, world.unlike[0])
            rules = replace(rules, looks=(2, 10), known=known_noise(world, random, case))
            yield sweep(replace(world, scale=case * random.lognormal(0, world.unlike[1])), random, rules)
        else:
            yield sweep(world, random, rules)


def fixed_design(*, paired: bool) -> int:
    """The trials a variant with which one plain t test at 5% finds 1% nine times in ten, if all that is known."""
    spread = TRIAL if paired else math.hypot(TRIAL, ALLOCATION)

    def power(n: int) -> float:
        freedom, shift = (n - 1) * (2 - paired), -math.log(0.99) / spread / math.sqrt(2 / n)
        return 1 - float(nctdtr(freedom, shift, stdtrit(freedom, 0.975)))

    return next(n for n in range(2, 100) if power(n) >= 0.9)


def real_repeats(paired: bool, sweeps: int, seed: int) -> list[Figure]:
    """Each configuration's runs are dealt at random to two variants, for 3 blocks to as many as they fill."""
    random = np.random.default_rng([seed, paired])
    pools = [each["run_means_s"] for each in json.loads(REAL.read_text()).values() if len(each["run_means_s"]) >= 6]
    false = []
    for number in range(sweeps):
        runs = random.permutation(pools[number % len(pools)])
        rules = replace(RULES, paired=paired, looks=(3, len(runs) // 2))
        readings: list[Reading] = []
        for block in range(1, rules.looks[1] + 1):
            for position, name in enumerate(balanced("ab", block), 1):
                readings.append(Reading(name, block, runs[len(readings)], position))
            if block >= 3 and not (contest := Contest(readings, "ab", rules)).undecided():
                break
        false.append(contest.comparisons["b"].verdict in (Verdict.FASTER, Verdict.SLOWER))
    name = f"real repeats of {len(pools)} configurations, {'paired' if paired else 'unpaired'}"
    return [share(f"{name}, a false verdict", false, FALSE)]


def equal_rows() -> Iterator[Equal]:
    two, eight = World([0, 0]), World([0] * 8)
    for name, world, sweeps in (("2 equal", two, 2_000), ("8 equal", eight, 500)):
        yield Equal(name, world, sweeps)
        yield Equal(f"{name}, first slot", replace(world, first_slot=0.01), sweeps)
        yield Equal(f"{name}, heavy tails", replace(world, heavy_tails=True), sweeps)
        yield Equal(f"{name}, heavy tails, first slot", replace(world, heavy_tails=True, first_slot=0.01), sweeps)
    yield Equal("3 equal", World([0] * 3), 1_000)
    yield Equal("8 equal, drift of 0.3% a slot", replace(eight, drift=0.003), 500)
    yield Equal("8 equal, one 4 times as noisy", replace(eight, noisier=4), 2_000)
    yield Equal("2 equal, a stall of 30%", replace(two, stall=0.3), 2_000)
    yield Equal("2 equal, unpaired", replace(two, paired=False), 2_000)
    history = replace(two, known="earlier runs", unlike=(0.7, 0.3))
    yield Equal("earlier runs, 2 equal, unlike cases", history, 1_500)
    yield Equal("earlier runs, 2 equal, unlike cases, heavy tails", replace(history, heavy_tails=True), 1_000)
    yield Equal("earlier runs, 8 equal, unlike cases", replace(history, effects=eight.effects), 300)
    noisy = replace(two, known="quieter runs", scale=5)
    yield Equal("earlier runs, 2 equal, tonight 5 times as noisy", noisy, 500, false=at_most(0.25, target=0.05))


def unequal_rows() -> Iterator[Unequal]:
    one_of_eight, usually = World([0, 0, 0, -1, 0, 0, 0, 0]), at_least(0.98)
    for name, world, trials, sweeps in (
        ("2, one 1% faster", World([0, -1]), at_most(target=5.2), 2_000),
        ("2, one 1% slower", World([0, 1]), at_most(target=5.2), 1_000),
        ("8, one 1% faster", one_of_eight, at_most(target=4.5), 500),
        ("8, seven 1% faster", World([0] + [-1] * 7), at_most(target=4.5), 500),
    ):
        yield Unequal(name, world, trials, sweeps)
        yield Unequal(f"{name}, first slot", replace(world, first_slot=0.01), trials, sweeps)
    yield Unequal("8, one 1% slower", World([0, 0, 0, 1, 0, 0, 0, 0]), at_most(9.4), 300, usually)
    yield Unequal(
        "8, one 1% faster, drift of 0.3% a slot", replace(one_of_eight, drift=0.003), at_most(4.8), 300, usually
    )
    yield Unequal("2, one 1% faster, a stall of 30%", World([0, -1], stall=0.3), at_most(6.3), found=usually)
    yield Unequal("2, one 1% faster, unpaired", World([0, -1], paired=False), at_most(8.5), 1_000, at_least(0.5))
    yield Unequal("2, one 3% faster", World([0, -3]), at_most(3.2), found=usually)
    history = World([0, -1], known="earlier runs")
    yield Unequal("earlier runs, 2, one 1% faster", history, at_most(target=3))
    yield Unequal("earlier runs, 2, one 3% faster", replace(history, effects=[0, -3]), at_most(target=3), 300)
    yield Unequal("earlier runs, 2, one 1% faster, unlike nights", replace(history, unlike=(0, 0.3)), at_most(target=3))

    def clean(name: str, world: World, trials: float, sweeps: int = 500, caveats: Bound = NEEDLESS) -> Unequal:
        """It looks a little like one of the flaws."""
        return Unequal(name, world, at_most(trials), sweeps, usually, caveats)

    yield clean("2, one 2.5% faster, and as much for the first slot", World([0, -2.5], first_slot=0.025), 9.3)
    yield clean("2, one 5% faster, and as much for the first slot", World([0, -5], first_slot=0.05), 6.8)
    last_of_eight = World([0] * 7 + [-5])
    yield clean("8, the last 5% faster, heavy tails", replace(last_of_eight, heavy_tails=True), 3.6)
    yield clean("8, the last 5% faster, and as much for the first slot", replace(last_of_eight, first_slot=0.05), 4)
    faster = World([0, -5])
    stalling = replace(faster, stalls=0.2, all_stall=True)
    yield clean("2, one 5% faster, both stall", stalling, 3.2)
    at_random = replace(stalling, stalls_at_random=True)
    yield clean("2, one 5% faster, both stall at random", at_random, 3.9, 3_000, at_most(0.025, target=0.02))
    for noise_of_batches in (0.01, 0.05, 0.2):
        name = f"2, one 5% faster, another seed whose batches differ by {noise_of_batches:.0%}"
        yield clean(name, replace(faster, seeds=noise_of_batches), 3.1)
    if flaws.REAL_STEPS.exists():
        yield clean("2, one 5% faster, a real run's steps", replace(faster, real_steps="sweep"), 3.1)
        yield clean("2, one 5% faster, another real run's steps each trial", replace(faster, real_steps="trial"), 3.6)


def flawed_rows() -> Iterator[Flawed]:
    faster = World([0, -5])
    yield Flawed("a third of its trials crash", replace(faster, fault="crash"), "failed_trials", at_most(4.1))
    yield Flawed("a third of its logs have one step", replace(faster, fault="short"), "unequal_steps")
    yield Flawed("another batch", replace(faster, fault="batch"), "unequal_work")
    for name, (caveat, _) in flaws.FLAWS.items():
        yield Flawed(name, replace(faster, fault=name, seeds=0.02), caveat)
    yield Flawed("nothing reads its parameter", World([0, 0], fault="unread"), "not_shown", at_most(9.9), 1_000)
    yield Flawed("one node is 40% slower", replace(faster, slow_node=0.4), "bad_nodes")
    yield Flawed("stalls add 70%", replace(faster, stalls=0.7), "mean_disagrees")
    at_random = replace(faster, stalls=0.2, stalls_at_random=True)
    yield Flawed("stalls at random add 20%", at_random, "mean_disagrees", at_most(3.6), 500)
    for count, gain, trials, sweeps, flagged in (
        (2, 0.1, 6.9, 200, FLAGGED),
        (2, 0.06, 8.7, 500, FLAGGED),
        (2, 0.05, 9.2, 1_000, at_least(0.93, target=0.95)),
        (2, 0.04, 9.7, 500, at_least(0.77, target=0.95)),
        (2, 0.02, 5.3, 500, at_least(0.015, target=0.95)),
        (3, 0.05, 8.9, 500, FLAGGED),
        (3, 0.02, 8.1, 500, at_least(0.5, target=0.95)),
        (8, 0.05, 8.7, 200, FLAGGED),
        (8, 0.02, 8.4, 500, at_least(0.8, target=0.95)),
    ):
        name, world = f"one of {count} gains {gain:.0%} unless first", World([0] * count, carry_over=gain)
        yield Flawed(name, world, "order_dependent", at_most(trials), sweeps, flagged)
    two_of_eight = World([0] * 8, carry_over=0.05, carried=2)
    yield Flawed("two of 8 gain 5% unless first", two_of_eight, "order_dependent", at_most(7.1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1, help="Multiplies each row's sweeps.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="Only the rows that have this in their name.")
    given = parser.parse_args()
    every: list[Equal | Unequal | Flawed] = [*equal_rows(), *unequal_rows(), *flawed_rows()]
    rows = [partial(row.measure, given.scale, given.seed) for row in every if given.only in row.name]
    if not REAL.exists():
        print(f"Without {REAL}, the real repeats and steps are left out.", file=sys.stderr)
    elif given.only in "real repeats":
        rows += [partial(real_repeats, paired, scaled(4_000, given.scale), given.seed) for paired in (True, False)]
    paired, unpaired = fixed_design(paired=True), fixed_design(paired=False)
    print(f"To find 1%, a fixed design needs {paired} trials a variant, or {unpaired} unpaired.", flush=True)
    report(in_parallel(rows))


if __name__ == "__main__":
    main()
