"""How rare and how right the night's announcements are, and `trend` beside Apache Otava. Exits with 1 on a miss."""

import argparse
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nights import Workload, announcements
from peers import python_with
from timing import Line

from perfsweep.stats import changes
from perfsweep.stats.between_runs import night_noise, rules_between
from perfsweep.stats.compare import Contest, Rules, Verdict
from perfsweep.stats.model import Reading
from perfsweep.stats.night import Night, Standing, expect, has_returned, judge, shares

LABELLED = Path(__file__).parents[2] / "shared/samples/series/changepoints_labelled.json"
HISTORY, BLOCKS, NEAR = 14, 3, 5
OTAVA = """
import json, sys
from otava.series import Metric, Series
def changes(values):
    series = Series("s", None, list(range(len(values))), {"value": Metric()}, {"value": values}, {})
    return [int(each.index) for each in series.analyze().change_points["value"]]
print(json.dumps([changes(values) for values in json.load(sys.stdin)]))
"""


@dataclass(frozen=True)
class Model:
    """The standard model, with what a night shares and allocations that are 10% slow."""

    night: float = 0.003
    slow_share: float = 0.02
    margin_pct: float = 1
    #: This series' part of the chance of a false alarm.
    share: float = 1

    def trials(self, random: np.random.Generator, level: float) -> list[float]:
        own = random.normal(0, 0.008, BLOCKS) + random.normal(0, 0.0025, BLOCKS)
        return [float(each) for each in level + own + np.log(1.1) * (random.random(BLOCKS) < self.slow_share)]

    def nights(self, random: np.random.Generator, shifts: Sequence[float]) -> Iterator[Standing]:
        """What is found on each night after the history. The end of a regression is `fixed`, and is left out."""
        past: list[Night] = []
        former = None
        for number, shift in enumerate([0.0] * HISTORY + list(shifts)):
            level, expected = np.log1p(shift) + random.normal(0, self.night), expect(past, self.margin_pct, self.share)
            expected = expected and replace(expected, former=former)
            found = judge(expected, first := self.trials(random, level))
            if found.standing == Standing.SUSPECT:
                found = judge(expected, first, self.trials(random, level))
            past.append(found.night)
            standing = found.standing
            if expected and standing == Standing.STEP and has_returned(expected, found.night):
                standing, former = Standing.CLEARED, None
            elif standing == Standing.STEP and found.change > 0:
                former = found.level
            if number >= HISTORY:
                yield standing


def is_announced(standing: Standing) -> bool:
    return standing in (Standing.STEP, Standing.CREEP)


def unchanged(name: str, model: Model, series: int, nights: int, seed: int) -> Line:
    random = np.random.default_rng([seed, *name.encode()])
    found = [each for _ in range(series) for each in model.nights(random, [0] * nights)]
    false, again = sum(map(is_announced, found)), 1 - found.count(Standing.STEADY) / len(found)
    return (
        name,
        f"{false} in {len(found):,} series-nights; {again:.1%} run again",
        false <= len(found) / 2_000,
    )


def diffs(name: str, model: Model, change: float, rows: int, history: int, seed: int) -> Line:
    """Of 4,000 pairs of nights, those in which `diff` calls any row faster or slower."""
    random, called = np.random.default_rng([seed, *name.encode()]), 0
    nodes = [[frozenset([f"{side}{block}"]) for block in range(BLOCKS)] for side in "ab"]
    for _ in range(4_000):
        past = [Night.of(model.trials(random, random.normal(0, model.night))) for _ in range(history)]
        rules = rules_between(Rules(margin_pct=model.margin_pct), nodes[0], nodes[1], night_noise(past), rows)
        levels = {"old": random.normal(0, model.night), "new": random.normal(np.log1p(change), model.night)}
        verdicts = set()
        for _ in range(rows):
            readings = [
                Reading(side, 0, np.exp(each)) for side in levels for each in model.trials(random, levels[side])
            ]
            verdicts.add(Contest(readings, [*levels], rules).comparisons["new"].verdict)
        called += bool(verdicts & {Verdict.FASTER, Verdict.SLOWER})
    return (
        f"`diff`: {name}",
        f"{called / 4_000:.1%} get a verdict",
        bool(change) or called <= 200,
    )


