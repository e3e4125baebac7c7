"""Logs, result files and profiles that are easily taken for something else: other people's, and lines of our own."""

import json

import pytest
from traces import GEMM, trace

from perfsweep.errors import InputError
from perfsweep.measure.logs import causes
from perfsweep.measure.logs.metrics import Setting
from perfsweep.measure.logs.reader import Log, read_log, read_pieces
from perfsweep.measure.logs.result_files import ResultFiles
from perfsweep.measure.logs.side_metrics import measure_beside
from perfsweep.measure.logs.value import failure_of, measure_log
from perfsweep.measure.traces import json_stream
from perfsweep.measure.traces.reading import read_profile
from perfsweep.outcomes import Outcome
from perfsweep.report.log import describe
from perfsweep.sweep.measure import Measure


def parsed(log):
    return describe(read_pieces([log]) if isinstance(log, str) else read_log(log), Measure(), Setting())


@pytest.mark.parametrize(
    ("name", "figures", "warning"),
    [
        ("mlperf_blocks", {"step_time_s": 1}, "slows at the end"),
        ("trainer_resumed/fresh_0", {"samples_per_s": 32, "step_time_s": 1}, ""),
        ("trainer_resumed/resumed_0", {"samples_per_s": 32, "step_time_s": 1}, "it did 60% of them"),
        ("primus_now_and_average", {"step_time_s": 2.01}, ""),
        ("deepspeed_2022", {"samples_per_s": 80}, ""),
        ("llama_factory_no_speed", {"samples_per_s": None}, "ended well, and its speed is not in the log"),
    ],
)
def test_other_peoples_logs(samples, name, figures, warning):
    found = parsed(samples / f"misjudged/{name}.log")
    assert (found["failure"], warning in " ".join(found["warnings"])) == (None, True), found["warnings"]
    assert {each: found["metrics"][each] for each in figures} == {
        each: figure and pytest.approx(figure, rel=1e-3) for each, figure in figures.items()
    }


@pytest.mark.parametrize(
    ("name", "failure", "words", "node"),
    [
        ("ray_host_oom", "host_oom", "it ran out of host memory", None),
        ("dataloader_killed", "host_oom", "the only sign", None),
        ("torchrun_sigkill", "host_oom", "the only sign", None),
        ("vllm_no_kv_cache", "cuda_oom", "GPU memory", None),
        ("srun_task_launch", "node_failure", "node02", "node02"),
        ("nvml_mismatch", "node_failure", "node02", "node02"),
        ("srun_fatal", "exit_code", "mutually exclusive", None),
        ("jax_nccl_error_then_time_limit", "nccl_timeout", "NCCL", None),
    ],
)
def test_other_peoples_failures(samples, name, failure, words, node):
    log = read_log(samples / f"misjudged/fail/{name}.log")
    found = failure_of(log)
    assert (found.failure, words in found.detail, causes.failed_node(log.signs)) == (failure, True, node)


def test_other_peoples_profiles(samples):
    deep_ep = read_profile(samples / "misjudged/deepep_first_name.json", "a")
    assert (deep_ep.side.comm_us, deep_ep.parts.compute_us, deep_ep.parts.exposed_comm_us) == (500, 500, 400)
    side = read_profile(samples / "misjudged/nsys_from_the_gui.csv", "a").side
    assert (side.kernels, side.kernel_us, side.comm_us) == (150, 40_000, 10_000)


def mllog(second, key, value=None, **about):
    return f":::MLLOG {json.dumps({'time_ms': 1_000 * second, 'key': key, 'value': value, 'metadata': about})}\n"


@pytest.mark.parametrize(
    ("name", "counts", "steps"),
    [
        ("samples_count", [80, 160, 240], [10, 20, 30]),
        ("samples_count", [8, 80, 80], [1, 11, 21]),
        ("step", [10, 20, 30], [10, 20, 30]),
        ("step", [80, 160, 240], [10, 20, 30]),
        ("epoch_num", [0.1, 0.2, 0.3], [1, 2, 3]),
    ],
)
def test_an_mlperf_report_has_the_last_step_that_it_covers(name, counts, steps):
    reports = [mllog(10 * n, "tracked_stats", {"throughput": 8}, **{name: each}) for n, each in enumerate(counts, 1)]
    log = read_pieces([mllog(0, "global_batch_size", 8), mllog(0, "run_start"), *reports, reports[-1]])
    assert [*log.steps] == steps


