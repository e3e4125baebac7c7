"""A trial's files under real bash, with no cluster: what reaches srun, and which failures a script cannot hide."""

import os
import subprocess
import sys
from importlib import resources

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.logs.hidden import hidden_failure
from perfsweep.logs.reader import Log, read_log
from perfsweep.sweep.model import Workload
from perfsweep.workloads.script.trial import trial_files

PATTERN = r"took (\S+)"
TRAIN = """
import os, sys, time
how = sys.argv[1]
for step in range(100_000 if how == "endless" else 1 if how != "well" else 5):
    print("took 1.0")
if how == "raises":
    time.sleep(0.2)
    raise RuntimeError("CUDA error: an illegal memory access")
sys.stdout.flush()
if how == "killed":
    time.sleep(0.3)  # Or bash's word of it may overtake the step in a pipe.
    os.kill(os.getpid(), 9)
sys.exit(3 if how == "quits" else 0)
"""
TRACEBACK = r"Traceback (most recent call last):\n  File \"x.py\", line 1\nImportError: no apex\n"


@pytest.fixture
def trial(tmp_path):
    """Runs a script as a job would, and returns its folder. Its srun prints its options and runs nothing."""

    def run(script, params=None, **environment):
        folder, tools = tmp_path / "it's $(touch pwned)", tmp_path / "tools"
        files = trial_files(Workload(script=script), params or {"algo": "Tree"}, "a", 1, [])
        files = {folder / name: text for name, text in files.items()} | {
            tools / "train": f"#!{sys.executable} -ES\n{TRAIN}",
            tools / "srun": '#!/bin/sh\nprintf "%s\\n" "$@" "export: $SLURM_EXPORT_ENV"',
        }
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            file.chmod(0o755)
        job = resources.files("perfsweep.remote").joinpath("job.sh").read_text()
        environment |= {"PATH": f"{tools}:{os.defpath}", "SLURM_JOB_ID": "1", "token": str(tmp_path)}
        command = ["bash", "-c", f'{job}\nrun_trial "$0" 0 0; exit', folder.name]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True)
        assert not list(tmp_path.rglob("pwned"))
        return folder

    return run


def hidden_in(folder):
    assert (folder / "exit").read_text().startswith("0 ")
    notes = (folder / "failed").read_text() if (folder / "failed").exists() else ""
    return hidden_failure(notes, read_log(folder / "log", PATTERN), (folder / "workload.sh").read_text(), PATTERN)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("train raises | tee out", "a command in the pipe on line 1 exited with 1 (RuntimeError: CUDA error"),
        ("true\ntrain quits 2>&1 | grep took | tee out\necho done", "the pipe on line 2 exited with 3"),
        ("set -eux; train killed | cat", "was killed by SIGKILL"),
        ("train quits; echo done", "the command on line 1 exited with 3"),
        ("train raises || echo failed", "exited with 1 (RuntimeError"),
        ("train killed && echo ok; echo done", "was killed by SIGKILL"),
        ("train killed & wait", "Killed"),
        ("f() { train killed; echo end; }; f | tee out", "Killed"),
        ("# raise the timeout, or kill it\ntrain raises & wait", "a program crashed"),
        ("sleep 9 & monitor=$!; train raises & wait $! || echo over; kill $monitor", "RuntimeError"),
        ("sleep 9 & kill $!; train raises & wait", "a program crashed"),
        ("train raises >out 2>&1; cat out", "RuntimeError"),
        ("train raises | tee out >/dev/null; grep took out", "RuntimeError"),
        ("train raises | tee out; echo took 2", "RuntimeError"),
        ("main() { train quits | tee out; }; main", "exited with 3"),
        ("(cd / && train quits | tee /dev/null); echo done", "exited with 3"),
        ("{ echo hello; train quits; } | tee out", "exited with 3"),
        ("trap 'echo bye' EXIT; train quits | tee out", "exited with 3"),
        ("bash -c 'train quits | tee out'", "of `bash -c` exited with 3"),
        ("echo 'train quits | tee out' >run.sh; bash run.sh", "on line 1 of run.sh exited with 3"),
        ("bash -c 'train raises | tee out' 2>&1 | cat", "RuntimeError"),
        ("train raises & wait", "a program crashed"),
        ("train quits & wait $!; echo done", "exited with 3"),
        ("sleep 9 & train raises | tee out; kill $!", "RuntimeError"),
    ],
)
def test_a_script_that_goes_on_does_not_hide_a_crash(trial, script, words):
    hidden = hidden_in(trial(script))
    assert hidden.spoils_trial
    assert words in hidden.words


@pytest.mark.parametrize(
    "script",
    [
        "set -e; yes | head -n 3; train well",
        "yes 'took 1' | head -n 3",
        "train endless | head -n 3",
        "false | true; train well | tee out; grep -c nan out | cat",
        "nvidia-smi-is-absent | head; train well",
        "train well; (grep nan log); { grep nan log; } | wc -l; echo done",
        "train well; if grep -q nan log; then exit 1; fi",
        "train well & until [ -e never ] || ! kill -0 $! 2>/dev/null; do ls never | cat; done 2>/dev/null",
        f'train well; printf "Exception ignored in: <function f>\\n{TRACEBACK}"',
    ],
)
def test_a_failing_command_that_did_not_measure_is_no_crash(trial, script):
    assert hidden_in(trial(script)) is None


