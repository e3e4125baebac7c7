import math

import numpy as np
import pytest
from scipy import stats

from perfsweep.stats.compare import compare
from perfsweep.sweep.order import balanced

BASE = dict(enumerate([1.00, 1.10, 0.90, 1.05]))


def shifted(*percent):
    return {block: value * (1 + each / 100) for (block, value), each in zip(BASE.items(), percent, strict=True)}


@pytest.mark.parametrize("paired", [True, False])
def test_the_interval_is_scipys_on_the_logarithms(paired):
    variant = shifted(4, 6, 5, 3)
    logs = [np.log(list(side.values())) for side in (variant, BASE)]
    reference = stats.ttest_rel(*logs) if paired else stats.ttest_ind(*logs, equal_var=False)
    result = compare(BASE, variant, paired=paired)
    assert result.interval_pct == pytest.approx([100 * math.expm1(end) for end in reference.confidence_interval()])
    assert result.verdict == ("slower" if paired else "inconclusive")


@pytest.mark.parametrize(
    ("changes", "higher", "verdict", "warned"),
    [
        ((-5, -5.1, -4.9, -5), False, "faster", False),
        ((-5, -5.1, -4.9, -5), True, "slower", False),
        ((5, 5.1, 4.9, 5), True, "faster", False),
        ((0.5, 0.6, 0.4, 0.5), False, "equivalent", False),
        ((1, 1.2, 0.8, 1), False, "slower", True),
        ((3, -3, 2, -1), False, "inconclusive", False),
        ((0, 0, 0, 0), False, "equivalent", True),
    ],
)
def test_verdicts(changes, higher, verdict, warned):
    result = compare(BASE, shifted(*changes), paired=True, higher_is_better=higher)
    assert (result.verdict, bool(result.warnings)) == (verdict, warned)


@pytest.mark.parametrize("n", [0, 1, 2])
def test_too_few_trials_give_no_verdict_and_say_so(n):
    result = compare(BASE, {block: BASE[block] * 2 for block in range(n)}, paired=True)
    assert (result.n, result.interval_pct, result.verdict) == (n, None, "inconclusive")
    assert result.change_pct == (pytest.approx(100) if n else None)
    assert "Too few pairs" in result.warnings[0]


def test_n_counts_whole_pairs_or_the_smaller_side():
    variant = {1: 1.0, 2: 1.1, 3: 1.2, 7: 1.0, 8: 1.0}
    assert [compare(BASE, variant, paired=paired).n for paired in (True, False)] == [3, 4]


@pytest.mark.parametrize(("drift", "first_slot"), [(0, 0), (0.08, 0), (0, 0.02)])
def test_a_against_a_is_rarely_a_verdict_though_we_look_after_every_block(drift, first_slot):
    random, runs, false = np.random.default_rng(0), 600, 0
    for _ in range(runs):
        sides = {"a": {}, "b": {}}
        for block in range(1, 11):
            allocation = drift * block + random.normal(0, 0.008)
            for position, name in enumerate(balanced("ab", block)):
                sides[name][block] = math.exp(allocation + first_slot * (position == 0) + random.normal(0, 0.0025))
            if compare(sides["a"], sides["b"], paired=True, margin_pct=0, chances=8).verdict != "inconclusive":
                false += 1
                break
    assert false / runs <= 0.05
