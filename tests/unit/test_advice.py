"""Caveats and the choice, from runs that are made up."""

import csv
import re
from pathlib import Path

import pytest
from answers import CRASH, NODE, OOM, PATTERN, compare, megatron, titan

from perfsweep.outcomes import Failure
from perfsweep.report import message
from perfsweep.report.run import as_markdown


def takes(ms, **how):
    return lambda x, **_: megatron(ms * x, **how)


def titans(tps, steps=40, blocks=range(9)):
    return lambda x, block, **_: titan(tps * x, steps if block in blocks else 40)


def fails(failure, ms=950, blocks=range(9)):
    return lambda x, block, **_: failure if block in blocks else megatron(ms * x)


def stalls_in(*blocks):
    return lambda x, block, **_: megatron(950 * x, stall=3_000 * (block in blocks))


def by_slot(first, later):
    return lambda x, position, **_: megatron(x * (first if position == 1 else later))


A = takes(1_000)
BATCHES = {"variants": {"a": {"global_batch_size": "8"}, "b": {"global_batch_size": "16"}}}
RATE = {"pattern": r"tps: (\S+)", "better": "higher", "unit": "tokens/s"}


def case(name, logs, verdicts, choice, words, **keys):
    return pytest.param(dict(zip("abcd", logs, strict=False)), keys, verdicts, choice, words, id=name)


