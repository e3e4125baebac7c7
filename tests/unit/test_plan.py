import itertools
from collections import Counter

import pytest
import stored
from stored import described

from perfsweep.errors import InputError
from perfsweep.plan.order import balanced


def test_include_and_exclude_work_as_in_github_actions(load):
    plan = load(
        """
        matrix:
          dtype: [bf16, fp8]
          size: [s, l]
          exclude: [{dtype: fp8, size: l}]
          include: [{tag: all}, {tag: own, size: s}, {dtype: fp4}, {dtype: fp4, size: s}]
        """
    )
    assert [case.label for case in plan.cases] == [
        "dtype=bf16,size=s,tag=own",
        "dtype=bf16,size=l,tag=all",
        "dtype=fp8,size=s,tag=own",
        "dtype=fp4",
        "dtype=fp4,size=s",
    ]


def test_a_matrix_of_includes_alone(load):
    assert [case.label for case in load("matrix: {include: [{a: 1}, {a: 2}]}").cases] == ["a=1", "a=2"]


def test_the_short_form_multiplies_out_and_exclude_may_name_it(load):
    plan = load(
        """
        matrix: {size: [s, l], exclude: [{size: l, graph: on}, {graph: off, tp: 2}]}
        variants: {graph: [on, off], tp: [1, 2]}
        baseline: graph=off,tp=1
        """
    )
    assert [list(case.variants) for case in plan.cases] == [
        ["graph=off,tp=1", "graph=on,tp=1", "graph=on,tp=2"],
        ["graph=off,tp=1"],
    ]


def test_the_least_sweep_has_one_case_one_variant_and_no_known_cost(load):
    facts = described(load())
    assert ([case["params"] for case in facts["cases"]], len(facts["variants"])) == ([{}], 1)
    assert (facts["jobs"], facts["trials"], facts["max_gpu_hours"]) == (3, 3, None)


def test_the_cost_is_that_of_the_most_repeats(load):
    facts = described(
        load("matrix: {gpus: [8, 16]}\nvariants: {x: [a, b]}\nslurm: {time: 20:00}\nrepeats: {min: 3, max: 10}")
    )
    assert (facts["jobs"], facts["trials"]) == (20, 40)
    assert facts["max_gpu_hours"] == pytest.approx(10 * (8 + 16) * 41 / 60)


@pytest.mark.parametrize(
    ("sweep", "cluster", "nodes", "paid", "gres"),
    [
        ("", "", 1, 0, None),
        ("params: {gpus: 2}", "", 1, 2, "gpu:2"),
        ("params: {gpus: 16}", "gpus_per_node: 4", 4, 16, "gpu:4"),
        ("params: {gpus: 2}\nslurm: {exclusive: true}", "", 1, 8, "gpu:2"),
        ("params: {gpus: 2}\nslurm: {exclusive: no}", "slurm: {exclusive: yes}", 1, 2, "gpu:2"),
        ("params: {gpus: 4}\nslurm: {nodes: 2}", "", 2, 4, "gpu:2"),
        ("params: {gpus: 2}", "request_gpus: false", 1, 8, None),
        ("slurm: {gres: 'gpu:h100:4', nodes: 2}", "", 2, 8, None),
    ],
)
def test_gpus_size_the_allocation(load, sweep, cluster, nodes, paid, gres):
    allocation = load(sweep, cluster).round[0].allocation
    assert (allocation.nodes, allocation.gpus, dict(allocation.options).get("gres")) == (nodes, paid, gres)


def test_each_variant_has_its_own_time(load):
    [job] = load("variants: {a: {}, b: {time: 2h}}\nslurm: {time: 10}").round
    assert ([variant.seconds for variant in job.variants], job.seconds) == ([600, 7_200], 7_860)


