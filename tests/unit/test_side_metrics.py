"""Metrics and their limits, a benchmark's rows, references, scaling and the gate, from runs that are made up."""

import json
import random
from dataclasses import asdict

import pytest
from stored import finished, from_logs, plan_of
from test_benchmark_formats import serving
from typer.testing import CliRunner

from perfsweep import api
from perfsweep.cli.main import app
from perfsweep.errors import InputError
from perfsweep.judge.case import cases_of
from perfsweep.judge.gate import findings as gate_findings
from perfsweep.judge.of_run import results_of
from perfsweep.report import files
from perfsweep.report.run import as_html, as_markdown
from perfsweep.strategies.repeating import Repeating

AB = {"a": {"x": "1"}, "b": {"x": "2"}}
LIMIT = {"p99_ttft_ms": {"max": 500}}


def noise(*key):
    return random.Random(str(key)).gauss(1, 0.001)


def compared_again(run, folder):
    (file := folder / "results.csv").write_text(files.as_csv(run, results_of(run)))
    return json.loads(CliRunner().invoke(app, ["compare", str(file), "--json"]).stdout)


def served(folder, p99, metrics=LIMIT):
    """b gives 13% more tokens. `p99` has each variant's latency in each block."""

    def text(case, variant, block):
        return serving(round({"a": 1_000, "b": 1_130}[variant] * noise(variant, block), 2), p99[variant][block - 1])

    return from_logs(plan_of(variants=AB, metrics=metrics), text, folder)


@pytest.mark.parametrize(
    ("a", "b", "metrics", "choice", "words", "gate"),
    [
        ([150, 151, 149], [574, 575, 573], {}, "b", ". But its p99 TTFT is 282.7% worse.", []),
        (
            [150, 151, 149],
            [574, 575, 573],
            LIMIT,
            "a",
            "faster, but breaks a limit: its median p99_ttft_ms is 574.0 ms, over 500",
            ["b"],
        ),
        ([574, 575, 573], [150, 151, 149], LIMIT, "b", ". a breaks a limit", ["a"]),
        ([574, 575, 573], [574, 575, 573], LIMIT, None, "No choice: a breaks a limit", ["a", "b"]),
        ([150, 151, 149], [480, 520, 490], LIMIT, "b", "broke the limit on p99_ttft_ms in 1 of 3 trials", []),
        ([150, 151, 149], [150, 151, 149], {"peak_memory_gb": {"max": 75}}, "b", "could not be checked", ["a", "b"]),
        ([150, 151, 149], [150, 151, 149], {"output_tokens_per_s": {"min": 1_200}}, None, "under 1,200", ["a", "b"]),
    ],
)
def test_a_limit_rules_a_variant_out(tmp_path, a, b, metrics, choice, words, gate):
    results = results_of(run := served(tmp_path, {"a": a, "b": b}, metrics))
    assert (results.choices[0].variant, words in results.choices[0].reason) == (choice, True), results.choices
    assert [each[0] for each in gate_findings(results, ["limit"])] == gate
    assert compared_again(run, tmp_path)["choices"][0]["variant"] == choice


def test_a_slower_variant_is_chosen_when_only_it_keeps_to_the_limit(tmp_path):
    def text(case, variant, block):
        return serving(
            round({"a": 1_130, "b": 1_000}[variant] * noise(variant, block), 2), {"a": 600, "b": 100}[variant]
        )

    results = results_of(from_logs(plan_of(variants=AB, metrics=LIMIT), text, tmp_path))
    assert results.choices[0].reason.startswith("Use b, which is 11.")
    assert (results.comparisons[0].caveats, results.comparisons[0].metrics["p99_ttft_ms"].verdict) == (
        [],
        "better",
    )
    assert [bool(each.warnings) for each in results.variants] == [True, False]


