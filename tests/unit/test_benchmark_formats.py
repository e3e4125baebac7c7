"""Trainer, DeepSpeed, MLPerf and the serving benchmarks, and the result files that a trial leaves."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.engine.trials import gpu_samples
from perfsweep.measure.logs.metrics import Setting
from perfsweep.measure.logs.reader import Log, read_log
from perfsweep.measure.logs.result_files import MOST_BYTES, ResultFiles
from perfsweep.measure.logs.value import measure_log
from perfsweep.report import terminal
from perfsweep.report.log import describe, document
from perfsweep.sweep.measure import Measure

LOSSES = "".join(f" {n}0%|#  | {n}/9\r{{'loss': 2.{n}, 'grad_norm': 1.9, 'epoch': 0.{n}}}\n" for n in range(1, 4))
SUMMARY = "{'train_runtime': 41.9, 'train_samples_per_second': 19.09, 'train_steps_per_second': 1.25, 'epoch': 1.0}\n"
QUOTED = (
    "{'loss': '2.7', 'epoch': '0.2'}\n{'train_runtime': '41', 'train_samples_per_second': '1.909e+04', 'epoch': '1'}\n"
)


def deepspeed(step, rate, where="epoch=0/micro_step={0}/global_step={0}"):
    return (
        f"n1: [INFO] [timer.py:260:stop] {where.format(step)}, RunningAvgSamplesPerSec=50.0, "
        f"CurrSamplesPerSec={rate}, MemAllocated=4.98GB, MaxMemAllocated=10.0GB\n"
    )


def mllog(seconds, key, value=None, **about):
    return f"0: :::MLLOG {json.dumps({'time_ms': 1_000 * seconds, 'key': key, 'value': value, 'metadata': about})}\n"


def mlperf(*events, status="success"):
    start = mllog(0, "global_batch_size", 8) + mllog(0, "train_samples", 1_000) + mllog(100, "run_start")
    return start + "".join(events) + (mllog(400, "run_stop", status=status) if status else "")


def serving(rate, p99=120.5, concurrency=8, done=200, failed=0):
    rows = {"Successful requests": done, "Failed requests": failed, "Maximum request concurrency": concurrency}
    rows |= {"Output token throughput (tok/s)": rate, "Peak output token throughput (tok/s)": 9_999}
    rows |= {"P99 TTFT (ms)": p99, "P99 TPOT (ms)": 31.5}
    lines = "".join(f"0: {name + ':':<40} {value:<10}\n" for name, value in rows.items())
    return f"0: {' Serving Benchmark Result ':=^50}\n{lines}0: {'=' * 50}\n"


STEP_TIMES = [mllog(100 + n, "tracked_stats", {"train_step_time": time}) for n, time in enumerate([9, 2, 2, 2])]
EVALUATIONS = [mllog(200, "eval_start", epoch_num=0.5), mllog(250, "eval_stop"), mllog(350, "eval_start", epoch_num=1)]
READ = {
    "trainer": (LOSSES + SUMMARY, {"samples_per_s": 19.09, "step_time_s": 0.8, "last_loss": 2.3}),
    "trainer 5": (QUOTED, {"samples_per_s": 19_090}),
    "trainer's table": (
        "***** train metrics *****\n  train_samples_per_second =     19.09\n",
        {"samples_per_s": 19.09},
    ),
    "trainer on deepspeed": (
        LOSSES + deepspeed(5, 3) + SUMMARY,
        {"samples_per_s": 19.09, "peak_memory_gb": 10.73741824},
    ),
    "trainer in fp16": (LOSSES.replace("1.9", "nan") + SUMMARY, {"samples_per_s": 19.09}),
    "deepspeed": ("".join(map(deepspeed, (10, 20, 30, 40), (9, 60, 62, 64))), {"samples_per_s": 62}),
    "old deepspeed": ("".join(deepspeed(n, 60, "0/{0}") for n in (10, 20)), {"samples_per_s": 60}),
    "mlperf": (mlperf(*STEP_TIMES), {"samples_per_s": 4, "step_time_s": 2, "time_to_train_s": 300}),
    "mlperf, stopped early": (mlperf(*STEP_TIMES, status="aborted"), {"samples_per_s": 4, "time_to_train_s": None}),
    "mlperf's throughput": (mlperf(mllog(200, "tracked_stats", {"throughput": 30.5})), {"samples_per_s": 30.5}),
    "mlperf's gpt-3": (
        mlperf(mllog(0, "submission_benchmark", "gpt3"), mllog(200, "tracked_stats", {"throughput": 8_192})),
        {"samples_per_s": 4},
    ),
    "trainer's long steps": (SUMMARY.replace("1.25", "0.022"), {"samples_per_s": 19.09, "step_time_s": None}),
    "mlperf without a speed": (mlperf(*EVALUATIONS), {"samples_per_s": 5}),
    "serving": (serving(2241.42), {"output_tokens_per_s": 2241.42, "p99_ttft_ms": 120.5, "p99_tpot_ms": 31.5}),
    "serving after a warm-up": (serving(10) + serving(20), {"output_tokens_per_s": 20}),
    "bridge's memory": (
        " iteration 1/ 1 | elapsed time per iteration (ms): 5.0 |\n"
        "| mem-max-allocated-gigabytes: 194.41 | mem-max-reserved-gigabytes: 216.89 |\n",
        {"step_time_s": 0.005, "peak_memory_gb": 194.41, "reserved_memory_gb": 216.89},
    ),
    "megatron's memory": (
        " iteration 1/ 1 | elapsed time per iteration (ms): 5.0 |\n"
        "memory (MB) | allocated: 1.0 | max allocated: 1000.0 | reserved: 1.0 | max reserved: 2000.0\n",
        {"step_time_s": 0.005, "peak_memory_gb": 1.048576, "reserved_memory_gb": 2.097152},
    ),
}


def parsed(folder, text, **measure):
    (file := folder / "log").write_text(text)
    wanted = Measure(**measure)
    return describe(read_log(file, wanted.pattern), wanted, Setting())


@pytest.mark.parametrize("name", READ)
@pytest.mark.parametrize("filler", ["", "n1:7:9 [0] NCCL INFO Channel 00/16 : 0 1\n" * 500], ids=["alone", "sifted"])
def test_a_log_gives_its_metrics(tmp_path, name, filler):
    text, metrics = READ[name]
    found = parsed(tmp_path, text.replace("\n", f"\n{filler}"))
    assert (found["failure"], {each: found["metrics"][each] for each in metrics}) == (None, pytest.approx(metrics))
    assert found["value"] == pytest.approx(next(iter(metrics.values())))


@pytest.mark.parametrize(
    ("text", "failure", "words"),
    [
        (LOSSES, "incomplete", "before its closing summary"),
        (LOSSES + SUMMARY[:52], "incomplete", "before its closing summary"),
        (LOSSES + "{'loss': 0.0, 'grad_norm': nan, 'epoch': 0.9}\n" + SUMMARY, "nan", "not finite"),
        (mlperf(*STEP_TIMES, status=None), "incomplete", "before its closing summary"),
        (mlperf(mllog(200, "tracked_stats", {"train_loss": float("nan")})), "nan", "not finite"),
        (serving(20)[:-60], "incomplete", "before its closing summary"),
        (serving(20, done=150, failed=50), "incomplete", "50 of 200 requests failed"),
        (serving(0, done=0), "incomplete", "no request succeeded"),
    ],
)
def test_a_run_that_went_wrong_has_no_value(tmp_path, text, failure, words):
    found = parsed(tmp_path, text)
    assert (found["failure"], found["value"], words in found["detail"]) == (failure, None, True)


def test_a_pattern_needs_no_closing_summary(tmp_path):
    found = parsed(tmp_path, LOSSES + "took 4\ntook 2\n", pattern=r"took (\S+)", better="lower")
    assert (found["failure"], found["value"], len(found["steps"])) == (None, 2, 2)


@given(st.sampled_from([text for text, _ in READ.values()]), st.integers(0, 700), st.text(max_size=9))
def test_a_damaged_log_is_read_without_an_error(tmp_path_factory, text, at, noise):
    for damaged in (text[:at], text[:at] + noise + text[at + len(noise) :]):
        found = parsed(tmp_path_factory.getbasetemp(), damaged)
        assert json.dumps(found, allow_nan=False)
        assert terminal.render(document(found))


def from_a_file(folder, text, key, name="r.json", sizes=None, **more):
    if text is not None:
        (folder / name).write_bytes(text.encode())
    log = Log(files=ResultFiles(folder, sizes or {}))
    return measure_log(log, Measure(file=name, key=key, better="higher", **more))


@pytest.mark.parametrize(
    ("name", "text", "key", "value"),
    [
        ("r.json", '\ufeff{"a": {"b": 2}}\r\n', "a.b", 2),
        ("r.json", '{"p99.9": "2.5"}', "p99.9", 2.5),
        ("r.json", '{"runs": [{"x": 1}, {"x": 3}]}', "runs.-1.x", 3),
        ("r.json", '[{"x": 9}, {"x": 9}, {"x": 3}, {"x": 5}]', "x", 4),
        ("r.jsonl", '{"config": 1}\n\n{"x": 7}\n', "x", 7),
        ("r.csv", '"name", rate (tok/s)\r\n"a, b", 12\r\n', "rate (tok/s)", 12),
        ("r.csv", "# run 7\nNAME,RATE\na,12\n", "rate", 12),
        ("r.txt", "a\tb\n1\t2\n", "b", 2),
    ],
)
def test_a_result_file_gives_its_number(tmp_path, name, text, key, value):
    assert from_a_file(tmp_path, text, key, name).value == value


@pytest.mark.parametrize(
    ("name", "text", "sizes", "words"),
    [
        ("r.json", None, {"out.json": 9}, "left no r.json in its folder. It left out.json"),
        ("r.json", None, {"r.json": MOST_BYTES + 1}, "over the limit of 32 MiB"),
        ("r.json", " \n", {}, "is empty"),
        ("r.json", '{"x": 12', {}, "is cut short"),
        ("r.jsonl", '{"x": 12}\n{"x": 1', {}, "is cut short"),
        ("r.csv", "x,y\n1,2\n3", {}, "is cut short"),
        ("r.json", "[" * 100_000, {}, "is cut short"),
        ("r.json", '{"a": 1, "b": {"c": 2}}', {}, "has no `x`. Its keys are a and b.c"),
        ("r.csv", "a,b\n1,2\n", {}, "has no `x`. Its keys are a and b"),
        ("r.json", '{"x": null}', {}, "no number under `x`"),
        ("r.jsonl", '{"x": 1}\n{"x": null}', {}, "ends with no number under `x`"),
        ("r.json", '{"x": true}', {}, "is not a number"),
        ("r.json", '{"x": {"mean": 1}}', {}, "holds mean"),
        ("r.json", '{"x": NaN}', {}, "not finite"),
    ],
)
def test_a_bad_result_file_fails_the_trial_and_says_why(tmp_path, name, text, sizes, words):
    found = from_a_file(tmp_path, text, "x", name, sizes)
    assert (found.value, bool(found.failure), words in found.detail) == (None, True, True), found.detail


@given(st.text('{}[]":,.x01-e\n; ', max_size=30), st.sampled_from(["r.json", "r.csv"]), st.sampled_from([None, "0"]))
def test_any_result_file_gives_a_value_or_a_failure(tmp_path_factory, text, name, by):
    found = from_a_file(tmp_path_factory.getbasetemp(), text, "x", name, by=by)
    assert bool(found.value) != bool(found.failure)


def test_samples_count_only_the_jobs_own_gpus_and_name_a_hot_one(tmp_path):
    (file := tmp_path / "samples").write_text(
        "n1|1,2|0, 80000, 95, Active, Active\n"
        "n1|1,2|1, 1000, 60, Not Active, Not Active\n"
        "n1|1,2|2, [N/A], 91, Not Active, Active\n"
        "n2||0, 2000, [N/A]\n"
        "n2||No devices were found\n"
        "n1|1,2|2, 500, 70, Not Active, Not Active\n"
        "n1|1,2|1, 99999"
    )
    assert gpu_samples.read(file) == gpu_samples.GpuSamples(
        2.097152, {"GPU 2 of n1": "in 1 of 2 samples, at up to 91 °C"}
    )