@pytest.mark.parametrize(
    ("sweep", "cluster", "why"),
    [
        ("variants: {gpus: [8, 16]}", "", "need different allocations"),
        ("variants: {x: [a, b]}\nslurm: {time: 3h}", "max_time: 4h", "take up to 6 h 1 min, and a job may take 4 h"),
    ],
)
def test_a_block_that_cannot_be_paired_says_why(load, sweep, cluster, why):
    plan = load(sweep, cluster)
    assert [job.paired for job in plan.round] == [False, False]
    assert any(why in warning for warning in plan.warnings())


def test_a_trial_may_take_all_the_time_that_the_partition_allows(load):
    assert load("slurm: {time: 4h}", "max_time: 4h").round[0].seconds == 4 * 3_600


def test_set_warns_of_a_misspelt_name_and_of_ending_a_comparison(load):
    warnings = " ".join(
        load(
            "variants: {graph: [on, off]}\nparams: {steps: 5}", overrides=["stpes=9", "graph=on", "steps=1"]
        ).warnings()
    )
    assert "The override of stpes does nothing: the sweep has no such parameter" in warnings
    assert "The override of graph replaces a parameter that the sweep varies" in warnings
    assert "override of steps" not in warnings


@pytest.mark.parametrize("count", range(1, 9))
def test_the_order_balances_positions_and_neighbours(count):
    rows = [balanced(range(count), block) for block in range(1, 2 * count + 1)]
    for lap in (rows[:count], rows[count:]):
        assert all(sorted(column) == list(range(count)) for column in zip(*lap, strict=True))
    assert all(sorted(row) == list(range(count)) for row in rows)
    neighbours = Counter(pair for row in rows for pair in itertools.pairwise(row))
    assert neighbours == dict.fromkeys(itertools.permutations(range(count), 2), 2)


def test_the_plan_shows_what_set_makes_of_the_parameters(load):
    plan = load("params: {steps: 9}\nvariants: {a: {ref: one}, b: {ref: two}}", overrides=["ref=x", "stpes=7"])
    found = described(plan)
    assert [each["params"] for each in found["variants"]] == [{"ref": "x"}] * 2
    assert found["params"] == {"steps": "9", "ref": "x", "stpes": "7"}
    assert "Did you mean `steps`?" in found["warnings"][-1]


@pytest.mark.parametrize(
    "text",
    ["matrix: {cluster: [c, other]}", "variants: {cluster: [x, other]}", "matrix: {include: [{cluster: other}]}"],
)
def test_clusters_as_an_axis_are_refused(load, tmp_path, text):
    assert load(text.replace("other", "y").replace("[c,", "[x,")).cases
    (tmp_path / "clusters").mkdir()
    (tmp_path / "clusters/other.yaml").write_text("host: h\nworkdir: /w\n")
    with pytest.raises(InputError, match="list the clusters at the top"):
        load(text)


def test_a_partition_as_an_axis_is_warned_of(load):
    assert "every job is placed alike" in list(load("matrix: {partition: [a, b]}").warnings())[-1]


def test_a_variants_misspelt_parameter_is_warned_of(load):
    plan = load(
        "params: {steps: 9}\nvariants: {a: {}, b: {stpes: 7}}",
        head="name: s\ncluster: c.yaml\nworkload: {script: x $STEPS}\n",
    )
    assert "Did you mean `steps` for `stpes`?" in list(plan.warnings())[-1]


@pytest.mark.parametrize(
    ("script", "params", "words"),
    [
        ("train $dtype", {"dtype": "fp8"}, ["Write $DTYPE"]),
        ("dtype=$DTYPE; train $dtype", {"dtype": "fp8"}, []),
        ("for size in 1 2; do train $size; done", {"size": "1"}, []),
        ("train", {"gpu": "8"}, ["Did you mean `gpus`?"]),
        ("train", {"gpu": "h100", "gpus": "8"}, []),
    ],
)
def test_a_parameter_that_cannot_arrive_gets_a_warning(script, params, words):
    found = stored.plan_of(workload={"script": script}, params=params, variants={}).without_effect
    assert all(word in each for word, each in zip(words, found, strict=True))
