"""From a sweep file to a verdict, when nothing goes wrong with the cluster."""

import csv
import json
from pathlib import Path

import pytest
from lab import AB, HOLD, endings, until

# A node is 4% slower than the one before it, which leaves even the last too near to be set aside as a slow node.
# A step varies by up to 1%, and the first five are slow.
PLANTED = r"""
seed=$PERFSWEEP_BLOCK$PERFSWEEP_VARIANT
srun --ntasks=1 awk -v factor="$FACTOR" -v seed="$seed" -v node="${SLURMD_NODENAME#n}" 'BEGIN {
  srand(length(seed) * 100 + seed)
  for (step = 1; step <= 30; step++)
    printf " iteration %d/ 30 | elapsed time per iteration (ms): %.1f | lm loss: 2.0 |\n",
      step, (step <= 5 ? 9000 : 800 * factor * (1 + node * 0.04) * (1 + rand() / 100))
}'
"""


def test_a_planted_difference_of_5_percent_comes_back_through_the_whole_path(lab, home):
    variants = {"graphs-on": {"factor": "1"}, "graphs-off": {"factor": "1.05"}}
    lab.write(PLANTED, variants=variants, matrix={"gpus": [8, 16]}, repeats=4, measure={})
    done = lab.cli("run", str(lab.sweep_file), "--json", "--fail-on", "slower")
    assert done.returncode == 5, done.stderr
    results = json.loads(done.stdout)
    assert [
        (each["case"], each["baseline"], each["variant"], each["n"], each["verdict"]) for each in results["comparisons"]
    ] == [
        ("gpus=8", "graphs-on", "graphs-off", 4, "slower"),
        ("gpus=16", "graphs-on", "graphs-off", 4, "slower"),
    ]
    for each in results["comparisons"]:
        assert each["change_pct"] == pytest.approx(5, abs=0.3)
        assert 4 < each["interval_pct"][0] < each["change_pct"] < each["interval_pct"][1] < 6
    trials = results["trials"]
    for on, off in zip(trials[::2], trials[1::2], strict=True):
        assert (on["job_id"], on["nodes"]) == (off["job_id"], off["nodes"])
        assert len(on["nodes"]) == (1 if on["case"] == "gpus=8" else 2)
        assert 0.8 < on["value"] < 1.1
    first = [line.split()[0] for line in lab.lines("ledger") if line.split()[2] == trials[2]["job_id"]]
    assert ([trial["position"] for trial in trials[:8:2]], first) == ([1, 2, 1, 2], ["graphs-off", "graphs-on"])
    assert ("Blocks: " in done.stderr, " Job " in done.stderr, "Submitted" in done.stderr) == (True, False, False)

    folder = home / "runs" / results["run_id"]
    assert json.loads((folder / "results.json").read_text()) == results == lab.json("show", "last")
    assert [float(row["value"]) for row in csv.DictReader((folder / "results.csv").open())] == [
        t["value"] for t in trials
    ]
    assert {file.name for file in folder.glob("jobs/c1-b1-a1/1-graphs-on/*")} - {"gpu-samples.txt"} == {
        "trial.sh",
        "workload.sh",
        "bin",
        "calls",
        "log",
        "exit",
        f"llmb-config_{results['trials'][0]['job_id']}.yaml",
    }
    assert [(run["run_id"], run["state"]) for run in lab.json("runs")["runs"]] == [(results["run_id"], "done")]
    shown = lab.cli("show", results["run_id"][:6])
    assert (shown.returncode, "gpus=8: Keep graphs-on: graphs-off is " in shown.stdout) == (0, True)
    [log] = lab.json("logs", "last", "--case", "gpus=8", "--variant", "graphs-off", "--block", "2")["logs"]
    assert log["text"].count("iteration (ms)") == 30


def test_a_variant_that_crashes_or_hangs_does_not_take_the_others_with_it(lab):
    results = lab.run(
        """
        case $PERFSWEEP_VARIANT in
          crash) echo 'ValueError: no such dtype'; exit 3 ;;
          hang) setsid sleep 4441 & srun --gres=gpu:8 bash -c 'trap "" TERM; exec sleep 4442' &
                sleep 1; kill -9 $!; sleep 4443 ;;
          *) grep -alsE 'sleep.444[123]' /proc/[0-9]*/cmdline && exit 9
             srun --gres=gpu:8 --immediate=20 true || exit 8 ;;
        esac
        """,
        variants={"crash": {}, "hang": {"time": "3s"}, "fine": {"took": "1"}},
        params={"gpus": 8},
    )
    assert endings(results) == ["exit_code", "time_limit", "ok"]
    assert [trial.position for trial in results.trials] == [1, 2, 3]
    assert results.trials[0].evidence == ["ValueError: no such dtype"]
    assert (results.exit_status, len(lab.jobs())) == (1, 1)


