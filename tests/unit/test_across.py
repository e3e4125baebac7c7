"""Plans for several clusters, the flags that narrow or change a sweep, and `show A B`, `diff` and `export`."""

import io
import math
import random

import pandas
import pytest
from rich.console import Console
from stored import Nights, finished, from_logs, keep, plan_of
from typer.testing import CliRunner

from perfsweep import api
from perfsweep.cli.main import app
from perfsweep.errors import InputError
from perfsweep.report import rerun
from perfsweep.report.run import as_markdown, as_text
from perfsweep.store.database import open_store
from perfsweep.store.snapshot import new_parent, new_run, stored_plan, stored_plans
from perfsweep.strategies.budget import NOTHING_LEFT, allowance_in_turn, shares

SWEEP = """
name: s
cluster: [eos, lyris]
workload: {script: train $DTYPE $BATCH $REF}
params: {gpus: 8}
matrix:
  dtype: [bf16, fp8]
  size: [8b, 70b]
  include: [{cluster: lyris, batch: 4, reference: {value: 2, at_least: 95%}}]
  exclude: [{cluster: eos, size: 70b}]
variants: {main: {ref: main}, "tp=2:x": {ref: main}}
slurm: {time: 30:00, partition: batch}
metrics: {peak_memory_gb: {max: 75}}
"""
AB = {"a": {"x": "1"}, "b": {"x": "2"}}


@pytest.fixture(autouse=True)
def clusters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clusters").mkdir()
    for name, size in (("eos", 8), ("lyris", 4)):
        (tmp_path / f"clusters/{name}.yaml").write_text(f"host: {name}\nworkdir: /w\ngpus_per_node: {size}\n")


def labels(plans):
    return plans.wanted([])


def test_a_sweep_on_two_clusters_has_the_cases_and_the_cost_of_both():
    plan = api.load(SWEEP)
    assert labels(plan)[1:3] == ["cluster=eos,dtype=fp8,size=8b", "cluster=lyris,dtype=bf16,size=8b,batch=4"]
    assert plan.max_gpu_hours == pytest.approx(3 * api.load(SWEEP, "eos").max_gpu_hours)
    run = new_parent("r", plan)
    assert labels(stored_plans(run)) == labels(plan) == labels(api.load(rerun.sweep_text(plan, run)))
    assert [each.id for each in run.children] == ["r.eos", "r.lyris"]
    assert [each.cluster.name for each in api.load(SWEEP, "lyris, eos")] == ["lyris", "eos"]


@pytest.mark.parametrize(
    ("cases", "number"),
    [
        (["dtype=fp8"], 3),
        (["dtype=fp8", "size=8b"], 2),
        (["dtype=fp8", "dtype=bf16"], 6),
        (["dtype=fp8,size=70b", "dtype=bf16,size=8b"], 3),
        (["size=70b"], 2),
        (["cluster=lyris", "dtype=fp8"], 2),
        (["cluster=eos,dtype=fp8", "cluster=lyris,dtype=bf16"], 3),
    ],
)
def test_cases_are_chosen_by_their_values(cases, number):
    assert len(api.load(SWEEP, cases=cases).cases) == number


def test_a_case_is_chosen_by_a_value_that_looks_like_several_parameters():
    sweep = SWEEP.replace("[bf16, fp8]", '["a=1,size=8b", "a=1"]')
    assert [each.params["dtype"] for each in api.load(sweep, cases=["dtype=a=1,size=8b"]).cases] == ["a=1,size=8b"] * 3


def test_one_variants_value_wins_over_everyones_and_is_kept_with_the_run():
    plan = api.load(
        SWEEP,
        "eos",
        params={"ref": "v1", "tp=2:x:ref": "abc", "main:image": "nvcr.io/nemo:25.07"},
        slurm={"partition": "debug"},
    )
    for each in (plan, stored_plan(new_run("r", plan))):
        assert [(own["ref"], own.get("image")) for own in each.every_params[:2]] == [
            ("v1", "nvcr.io/nemo:25.07"),
            ("abc", None),
        ]
        assert each.options["partition"] == "debug"
    assert "--set tp=2:x:ref=abc" in rerun.command(api.Plans.of(plan))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"params": {"mian:ref": "x"}}, "Did you mean `main`"),
        ({"cases": ["dtype=fp4"]}, "Did you mean `dtype=fp8`"),
        ({"cases": ["cluster=eso"]}, "Did you mean `cluster=eos`"),
        ({"slurm": {"partiton": "x"}}, "Did you mean `partition`"),
        ({"cluster": ["eos", "eos"]}, "have one name"),
        ({"params": {"gpus": 6}}, "on lyris: "),
    ],
)
def test_a_wrong_flag_is_told_with_its_cure(given, words):
    with pytest.raises(InputError, match=words):
        api.load(SWEEP, **given)


