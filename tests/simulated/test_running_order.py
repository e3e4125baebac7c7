"""A winner among many variants has to show its gain at the start of a block."""

import random

import pytest
from replay import replay
from stored import plan_of

from perfsweep.judge.caveats import UNPROVEN_WHEN_FIRST
from perfsweep.judge.of_run import results_of
from perfsweep.store.snapshot import new_run

NAMES = [*"abcdefgh"]


def swept(winners, when_first, later, **keys):
    """The results, and the order of each block after the first three."""

    def measure(block, trial):
        noise = random.Random(f"{block.number}{trial.variant}").lognormvariate(0, 0.001)
        own = when_first if trial.position == 1 else later
        return noise * (own if trial.variant in winners else 1), 60, {}

    variants = {name: {"mode": name} for name in NAMES}
    plan = plan_of(**{"variants": variants, "slurm": {"time": "10:00"}, "repeats": {"min": 3, "max": 10}} | keys)
    run = replay(new_run("r", plan), measure)
    in_order = [sorted(block.trials, key=lambda trial: trial.position) for block in run.blocks[3:]]
    return results_of(run), ["".join(trial.variant for trial in trials) for trials in in_order]


@pytest.mark.parametrize("winners", [*NAMES[1:], "gh", "bh", "bc", "efg"])
@pytest.mark.parametrize("later", [0.95, 0.8])
def test_a_gain_that_needs_another_trial_before_it_is_not_advised(winners, later):
    results, _ = swept(winners, 1, later)
    assert results.choices[0].variant == "a"
    assert {each.variant for each in results.comparisons if "order_dependent" in each.caveats} == {*winners}


@pytest.mark.parametrize(("winner", "gain", "added"), [("h", 0.95, ["ha"]), ("b", 0.95, []), ("h", 0.987, [])])
def test_a_true_gain_pays_one_short_block_unless_it_has_run_first_or_is_small(winner, gain, added):
    results, blocks = swept(winner, gain, gain)
    assert (results.choices[0].variant, blocks) == (winner, added)
    assert not any(UNPROVEN_WHEN_FIRST in each.warnings for each in results.comparisons)


def test_with_no_block_to_spare_the_choice_has_a_doubt_and_the_command_that_ends_it():
    results, blocks = swept("h", 1, 0.95, repeats={"min": 3, "max": 3})
    [doubted] = [each for each in results.comparisons if UNPROVEN_WHEN_FIRST in each.warnings]
    assert (blocks, doubted.hint.command) == ([], "perfsweep extend r --blocks 2 --variant h")
    assert results.choices[0].reason.endswith("But it has yet to show that gain when it runs first.")