def test_a_script_that_exits_with_0_does_not_hide_that_its_step_was_cut_short(lab):
    step = "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-05T01:02:03"
    lines = {
        "node_failure": "srun: error: Node failure on n1",
        "preempted": f"{step} DUE TO PREEMPTION ***",
        "time_limit": f"{step} DUE TO TIME LIMIT ***",
        "nccl_timeout": "[Rank 0] Watchdog caught collective operation timeout",
        "exit_code": "srun: error: n1: task 0: Exited with exit code 1",
        "healthy": "0 uncorrectable ECC errors",
        "caught": "Batch 64: CUDA out of memory. Trying 32.",
    }
    variants = {name: {"took": "1", "line": line} for name, line in lines.items()}
    results = lab.run('echo "$LINE"', variants=variants, retries=0)
    failed = {trial.variant: trial.failure for trial in results.trials if trial.failure}
    assert failed == {name: name for name in list(lines)[:5]}
    warned = {trial.variant: trial.warnings for trial in results.trials if trial.warnings}
    assert warned == {"caught": [f"The script ended well, but its log says: {lines['caught']}"]}


def test_a_pipe_hides_no_crash_and_a_failing_pipe_is_no_crash(lab):
    script = """
        yes | head -n 1
        case $PERFSWEEP_VARIANT in
          step) srun bash -c 'echo took 0.7; exit 3' 2>&1 | grep took ;;
          inner) srun bash -c '{ echo took 0.7; echo Bus error; exit 135; } | tee out' ;;
          *) echo "took $TOOK" | tee out ;;
        esac
        exit
    """
    results = lab.run(script, variants={"fine": {"took": 1}, "step": {}, "inner": {}})
    assert endings(results) == ["ok", "exit_code", "exit_code"]
    assert results.trials[1].detail.startswith("an srun exited with 3, though the script")


def test_a_script_may_stop_its_own_steps_and_allow_one_to_fail(lab):
    script = """
        serve() { until [ -s pid ]; do sleep 0.05; done; }
        server=(bash -c 'echo $$ >pid; exec sleep 99')
        case $PERFSWEEP_VARIANT in
          kill) srun "${server[@]}" & serve; kill $!; wait $!; grep -s "State:.[RS]" /proc/$(<pid)/status && exit 9 ;;
          timeout) timeout 60 srun "${server[@]}" & serve; kill -ALRM $!; wait $! ;;
          allowed) srun false || true ;;
          signalled) srun "${server[@]}" & serve; echo took 1; kill "$(<pid)"; wait; exit ;;
        esac
    """
    variants = {name: {} for name in ("kill", "timeout", "allowed", "signalled")}
    assert endings(lab.run(script, params={"took": 1}, variants=variants)) == ["ok"] * 4


def test_no_script_submits_a_job(lab):
    script = """
        slurm=$(dirname "$(type -aP sbatch | tail -n 1)")
        PATH=$slurm:$PATH
        case $PERFSWEEP_VARIANT in
          plain) sbatch --wrap true ;;
          by-path) "$slurm/sbatch" --mem-bind=none --wrap true ;;
          from-sh) sh -c 'salloc --no-shell' ;;
          continues) sbatch --dependency=afterany:$SLURM_JOB_ID "$0"; scontrol requeue $SLURM_JOB_ID ;;
        esac
    """
    variants = {name: {} for name in ("continues", "plain", "by-path", "from-sh")}
    results = lab.run(script, params={"took": 1}, variants=variants)
    continues, *others = results.trials
    assert (continues.status, continues.warnings[0].endswith("No such job was queued.")) == ("ok", True)
    assert ["`workload.file`" in trial.detail for trial in others] == [True] * 3
    jobs = lab.sandbox.slurm("squeue", "--noheader", "--states=all", "--format=%i").split()
    assert max(map(int, jobs)) == int(continues.job_id)


