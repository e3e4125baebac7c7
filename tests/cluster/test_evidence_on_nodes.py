"""What a trial really started, and where, as a real job shows it."""

import pytest
from lab import endings

TRAINS = """#!/usr/bin/env python3
import time
for step in range(9):
    print("took 1.0", flush=True)
    time.sleep(0.4)
"""
ENVIRONMENTS = {name: {"env": name, "took": "1.0"} for name in ("old", "new")}


@pytest.mark.parametrize(
    ("activate", "caveats"), [("PATH=$LAB/$1/bin:$PATH", []), ("echo no such thing", ["not_shown"])]
)
def test_an_environment_is_shown_by_the_programs_that_ran(lab, activate, caveats):
    (lab.folder / "bin/train").write_text(TRAINS)
    (lab.folder / "bin/train").chmod(0o755)
    (lab.folder / "activate").write_text(activate)
    results = lab.run('source "$LAB/activate" $ENV\ndcgmi profile --pause\ntrain', variants=ENVIRONMENTS, repeats=3)
    [found] = results.comparisons
    assert (results.state, found.verdict, found.caveats) == ("done", "equivalent", caveats)
    assert any("dcgmi: command not found" in each for each in found.warnings)


def test_an_environment_that_cannot_be_entered_is_not_applied(lab):
    results = lab.run("source $LAB/$ENV/bin/activate", variants=ENVIRONMENTS)
    assert (endings(results), results.choices[0].variant) == (["not_applied"] * 2, None)
    assert "old/bin/activate: No such file" in results.trials[0].detail


@pytest.mark.parametrize("harm", ["exit 1", 'TOOK=$(awk "BEGIN {print 1.4 * $TOOK}")'])
def test_a_block_that_a_node_spoils_is_run_elsewhere_and_the_node_is_named(lab, harm):
    # The first job's node is the bad one. It stays busy until the other blocks have begun elsewhere.
    script = f"""
        [ $PERFSWEEP_BLOCK != 1 ] || ln -sn $SLURMD_NODENAME "$LAB/bad" 2>/dev/null
        until [ -L "$LAB/bad" ] && grep -q "^. 3" "$LAB/ledger"; do sleep 0.2; done
        [ "$(readlink "$LAB/bad")" != $SLURMD_NODENAME ] || {harm}
    """
    results = lab.run(script, repeats=3, params={"gpus": 8})
    assert [each.node for each in results.bad_nodes] == [str((lab.folder / "bad").readlink())]
    assert (results.state, endings(results)) == ("done", ["ok"] * 6)
    assert [each.value for each in results.variants] == pytest.approx([1, 1.5])