def trainer(first=1, last=10, before="", loss=2.0, after=""):
    """Of 100 steps of 4 samples, each of which takes 1 s."""
    seconds = 10 * (last - first + 1)
    losses = "".join(f"{{'loss': 2.0, 'epoch': {n / 10}}}\n" for n in range(first, last + 1))
    summary = {"runtime": seconds, "samples_per_second": 400 / seconds, "steps_per_second": 100 / seconds, "loss": loss}
    return f"{before}\n{losses}{ {f'train_{name}': value for name, value in summary.items()} }\n{after}"


@pytest.mark.parametrize(
    ("text", "value", "words"),
    [
        (trainer(6, before="Resuming training from checkpoint with epoch 0 and global step 50"), 4, "50% of them"),
        (trainer(last=4, after=" 40%|#### | 40/100 [00:40<01:00, 1.0it/s]\n"), 4, "40% of them"),
        (trainer(after="100%|####| 100/100 [01:40<00:00, 1.0it/s]\n 9%| | 9/100 [00:01<00:09]\n"), 4, ""),
        (trainer(6, loss=1.0), None, "first loss is at epoch 0.6"),
        (trainer(before="Continuing training from global step 100"), None, "had done every step"),
        ("".join(trainer().splitlines(keepends=True)[-4:]), 4, ""),
    ],
    ids=["resumed", "stopped early", "whole", "resumed silently", "nothing to do", "an excerpt"],
)
def test_trainers_speed_is_that_of_the_steps_that_it_did(text, value, words):
    found = measure_log(read_pieces([text]), Measure())
    assert (found.value, words in f"{found.detail} {found.warnings}") == (pytest.approx(value), True)


def test_an_old_deepspeeds_running_average_is_freed_of_its_warm_up():
    # 10 samples a step. The first 8 timed steps take 5 s each, and the rest 1 s.
    lines = [f"0/{n}, SamplesPerSec={10 * (n - 2) / (30 + n)}\n" for n in (10, 20, 30)]
    assert [step["samples_per_s"] for step in parsed("".join(lines))["steps"]] == pytest.approx([2, 10, 10])


def test_a_silent_deepspeed_gets_the_cure():
    log = read_pieces(["[INFO] [launch.py:1:main] cmd = python -m deepspeed.launcher.launch\n"])
    assert "`steps_per_print`" in measure_log(log, Measure()).detail
    assert "set_log_level_from_string" in measure_log(Log(), Measure(format="deepspeed")).detail


@pytest.mark.parametrize(
    ("mesh", "total"),
    [
        ("Building 2-D device mesh with ['dp_shard', 'tp'], [4, 2]", 8_000),
        ("Building 0-D device mesh with [], []", 1_000),
        ("Building device mesh with parallelism: pp=2, dp_replicate=1, dp_shard=8, cp=1, tp=1, ep=4, etp=2", 16_000),
        ("", None),
    ],
)
def test_tokens_a_second_are_the_whole_jobs_in_torchtitan_too(mesh, total):
    found = parsed(f"{mesh}\nstep: 1  loss: 2.0  memory: 1GiB(1%)  tps: 1,000  mfu: 1%\n")
    figures = found["value"], found["metrics"]["tokens_per_s_per_gpu"], found["metrics"]["tokens_per_s"]
    assert figures == (1_000, 1_000, total)


def test_the_last_loss_is_a_metric(load):
    metrics = load("metrics: {last_loss: {max: 3}}").sweep.side_metrics
    log = read_pieces(["loss: 4\nloss: 2.5\n"])
    assert measure_beside(log, metrics, Setting(), Outcome(1))[0] == {"last_loss": 2.5}


