"""Result files, samples of the GPUs and `show --watch`, on the sandbox."""

import os
import re
import shutil
from importlib import resources
from pathlib import Path

import pytest
import yaml
from event_files import write_events
from lab import HOLD, endings, until
from projects import commit

from perfsweep import api
from perfsweep.engine.trials import gpu_samples
from perfsweep.measure.logs.event_files import read_events
from perfsweep.remote.job_script import SAMPLER

#: GPU 1 of the node n2 is too hot. Memory is as the trial has noted it.
NVIDIA_SMI = """#!/bin/bash
[[ $1 == *memory.used* ]] || exec echo "Stand-in GPU, 580.65.06"
[[ $1 != *clocks_throttle_reasons* ]] || exit 2
echo "$SLURMD_NODENAME" >>"$LAB/samples"
echo "0, $(cat "$LAB/memory"), 60, Not Active, Not Active"
[ "$SLURMD_NODENAME" != n2 ] || echo "1, 10, 92, Not Active, Active"
"""
#: For a workload: wait until each of its nodes has been sampled twice.
SAMPLED = """: >"$LAB/samples"
until [ "$(sort "$LAB/samples" | uniq -d | wc -l)" = "$SLURM_JOB_NUM_NODES" ]; do sleep 0.5; done"""


@pytest.fixture
def nvidia_smi(login):
    (login.folder / "bin/nvidia-smi").write_text(NVIDIA_SMI.replace("$LAB", str(login.folder)))
    (login.folder / "bin/nvidia-smi").chmod(0o755)
    (login.folder / "memory").write_text("1")


def test_result_files_are_read_and_a_bad_one_fails_its_trial(login):
    script = """
        mkdir "out put"
        case $PERFSWEEP_VARIANT in
          good) echo '{"rate": {"mean": 5}, "p99": 7}' >"out put/r.json" ;;
          other) echo '{"rate": {"mean": 5}, "p95": 7}' >"out put/r.json" ;;
          missing) echo '{}' >elsewhere.json; mkdir "out put/r.json" ;;
          huge) truncate --size=33M "out put/r.json" ;;
        esac
    """
    measure = {"file": "out put/r.json", "key": "rate.mean", "better": "higher"}
    variants = {name: {} for name in ("good", "other", "missing", "huge")}
    results = login.run(
        script, measure=measure, metrics={"p99": {"file": "out put/r.json", "max": 9}}, variants=variants
    )
    found = {each.variant: each for each in results.trials}
    assert (found["good"].value, found["good"].metrics["p99"]) == (5, 7)
    assert found["other"].detail.endswith("has no `p99`. Its keys are rate.mean and p95")
    assert found["missing"].detail.endswith("It left elsewhere.json")
    assert "over the limit of 32 MiB" in found["huge"].detail


def test_event_files_are_read_and_come_home_without_their_secret(login, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "a-secret-of-some-length")
    for variant, rate in (("a", 100), ("b", 125)):
        steps = dict.fromkeys(range(0, 50, 10), rate)
        write_events(login.folder / variant, steps, text="token: a-secret-of-some-length")
    script = 'mkdir -p runs/$RANDOM && cat "$LAB/$PERFSWEEP_VARIANT" >"$(echo runs/*)/events.out.tfevents.$$"'
    measure = {"file": "runs/*/events.*", "key": "rate", "better": "higher"}
    results = login.run(script, measure=measure, secrets=["HUB_TOKEN"], artifacts=["runs"])
    assert sorted((each.variant, each.value) for each in results.trials) == [("a", 100), ("b", 125)]
    at_home = [*Path(results.folder).rglob("*tfevents*")]
    assert [b"a-secret" in each.read_bytes() for each in at_home] == [False] * 4
    assert all(read_events(each, each.name).is_whole for each in at_home)


@pytest.mark.parametrize("place", ["copy", "shared", "links"])
def test_a_result_that_was_there_before_is_not_the_trials(login, place):
    script = """#!/bin/bash
[ "$PERFSWEEP_VARIANT" = idle ] || echo "{\\"rate\\": $RATE}" | tee out/r.json >"out/$RATE.txt"
"""
    project = login.folder / "project"
    commit(project, {"train.slurm": script, "job.yaml": "a: 1", "out/r.json": '{"rate": 9}', "out/old.txt": "old"})
    workload = {"script": "", "file": "project/train.slurm"}
    workload |= {"repo": "./project"} if place == "copy" else {"dir": str(project)}
    workload |= {"configs": ["project/job.yaml"]} if place == "links" else {}
    results = login.run(
        workload=workload,
        variants={"a": {"rate": 1}, "b": {"rate": 2}, "idle": {"rate": 3}},
        measure={"file": "out/*.json", "key": "rate", "better": "higher"},
        artifacts=["**/*.txt"],
    )
    found = {each.variant: each for each in results.trials}
    assert [found[name].value for name in ("a", "b", "idle")] == [1, 2, None]
    assert found["idle"].detail.startswith("the trial left no out/*.json")
    at_home = [each.partition("/artifacts/")[2] for name in ("a", "b", "idle") for each in found[name].artifacts]
    assert at_home == ["out/1.txt", "out/2.txt"]


def test_a_result_that_was_there_before_is_not_that_of_a_jobs_first_trial(login):
    (login.folder / "r.json").write_text('{"rate": 9}')
    measure = {"file": "r.json", "key": "rate", "better": "higher"}
    results = login.run(":", workload={"dir": str(login.folder)}, measure=measure)
    assert [each.detail.startswith("the trial left no r.json") for each in results.trials] == [True, True]