def test_training_has_its_rates_and_memory_unasked_and_a_limit_counts_what_is_reserved(tmp_path):
    def text(case, variant, block):
        ms, reserved = {"a": (1_000, 70), "b": (900, 78)}[variant]
        step = f"| elapsed time per iteration (ms): {ms * noise(variant, block)} "
        step += f"| throughput per GPU (TFLOP/s/GPU): {4e5 / ms}"
        memory = f"| mem-max-allocated-gigabytes: 60.0 | mem-max-reserved-gigabytes: {reserved} |"
        return f"seq_length: 4096\n iteration 1/ 1 {step} | global batch size: 16 |\n{memory}\n"

    results = results_of(from_logs(plan_of(variants=AB), text, tmp_path))
    assert {name: each.verdict for name, each in results.comparisons[0].metrics.items()} == {
        "tokens_per_s_per_gpu": "better",
        "tflops_per_gpu": "better",
        "peak_memory_gb": "equivalent",
        "reserved_memory_gb": "worse",
    }
    assert results.variants[0].metrics["tokens_per_s_per_gpu"] == pytest.approx(16 * 4_096 / 8, rel=0.01)
    assert results.choices[0].reason.endswith("But its reserved memory is 11.4% higher.")
    limited = plan_of(variants=AB, metrics={"peak_memory_gb": {"max": 75}})
    assert results_of(from_logs(limited, text, tmp_path)).choices[0].variant == "a"


def test_a_metric_may_be_zero_and_one_of_the_users_own_must_be_there(tmp_path):
    keys = {
        "measure": {"pattern": r"took (\S+)", "better": "lower"},
        "metrics": {"errors": {"pattern": r"errors (\d+)", "max": 0}},
    }
    plan = plan_of(variants=AB | {"c": {}, "d": {"x": "4"}}, **keys)
    lines = {"a": "errors 0", "b": "errors 0", "c": "errors 2", "d": ""}
    results = results_of(
        from_logs(plan, lambda _, name, block: f"took {noise(name, block)}\n{lines[name]}\n", tmp_path)
    )
    assert [(each.metrics["errors"].verdict, each.caveats) for each in results.comparisons] == [
        ("equivalent", []),
        ("worse", ["over_limit"]),
        ("inconclusive", ["failed_trials"]),
    ]
    assert "`metrics.errors.pattern` matches nothing" in next(each.detail for each in results.trials if each.failure)


def test_a_server_on_more_gpus_is_compared_by_what_one_gives(tmp_path):
    plan = plan_of(variants={"a": {"gpus": "1"}, "b": {"gpus": "2"}})
    run = from_logs(plan, lambda _, name, block: serving({"a": 1_000, "b": 1_500}[name] * noise(name, block)), tmp_path)
    [found] = results_of(run).comparisons
    assert (found.per_gpu, found.verdict, round(found.change_pct), found.caveats) == (True, "slower", -25, [])


def nccl(case, variant, block):
    """b is 3 times as fast at 1 KiB, the same at 1 MiB, and takes 21% longer at 4 GiB."""
    text = ""
    for name in ("all_reduce", "sendrecv"):
        text += f"# Collective test starting: {name}_perf\n#  size  count  type  redop  root  time  algbw  busbw\n"
        for size, factor in ((1 << 10, 1 / 3), (1 << 15, 0.5), (1 << 20, 1), (1 << 26, 1.1), (1 << 32, 1.21)):
            time = (
                (30 + size / 2e5)
                * (factor if (variant, name) == ("b", "all_reduce") else 1)
                * noise(variant, block, size)
            )
            half = f"{time:10.2f} {size / time / 1e3:7.2f} {1.75 * size / time / 1e3:7.2f}   0"
            text += f"{size:12} {size // 4:12}   float   sum   -1 {half} {half}\n"
        text += f"# Avg bus bandwidth    : {(100 if variant == 'a' else 95.6) * noise(variant, block):.3f}\n"
    return text


def test_each_collective_and_size_is_judged_and_the_crossover_is_named(tmp_path):
    plan = plan_of(variants=AB, measure={"by": "size"}, repeats=6)
    results = results_of(run := from_logs(plan, nccl, tmp_path))
    verdicts = {each.case: each.verdict for each in results.comparisons}
    assert [*verdicts.values()] == ["faster", "faster", "equivalent", "slower", "slower", *["equivalent"] * 5]
    assert (results.choices[0].case, results.choices[0].variant) == ("collective=all_reduce,size=1024", "b")
    assert results.comparisons[0].change_pct == pytest.approx(200, rel=0.01)
    assert [[*map(asdict, each.crossovers)] for each in results.curves] == [
        [{"variant": "b", "after": "32768", "before": "67108864", "below": "b", "above": "a"}],
        [],
    ]
    first = as_markdown(results).splitlines()[0]
    assert first.startswith("collective=all_reduce: Use b at size 1 KiB to 32 KiB, where it is ")
    assert first.endswith("The crossover of b and a is between 32 KiB and 64 MiB.")
    assert as_html(run, results).count("(shaded: crossover)") == 2
    again = compared_again(run, tmp_path)["comparisons"]
    assert [each["interval_pct"] for each in again] == [
        pytest.approx(each.interval_pct) for each in results.comparisons
    ]