@pytest.mark.parametrize(
    "script",
    [
        "train raises || true",
        "train quits | tee out || :",
        "train well | while read -r line; do echo $line; [[ $line == *nan* ]] && echo bad; done; echo done",
        "train well; sleep 9 & kill -9 $!; wait",
        f'printf "{TRACEBACK}"; train well',
        f"train well; sleep 0.2; sh -c 'printf \"{TRACEBACK}\"; exit 1'; echo done",
        f'train well; sleep 9 & kill $!; printf "{TRACEBACK}"',
    ],
)
def test_a_crash_that_is_allowed_or_beside_the_point_is_only_told(trial, script):
    assert hidden_in(trial(script)).spoils_trial is False


@pytest.mark.parametrize(
    "script",
    [
        'false | true; echo "${PIPESTATUS[*]} $?"; mkdir -p made && cd $_ && echo "${PWD##*/}"',
        'set -eux; IFS=:; [[ ab =~ (b) ]]; read -r <<<kept; echo "${BASH_REMATCH[1]} $REPLY"',
        "inner() { :; }; outer() { trap 'echo left' RETURN; inner; echo in; }; outer",
        "trap 'echo erred $?' ERR; trap 'echo bye $?' EXIT; false; exit 4",
        "set -e; false; echo unreached",
        "(trap 'echo cleaned' EXIT; echo a | tee /dev/null)",
        "bash -c 'readlink /proc/$$/exe' | sed 's|.*/||'",
    ],
)
def test_watching_changes_nothing_in_how_a_script_runs(trial, tmp_path, script):
    plain = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=tmp_path)
    folder = trial(script)
    assert ((folder / "log").read_bytes(), int((folder / "exit").read_text().split()[0])) == (
        plain.stdout,
        plain.returncode,
    )


def test_the_sites_own_bash_env_is_still_read(trial, tmp_path):
    (tmp_path / "lmod").write_text("module() { echo loaded $2; }")
    assert (trial("module load cuda", BASH_ENV=str(tmp_path / "lmod")) / "log").read_text() == "loaded cuda\n"


OURS = "ALGO,PERFSWEEP_VARIANT,PERFSWEEP_BLOCK,PERFSWEEP_TRIAL_DIR"


@pytest.mark.parametrize(
    ("script", "passed"),
    [
        ("srun -n 2 x", ["-n", "2", "x", "export: ALL"]),
        ("export SLURM_EXPORT_ENV=NONE B=1; srun x", ["x", f"export: {OURS},B"]),
        ("srun -l -J job --export=NONE x", ["-l", "-J", "job", f"--export={OURS}", "x", "export: ALL"]),
        ("srun --export A=1,B x", [f"--export={OURS},A=1,B", "x", "export: ALL"]),
        ("srun --label x --export NONE", ["--label", "x", "--export", "NONE", "export: ALL"]),
        (
            "srun --container-name=c --container-env A x",
            [f"--container-env={OURS},A", "--container-name=c", "x", "export: ALL"],
        ),
    ],
)
def test_the_variables_get_past_every_export(trial, script, passed):
    assert (trial(script, SLURM_EXPORT_ENV="NONE") / "log").read_text().splitlines() == passed


@pytest.mark.parametrize(
    ("script", "more"),
    [
        ("export NCCL_ALGO=$ALGO; unexported=1; srun x", ["NCCL_ALGO"]),
        ("export SITE=same; srun x", ["SITE"]),
        ("A=1 srun --export=ALL,B=2 x", ["A", "B"]),
        ("echo export LD_LIBRARY_PATH${EQ}/nccl >env.sh; . env.sh; PATH=$PATH:/x; cd /; srun x", ["LD_LIBRARY_PATH"]),
        ("export LOADEDMODULES${EQ}cuda LD_LIBRARY_PATH${EQ}/host; srun x", ["LOADEDMODULES"]),
    ],
)
def test_what_the_script_sets_wins_over_the_image_and_the_hosts_own_does_not(trial, script, more):
    log = (trial(script, {"algo": "Tree", "image": "i"}, SITE="same", EQ="=") / "log").read_text()
    [names] = [line.partition("=")[2] for line in log.splitlines() if line.startswith("--container-env=")]
    assert names.split(",") == ["ALGO", "IMAGE", *OURS.split(",")[1:], *more]


def test_the_scripts_own_mounts_join_the_trials(trial):
    folder = trial("srun --container-mounts=/data:/data --container-workdir /data x", {"image": "i"})
    [_, mounts, _, workdir, program, _] = (folder / "log").read_text().splitlines()
    assert mounts == f"--container-mounts={folder}:{folder},/data:/data"
    assert (workdir, program) == ("--container-workdir=/data", "x")


def test_a_process_that_renames_itself_does_not_outlive_its_trial(trial):
    # Perl overwrites its environment to make room for the name, as setproctitle does.
    script = "setsid perl -e '$0 = \"ray::IDLE\"; print $$; close STDOUT; sleep 99' & until [ -s log ]; do :; done"
    pid = int((trial(script) / "log").read_text())
    assert [
        each for each in psutil.process_iter(["status"]) if each.pid == pid and each.info["status"] != "zombie"
    ] == []


@given(st.lists(st.sampled_from(["\x1e", "pipe 1 1,0 1 1 a\n", "trial 0\n", "unhandled\n", "took 1\n"]) | st.text()))
def test_any_notes_can_be_read(parts):
    hidden = hidden_failure("".join(parts), Log(), "", PATTERN)
    assert hidden is None or "\x1epipe 1 1,0 1 1 a\n" in "".join(parts)