def step(size: float, series: int, seed: int, beside: int = 0) -> Line:
    random = np.random.default_rng([seed, round(1_000 * size)])
    model = Model(share=shares(beside)[0])
    found = np.array([list(map(is_announced, model.nights(random, [size] * 7))) for _ in range(series)])
    first, week, twice = found[:, 0].mean(), found.any(1).mean(), (found.sum(1) > 1).mean()
    figures = f"{first:.1%} on its first night, {week:.1%} in a week; {twice:.1%} twice"
    name = f"a {size:.0%} step is announced"
    if beside:
        return f"{name}, with metrics or a table", figures, True
    return name, figures, size < 0.03 or first >= 0.9


def comes_back(series: int, seed: int) -> Line:
    """Of the series that announced 3% on the first of two slow nights, and then had three good ones."""
    random = np.random.default_rng([seed, 2])
    shifts = [0.03, 0.03, 0, 0, 0, 0.03]
    found = np.array([list(map(is_announced, Model().nights(random, shifts))) for _ in range(series)])
    again = found[found[:, 0], -1].mean()
    return "3% for two nights, three good nights, and 3% again", f"{again:.1%} on its first night", again >= 0.85


def in_all(name: str, workload: Workload, series: int, seed: int) -> Line:
    random = np.random.default_rng([seed, *name.encode()])
    found = [each for _ in range(series) for each in announcements(random, workload, [workload] * 30)]
    kinds = Counter(kind for each in found for kind in each.kinds)
    false, again = sum(bool(each.kinds) for each in found), np.mean([each.was_run_again for each in found])
    figures = f"{false} in {len(found):,} nights {dict(kinds)}; {again:.1%} run again"
    return f"false announcements in all, {name}", figures, false <= len(found) / 2_000


def fault(name: str, usual: Workload, bad: Workload, series: int, seed: int, least: float = 0.9) -> Line:
    random = np.random.default_rng([seed, *name.encode()])
    first = np.mean([bool(each.kinds) for _ in range(series) for each in announcements(random, usual, [bad])])
    return name, f"{first:.1%} of {series:,} on its first night", bool(first >= least)


def creep(series: int, seed: int) -> Line:
    random, shifts = np.random.default_rng(seed), [0.001 * night for night in range(1, 61)]
    runs = (zip(shifts, Model().nights(random, shifts), strict=True) for _ in range(series))
    sizes = [next((shift for shift, found in each if is_announced(found)), 1) for each in runs]
    figures = f"at a median of {np.median(sizes):.1%}, and nine times in ten by {np.quantile(sizes, 0.9):.1%}"
    return "a creep of 0.1% a night is announced", figures, True


def ours(every: Sequence[Sequence[float]]) -> list[list[int]]:
    return [[each.index for each in changes.find(values)] for values in every]


def otava(every: Sequence[Sequence[float]]) -> list[list[int]]:
    command: list[str | Path] = [python_with("apache-otava==0.8.0"), "-c", OTAVA]
    found: list[list[int]] = json.loads(subprocess.check_output(command, input=json.dumps(every), text=True))
    return found


def labels_of(series: dict[str, Any]) -> list[int]:
    """Where five people labelled it, a label needs three of them."""
    lists = list(series["labels"].values())
    agreed: list[int] = []
    for label in sorted(label for each in lists for label in each):
        near = [at for each in lists for at in [at for at in each if abs(at - label) <= NEAR][:1]]
        if len(near) > len(lists) // 2 and not (agreed and label - agreed[-1] <= NEAR):
            agreed.append(int(np.median(near)))
    return agreed


def labelled(tool: Callable[[Sequence[Sequence[float]]], list[list[int]]]) -> Line:
    every = list(json.loads(LABELLED.read_text()).values())
    hits = labels = points = 0
    for series, found in zip(every, tool([each["values"] for each in every]), strict=True):
        labels, points = labels + len(labels_of(series)), points + len(found)
        for label in labels_of(series):
            if near := [at for at in found if abs(at - label) <= NEAR]:
                found.remove(near[0])
                hits += 1
    f1 = 2 * hits / (labels + points)
    figures = f"F1 {f1:.2f}: {hits} of {labels} labels, and {points - hits} other points"
    return f"labelled series, {tool.__name__}", figures, tool is otava or (f1 >= 0.5 and hits >= 24)


