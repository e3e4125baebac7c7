"""The CPU time of `compare` and `plan` on the largest files that they take.

Each command runs once on a seeded file, and Python's start counts. A case's model is fitted again for each block after
which a variant stopped, so that a verdict does not move while the others go on. So 499 variants in blocks of their own
need 499 large fits.
"""

import argparse
import itertools
import os
import resource
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from bounds import Figure, at_most, report
from timing import PERFSWEEP

_OWN_BLOCKS = "499 variants, each with the baseline in 20 blocks of its own"
_MANY_CASES = "3,333 cases of 2 variants, 3 blocks"
TARGET = at_most(target=10)
KNOWN_MISSES = {
    _OWN_BLOCKS: at_most(100, target=10),
    _MANY_CASES: at_most(14, target=10),
}

GRID = [f"tp={tp},pp={pp},mbs={mbs}" for tp, pp, mbs in itertools.product(range(5), range(10), range(10))]
_SWEEP = "name: s\ncluster: cluster.yaml\nworkload: {script: train}\nrepeats: 1\n"


def trials(blocks: Sequence[Sequence[str]], *, cases: int = 1, paired: bool = True, spread: float = 0.002) -> str:
    """`blocks` lists each block's variants. They differ by about `spread`, trials by 1%, and allocations by 3%."""
    random = np.random.default_rng(0)
    speeds = {name: random.normal(1, spread) for name in dict.fromkeys(itertools.chain(*blocks))}
    lines = [f"case,variant,value,nodes{',block,position' * paired}"]
    for case, (block, names) in itertools.product(range(cases), enumerate(blocks, 1)):
        allocation, nodes = random.normal(1, 0.03), " ".join(f"n{each}" for each in random.integers(2_000, size=2))
        for name, position in zip(names, random.permutation(len(names)) + 1, strict=True):
            value = speeds[name] * allocation * random.normal(1, 0.01)
            lines.append(f'c{case},"{name}",{value:.5f},{nodes}{f",{block},{position}" * paired}')
    return "\n".join(lines)


def _axis(count: int) -> str:
    return f"[{', '.join(map(str, range(count)))}]"


#: What is measured, the command with its flags, the file's text, and the exit status that is due.
ROWS: list[tuple[str, str, Callable[[], str], int]] = [
    ("500 variants, 40 blocks", "compare", lambda: trials([GRID] * 40), 0),
    ("500 variants, 40 blocks", "compare --json", lambda: trials([GRID] * 40), 0),
    ("500 variants, 40 blocks", "compare --format markdown", lambda: trials([GRID] * 40), 0),
    ("500 variants, 40 blocks, far apart", "compare", lambda: trials([GRID] * 40, spread=0.05), 0),
    ("500 variants, 40 blocks, unpaired", "compare", lambda: trials([GRID] * 40, paired=False), 0),
    (
        "500 variants, 40 blocks, with some stopping after each block",
        "compare --max-repeats 40",
        lambda: trials([GRID[: 500 - 6 * max(0, block - 2)] for block in range(40)]),
        0,
    ),
    (
        _OWN_BLOCKS,
        "compare",
        lambda: trials([[GRID[0], name] for name in GRID[1:] for _ in range(20)]),
        0,
    ),
    ("13 cases of 500 variants, 3 blocks", "compare --json", lambda: trials([GRID] * 3, cases=13), 0),
    (
        "13 cases of 500 variants, 3 blocks, unpaired",
        "compare --json",
        lambda: trials([GRID] * 3, cases=13, paired=False, spread=0.05),
        0,
    ),
    (_MANY_CASES, "compare", lambda: trials([GRID[:2]] * 3, cases=3_333), 0),
    ("2 variants, 10,000 blocks", "compare", lambda: trials([GRID[:2]] * 10_000), 0),
    (
        "100 KB aliased 20,000 times (refused)",
        "plan",
        lambda: f"{_SWEEP}params: {{a: &a {'x' * 100_000}}}\nonly: [{'*a, ' * 20_000}]",
        2,
    ),
    (
        "100 KB in each of 20,000 cases (refused)",
        "plan",
        lambda: f"{_SWEEP}matrix: {{a: [{'x' * 100_000}], b: {_axis(200)}, c: {_axis(100)}}}",
        2,
    ),
    ("20,000 cases", "plan --json", lambda: f"{_SWEEP}matrix: {{b: {_axis(200)}, c: {_axis(100)}}}", 0),
    ("20,000 variants", "plan --json", lambda: f"{_SWEEP}variants: {{b: {_axis(200)}, c: {_axis(100)}}}", 0),
]


def cpu_seconds(command: Sequence[str | Path], folder: Path, status: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    # OpenBLAS's idle threads spin, which would count as work.
    env = os.environ | {"PERFSWEEP_HOME": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise SystemExit(f"{command} exited with {done.returncode}:\n{done.stderr[-2_000:]}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def figures(only: str, folder: Path) -> Iterator[Figure]:
    (folder / "cluster.yaml").write_text("host: login\nworkdir: /w\n")
    for name, line, text, status in ROWS:
        command, *flags = line.split()
        if only in (title := f"{line}, {name}"):
            (file := folder / "input").write_text(text())
            seconds = cpu_seconds([PERFSWEEP, command, file, *flags], folder, status)
            yield Figure(title, seconds, KNOWN_MISSES.get(name, TARGET), "{:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="Only the rows that have this in their name.")
    with tempfile.TemporaryDirectory(prefix="limits-") as folder:
        report(figures(parser.parse_args().only, Path(folder)))


if __name__ == "__main__":
    main()