def test_an_average_over_sizes_that_disagree_says_so(tmp_path):
    results = results_of(from_logs(plan_of(variants=AB, repeats=6), nccl, tmp_path))
    assert [(each.case, each.verdict) for each in results.comparisons] == [("", "slower")]
    assert "sizes that disagree. collective=all_reduce: Use b at size 1 KiB" in results.choices[0].reason


def test_one_undecided_row_calls_for_another_block(tmp_path):
    plan = plan_of(variants=AB, measure={"by": "size"}, repeats={"min": 3, "max": 9}, margin=0)
    [case] = cases_of(plan, run := from_logs(plan, nccl, tmp_path))
    assert (case.advice.undecided, [each.repeat for each in Repeating(plan, run).more(case, is_settled=True)]) == (
        [],
        [4],
    )


@pytest.mark.parametrize(
    ("value", "at_least", "verdict"), [(1.0, 95, "met"), (0.9, 95, "missed"), (0.95, 95, "too close to tell")]
)
def test_a_reference_is_met_missed_or_too_close(value, at_least, verdict):
    plan = plan_of(reference={"value": value, "at_least": at_least})
    results = results_of(finished(plan, lambda _, __, block: 0.998 + block / 1_000))
    assert [each.verdict for each in results.references] == [verdict]
    assert bool(api.gate(results, "reference")) == (verdict == "missed")


def test_a_case_takes_the_reference_of_its_entry(load):
    plan = load("""
        reference: {metric: tflops_per_gpu, value: 500}
        matrix:
          dtype: [bf16, fp8]
          include:
            - {dtype: fp8, reference: {metric: tflops_per_gpu, value: 780, at_least: 95%}}
    """)
    run = finished(plan, lambda *_: 1, facts={"metrics": {"tflops_per_gpu": 600}})
    assert [(each.case, each.reference, each.verdict) for each in results_of(run).references] == [
        ("dtype=bf16", 500, "met"),
        ("dtype=fp8", 780, "missed"),
    ]


@pytest.mark.parametrize(
    ("batches", "seconds", "efficiency", "is_assumed"),
    [((8, 16), (1, 1.25), 80, False), ((8, 8), (1, 0.625), 80, False), ((None, None), (1, 0.625), 80, True)],
)
def test_scaling_efficiency_is_that_of_the_work_a_gpu(batches, seconds, efficiency, is_assumed):
    plan = plan_of(matrix={"dtype": ["bf16", "fp8"], "gpus": ["16", "8"]})
    run = finished(plan, lambda case, *_: seconds[case.endswith("16")])
    for job in run.jobs:
        job.trials[0].facts = {"metrics": {"global_batch_size": batches[job.blocks[0].case_label.endswith("16")]}}
    found = [
        (each.case, each.against_gpus, round(each.efficiency_pct), bool(each.assumes))
        for each in results_of(run).scaling
    ]
    assert found == [(f"dtype={dtype},gpus=16", 8, efficiency, is_assumed) for dtype in ("bf16", "fp8")]