STEPS = "".join(f"iteration {n}/ 20 | elapsed time per iteration (ms): 9.0 |\n" for n in range(1, 6))
KILL = "E0101 api.py:1] failed (exitcode: -9) local_rank: 0 (pid: 1) of binary: python\n"
EXITED = "srun: error: n2: task 1: Exited with exit code 1\n"
DRIVER = "Failed to initialize NVML: Driver/library version mismatch\n"
TIMEOUT = "Watchdog caught collective operation timeout\n"
LIMIT = "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
LAUNCH = "srun: error: Task launch for StepId=7.0 failed on node n3: "


def crash(*lines):
    joint = "\nThe above exception was the direct cause of the following exception:\n\n"
    return joint.join(f'Traceback (most recent call last):\n  File "t.py", line 1\n    f()\n{x}\n' for x in lines)


WORKER = crash(
    "RuntimeError: DataLoader worker (pid 1) is killed by signal: Killed.",
    "RuntimeError: DataLoader worker (pid(s) 1) exited unexpectedly",
)


@pytest.mark.parametrize(
    ("parts", "failure", "node"),
    [
        ([WORKER, EXITED], "host_oom", None),
        ([KILL, TIMEOUT], "host_oom", None),
        ([crash("ValueError: no"), KILL], "exit_code", None),
        ([TIMEOUT, KILL], "nccl_timeout", None),
        ([LIMIT, KILL], "time_limit", None),
        ([STEPS, TIMEOUT, LIMIT], "nccl_timeout", None),
        ([TIMEOUT, STEPS, LIMIT], "time_limit", None),
        ([DRIVER, crash("RuntimeError: No CUDA GPUs are available"), EXITED], "node_failure", "n2"),
        ([DRIVER, "NVML library version: 580.1\n", EXITED], "node_failure", "n2"),
        ([DRIVER, STEPS, crash("ValueError: no"), EXITED], "exit_code", None),
        ([crash("RuntimeError: No CUDA GPUs are available"), EXITED], "exit_code", None),
        ([crash("RuntimeError: CUDA error: uncorrectable ECC error encountered"), EXITED], "node_failure", "n2"),
        (["NET/IB : Got completion with error 12\n", EXITED], "node_failure", None),
        ([LAUNCH, "Socket timed out on send/recv operation\n"], "node_failure", "n3"),
        ([LAUNCH, "Unable to layout tasks on given cpus\n"], "exit_code", None),
        ([crash("ValueError: 9 GiB is needed, larger than the available KV cache memory (2 GiB)")], "cuda_oom", None),
    ],
    ids=range(16),
)
def test_a_failure_is_put_down_to_what_the_log_shows(parts, failure, node):
    log = read_pieces(["".join(parts)])
    assert (failure_of(log).failure, causes.failed_node(log.signs)) == (failure, node)


def test_slurms_word_on_memory_is_better_evidence_than_a_kill():
    found = failure_of(read_pieces([KILL, "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0\n"]))
    assert (found.detail, "oom_kill" in found.evidence[0]) == ("it ran out of host memory", True)


def from_a_file(folder, text, key="ms", **more):
    (folder / "r").write_bytes(text.encode())
    return measure_log(Log(files=ResultFiles(folder, {})), Measure(file="r", key=key, better="lower", **more))


MODELS = "model,ms\nsmall,10\nlarge,1000\n"