def test_lines_that_a_trial_adds_to_a_shared_file_are_its_result_and_amds_gpus_are_sampled(login):
    table = "echo 'device,VRAM Total Used Memory (B)'; echo card0,2097152000"
    (tool := login.folder / "bin/rocm-smi").write_text(f"#!/bin/bash\n{table}\n")
    tool.chmod(0o755)
    (login.folder / "r.csv").write_text("took\n" + "9\n" * 5)
    script = 'echo "$TOOK" >>r.csv; until [ -s "$PERFSWEEP_TRIAL_DIR/gpu-samples.txt" ]; do sleep 0.2; done'
    measure = {"file": "r.csv", "key": "took", "better": "lower"}
    results = login.run(script, workload={"dir": str(login.folder)}, measure=measure, params={"gpus": 1})
    assert sorted((each.value, each.metrics["gpu_memory_gb"]) for each in results.trials) == [
        (1.0, 2.097152),
        (1.5, 2.097152),
    ]


def test_a_run_offers_a_measure_that_works_and_says_once_that_it_has_no_samples(login):
    script = 'for step in 1 2 3; do echo "iter $step: loss 3.$step, time ${TOOK}ms"; done'
    login.write(script, measure={}, params={"gpus": 1})
    offered = re.search(r"`(measure: .*)`", login.run().trials[0].detail)[1]
    shutil.rmtree(os.environ["PERFSWEEP_HOME"])
    results = login.run(script, **yaml.safe_load(offered), params={"gpus": 1})
    assert sorted(each.value for each in results.trials) == [1.0, 1.5]
    assert [each.startswith("The GPUs were not sampled in 2 trials") for each in results.notes] == [True]


@pytest.mark.parametrize(
    ("options", "gpus"),
    [
        ("--nodes=1 --ntasks-per-node=4 --gpus-per-task=1", 4),
        ("--nodes=1 --gpus=4 --ntasks-per-gpu=1", 4),
        ("--nodes=2 --ntasks-per-node=4 --gpus-per-task=1", 8),
        ("--nodes=2 --gpus-per-node=4 --ntasks-per-gpu=2", 8),
        ("--nodes=2 --ntasks=3 --gpus-per-task=2", 6),
        ("--nodes=2 --gpus=11 --cpus-per-gpu=2 --mem-per-gpu=100", 11),
        ("--nodes=2 --gpus=16", 16),
    ],
)
def test_all_of_a_jobs_gpus_are_sampled_however_it_asks_for_them(login, options, gpus):
    (tool := login.folder / "bin/nvidia-smi").write_text("#!/bin/bash\nprintf '%s, 9, 92, Active, Active\\n' {0..7}\n")
    tool.chmod(0o755)
    (login.folder / "sample.sh").write_text(SAMPLER)
    (job := login.folder / "job.sh").write_text(f"""#!/bin/bash
        PATH={login.folder}/bin:$PATH sample_seconds=1
        scontrol --details show job "$SLURM_JOB_ID" >scontrol-start.txt
        {resources.files("perfsweep.remote").joinpath("sampler.sh").read_text()}
        sample_gpus >samples &
        for _ in {{1..100}}; do
          sleep 0.2
          [ "$(cut -d'|' -f1 samples | sort -u | wc -l)" != "$SLURM_JOB_NUM_NODES" ] || break
        done""")
    login.sandbox.slurm("sbatch", f"--chdir={login.folder}", *options.split(), str(job))
    until(lambda: not login.queue())
    assert len(gpu_samples.read(login.folder / "samples").hot) == gpus


def test_every_node_is_sampled_beside_the_trials_own_steps(login, nvidia_smi):
    script = f'echo "$MIB" >"$LAB/memory"\nsrun --ntasks=16 true || exit\n{SAMPLED}'
    variants = {"a": {"took": "1", "mib": "60000"}, "b": {"took": "1", "mib": "70000"}}
    results = login.run(script, variants=variants, params={"gpus": 16}, slurm={"nodelist": "n[1-2]"}, sample_gpus="1s")
    assert (endings(results), login.queue()) == (["ok", "ok"], [])
    assert [round(each.metrics["gpu_memory_gb"], 1) for each in results.variants] == [62.9, 73.4]
    assert [each.hot_gpus for each in results.trials] == [["GPU 1 of n2"]] * 2
    assert "GPU 1 of n2 slowed down for heat" in " ".join(results.comparisons[0].warnings)


def test_a_launchers_job_is_sampled_too(site, lab, nvidia_smi):
    site.before_training(f'echo 70000 >"$LAB/memory"\n{SAMPLED}')
    [variant] = site.run(variants={"off": {"cuda_graph_impl": "none"}}, sample_gpus="1s").variants
    assert [round(variant.metrics[name], 1) for name in ("peak_memory_gb", "reserved_memory_gb", "gpu_memory_gb")] == [
        58.4,
        61.2,
        73.4,
    ]


def test_watch_shows_why_a_job_waits_and_how_far_a_trial_is(login):
    seen = []

    def watch():
        until(login.ran)
        watcher = login.start("show", "r", "--watch")
        for line in watcher.stderr:
            seen.append(line)
            if "step 3 of 9" in "".join(seen) and ("(Resources)" in line or "(Priority)" in line):
                login.touch("go")
        seen.append(watcher.stdout.read())
        assert watcher.wait() == 0

    steps = 'echo " iteration {}/ 9 | elapsed time per iteration (ms): 250.0 |"'
    login.run(f"{steps.format(3)}\n{HOLD}\n{steps.format(9)}", params={"gpus": 32}, repeats=2, meanwhile=watch)
    assert "trial 1 of 2, a: step 3 of 9, 250.0 ms" in "".join(seen)
    assert api.results().choices[0].reason in seen[-1]