@pytest.mark.parametrize(
    ("spent", "most", "expected"),
    [([0, 0], [1, 3], [25, 75]), ([10, 30], [0, 3], [10, 90]), ([100, 0], [1, 1], [100, NOTHING_LEFT])],
)
def test_clusters_share_a_budget(spent, most, expected):
    assert shares(100, spent, most) == expected


@pytest.mark.parametrize(
    ("most", "settled", "promised", "expected"),
    [(40, 0, 0, 40), (40, 0, 60, 40), (41, 0, 60, None), (80, 30, 0, 70), (5, 100, 0, NOTHING_LEFT)],
)
def test_a_nights_budget_goes_to_its_sweeps_in_turn(most, settled, promised, expected):
    assert allowance_in_turn(100, most, settled, promised) == expected


def noisy(level, seed):
    chance = random.Random(seed)
    return lambda case, variant, block: level[variant] * chance.gauss(1, 0.002)


def test_diff_gives_each_change_and_what_differs():
    old = finished(
        plan_of(variants=AB | {"gone": {}}),
        noisy({"a": 1, "b": 1, "gone": 1}, 1),
        run_id="old",
        facts={"driver": "570"},
    )
    plan = plan_of(variants=AB, params={"gpus": "8", "lr": "2"})
    keep(old, finished(plan, noisy({"a": 1.008, "b": 1.1}, 2), run_id="new", facts={"driver": "580"}))
    found = api.diff("old", "new")
    assert [(each.variant, each.verdict) for each in found.changes] == [("a", "inconclusive"), ("b", "slower")]
    assert (found.differences, found.only_in_old) == (["driver 570 → 580", "lr none → 2"], ["gone"])
    assert "| b | " in CliRunner().invoke(app, ["diff", "old", "new", "--format", "markdown"]).stdout


def test_diff_allows_for_another_batch():
    runs = {"old": (1, 8), "new": (1.5, 16)}
    for run_id, (seconds, batch) in runs.items():
        keep(
            finished(
                plan_of(),
                noisy({"default": seconds}, 1),
                run_id=run_id,
                facts={"metrics": {"global_batch_size": batch}},
            )
        )
    [change] = api.diff("old", "new").changes
    assert (change.verdict, change.per_gpu, round(change.change_pct)) == ("faster", True, 33)


def test_diff_goes_by_what_a_run_pays_for_and_by_how_it_trains():
    def stored(run_id, seed, **facts):
        keep(finished(plan_of(), noisy({"default": 1}, seed), run_id=run_id, facts=facts))

    good, bad = ([[step, loss] for step in range(1, 9)] for loss in (2.2, 9))
    stored("old", 1, losses=good, metrics={"global_batch_size": 8})
    stored("stalls", 2, losses=good, mean=1.6)
    stored("diverges", 3, losses=bad)
    stored("halved", 4, metrics={"global_batch_size": 4})
    [stalls], [diverges] = (api.diff("old", each).changes for each in ("stalls", "diverges"))
    assert (stalls.verdict, round(stalls.change_pct), diverges.harms) == ("slower", 60, ["loss_differs"])
    assert api.diff("old", "halved").differences == ["global_batch_size 8 → 4"]


def test_diff_takes_3_percent_for_the_night_until_the_nights_on_record_agree():
    with open_store() as store:
        night = Nights(store)
        night(1), night(1.03)
        assert api.diff("n1", "n2").changes[0].verdict == "inconclusive"
        night.statuses(*[1] * 28)
        assert api.diff("n1", "n2").changes[0].verdict == "slower"


