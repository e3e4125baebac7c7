"""A search and its extension on the sandbox."""

import json
import os
import signal
import subprocess
from collections import Counter

import pytest
from lab import HOLD, until
from test_examples import make_repository

from perfsweep import api

# The time falls with the batch until 8, which does not fit. Only a screening trial has 15 steps.
SCRIPT = f"""
    echo "$STEPS $(git -C "$PERFSWEEP_SOURCE_DIR" log -1 --format=%s)" >>"$LAB/steps"
    [ "$PERFSWEEP_BLOCK" != 2 ] || {HOLD}
    ((BATCH < 8)) || {{ echo "torch.OutOfMemoryError: CUDA out of memory"; exit 1; }}
    TOOK=$((10 + 40 / BATCH + 5 * TP)).$PERFSWEEP_BLOCK
"""


def test_a_search_survives_a_kill_and_is_extended_with_another_commit(lab):
    make_repository(repo := lab.folder / "trainer")
    lab.write(
        SCRIPT,
        workload={"repo": str(repo)},
        params={"steps": "50"},
        variants={"batch": ["1", "2", "4", "8"], "tp": ["1", "2"]},
        measure={"pattern": r"took (\S+)", "better": "lower", "unit": "s per sample"},
        search={"tries": 6, "at_once": 3, "screen": {"steps": "15"}},
        repeats=3,
    )
    child = lab.start()
    until(lambda: len(lab.ran()) == 6)
    os.killpg(child.pid, signal.SIGKILL)
    child.wait()
    lab.touch("go")
    results = lab.run()
    assert (results.state, results.search[0].tried, max(Counter(lab.ran()).values())) == ("done", 6, 1)
    assert Counter(line.split()[0] for line in lab.lines("steps")) == {"15": 6, "50": 3 * len(results.variants)}
    assert results.choices[0].variant == results.search[0].screened[0].variant

    git = ["git", "-C", repo, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", "later"], check=True)
    refused = lab.cli("extend", "r", "--add-variant", "new:ref=no-such-branch", "--json")
    assert "The extension was taken back" in json.loads(refused.stdout)["error"]
    assert api.results("r") == results
    before = len(lab.lines("steps"))
    added = {"new": {"ref": "fused-loss", "batch": 7}}
    after = api.extend("r", add_variants=added, slurm={"exclude": "n[1-3]"})
    assert (after.choices[0].variant, after.commits["HEAD"]) == ("new", results.commits["HEAD"])
    assert Counter(lab.lines("steps")[before:]) == {"50 a": 3, "50 later": 3}
    assert [job.nodes for job in after.jobs[len(results.jobs) :]] == [["n4"]] * 3


def test_a_bad_variant_is_taken_back_from_a_job_that_holds_its_nodes(lab):
    before = lab.run('[ "$TOOK" != crash ] || exit 3', hold="20s", repeats=3, params={"gpus": 32})
    with pytest.raises(api.InputError, match=r"(?s)new failed: the script exited with 3.*taken back"):
        api.extend("r", add_variants={"new": {"took": "crash"}})
    after = api.results("r")
    assert (after.state, after.trials, after.comparisons) == ("done", before.trials, before.comparisons)
    assert api.extend("r", add_variants={"new": {"took": "0.5"}}).choices[0].variant == "new"