@pytest.mark.parametrize(
    ("logs", "keys", "verdicts", "choice", "words"),
    [
        case("faster", [A, takes(950)], "faster", "b", "Use b, which is 5.1% faster than a ("),
        case("the rival never ran", [A, fails(Failure.CANCELLED)], "inconclusive", "", "No choice: b has no data"),
        case("slower", [A, takes(1_050)], "slower", "a", "Keep a: b is 4.9% slower ("),
        case("the same", [A, A], "equivalent", "a b", "Keep a: b is within 1% of it in 6 paired blocks."),
        case("too few", [A, takes(950)], "inconclusive", "a", "% faster in 2 paired blocks, too few", blocks=2),
        case("a tie", [A, takes(950), takes(950), takes(970)], "faster, faster, faster", "c b", "b cannot be told"),
        case("crashes", [A, fails(CRASH, blocks=(2, 5))], "faster failed_trials", "a", "faster, but failed in 2 of 6"),
        case("NaN", [A, fails(Failure.NAN, blocks=[3]), takes(980)], "faster failed_trials, faster", "c", "(nan)"),
        case("a node fails", [A, fails(NODE, blocks=(2, 5))], "faster", "b", "in 4 paired blocks."),
        case(
            "the baseline crashes",
            [fails(CRASH, blocks=[2]), A],
            "slower failed_trials",
            "b",
            "Use b, which is 5.2% slower than a",
        ),
        case("both crash", [fails(CRASH, blocks=[2]), fails(CRASH, 900, [3])], "faster failed_trials", "", "No choice"),
        case(
            "the baseline has no data", [fails(NODE), A, takes(950)], "inconclusive, inconclusive", "", "a has no data"
        ),
        case(
            "nothing runs", [fails(OOM), fails(CRASH)], "", "", "No choice: a does not fit (cuda_oom). b failed in all"
        ),
        case("one fits", [fails(OOM), A], "", "b", "Use b: a does not fit (cuda_oom)."),
        case(
            "two cannot be the baseline",
            [fails(OOM), fails(CRASH), A, takes(2_000)],
            "inconclusive failed_trials, slower",
            "c",
            "Use c: d is",
        ),
        case("another loss", [A, takes(950, loss=3)], "faster loss_differs", "a", "but has a loss"),
        case("stalls", [A, takes(950, stall=3_000)], "faster mean_disagrees", "a", "% slower by its mean step."),
        case("stalls hide in a tie", [A, takes(1_000, stall=1_500)], "equivalent mean_disagrees", "a", "by its mean"),
        case("the baseline stalls", [takes(950, stall=3_000), A], "slower mean_disagrees", "b", "by the mean step."),
        case("both stall", [takes(1_000, stall=3_000), takes(950, stall=2_850)], "faster", "b", "Use b"),
        case("stalls cost little", [A, takes(800, stall=900)], "faster", "b", "Use b"),
        case(
            "stalls decide between winners",
            [A, takes(800, stall=1_300), takes(900)],
            "faster, faster",
            "c",
            "b would cost more",
        ),
        case("a warm cache", [A, by_slot(1_000, 950)], "faster order_dependent", "a", "depends on the running order"),
        case("a cold baseline", [by_slot(1_050, 1_000), A], "faster order_dependent", "a", "running order"),
        case(
            "a cache among three", [A, by_slot(1_000, 950), A], "faster order_dependent, inconclusive", "a c", "order"
        ),
        case("a shared penalty", [by_slot(1_025, 1_000), by_slot(1_000, 975)], "faster", "b", "Use b"),
        case(
            "one line",
            [takes(1_000, total=False), takes(800, steps=1, total=False)],
            "faster unequal_steps",
            "a",
            "only 1 step",
            measure=PATTERN,
        ),
        case("a short baseline", [takes(1_000, steps=4), takes(800)], "faster unequal_steps", "", "No choice"),
        case("it dies late", [titans(9_000), titans(9_900, 36)], "faster unequal_steps", "a", "only 26 steps"),
        case(
            "it dies late once", [titans(9_000), titans(9_900, 30, [2])], "faster unequal_steps", "a", "only 20 steps"
        ),
        case("a fixed time", [titans(9_000, 34), titans(10_800)], "faster", "b", "Use b"),
        case("a fixed time ends a step sooner", [titans(9_000), titans(9_200, 39)], "faster", "b", "Use b"),
        case("fewer and larger steps", [A, takes(1_400, steps=27, batch=12)], "faster", "b", "Use b"),
        case("as many steps as fit the time", [takes(1_000, steps=24), takes(400, steps=60)], "faster", "b", "Use b"),
        case("a longer sequence", [A, takes(1_500, length=8_192)], "faster", "b", "is 33.5% faster"),
        case(
            "a length that one lacks",
            [A, takes(1_500, length=8_192), takes(2_000, length=0)],
            "slower unequal_work, slower",
            "a",
            "in sequence length",
        ),
        case(
            "a pattern and two batches",
            [A, takes(1_500, batch=16)],
            "slower unequal_work",
            "a",
            "in global batch size",
            measure=PATTERN,
            **BATCHES,
        ),
        case(
            "a rate and two batches",
            [lambda x, **_: titan(9_000 * x), lambda x, **_: titan(9_900 * x)],
            "faster",
            "b",
            "Use b",
            measure=RATE,
            **BATCHES,
        ),
        case("two formats", [A, lambda x, **_: titan(4_506 * x)], "faster", "b", "is 10.0% faster"),
        case(
            "two formats and no length",
            [takes(1_000, length=0), lambda x, **_: titan(4_506 * x)],
            "inconclusive unequal_work",
            "a",
            "cannot be compared",
        ),
        case(
            "two formats and one metric",
            [A, lambda x, **_: "Building 1-D device mesh with ['dp'], [8]\n" + titan(4_506 * x)],
            "faster",
            "b",
            "is 10.0% faster",
            measure={"metric": "tokens_per_s"},
        ),
        case("made alike by --set", [A, takes(950)], "faster", "a", "same settings", overrides={"v": "x"}),
        case(
            "other rules", [A, takes(980)], "equivalent", "a b", "under the margin of 5%", margin="5%", pairing="none"
        ),
        case("one slow line", [takes(15_000, steps=1), A], "faster unequal_steps", "", "No choice"),
        case("some trials stall", [A, stalls_in(2, 5)], "faster", "a", "slower by its mean step"),
        case("one trial stalls", [A, stalls_in(2)], "faster", "b", "Use b"),
        case("stalls take most of it", [A, takes(800, stall=1_300)], "faster", "b", "it is only 3."),
        case("a cache that four blocks cannot show", [A, by_slot(1_000, 950)], "faster", "b", "only one", blocks=4),
        case(
            "the baseline ran once",
            [fails(CRASH, blocks=range(2, 9)), takes(1_100), fails(NODE, 900, [1])],
            "inconclusive failed_trials, inconclusive failed_trials",
            "c",
            "faster than b",
        ),
        case(
            "it loses by the mean to a baseline that fails",
            [fails(CRASH, 1_000, [2]), takes(950, stall=1_500), takes(1_300)],
            "faster failed_trials mean_disagrees, slower failed_trials",
            "b",
            "Use b: c is",
        ),
        case(
            "a rate of steps",
            [lambda x, **_: titan(9_000 * x)] * 2,
            "equivalent unequal_work",
            "a",
            "batch",
            measure=RATE | {"unit": "steps/s"},
            **BATCHES,
        ),
        case(
            "the same batch, accumulated",
            [A, takes(900)],
            "faster",
            "b",
            "Use b",
            measure={"pattern": r"\(ms\): (\S+)", "better": "lower"},
            variants={
                "a": {"device_batch_size": "1", "grad_accum": "8"},
                "b": {"device_batch_size": "8", "grad_accum": "1"},
            },
        ),
        case("another baseline", [A, takes(950)], "slower", "b", "Keep b", baseline="b"),
    ],
)
def test_the_verdicts_and_the_choice(answer, logs, keys, verdicts, choice, words):
    results = answer(logs, **keys)
    [found] = results.choices
    assert ", ".join(" ".join([each.verdict, *each.caveats]) for each in results.comparisons) == verdicts
    assert " ".join([found.variant or "", *found.tied]) == choice
    assert words in found.reason
    assert all(len(each.warnings) >= len(each.caveats) for each in results.comparisons)