def test_several_runs_stand_in_one_table():
    for run_id, seconds in (("one", 0.9), ("two", 1.2)):
        metrics = {"tflops_per_gpu": 400, "mfu_pct": 40}
        keep(
            finished(plan_of(variants=AB), noisy({"a": 1, "b": seconds}, 1), run_id=run_id, facts={"metrics": metrics})
        )
    shown = CliRunner().invoke(app, ["show", "one", "two", "--format", "markdown", "--columns", "mfu_pct"]).stdout
    heading, _, *rows = (line.split(" | ") for line in shown.splitlines() if line.startswith("|"))
    assert (heading[0], heading[-1], [row[:2] for row in rows]) == ("| run", "MFU |", [["| one", "b"], ["| two", "a"]])
    assert [each.case for each in api.results("one", "two").choices] == ["run=one", "run=two"]


def test_a_case_keeps_its_parameters_whatever_its_label_looks_like():
    odd = {"opts": ["a=1,b=2", "a=1,b=3"], "dtype": ["fp8"]}
    for run_id in ("one", "two"):
        keep(finished(plan_of(variants=AB, matrix=odd), noisy({"a": 1, "b": 0.9}, 1), run_id=run_id))
    both = api.results("one", "two")
    last = both.case(both.choices[-1].case)
    assert (last.cluster, last.part, last.params) == ("c", {"run": "two"}, {"opts": "a=1,b=3", "dtype": "fp8"})
    assert "| two | a=1,b=3 | b |" in as_markdown(both)
    assert "| opts=a=1,b=2 | b |" in as_markdown(api.results("one"))


def test_an_export_loads_into_pandas_as_it_is(tmp_path):
    def text(case, variant, block):
        step = " iteration {}/ 4 | elapsed time per iteration (ms): 500.0 | global batch size: 8 | lm loss: 2.0 |\n"
        return "".join(map(step.format, range(1, 5 - (variant == "b" and block == 2))))

    params = {"gpus": "8", "offset": "-1", "status": "=cmd()", "global_batch_size": "8", "hf_token": "hf_0123456789"}
    keep(
        from_logs(plan_of(variants=AB, params=params), text, tmp_path),
        finished(plan_of(), lambda *_: 2, run_id="other"),
    )
    trials = pandas.read_csv(io.StringIO(text := api.export("r", "other")))
    assert (len(trials), trials.columns.is_unique, "hf_0123" in text) == (9, True, False)
    assert trials.groupby(["run", "variant"])["step_time"].mean().to_dict() == {
        ("other", "default"): 2,
        ("r", "a"): 0.5,
        ("r", "b"): 0.5,
    }
    first = trials.iloc[0]
    assert [first[name] for name in ("cluster", "offset", "x", "status", "param_status", "samples_per_s")] == [
        "c",
        -1,
        1,
        "ok",
        "'=cmd()",
        16,
    ]
    assert math.isnan(trials[trials.status == "failed"].iloc[0]["value"])
    steps = pandas.read_csv(io.StringIO(api.export("r", steps=True)))
    assert (len(steps), steps[steps.counts].step.unique().tolist()) == (23, [3, 4])


def test_a_narrow_terminal_loses_no_column():
    for run_id in ("one", "two"):
        metrics = {"tflops_per_gpu": 400, "reserved_memory_gb": 70}
        keep(finished(plan_of(variants=AB), noisy({"a": 1, "b": 0.9}, 1), run_id=run_id, facts={"metrics": metrics}))
    console = Console(width=60, file=io.StringIO())
    console.print(as_text(api.results("one", "two")))
    assert "run two choice b step time" in " ".join(console.file.getvalue().split())


@pytest.mark.parametrize("other", [{"unit": "s"}, {"better": "higher"}, {"pattern": r"ran (\S+)"}])
def test_diff_gives_no_verdict_on_figures_that_mean_different_things(other):
    measure = {"pattern": r"took (\S+)", "better": "lower", "unit": "ms"}
    keep(finished(plan_of(measure=measure), noisy({"default": 1_000}, 1), run_id="old"))
    keep(finished(plan_of(measure=measure | other), noisy({"default": 1}, 2), run_id="new"))
    found = api.diff("old", "new")
    assert [(each.verdict, each.caveats) for each in found.changes] == [("inconclusive", ["unequal_work"])]
    assert found.differences[0].startswith(f"measure.{next(iter(other))} ")