@pytest.mark.parametrize(
    ("text", "more", "value"),
    [
        ("Results, Monday\n\nstep;ms\n1;9,5\n2;1.234,5\n", {}, 1_234.5),
        ("ms\nstep,MS (mean)\n1,7\n", {}, 7),
        ("step,phase,ms\n1,warm-up,9\n2,train,5\n", {}, 5),
        ("at,memory,ms\n10:00:01,1.5GB,9\n10:00:02,1.6GB,5\n", {}, 5),
        ("step,ms\n1,9000\n2,1231\n3,1229", {}, 1_230),
        ("ms,step\n12,1", {}, 12),
        (MODELS, {"by": "Model"}, 100),
        (MODELS, {"warmup": 0}, 505),
    ],
)
def test_a_result_file_is_read_as_a_table_is(tmp_path, text, more, value):
    assert from_a_file(tmp_path, text, **more).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "more", "words"),
    [
        (MODELS, {}, "add `by: model`"),
        ("model,step,ms\na,1,9\na,2,9\nb,1,5\nb,2,5\n", {}, "add `by: model`"),
        ("Batch Size,ms\n1,9\n2,15\n4,28\n", {}, "add `by: Batch Size`"),
        ('{"runs": [{"op": "a", "ms": 1}, {"op": "b", "ms": 9}]}', {"key": "runs.ms"}, "add `by: runs.op`"),
        ("step,ms\n1,12", {}, "cut short inside that number"),
        ("step,ms\n1,1240\n2,12", {}, "cut short inside that number"),
        ("model,ms\na,5\nb,12", {"by": "model"}, "cut short inside that number"),
        ("step,ms\n1,5\n2,NaN\n", {}, "not finite"),
    ],
)
def test_an_ambiguous_result_file_is_refused(tmp_path, text, more, words):
    found = from_a_file(tmp_path, text, **more)
    assert (found.value, words in found.detail) == (None, True), found.detail


def test_rocprofv3s_file_is_read_though_it_is_one_large_value(tmp_path, monkeypatch):
    def record(start, end, **more):
        return {"start_timestamp": 10**15 + 1_000 * start, "end_timestamp": 10**15 + 1_000 * end, **more}

    gpu = {"handle": 7}
    records = {
        "kernel_dispatch": [record(at, at + 6, dispatch_info={"kernel_id": at, "agent_id": gpu}) for at in (0, 4)],
        "memory_copy": [record(10, 13, dst_agent_id={"handle": 1}, src_agent_id=gpu)],
        "hip_api": [record(0, 1, kind=1, operation=0)] * 2,
        "hsa_api": [record(0, 1)] * 99,
    }
    process = {
        "agents": [{"id": gpu, "product_name": "MI300X"}],
        "strings": {"buffer_records": [{}, {"operations": ["hipLaunchKernel"]}]},
        "buffer_records": records,
        "kernel_symbols": [{"kernel_id": 0, "kernel_name": GEMM}, {"kernel_id": 4, "kernel_name": "ncclDevKernel_1"}],
    }
    (file := tmp_path / "results.json").write_text(json.dumps({"rocprofiler-sdk-tool": [process]}))
    monkeypatch.setattr(json_stream, "_PIECE", 100)
    monkeypatch.setattr(json_stream, "_LARGEST_VALUE", 1_000)
    found = read_profile(file, "a")
    assert (found.side.gpu, found.side.kernels, found.side.launches) == ("MI300X", 2, 2)
    assert (found.parts.compute_us, found.parts.exposed_comm_us, found.parts.copies_us) == (6, 4, 3)


def test_only_an_event_of_a_stack_may_be_invalid(tmp_path):
    broken = '{"ph": "X", "cat": "python_function", "name": "a"b\\x", "args": {"id": 1}}, '
    text = json.dumps(trace([(GEMM, 0, 9)], steps=1)).replace('"traceEvents": [', f'"traceEvents": [{broken}')
    (file := tmp_path / "t.json").write_text(text)
    assert read_profile(file, "a").side.kernel_us == 9
    file.write_text(text.replace("python_function", "kernel"))
    with pytest.raises(InputError, match="not valid JSON"):
        read_profile(file, "a")


def test_a_timeline_from_nsyss_gui_gives_totals(tmp_path):
    rows = ["Start;Duration;Strm;Name", "1,2345s;1,500 ms;7;gemm", "1,2345s;500 ns;9;ncclDevKernel_1", ""]
    (file := tmp_path / "t.csv").write_text("\n".join(rows))
    found = read_profile(file, "a")
    assert (found.side.kernel_us, found.side.comm_us, found.parts.idle_us) == (1_500.5, 0.5, None)
