"""Other people's logs and Slurm records give the values that were worked out for them."""

import json
import statistics

import pytest

from perfsweep.measure.logs.metrics import Setting
from perfsweep.measure.logs.reader import read_log
from perfsweep.report.log import describe
from perfsweep.slurm.queue import read_nodes
from perfsweep.slurm.records import read_records
from perfsweep.sweep.measure import Measure

FIGURES = {
    "format": lambda facts: facts["format"],
    "failure": lambda facts: facts["failure"],
    "llmb": lambda facts: facts["llmb"],
    "distinct_steps": lambda facts: len(facts["steps"]),
    "first_step": lambda facts: facts["steps"][0]["step"],
    "last_step": lambda facts: facts["steps"][-1]["step"],
    "mean_step_s": lambda facts: statistics.mean(step["step_time_s"] for step in facts["steps"]),
    "mean_tps": lambda facts: statistics.mean(step["tokens_per_s_per_gpu"] for step in facts["steps"]),
    "rows": lambda facts: len(facts["sizes"]),
    "largest_size_bytes": lambda facts: facts["sizes"][-1]["size_bytes"],
    "busbw_out_of_place_at_largest": lambda facts: facts["sizes"][-1]["bus_bandwidth_gbps"],
    "avg_busbw": lambda facts: facts["metrics"]["bus_bandwidth_gbps"],
}


def test_logs(samples):
    expected = json.loads((samples / "logs/expected.json").read_text())
    assert set(expected) == {file.name for file in samples.glob("logs/*.log")}
    for name, figures in expected.items():
        facts = describe(read_log(samples / "logs" / name), Measure(), Setting())
        for figure, value in figures.items():
            assert FIGURES[figure](facts) == pytest.approx(value), (name, figure)


@pytest.mark.parametrize(
    ("name", "failure", "figures", "evidence"),
    [
        ("bridge_rank0_crashed", "exit_code", {"global_batch_size": 64}, "unspecified launch failure"),
        ("graph_capture_then_watchdog", "exit_code", {}, "previous error during capture"),
        ("hip_oom", "cuda_oom", {}, "HIP out of memory"),
        ("ib_retry_exceeded", "node_failure", {}, "NET/IB"),
        ("megatron_log_every_10", None, {"step_time_s": 1}, ""),
        ("torchtitan_log_every_10", None, {"tokens_per_s_per_gpu": 5_000}, ""),
        ("torchtitan_2026_cut_at_6", "incomplete", {}, "step:  6"),
        ("nccl_two_collectives", None, {"all_reduce": 400, "sendrecv": 250}, ""),
        ("nccl_second_collective_cut", "incomplete", {"all_reduce": 400}, ""),
        ("nccl_per_iteration_columns", None, {"in_place_bus_bandwidth_gbps": 479.84}, ""),
    ],
)
def test_logs_that_are_easily_misread(samples, name, failure, figures, evidence):
    facts = describe(read_log(samples / f"misread/{name}.log"), Measure(), Setting())
    assert (facts["failure"], evidence in "".join(facts["evidence"][-1:])) == (failure, True)
    assert figures.items() <= (next(iter(facts["sizes"]), {}) | facts["metrics"] | facts["collectives"]).items()


def test_records(samples):
    expected = json.loads((samples / "slurm/expected.json").read_text())
    assert set(expected) == {file.name for file in samples.glob("slurm/*.txt")}
    for name, jobs in expected.items():
        records = read_records((samples / "slurm" / name).read_text())
        for record, job in zip(records, jobs, strict=True):
            job["nodes"] = list(read_nodes(job.pop("node_list") or ""))
            assert {key: getattr(record, key) for key in job} == job, name


def test_records_of_slurm_24(samples):
    files = sorted(samples.glob("slurm/24.11/*.txt"))
    assert files
    for file in files:
        lines = file.read_text().splitlines()
        count = len(lines) - 1 if file.name.startswith("sacct") else sum(line.startswith("JobId=") for line in lines)
        records = read_records(file.read_text())
        assert len(records) == count, file.name
        assert all(record.state and record.state.isupper() for record in records), file.name