def test_the_noted_outputs_are_where_srun_writes(lab):
    script = "mkdir sub; SLURM_STDERRMODE=errors srun -D sub -o shared true; srun -D sub -lo task.%t true"
    lab.run(script, variants={"a": {"took": 1}})
    [noted] = lab.folder.glob("work/*/c1-b1-a1/1-a/srun-outputs")
    files = noted.read_text().replace("%t", "0").split("\0")[:-1]
    assert [Path(file).is_file() for file in files] == [True] * 3


def test_an_nvidia_smi_that_ignores_term_does_not_hold_the_job(lab):
    (lab.folder / "bin/nvidia-smi").write_text("#!/bin/bash\ntrap '' TERM; exec sleep 600")
    # To spare the wait, timeout's limits are a twentieth as long.
    (lab.folder / "bin/timeout").write_text('#!/bin/bash\nexec /usr/bin/timeout "${@/#20/1}"')
    for name in ("nvidia-smi", "timeout"):
        (lab.folder / "bin" / name).chmod(0o755)
    assert endings(lab.run("")) == ["ok", "ok"]


def test_the_watchdog_ends_a_silent_trial_but_not_a_slow_one(lab):
    script = 'for i in {1..24}; do [ "$PERFSWEEP_VARIANT" = a ] && sleep 99 || { echo; sleep 0.25; }; done'
    assert endings(lab.run(script, stall_after="3s")) == ["stalled", "ok"]


def test_own_failures_are_results_with_the_lines_that_say_why(lab):
    step = "echo ' iteration 1/ 2 | elapsed time per iteration (ms): 5.0 | lm loss: %s |'"
    results = lab.run(
        f"""
        case $PERFSWEEP_VARIANT in
          oom) echo '3: torch.OutOfMemoryError: CUDA out of memory.'
               echo 'Watchdog caught collective operation timeout'; exit 1 ;;
          nan) {step % "nan"} ;;
          half) {step % "1.0"} ;;
          masked) srun bash -c 'kill -9 $$' ;;
        esac
        """,
        variants={name: {} for name in ("oom", "nan", "half", "masked")},
        measure={},
    )
    assert endings(results) == ["cuda_oom", "nan", "incomplete", "exit_code"]
    assert results.trials[0].evidence == ["3: torch.OutOfMemoryError: CUDA out of memory."]
    assert len(lab.ran()) == 4


def test_when_the_baseline_does_not_fit_the_rest_are_still_compared(lab):
    script = '[ "$PERFSWEEP_VARIANT" != big ] || { echo "CUDA out of memory"; exit 1; }'
    results = lab.run(script, variants={"big": {}} | AB, infeasible=["cuda_oom"], repeats=3)
    assert results.exit_status == 0
    assert [(each.baseline, each.variant, each.verdict, each.n) for each in results.comparisons] == [
        ("a", "b", "slower", 3)
    ]
    assert [trial.status for trial in results.trials if trial.variant == "big"] == ["failed", "skipped", "skipped"]
    assert [each for each in lab.ran() if each.startswith("big")] == ["big 1"]


def test_pairing_none_gives_each_trial_a_job_interleaved(lab):
    results = lab.run(pairing="none", repeats=3)
    order = sorted(results.trials, key=lambda trial: int(trial.job_id))
    assert "".join(trial.variant for trial in order) == "abbaab"
    assert len({trial.job_id for trial in order}) == 6
    assert (results.comparisons[0].paired, results.comparisons[0].verdict) == (False, "slower")


def test_a_block_too_long_for_the_partition_runs_unpaired_and_says_so(lab):
    results = lab.run(slurm={"partition": "short", "time": "5:00"})
    assert (endings(results), len(lab.jobs())) == (["ok", "ok"], 2)
    assert "runs unpaired" in results.notes[0]
    assert "Too few trials a side" in results.comparisons[0].warnings[0]


def test_blocks_are_added_only_for_undecided_variants(lab):
    script = '[ "$PERFSWEEP_VARIANT" != noisy ] || TOOK=1.$((PERFSWEEP_BLOCK % 2 * 4))'
    results = lab.run(script, variants=AB | {"noisy": {}}, repeats={"min": 3, "max": 5})
    assert [(each.verdict, each.n) for each in results.comparisons] == [("slower", 3), ("inconclusive", 5)]