def test_a_variants_one_trial_in_the_first_slot_is_not_taken_for_a_stall(answer):
    results = answer(dict.fromkeys("abcde", A) | {"warm": by_slot(1_000, 950), "g": A, "h": A})
    assert {each.variant: each.caveats for each in results.comparisons if each.caveats} == {"warm": ["order_dependent"]}


def test_each_case_has_its_own_metric_and_its_line(answer):
    def log(gain):
        return lambda x, case, **_: {"k=m": megatron(1_000 * x / gain), "k=t": titan(9_927 * x * gain)}.get(case, OOM)

    results = answer({"a": log(1), "b": log(1.1)}, matrix={"k": ["m", "t", "none"]})
    assert [(each.metric, each.unit) for each in results.variants[:4:2]] == [
        ("step_time", "s"),
        ("tokens_per_s_per_gpu", "tokens/s"),
    ]
    assert [each.variant for each in results.choices] == ["b", "b", None]
    text, (_, body) = as_markdown(results), message.compose("night", [results], {})
    assert (text.splitlines()[2][:14], len(re.findall(r"\d tokens/s", text))) == ("| k=m | b | **", 2)
    assert [line[:12] for line in body.splitlines()[1:4]] == ["  k=m: Use b", "  k=t: Use b", "  k=none: No"]


def test_a_misspelt_override_stands_beside_the_verdict(answer):
    results = answer({"a": A, "b": takes(950)}, params={"steps": "9"}, overrides={"stpes": "7"})
    assert "Did you mean `steps`?" in results.comparisons[0].warnings[-1]


def test_flags_win_over_a_runs_own_rules(answer):
    file = Path(answer({"a": A, "-b": takes(980)}, margin="5%").folder, "results.csv")
    assert [each["variant"] for each in compare(file, "--margin=1%")["choices"]] == ["-b"]
    assert compare(file, "--baseline=-b")["comparisons"][0]["variant"] == "a"


@pytest.mark.parametrize("gone", ["job_id", "earlier_variance", "margin_pct", "variant_number"])
def test_a_runs_table_may_be_sorted_and_lose_a_column(answer, gone):
    logs = {"a": fails(OOM), "b": lambda x, **_: titan(9_000 * x), "c": lambda x, **_: titan(9_900 * x)}
    file = Path(answer(logs).folder, "results.csv")
    rows = [{name: cell for name, cell in row.items() if name != gone} for row in csv.DictReader(file.open())]
    with file.open("w") as stream:
        csv.writer(stream).writerows(
            [rows[0], *(row.values() for row in rows[:: 1 if gone == "variant_number" else -1])]
        )
    found = compare(file)
    assert [(each["variant"], each["verdict"]) for each in found["comparisons"]] == [("c", "faster")]
    assert bool(found["notes"]) == (gone == "margin_pct")


@pytest.mark.parametrize(
    ("cells", "n", "caveats"),
    [
        ("9,COMPLETED,none", 4, []),
        ("9,OUT_OF_MEMORY,", 3, ["failed_trials"]),
        ("9,,it broke", 3, ["failed_trials"]),
        ("nan,,", 3, ["failed_trials"]),
        (",NODE_FAIL,", 3, []),
        (",failed,preempted", 3, []),
        ("9,CANCELLED by 7,", 3, []),
    ],
)
def test_how_a_tables_trial_ended(tmp_path, cells, n, caveats):
    rows = "".join(f"a,10.{at}\nb,9.{at}\n" for at in range(3))
    (tmp_path / "t.csv").write_text(f"variant,value,status,failure\n{rows}a,10\nb,{cells}\n")
    [found] = compare(tmp_path / "t.csv")["comparisons"]
    assert (found["n"], found["caveats"]) == (n, caveats)


def test_no_stall_is_seen_where_the_fastest_variant_is_missing(answer):
    results = answer({"a": A, "b": fails(CRASH, 500, (2, 5)), "c": A})
    assert not any("predict" in warning for each in results.comparisons for warning in each.warnings)


def test_logs_of_two_sequence_lengths_are_compared_by_throughput(tmp_path):
    for at in range(3):
        (tmp_path / f"a{at}").write_text(megatron(1_000 + at))
        (tmp_path / f"b{at}").write_text(megatron(1_500 + at, length=8_192 * bool(at)))
    [found] = compare(f"a={tmp_path}/a?", f"b={tmp_path}/b?")["comparisons"]
    assert (found["verdict"], round(found["change_pct"]), found["per_gpu"]) == ("faster", 33, True)
