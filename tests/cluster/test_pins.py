"""What is under test stays the same for the whole of a run."""

import html
import json
import re
import shutil
from pathlib import Path

import pytest
from lab import endings, until
from nvidia import bridge, commit

from perfsweep import api
from perfsweep.cli.launch import launch
from perfsweep.errors import InputError

FROM_SOURCE = 'TOOK=$(cat "$PERFSWEEP_SOURCE_DIR/took")'


def test_two_commits_are_variants_and_a_push_changes_neither_retry_nor_resume(lab):
    repo = lab.folder / "my repo"
    old, new = commit(repo, {"took": "1"}), commit(repo, {"took": "2"}, "next")
    time_out = "[[ $PWD != *b1-a1/2-* ]] || { echo 'Watchdog caught collective operation timeout'; exit 1; }"
    workload = {"repo": str(repo), "prepare": 'echo once >>"$LAB/prepared"; echo "tag=$(cat "$LAB/tag")"'}
    (lab.folder / "tag").write_text("monday")
    lab.cluster["max_queued"] = 1
    lab.write(f"{FROM_SOURCE}; {time_out}", workload=workload, variants={"ref": ["main", "next"]}, repeats=2)
    first = lab.start()
    lab.first_job()
    first.kill()
    commit(repo, {"took": "9"}, "next")
    (lab.folder / "tag").write_text("tuesday")
    results = lab.run()
    assert [(trial.value, trial.commit) for trial in results.trials] == [(1, old), (2, new)] * 2
    assert (results.trials[0].attempt, results.commits) == (2, {"main": old, "next": new})
    assert ([trial.prepared for trial in results.trials], lab.lines("prepared")) == ([{"tag": "monday"}] * 4, ["once"])


@pytest.mark.parametrize("where", ["login", "job"])
def test_prepare_runs_once_for_each_value_that_it_names(lab, where):
    script = 'echo "$TAG ${SLURM_JOB_ID:+in a job}" >>"$LAB/prepared"; echo Importing...; echo "took=${#TAG}"'
    results = lab.run(
        workload={"prepare": {"script": script, "where": where}}, variants={"tag": ["x", "yy"]}, repeats=2
    )
    assert [trial.value for trial in results.trials] == [1, 2, 1, 2]
    assert lab.lines("prepared") == [f"{tag} {'in a job' * (where == 'job')}" for tag in ("x", "yy")]


def test_a_failed_prepare_is_shown_costs_nothing_and_is_tried_again_on_resuming(lab):
    with pytest.raises(InputError, match=r"(?s)`workload.prepare` failed:.*registry is down.*--run-id r"):
        lab.run(workload={"prepare": '[ -e "$LAB/go" ] || { echo registry is down >&2; false; }; echo a=b'})
    assert lab.jobs() == []
    lab.touch("go")
    assert endings(lab.run()) == ["ok", "ok"]


def test_a_variants_own_value_stands_against_prepare(lab):
    results = lab.run(workload={"prepare": "echo took=7"}, variants={"nightly": {}, "release": {"took": 3}})
    assert [trial.value for trial in results.trials] == [7, 3]


@pytest.mark.parametrize("when", ["", "sleep 3;"], ids=["at once", "late"])
def test_a_prepare_job_whose_reply_is_lost_runs_once(lab, when):
    lost = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"
    lab.wrap("sbatch", f'once && {{ ({when} real "$@") &>/dev/null & {lost}; }}')
    results = lab.run("sleep 2", workload={"prepare": {"script": 'echo once >>"$LAB/prepared"', "where": "job"}})
    assert (endings(results), lab.lines("prepared"), lab.queue()) == (["ok", "ok"], ["once"], [])


def test_a_prepare_job_that_can_never_start_is_reported_at_once(lab):
    with pytest.raises(InputError, match="can never start: PartitionTimeLimit"):
        lab.run(workload={"prepare": {"script": "true", "where": "job", "slurm": {"partition": "short", "time": "2h"}}})
    assert lab.queue() == []


