import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.errors import InputError
from perfsweep.plan.load import load_plan
from perfsweep.store.snapshot import new_run, stored_plan
from perfsweep.sweep.mistakes import validate
from perfsweep.sweep.model import Sweep
from perfsweep.sweep.yamlfile import read_yaml


def params_of(plan):
    return next(iter(plan.cases[0].variants.values())).params


@pytest.mark.parametrize(
    "text", ["on", "off", "no", "25.10", "010", "1e-4", "20:00", "null", "~", "0x1F", "2026-01-01"]
)
def test_a_value_is_the_text_that_was_typed(load, text):
    assert params_of(load(f"params:\n  x: {text}\n")) == {"x": text}


def test_parameters_merge_cluster_sweep_case_variant_set(load):
    plan = load(
        """
        params: {b: sweep, c: sweep, d: sweep, e: sweep}
        matrix: {c: [case], d: [case], e: [case]}
        variants: {v: {d: variant, e: variant}}
        """,
        cluster="params: {a: cluster, b: cluster}",
        overrides=["e=set=1"],
    )
    assert params_of(plan) == {"a": "cluster", "b": "sweep", "c": "case", "d": "variant", "e": "set=1"}


def test_anchors_and_merge_keys(load):
    plan = load("variants:\n  a: &a {x: 1, y: 2}\n  b: {y: 3, <<: *a}\n  plain:\n")
    assert plan.variants == {"a": {"x": "1", "y": "2"}, "b": {"x": "1", "y": "3"}, "plain": {}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("repeets: 3", "s.yaml:4: repeets: unknown key. Did you mean `repeats`?"),
        ("measure:\n  statistc: mean", "s.yaml:5: measure.statistc: unknown key. Did you mean `statistic`?"),
        ("params:\n  a: 1\n  a: 2", "s.yaml:6: `a` is given twice, first on line 5"),
        ("exclude: [{a: 1}]", "s.yaml:4: exclude: unknown key here. Indent it under `matrix`"),
        ("params:\n  path: /x", "s.yaml:5: params.path: `path` would replace $PATH"),
        ("matrix:\n  home: [a]", "s.yaml:5: matrix.home: `home` would replace $HOME"),
        ("variants:\n  a:\n    slurm_ntasks: 2", "s.yaml:6: variants.a.slurm_ntasks: `slurm_ntasks` would replace"),
        ("params: {my-x: 1}", "cannot be an environment variable"),
        ("params: {x: 1, X: 2}", "would both be $X"),
        ("params:\n  scope: [attn, mlp]", "s.yaml:5: params.scope: expected one value"),
        ("params: {scope: attn,mlp}", "s.yaml:4: `mlp` has no value. A comma inside { }"),
        ("params: {gpus: eight}", "`eight` is not a number of GPUs"),
        ("matrix:\n  gpus: [8, 12]", "s.yaml:5: matrix.gpus: 12 GPUs are not whole nodes of 8"),
        ("matrix:\n  a:\n    - 1\n    - 1", "s.yaml:7: matrix.a: `1` is listed twice"),
        ("matrix: {a: []}", "the list is empty"),
        ("matrix:\n  dtype: [bf16]\n  exclude:\n    - dtype: bf61", "s.yaml:7: matrix.exclude.dtype: `dtype` is never"),
        ("matrix: {a: [1], exclude: [{a: 1}]}", "this leaves nothing to run"),
        ("variants: {a: {x: 1}, b: [1, 2]}", "do not mix the two"),
        (
            "variants: {fast: {x: 1}}\nbaseline: fats",
            "s.yaml:5: baseline: no variant is called `fats`. Did you mean `fast`?",
        ),
        ("repeats: {min: 5, max: 3}", "`min` is 5, which is more than `max`"),
        ("repeats: 0", "s.yaml:4: repeats: should be greater than or equal to 1"),
        ("repeats: 3-10", "Write 5, or {min: 3, max: 10}"),
        ("margin: 0.01", "Write it with the sign"),
        ("pairing: same-node", "Did you mean `same-nodes`?"),
        ("infeasible: [oom]", "s.yaml:4: infeasible: `oom` is not known here"),
        ("budget_gpu_hours: 10", "a budget needs a time limit"),
        ("budget_gpu_hours: nan", "s.yaml:4: budget_gpu_hours: should be a finite number"),
        ("stall_after: 5", "Write 5s or 5m"),
        ("slurm: {time: soon}", "s.yaml:4: slurm.time: `soon` is not a length of time"),
        ("slurm: {partiton: gpu}", "Did you mean `partition`?"),
        ("slurm: {output: x}", "perfsweep sets this option itself"),
        ('slurm: {comment: "a\\n#SBATCH --nodes=99"}', "must be one line"),
        ("measure: {pattern: 'took (.*) s'}", "add `better: lower` or `better: higher`"),
        ("measure: {pattern: 'took (', better: lower}", "not a regular expression"),
        ("measure: {pattern: took, better: lower}", "put brackets round the number"),
        ("measure: {steps: 44-35}", "write the first step before the last"),
        ("secrets: [TOKEN]\nparams: {token: abc}", "a parameter is not secret"),
        ("params:\n\tx: 1", "s.yaml:5: not valid YAML (found character '\\t' that cannot start any token). Use spaces"),
        ("matrix: {a: [1, 2}\nrepeats: 3", "s.yaml:4: not valid YAML"),
        ("params: {x: !important }", "Put the value in quotes"),
        ('params: {x: "a\\0"}', "not text"),
        ("repeats: 20001", "more than 20,000 trials"),
        ("matrix:\n" + "".join(f"  a{n}: [1, 2, 3, 4]\n" for n in range(40)), "more than 20,000 trials"),
        ("params: &a {x: *a}", "Use fewer aliases"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
            "Use fewer aliases",
        ),
        (f"params: {{a: &a {'x' * 100_000}}}\nonly: [{'*a, ' * 50}]", "s.yaml:4: with its aliases expanded"),
        (f"params: &a {{a: {'x' * 100_000}}}\nonly: [{'{<<: *a}, ' * 50}]", "more than 4 MiB of text"),
        (f"params: {{a: &a {'x' * 100_000}}}\nonly: [{'{*a : 1}, ' * 50}]", "more than 4 MiB of text"),
        (f"matrix: {{a: [{'x' * 100_000}], b: {[*range(400)]}}}", "(400 times), the parameters come to more than 32"),
        (f"params: {{a: {'x' * 100_000}}}\nvariants: {{b: {[*range(400)]}}}", "more than 32 MiB"),
        (
            f"matrix: {{a: {[*range(100)]}, b: {[*range(60)]}, exclude: [&a {{a: 1}}{', *a' * 900}]}}",
            "s.yaml:4: matrix: holding each entry",
        ),
        (f"baseline: {'x' * 100_000}", f"`{'x' * 299}... Use one of: default."),
        ("".join(f"key{n}: 1\n" for n in range(300)), "... and 290 more."),
        ("params: " + "[" * 5_000, "nested more than"),
        ("#" * 300_000, "larger than 256 KiB"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_gets_file_line_and_cure(load, text, message):
    with pytest.raises(InputError) as error:
        load(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ("workdir: /w", "c.yaml:1: `host` is missing"),
        ("host: a\nworkdir: $SCRATCH/x", "c.yaml:2: workdir: write a full path"),
        ("host: -oProxyCommand=x\nworkdir: /w", "c.yaml:1: host: write a bare name"),
        ("host: a:22\nworkdir: /w", "give the port a line of its own"),
        ("gpus_per_nod: 4", "c.yaml:3: gpus_per_nod: unknown key. Did you mean `gpus_per_node`?"),
    ],
)
def test_a_mistake_in_the_cluster_file(load, cluster, message):
    with pytest.raises(InputError) as error:
        load(cluster=cluster)
    assert message in str(error.value)


def test_all_mistakes_are_told_at_once_and_a_misspelt_key_only_once(load):
    with pytest.raises(InputError) as error:
        load(head="nmae: s\nworkload: {script: x}\nmargin: lots\n")
    assert [line.split(": ")[:2] for line in str(error.value).splitlines()] == [
        ["s.yaml:1", "nmae"],
        ["s.yaml:3", "margin"],
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(load, encoding):
    clean = load("params: {who: José}\n", head="name: s\ncluster: c.yaml\nworkload:\n  script: |\n    a\n    b\n")
    Path("s.yaml").write_bytes(Path("s.yaml").read_text().replace("\n", "\r\n").encode(encoding))
    assert load_plan("s.yaml").sweep == clean.sweep


def test_another_encoding_is_refused_with_its_line():
    with pytest.raises(InputError, match=r"s:2: not plain UTF-8"):
        read_yaml("name: s\nwho: José x\n".encode("cp1252"), "s")


def test_a_cluster_is_found_by_name_beside_the_sweeps_folder_and_the_flag_wins(tmp_path):
    for folder in ("sweeps", "clusters"):
        (tmp_path / folder).mkdir()
    for name in ("gb200", "h100"):
        (tmp_path / f"clusters/{name}.yaml").write_text("host: a\nworkdir: /w\nkey_file: id\n")
    sweep = tmp_path / "sweeps/s.yaml"
    sweep.write_text("name: s\ncluster: gb200\nworkload: {script: x}\n")
    assert load_plan(sweep).cluster.key_file == str(tmp_path / "clusters/id")
    assert [load_plan(sweep, flag).cluster.name for flag in (None, "h100")] == ["gb200", "h100"]
    with pytest.raises(InputError, match="Did you mean `h100`"):
        load_plan(sweep, "h10")


def test_a_stored_plan_is_the_plan(load):
    plan = load(
        """
        params: {a: '', b: 'null'}
        matrix: {m: [1, 2], exclude: [{m: 1, g: 'off'}], include: [{m: 3}]}
        variants: {g: [on, off]}
        slurm: {time: 90s, exclusive: ''}
        margin: 0.5%
        stall_after: off
        infeasible: cuda_oom
        measure: {steps: 3-4}
        """
    )
    run = new_run("r", plan)
    run.sweep, run.cluster = json.loads(json.dumps([run.sweep, run.cluster]))
    again = stored_plan(run)
    assert (again.sweep, again.cluster, again.cases) == (plan.sweep, plan.cluster, plan.cases)


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"], max_codepoint=0xFFFD)))
def test_any_quoted_text_arrives_unchanged(text):
    assert read_yaml(f"x: {json.dumps(text)}".encode(), "s").data == {"x": text}


@given(st.binary() | st.text("ab:-[]{},&*!|>'\"#? \n<").map(str.encode))
def test_any_bytes_give_a_mapping_or_a_message(content):
    try:
        assert isinstance(read_yaml(content, "s").data, dict)
    except InputError as error:
        assert str(error).startswith("s:")  # noqa: PT017


WORDS = st.sampled_from(
    ["", "1", "a", "min", "max", "exclude", "include", "gpus", "time", "script", "steps", "pattern", "²"]
)
TREES = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3), max_leaves=6
)


@given(st.sampled_from(list(Sweep.model_fields)), TREES)
def test_any_shape_under_any_key_gives_a_sweep_or_a_message(key, tree):
    document = read_yaml(json.dumps({"name": "s", "workload": {"script": "x"}, key: tree}).encode(), "s")
    with contextlib.suppress(InputError):
        sweep = validate(Sweep, document)
        assert Sweep.model_validate(sweep.model_dump(mode="json")) == sweep