def test_the_budget_reserves_the_worst_case_and_settles_with_what_was_used(lab):
    # A block can cost 8 GPUs x (11 minutes + 32 s of grace) = 1.538 GPU-hours, and does cost at least 8 x 2 s.
    # It asks for one GPU, and the partition gives it all.
    results = lab.run("sleep 1", params={"gpus": 1}, slurm={"partition": "whole"}, budget_gpu_hours=1.541, repeats=3)
    assert (endings(results), len(lab.jobs())) == (["ok"] * 2 + ["skipped"] * 4, 1)
    assert results.notes[0].startswith("The budget of 1.541 GPU-hours ended the run")
    assert (results.notes[0].endswith("could cost 1.54."), results.over_budget) == (True, True)


def test_a_clear_effect_stops_at_the_fewest_blocks_and_the_table_gives_the_same_verdict(lab):
    keys = {"params": {"gpus": 8}, "repeats": {"min": 3, "max": 10}}
    results = lab.run("sleep 0.4; TOOK=${TOOK}0$((PERFSWEEP_BLOCK * ${TOOK#1.} % 7))", **keys)
    [ours] = results.comparisons
    assert (ours.verdict, ours.n, len(lab.ran())) == ("slower", 3, 6)
    [theirs] = lab.json("compare", f"{results.folder}/results.csv", "--max-repeats", "10")["comparisons"]
    assert theirs["interval_pct"] == pytest.approx(ours.interval_pct, rel=1e-9)
    assert lab.json("plan", str(lab.sweep_file))["expected_gpu_hours"] == pytest.approx(results.gpu_hours)


def test_aa_runs_the_baseline_against_itself_and_reports_the_noise(lab):
    lab.write('[ "$PERFSWEEP_VARIANT" = a ] || TOOK=${TOOK}$((PERFSWEEP_BLOCK / 3))', repeats={"min": 3, "max": 4})
    said = lab.cli("run", str(lab.sweep_file), "--aa").stdout
    assert lab.ran() == [f"{name} {block}" for name in ("a", "a again") for block in range(1, 5)]
    assert "Trials vary by 0.50% on the same nodes" in said
    assert "The smallest effect that this sweep can see is about" in said


def test_max_queued_is_kept_and_one_connection_serves_the_run(lab):
    lab.cluster["max_queued"] = 2
    lab.wrap("sbatch", 'echo "$(squeue --noheader | wc -l) $SSH_CONNECTION" >>"$LAB/seen"')
    assert lab.run(repeats=5).exit_status == 0
    assert {line.split()[0] for line in lab.lines("seen")} == {"0", "1"}
    assert len({line.partition(" ")[2] for line in lab.lines("seen")}) == 1


def test_users_text_stays_text(lab, home):
    nasty = 'it\'s "$(touch $LAB/pwned)" `touch $LAB/pwned` \\ é 100% [red]\n#SBATCH --nodes=4\n'
    one_line = nasty.replace("\n", " ").strip()
    lab.cluster["workdir"] = f"{lab.folder}/wo rk'$(touch pwned)\"é%j"
    results = lab.run(
        'printf %s "$TEXT" >"$LAB/text"; printf %s "$PERFSWEEP_VARIANT" >"$LAB/variant"\n'
        '[ "$PWD" = "$PERFSWEEP_TRIAL_DIR" ] || exit 9',
        name=f"../{one_line}",
        params={"text": nasty, "took": 1},
        variants={f"=../{one_line}": {}},
        slurm={"comment": one_line},
    )
    [trial] = results.trials
    assert (trial.status, len(trial.nodes)) == ("ok", 1)
    assert ((lab.folder / "text").read_text(), (lab.folder / "variant").read_text()) == (nasty, f"=../{one_line}")
    assert lab.sandbox.slurm("squeue", "-h", "-t", "all", "-j", trial.job_id, "-o", "%k") == f"{one_line}\n"
    assert not [*lab.folder.rglob("pwned"), *lab.sandbox.folder.glob("home/pwned")]
    assert next(csv.DictReader((home / "runs/r/results.csv").open()))["variant"] == f"'=../{one_line}"
    assert "[red]" in lab.cli("show", "r").stdout


