"""What a job of NVIDIA's tools asks Slurm for."""

import subprocess
from importlib import resources

import pytest

from perfsweep.workloads.nvidia.allocation import declined, whole_nodes, why_no_segment


@pytest.mark.parametrize(
    ("written", "left_out", "added"),
    [
        ({}, [], ["exclusive", "mem"]),
        ({"exclusive": "false", "mem": ""}, ["exclusive", "mem"], []),
        ({"exclusive": "user", "mem": "1G", "segment": "2"}, [], ["exclusive", "mem"]),
        ({"oversubscribe": "true"}, ["exclusive"], ["mem"]),
        ({"oversubscribe": "false", "mem-per-cpu": "", "account": ""}, [], ["exclusive", "mem"]),
        ({"mem-per-gpu": "8G", "segment": ""}, ["mem", "segment"], ["exclusive"]),
    ],
)
def test_what_is_declined_and_what_is_added(written, left_out, added):
    assert (declined(written), list(whole_nodes(written))) == (left_out, added)


@pytest.mark.parametrize(
    ("version", "is_refused"),
    [("slurm-wlm 22.05.8", True), ("slurm 23.11.10", True), ("slurm 24.05.0-0rc1", False), ("", False)],
)
def test_a_segment_needs_slurm_24_05(version, is_refused):
    assert bool(why_no_segment(version, {})) == is_refused


def test_declined_options_leave_the_tools_arguments_and_directives_and_nothing_else(tmp_path):
    (sbatch := tmp_path / "sbatch").write_text('#!/bin/sh\necho "$@"; cat\n')
    sbatch.chmod(0o755)
    (tmp_path / "job.sh").write_text("#SBATCH --mem=0 --exclusive --mem-bind=local --segment 2\nsrun --mem=0 x\n")
    wrapper = resources.files("perfsweep.engine.adopted").joinpath("sbatch.sh").read_text()
    script = f"PATH={tmp_path}:$PATH options=(--time=5) declined=(exclusive mem segment)\n{wrapper}"
    arguments = ["--exclusive", "-N", "2", "--segment", "2", "--mem=0", "--mem-per-gpu=1G", "job.sh"]
    said = subprocess.check_output(["bash", "-c", script, "/call/for-tool/sbatch", *arguments], cwd=tmp_path, text=True)
    assert [line.strip() for line in said.splitlines()] == [
        "-N 2 --mem-per-gpu=1G --time=5",
        "#SBATCH --mem-bind=local",
        "srun --mem=0 x",
    ]
