"""NeMo, torchtitan and nccl-tests, and the figures that are worked out from any format."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.measure.logs.metrics import Setting
from perfsweep.measure.logs.reader import read_log
from perfsweep.report.log import describe
from perfsweep.sweep.measure import Measure


def nemo(step, seconds, last=49, loss=2.5, tflops=571.8):
    return (
        f"Training epoch 0, iteration {step}/{last} | global_batch_size: 256 | global_step: {step} | "
        f"reduced_train_loss: {loss} | train_step_timing in s: {seconds} | TFLOPS_per_GPU: {tflops}\n"
    )


def bridge(step, seconds):
    return (
        f"Step Time : {seconds:.2f}s GPU utilization: {100 + step}.0MODEL_TFLOP/s/GPU\n"
        f" iteration {step}/ 50 | elapsed time per iteration (ms): {seconds * 1000:.1f} | lm loss: 2.0E+00 |\n"
    )


def titan(step, tokens, loss=3.1):
    return (
        f"\x1b[31mstep: {step:2}  \x1b[32mloss: {loss:7}  \x1b[33mmemory: 10.00GiB(12.5%)  "
        f"\x1b[34mtps: {tokens:,}  tflops: 392.90  mfu: 39.73%\x1b[39m\n"
    )


NCCL = """#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong
     1024   256  float    sum    -1  30.5   0.03   0.06      0  30.1   0.03   0.07      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 0.065
"""


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    file = tmp_path_factory.mktemp("logs") / "log"

    def parse(text, **setting):
        file.write_text("".join(text), newline="")
        return describe(read_log(file), Measure(), Setting(**setting))

    return parse


def test_tokens_and_mfu_match_nvidias_worked_example(parse):
    metrics = parse([nemo(step, 2.693) for step in range(50)], gpu_type="h100", dtype="bf16", seq_length=4096)[
        "metrics"
    ]
    assert (round(metrics["tokens_per_s"]), round(metrics["mfu_pct"], 2)) == (389_371, 57.82)


def test_llmbs_mean_stands_beside_the_median_and_a_stall_is_told(parse):
    facts = parse([bridge(step, 3 if step == 44 else 1) for step in range(1, 51)])
    assert (facts["metrics"]["step_time_s"], facts["llmb"]) == (1, {"step_time_s": 1.2, "tflops_per_gpu": 139.5})
    assert ["Stalls" in warning for warning in facts["warnings"]] == [True]


def test_a_drifting_window_is_told(parse):
    [warning] = parse([nemo(step, 2 - step / 100) for step in range(50)])["warnings"]
    assert "not steady" in warning


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        ([nemo(step, 1.0) for step in range(49)], "incomplete"),
        ([nemo(0, 1.0, last=0, loss="nan")], "nan"),
        ([titan(1, 5, loss="inf")], "nan"),
        (NCCL.replace("0 OK", "3 FAILED"), "nan"),
        (NCCL.rpartition("# Out")[0], "incomplete"),
        ([NCCL, NCCL.rpartition("# Out")[0]], "incomplete"),
        (["# Collective test starting: gather_perf\n" * 2, NCCL], "incomplete"),
        (["context length 8, total steps 9 (warmup 2)\n", titan(1, 5), titan(2, 5)], "incomplete"),
        ("Watchdog caught collective operation timeout\nCUDA out of memory\n", "cuda_oom"),
        ([nemo(0, 1.0, last=1), "CUDA out of memory\n", nemo(0, 1.0, last=1), nemo(1, 1.0, last=1)], None),
    ],
    ids=range(10),
)
def test_failures(parse, text, failure):
    assert parse(text)["failure"] == failure


def test_each_collective_has_its_own_bandwidth(parse):
    named = [f"# Collective test starting: {name}_perf\n{NCCL}" for name in ("all_reduce", "sendrecv", "sendrecv")]
    facts = parse([named[0].replace("0.065", "8"), named[1].replace("0.065", "1"), named[2].replace("0.065", "1")])
    assert facts["collectives"] == {"all_reduce": 8, "sendrecv": 1, "sendrecv (test 3)": 1}
    assert facts["metrics"]["bus_bandwidth_gbps"] == pytest.approx(2)


def test_the_columns_of_each_iteration_are_passed_over(parse):
    [row] = parse(NCCL.replace("      0", "      0  29.0  31.0  30.9  0.21"))["sizes"]
    assert (row["bus_bandwidth_gbps"], row["in_place_bus_bandwidth_gbps"]) == (0.06, 0.07)


def test_a_health_check_before_training_is_not_the_result(parse):
    assert parse(NCCL)["metrics"]["bus_bandwidth_gbps"] == 0.065
    assert parse([NCCL, nemo(0, 1.0)])["format"] == "nemo"


@given(
    st.sampled_from([("step_time_s", nemo), ("tokens_per_s_per_gpu", titan)]),
    st.lists(st.integers(1, 10**6), min_size=1, max_size=6),
    st.sampled_from(["", "3: ", "job/0 [default0]:"]),
    st.sampled_from(["\n", "\r\n", "\r", " "]),
    st.integers(1, 3),
)
def test_prefixes_line_ends_and_ranks_change_nothing(parse, kind, values, prefix, end, ranks):
    field, line = kind
    text = [(prefix + line(step, value).replace("\n", end)) * ranks for step, value in enumerate(values)]
    assert [step[field] for step in parse(text)["steps"]] == values


CHATTER = "3: gpu-07:4711:4790 [3] NCCL INFO Channel 02/0 : 3[3] -> 4[4] via P2P/CUMEM\n"


@pytest.mark.parametrize(
    "text",
    [
        nemo(1, 2.0) + nemo(2, 2.1),
        "Epoch 0: 10%|#| 5/50 [00:10<01:30, global_step=5, train_step_timing in s=2.0]\n",
        bridge(1, 2.0) + "seq_length: 4096\nmem-max-allocated-gigabytes: 60.5 |\n",
        titan(1, 5_000) + "global batch size 8, sequence length 4096, total steps 9\n",
        "step: 1  loss: 3.1  memory: 10.00GiB(12.5%)  tps: 5,000  mfu: 39.73%\n",
        NCCL.replace("0 OK", "1 FAILED"),
        "Traceback (most recent call last):\nValueError: no\nMemoryError\nerror: pyxis: no such image\n",
    ],
)
@pytest.mark.parametrize("before", ["", CHATTER[:50], CHATTER.strip()], ids=["alone", "cutting in", "following"])
def test_a_large_log_loses_no_line_among_nccls(tmp_path, text, before):
    lines = [f"{before} {line}" for line in text.splitlines(keepends=True)]
    (small := tmp_path / "small").write_text("".join(lines))
    (large := tmp_path / "large").write_text("".join(CHATTER * 300 + line for line in lines) + CHATTER * 18_000)
    whole, sifted = read_log(small), read_log(large)
    assert whole.format or whole.signs
    assert (sifted.found, sifted.signs, sifted.container_error) == (whole.found, whole.signs, whole.container_error)