@pytest.mark.parametrize(
    "script", ["PATH=$LAB/bin:$PATH; srun printenv TOOK", "timeout 60 srun printenv TOOK", "printenv TOOK"]
)
def test_an_image_gives_srun_the_flags_of_pyxis(lab, script):
    # Debian has no pyxis, so this srun notes its flags and passes the rest to the real one.
    lab.wrap("srun", 'while [[ $1 == --container-* ]]; do echo "$1" >>"$LAB/flags"; shift; done')
    workload = {"mounts": ["/data:/data:ro"]}
    results = lab.run(script, workload=workload, variants={"a": {"took": 1, "image": "nvcr.io#nvidia/nemo:25.10"}})
    [folder] = lab.folder.glob("work/*/c1-b1-a1/1-a")
    assert lab.lines("flags") == [
        "--container-image=nvcr.io#nvidia/nemo:25.10",
        f"--container-mounts=/data:/data:ro,{folder}:{folder}",
        "--container-env=LAB,TOOK,IMAGE,PERFSWEEP_VARIANT,PERFSWEEP_BLOCK,PERFSWEEP_TRIAL_DIR,PERFSWEEP_PORT",
        f"--container-workdir={folder}",
    ]
    assert Path(results.trials[0].log).read_text() == "1\ntook 1\n"


def test_show_and_logs_follow_a_run_from_another_terminal(lab):
    def watch():
        until(lambda: any(job.slurm_state == "RUNNING" for job in lab.jobs()))
        try:
            shown = lab.cli("show", "r").stdout
            follower = lab.start("logs", "r", "--follow")
            head = [follower.stdout.readline(), follower.stdout.readline()]
        finally:
            lab.touch("go")
        assert "Blocks: 1 running" in shown
        assert head[1] == "hello from a\n"
        rest = [line for line in follower.stdout.read().splitlines() if line and not line.startswith("==>")]
        assert rest == ["took 1.0", "hello from b", "took 1.5"]

    lab.run(f'echo "hello from $PERFSWEEP_VARIANT"; {HOLD}', meanwhile=watch)


def test_following_a_huge_log_shows_all_of_it_though_only_its_ends_are_kept(lab):
    def follow():
        until((lab.folder / "written").exists)
        follower = lab.start("logs", "r", "--follow")
        try:
            head = [follower.stdout.readline() for _ in range(2)]
        finally:
            lab.touch("go")
        # Meanwhile the follower waits for its pipe to be read.
        until(lambda: lab.jobs()[0].phase == "collected")
        numbers = [line.split()[0] for line in [head[1], *follower.stdout]]
        assert (len(numbers), numbers == [*map(str, range(1, 40_001)), "took"]) == (40_001, True)

    lines = f"seq --format='%g {'é' * 250}'"
    script = f'{lines} 39000; touch "$LAB/written"; {HOLD}; {lines} 39001 40000'
    results = lab.run(script, variants={"a": {"took": 1}}, meanwhile=follow)
    assert results.trials[0].warnings[0].startswith("A huge log")


def test_a_variant_that_ends_early_without_a_word_is_pointed_out(lab):
    script = "[ $PERFSWEEP_VARIANT = b ] || for step in {1..19}; do echo took $TOOK; done"
    [comparison] = lab.run(script).comparisons
    assert comparison.caveats == ["unequal_steps"]
    assert comparison.warnings[0].startswith("b measured only 1 step where a measured 10.")


def test_a_variant_that_only_crashes_is_skipped_by_the_jobs_that_are_already_queued(lab):
    script = """
        until [ $PERFSWEEP_BLOCK != 3 ] || [ -e ../../dropped-c1-v1 ]; do sleep 0.1; done
        [ $PERFSWEEP_VARIANT != bad ] || exit 1
    """
    slurm = {"nodelist": "n1", "exclusive": "yes"}
    results = lab.run(script, variants={"bad": {}} | AB, repeats=5, slurm=slurm)
    bad = [trial.status for trial in results.trials if trial.variant == "bad"]
    assert (bad[:2], bad[3:], "bad 4" in lab.ran()) == (["failed"] * 2, ["skipped"] * 2, False)
    assert [(each.baseline, each.variant, each.n) for each in results.comparisons] == [("a", "bad", 0), ("a", "b", 5)]
    assert (results.choices[0].variant, results.exit_status) == ("a", 1)