@pytest.mark.parametrize(
    ("branch", "fails_on"),
    [([1.0, 1.001, 0.999], []), ([1.1, 1.101, 1.099], ["slower"]), ([1.01, 1.11, 1.06], ["inconclusive"])],
)
def test_the_gate_lets_only_a_harmless_branch_pass(branch, fails_on):
    results = results_of(finished(plan_of(variants=AB), lambda _, name, block: branch[block - 1] if name == "b" else 1))
    assert [each for each in ("slower", "inconclusive", "limit") if gate_findings(results, [each])] == fails_on
    with pytest.raises(InputError, match="Did you mean `limit`"):
        api.gate(results, "slower, limits")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("metrics: {peak_memory: {max: 75}}", "Did you mean `peak_memory_gb`"),
        ("metrics: {x: {file: r.json}}", "say which way is good"),
        ("metrics: {x: {file: r.json, maximum: 1}}", "unknown key. Did you mean `max`"),
        ("metrics: {p99_ttft_ms: {max: 500ms}}", "expected a plain number"),
        ("metrics: {p99_ttft_ms: {max: 1, min: 2}}", "Swap them"),
        ("measure: {file: ../r.json, key: x, better: lower}", "below the trial's folder"),
        ("measure: {file: '$OUT/r.json', key: x, better: lower}", "no variable"),
        ("measure: {file: r.json, better: lower}", "add its `key`"),
        ("measure: {by: batch}", "write `size`"),
        ("reference: {metric: tflops, value: 1}", "Did you mean `tflops_per_gpu`|Use one of"),
        ("reference: {value: 1, at_least: 0.95}", "as in 95%"),
        ("matrix: {include: [{reference: {valeu: 1}}]}", "Did you mean `value`"),
    ],
)
def test_a_mistake_is_told_with_its_cure(load, text, words):
    with pytest.raises(InputError, match=words):
        load(text)


@pytest.mark.parametrize(
    ("pattern", "choices"), [(r"n=(?P<n>\d+) .* lat=(?P<value>\d+)", ["b", "b", "a"]), (r"lat=(\d+)", ["a"] * 3)]
)
def test_a_limit_that_one_row_breaks_is_not_hidden_by_the_others(tmp_path, pattern, choices):
    def text(case, variant, block):
        rate = (1.2 if variant == "b" else 1) * noise(variant, block)
        return "".join(f"n={n} tp={n * rate} lat={3_000 if (variant, n) == ('b', 64) else 100}\n" for n in (1, 8, 64))

    measure = {"pattern": r"n=(?P<n>\d+) tp=(?P<value>\S+)", "better": "higher", "by": "n"}
    plan = plan_of(variants=AB, measure=measure, metrics={"lat": {"pattern": pattern, "max": 500}})
    assert [each.variant for each in results_of(from_logs(plan, text, tmp_path)).choices] == choices


def test_no_row_of_a_table_is_dropped_or_merged(tmp_path):
    def at_rate(rate, tokens):
        return serving(tokens).replace("Failed requests: ", f"Traffic request rate: {rate}\nFailed requests: ")

    loads = at_rate(1, 100) + at_rate(10, 400) + at_rate(10, 1_600).replace("concurrency:", "concurrency: not set")
    run = from_logs(plan_of(measure={"by": "concurrency"}), lambda *_: loads, tmp_path)
    assert [each.case for each in results_of(run).choices] == [
        "rate=1.0,concurrency=8",
        "rate=10.0,concurrency=8",
        "rate=10.0,concurrency=inf",
    ]
    assert run.jobs[0].trials[0].value == pytest.approx(400)
    types = nccl("", "a", 1).replace("sendrecv", "all_reduce").replace("float", "half", 5)
    [half, whole] = results_of(from_logs(plan_of(measure={"by": "size"}), lambda *_: types, tmp_path)).curves
    assert (half.name, whole.name) == ("collective=all_reduce,type=half", "collective=all_reduce,type=float")


def test_a_peak_of_the_users_own_is_the_largest_and_a_reference_may_name_the_step_time(tmp_path):
    step = " iteration {0}/ 9 | elapsed time per iteration (ms): 1000.0 | TFLOPs: 9.0 | mem {1}\n"
    text = "".join(step.format(n, 90 if n == 2 else 60) for n in range(1, 10))
    keys = {"measure": {"metric": "tflops_per_gpu"}, "reference": {"metric": "step_time", "value": 0.5}}
    plan = plan_of(metrics={"peak_memory_gb": {"pattern": r"mem (\S+)", "max": 75}}, **keys)
    results = results_of(from_logs(plan, lambda *_: text, tmp_path))
    assert (results.variants[0].limits, results.references[0].verdict) == ({"peak_memory_gb": "broken"}, "missed")
