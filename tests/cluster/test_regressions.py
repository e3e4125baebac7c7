"""Nights on the sandbox, of a real git repository."""

import re
import subprocess
from pathlib import Path

import pytest
from browser import chromium
from lab import endings, until
from prefect import get_client
from receiver import receiving

from perfsweep.cli.launch import launch
from perfsweep.errors import InputError
from perfsweep.flows.bisect import bisect
from perfsweep.flows.nightly import nightly

FROM_THE_SOURCE = 'TOOK=$(cat "$PERFSWEEP_SOURCE_DIR/took")0$((SLURM_JOB_ID % 4))'


class Repo:
    def __init__(self, folder):
        self.folder = folder / "repo"
        subprocess.run(["git", "init", "--quiet", self.folder], check=True)

    def commit(self, subject, took=None):
        if took:
            (self.folder / "took").write_text(took)
        git = ["git", "-C", self.folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", subject], check=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


@pytest.mark.timeout(600)
def test_a_dozen_nights_tell_a_slow_commit_once_and_bisect_names_it(lab, home):
    repo, keys = Repo(lab.folder), {"variants": {}, "repeats": 2, "params": {"gpus": 8}, "budget_gpu_hours": 50}
    good = repo.commit("First", "1.0")
    lab.write(FROM_THE_SOURCE, workload={"repo": str(repo.folder)}, **keys)
    with receiving() as messages:
        for night in range(1, 13):
            if night == 9:
                commits = [repo.commit(f"Change {at}", "1.2" if at == 4 else None) for at in range(1, 8)]
            assert nightly([str(lab.sweep_file)], notify="custom-webhook/test", return_state=True).is_completed()
    assert [at for at, each in enumerate(messages, 1) if "regression" in each["subject"]] == [9]
    assert f"commit {good[:12]} → {commits[-1][:12]}" in messages[8]["body"]
    for night, words in ((1, "Too little history"), (8, "no new build"), (12, "Still open: 1 regression.")):
        assert words in messages[night - 1]["body"]
    assert len(lab.ran()) == 12 * 2 + 3
    with get_client(sync_client=True) as client:
        wanted = {"filter": {"event": {"name": ["perfsweep.sweep.regression"]}}}
        [event] = until(lambda: client.request("POST", "/events/filter", json=wanted).json()["events"])
    trials = lab.json("show", event["payload"]["run_id"])["trials"]
    first, again = (
        {node for each in trials if each["confirms"] == flag for node in each["nodes"]} for flag in (False, True)
    )
    assert (first & again, bool(again)) == (set(), True)

    assert [(each["index"], round(each["change_pct"])) for each in lab.json("trend")["changes"]] == [(8, 20)]
    with chromium(lab.folder, offline=True) as page:
        page.goto(Path(home, "history.html").as_uri())
        page.locator("svg a").nth(8).click()
        # The jobs' ids, which depend on the tests before, move it between 19.6% and 20.4%.
        assert re.match(r"Regression: test is (19|20)\.\d% slower", page.locator(".news p").first.inner_text())

    found = lab.json("bisect", str(lab.sweep_file), "--param", "ref", "--good", good, "--bad", "HEAD")
    assert (found["state"], found["first_bad"], found["subject"], len(found["steps"])) == (
        "found",
        commits[3],
        "Change 4",
        4,
    )
    assert (len(lab.json("accept", "test")["accepted"]), lab.json("trend")["open"]) == (1, [])


def test_bisect_steps_round_what_fails_keeps_to_its_budget_and_resumes(lab):
    script = "sleep 0.6; [ $TAG != 4 ] || exit 1; TOOK=$((TAG < 6 ? 10 : 12)).0$((SLURM_JOB_ID % 4))"
    prepare = '[ "$TAG" != 2 ] || { echo no such tag >&2; exit 1; }'
    lab.write(script, workload={"prepare": prepare}, variants={}, params={"gpus": 8, "tag": 1})
    search = {"sweep": str(lab.sweep_file), "param": "tag", "good": "1", "bad": "7", "values": list("1234567")}
    # A block can cost 1.54 GPU-hours.
    state = bisect(**search, run_id="b", budget_gpu_hours=1.5, return_state=True)
    assert (state.is_failed(), state.message[:19], lab.ran()) == (True, "The budget ran out.", [])
    assert bisect(run_id="b", budget_gpu_hours=20, return_state=True).message.startswith("The first slow tag is 6.")
    steps = [(each["value"], each["outcome"]) for each in lab.json("show", "b")["steps"]]
    assert steps == [
        ("7", "over budget"),
        ("7", "bad"),
        ("4", "skipped"),
        ("2", "skipped"),
        ("5", "good"),
        ("6", "bad"),
    ]
    assert re.search(r"tag=5 is within [\d.]{1,4}% of tag=1 ", lab.cli("show", "b.5").stdout)
    before = lab.ran()
    assert (bisect(run_id="b", return_state=True).is_completed(), lab.ran()) == (True, before)


def test_bisect_checks_the_ends_first(lab):
    lab.write("echo $TAG", variants={}, params={"took": 1})
    state = bisect(str(lab.sweep_file), "tag", "a", "z", ["m"], return_state=True)
    assert (state.message, len(lab.ran())) == ("z is not slower than a, so there is nothing to search for.", 6)


def test_a_run_and_a_bisection_never_share_an_id(lab):
    lab.run("echo $TAG", variants={}, params={"took": 1, "gpus": 8})
    search = {"sweep": str(lab.sweep_file), "param": "tag", "good": "a", "bad": "z", "values": ["m"]}
    assert bisect(**search, run_id="r", return_state=True).message.startswith("`r` is the id of a run.")
    bisect(**search, run_id="b", budget_gpu_hours=0.1, return_state=True)
    for sweep in (str(lab.sweep_file), ""):
        with pytest.raises(InputError, match="perfsweep bisect --run-id b"):
            launch(sweep, "", [], "b")


def test_suspects_whose_reruns_never_start_end_the_night_unconfirmed_after_one_wait(lab):
    lab.cluster["max_queued"] = 1
    keys = {"matrix": {"size": [1, 2]}, "confirm_wait": "1s"}
    lab.write('TOOK=$(cat "$LAB/took")0$((SLURM_JOB_ID % 4))', variants={}, **keys)
    lab.wrap("sbatch", '! grep -q exclude= job.sh || { real --hold "$@" | tee -a $LAB/held; exit; }')
    for night, took in enumerate(["1.0"] * 5 + ["1.2"]):
        (lab.folder / "took").write_text(took)
        results = launch(str(lab.sweep_file), "", [], f"night-{night}", record=True)
    assert ([each.status for each in results.series], results.exit_status, lab.queue()) == (["unconfirmed"] * 2, 0, [])
    assert (endings(results), len(lab.ran()), len(lab.lines("held"))) == (["ok"] * 2 + ["skipped"] * 6, 12, 1)