def test_a_prepare_job_with_gpus_is_planned_for_and_paid_from_the_budget(lab):
    # It can cost 8 GPUs x (10 minutes + 32 s of grace) = 1.404 GPU-hours, and a block of the sweep 1.538.
    # Each asks for one GPU, and the partition gives it all.
    slurm = {"gres": "gpu:1", "time": "10", "partition": "whole"}
    prepare = {"script": 'sleep 2; touch "$LAB/prepared"', "where": "job", "slurm": slurm}
    keys = {"workload": {"prepare": prepare}, "params": {"gpus": 1}, "slurm": {"partition": "whole"}}
    results = lab.run(**keys, budget_gpu_hours=1.4)
    assert (results.over_budget, results.gpu_hours, (lab.folder / "prepared").exists()) == (True, 0, False)
    assert results.notes[0].endswith("0.00 are spent, and `workload.prepare` could cost 1.40.")
    lab.write(**keys, budget_gpu_hours=1.541)
    assert lab.json("plan", str(lab.sweep_file))["max_gpu_hours"] == pytest.approx((10 + 11) / 60)
    results = launch(str(lab.sweep_file), "", [], "more")
    assert (results.over_budget, lab.ran()) == (True, [])
    assert 8 * 2 / 3_600 <= results.gpu_hours < 1


def test_a_cancelled_prepare_job_that_slurm_has_forgotten_costs_what_it_used_and_runs_afresh(lab):
    def cancel():
        until((lab.folder / "begun").exists)
        lab.cli("cancel", "r")

    lab.cluster["file_wait"] = "1s"
    lab.cluster["slurm"] = lab.cluster.get("slurm", {}) | {"clusters": "sandbox"}
    lab.wrap("scancel", "")
    lab.wrap("squeue", 'real "$@" | grep -v CANCELLED; exit 0')
    script = '[ -e "$LAB/begun" ] || { sleep 2; touch "$LAB/begun"; sleep 600; }'
    prepare = {"script": script, "where": "job", "slurm": {"gres": "gpu:8"}}
    assert lab.run(workload={"prepare": prepare}, meanwhile=cancel).state == "cancelled"
    results = lab.run()
    assert (endings(results), 8 * 2 / 3_600 <= results.gpu_hours < 1) == (["ok", "ok"], True)
    assert {"--clusters=sandbox" in call for call in lab.lines("squeue.calls") + lab.lines("scancel.calls")} == {True}


def test_an_unknown_ref_is_told_before_any_job(lab):
    commit(lab.folder / "repo", {"took": "1"})
    with pytest.raises(
        InputError, match=r"(?s)Checking out mian .*couldn't find remote ref mian.*Check `workload.repo`"
    ):
        lab.run(workload={"repo": str(lab.folder / "repo")}, params={"ref": "mian"})


@pytest.mark.parametrize("where", ["login", "job"])
def test_a_cancel_ends_prepare_and_a_resume_runs_it_afresh(lab, where):
    def cancel():
        until((lab.folder / "begun").exists)
        lab.cli("cancel", "r")

    script = '[ -e "$LAB/begun" ] || { touch "$LAB/begun"; sleep 600; }'
    results = lab.run(workload={"prepare": {"script": script, "where": where}}, meanwhile=cancel)
    assert (results.state, lab.queue(), lab.ran()) == ("cancelled", [], [])
    assert endings(lab.run()) == ["ok", "ok"]