def quiet_year(tool: Callable[[Sequence[Sequence[float]]], list[list[int]]], series: int, seed: int) -> Line:
    random = np.random.default_rng(seed)
    values = np.exp(random.normal(0, np.hypot(0.008, 0.0025), (series, 365))) * np.where(
        random.random((series, 365)) < 0.02, 1.1, 1
    )
    each = float(np.mean([len(found) for found in tool(values.tolist())]))
    return (
        f"365 unchanged points, {tool.__name__}",
        f"{each:.3f} false change points a series",
        tool is otava or each <= 0.1,
    )


def rows(series: int, seed: int, *, with_peer: bool) -> dict[str, list[Callable[[], Line]]]:
    """By the part of the page that they are for."""
    tools, shaky = [ours, otava] if with_peer else [ours], Model(night=0.015)
    usual, counting, table = Workload(), Workload(dropped=0.1), Workload(sizes=24)
    faults = {
        "stalls on every third step, which cost 60%": replace(usual, stalls=0.6),
        "a halved batch, in 70% of the time": replace(usual, seconds=0.7, batch=16),
        "a loss of 9.0 for 2.2": replace(usual, loss=9),
        "every trial crashes": replace(usual, crashes=1),
    }
    if not LABELLED.exists():
        print(f"Without {LABELLED}, the labelled series are left out.", file=sys.stderr)
    return {
        "level": [
            partial(unchanged, "false announcements, nights 15 to 44", Model(), series, 30, seed),
            partial(unchanged, "the same over a year, with no margin", Model(margin_pct=0), series // 10, 350, seed),
            partial(unchanged, "the same, where nights share 1.5%", shaky, series, 30, seed),
            partial(step, 0.03, 2 * series, seed),
            partial(step, 0.02, series // 2, seed),
            partial(step, 0.03, series // 2, seed, 1),
            partial(comes_back, series // 2, seed),
            partial(creep, series // 4, seed),
        ],
        "all": [
            partial(in_all, "of a training job", usual, series // 2, seed),
            partial(in_all, "with a count beside it", counting, series // 4, seed),
            partial(in_all, "of a table of 24 sizes", table, series // 10, seed),
        ],
        "faults": [
            partial(fault, "a 3% step, among all this", usual, replace(usual, seconds=1.03), series // 2, seed),
            *(partial(fault, name, usual, bad, series // 20, seed) for name, bad in faults.items()),
            partial(fault, "stalls that cost 10%", usual, replace(usual, stalls=0.1), series // 20, seed, 0),
            partial(fault, "a count goes from about 0 to 7", counting, Workload(dropped=7), series // 20, seed),
            partial(fault, "the largest size is 20% slower", table, replace(table, largest=1.2), series // 40, seed),
        ],
        "diff": [
            partial(diffs, "no change", Model(), 0, 1, 0, seed),
            partial(diffs, "no change in 8 rows, 28 on record", Model(), 0, 8, 28, seed),
            *(partial(diffs, f"no change, nights share 1.5%, {n} on record", shaky, 0, 1, n, seed) for n in (0, 6, 28)),
            *(
                partial(diffs, f"a change of {each:.0%}, {n} on record", Model(), each, 1, n, seed)
                for each, n in ((0.03, 28), (0.05, 28), (0.05, 0), (0.1, 0))
            ),
        ],
        "trend": [
            *(partial(quiet_year, tool, series // 10, seed) for tool in tools),
            *(partial(labelled, tool) for tool in tools if LABELLED.exists()),
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="Of level, all, faults, diff and trend. Default: every one.")
    parser.add_argument("--series", type=int, default=2_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-peer", action="store_true", help="Leave Otava out.")
    given = parser.parse_args()
    parts, has_missed = rows(given.series, given.seed, with_peer=not given.no_peer), False
    with ProcessPoolExecutor() as pool:
        tasks = [pool.submit(row) for part in given.parts or parts for row in parts[part]]
        print("| what | measured |\n|---|---|")
        for name, figures, held in (task.result() for task in tasks):
            print(f"| {name} | {figures} |{'' if held else ' MISSED'}", flush=True)
            has_missed = has_missed or not held
    sys.exit(has_missed)


if __name__ == "__main__":
    main()