@pytest.mark.parametrize("launcher", ["megatron-bridge", "llmb"])
def test_the_launchers_run_from_pinned_checkouts_of_any_version_with_the_prepared_image(site, lab, launcher):
    core = lab.folder / "core"
    modules = {".gitmodules": f'[submodule "core"]\npath = 3rdparty/Megatron-LM\nurl = {core}\n'}
    commits = []
    for version, branch in ((3, "main"), (6, "next")):
        commit(core, {"version": str(version)})
        shutil.rmtree(inside := lab.folder / "repo/3rdparty/Megatron-LM", ignore_errors=True)
        shutil.copytree(core, inside)
        commits.append(commit(lab.folder / "repo", bridge(version) | modules, branch))
    site.export(GIT_ALLOW_PROTOCOL="file")
    workload = {"repo": str(lab.folder / "repo"), "prepare": 'echo "image=/images/$PERFSWEEP_COMMIT.sqsh"'}
    results = site.run(launcher, workload=workload, variants={"ref": ["main", "next"]})
    for trial, pinned, version in zip(results.trials, commits, "36", strict=True):
        assert (trial.status, trial.commit, trial.image) == ("ok", pinned, f"/images/{pinned}.sqsh")
        config = json.loads((Path(trial.log).parent / "tool/config.yaml").read_text())
        assert f"/source/{pinned}/scripts/performance/" in config["launched_from"]
        script = (Path(trial.log).parents[1] / "job.sh").read_text()
        assert f"/source/{pinned}/src:/opt/Megatron-Bridge/src" in script
        [mounted] = re.findall(r",([^,]+):/opt/Megatron-Bridge/3rdparty/Megatron-LM", script)
        assert Path(mounted, "version").read_text() == version


def test_a_checkout_that_is_too_old_stops_the_run_before_any_job(site, lab):
    commit(lab.folder / "repo", bridge())
    old = commit(lab.folder / "repo", bridge(2), "old")
    with pytest.raises(InputError, match=rf"Megatron-Bridge at {old[:12]} .* Use v0.3.0 or later"):
        site.run(workload={"repo": str(lab.folder / "repo")}, variants={"ref": ["main", "old"]})
    assert lab.jobs() == []


def test_pinned_recipes_replace_those_of_the_install(site, lab):
    pinned = commit(lab.folder / "repo", {"release.yaml": ""})
    [trial] = site.run("llmb", workload={"repo": str(lab.folder / "repo")}, variants={}).trials
    assert f"/source/{pinned}\n" in Path(trial.log).with_name(f"llmb-config_{trial.job_id}.yaml").read_text()
    assert list(lab.folder.glob("work/**/cluster_config.yaml")) == []


@pytest.mark.parametrize("is_local", [False, True])
def test_the_reports_sweep_runs_with_the_same_pins(lab, is_local):
    commit(repo := lab.folder / "repo", {"took": "1"})
    (repo / "took").write_text("3")
    (lab.folder / "tag").write_text("monday")
    workload = {"repo": "repo" if is_local else str(repo), "prepare": 'echo "tag=$(cat "$LAB/tag")"'}
    # The report hides this one.
    workload["prepare"] += '; echo "registry_token=Zq81$(cat "$LAB/tag")"' if is_local else ""
    first = lab.run(FROM_SOURCE, workload=workload, variants={}, repeats=2)
    commit(repo, {"took": "9"})
    (lab.folder / "tag").write_text("tuesday")
    [text] = re.findall(r'(?s)<pre id="sweep">(.*?)</pre>', Path(first.folder, "report.html").read_text())
    lab.sweep_file.write_text(html.unescape(text))
    again = api.run(api.load(lab.sweep_file))
    assert again.commits == first.commits
    expected = (3, {"tag": "monday", "registry_token": "Zq81tuesday"}) if is_local else (1, {"tag": "monday"})
    assert [(each.value, each.prepared) for each in again.trials] == [expected] * 2


def test_the_budget_goes_by_the_gpus_that_slurm_says_the_nodes_have(lab):
    """A block can cost 0.2 GPU-hours by the cluster file, and 1.6 on a whole node of 8."""
    lab.cluster["gpus_per_node"] = 1
    results = lab.run(params={"gpus": 1}, slurm={"exclusive": "true"}, budget_gpu_hours=1)
    assert (results.over_budget, lab.ran()) == (True, [])
    assert any("Slurm says that these nodes have 8 GPUs" in note for note in results.notes)
