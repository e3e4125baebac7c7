"""`extends`, `derived` and `require`, and templates."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import write

from perfsweep import api
from perfsweep.errors import InputError
from perfsweep.sweep.expressions import as_text, evaluate, render

BASE = """
name: base
cluster: eos
workload: {file: train.slurm, configs: [job.yaml]}
params: {micro_batch_size: 2}
variants: {tp: [1, 2, 8]}
derived:
  accum: train.global_batch_size // (micro_batch_size * dp)
  dp: gpus // tp
require: [gpus % tp == 0]
"""
PARAMS = {"n": "4", "lr": "1e-4", "on": "off", "dtype": "fp8", "v": "25.10", "a.items": "3"}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    files = {"clusters/eos.yaml": "host: login\nworkdir: /work\n", "base.yaml": BASE}
    files |= {"train.slurm": "#!/bin/bash\n#SBATCH -G 4\nx $TP $ACCUM\n", "job.yaml": "train: {global_batch_size: 64}"}
    write(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def model(here, text, **keys):
    write(here, {"models/small.yaml": f"extends: ../base.yaml\n{text}"})
    return api.load("models/small.yaml", **keys)


def test_a_model_is_merged_over_its_base(here):
    plan = model(here, "params: {train.global_batch_size: 128}")
    assert [(each["tp"], each["dp"], each["accum"]) for each in plan.every_params] == [
        ("1", "4", "16"),
        ("2", "2", "32"),
    ]
    assert [each.reason for each in plan.skipped] == ["`gpus % tp == 0` is false with gpus=4, tp=8"]
    assert (plan.sweep.name, plan.sweep.workload.file) == ("small", "train.slurm")


@pytest.mark.parametrize(("text", "keys"), [("params: {accum: 5}", {}), ("", {"params": {"accum": 5}})])
def test_a_value_that_is_given_wins_over_one_that_is_derived(here, text, keys):
    assert {each["accum"] for each in model(here, text, **keys).every_params} == {"5"}


def test_each_file_names_its_paths_from_its_own_folder(here):
    write(here, {"models/own.yaml": "train: {global_batch_size: 8}"})
    plan = model(here, "workload: {configs: [own.yaml]}")
    assert (plan.sweep.workload.configs, plan.every_params[0]["accum"]) == (["models/own.yaml"], "1")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("derived: {dp: accum}", "this is a cycle: accum needs dp needs accum"),
        ("params: {micro_batch_size: 0}", "base.yaml:8 (for models/small.yaml): derived.accum: "),
        ("params: {micro_batch_size: 0}", "micro_batch_size=0, train.global_batch_size=64: it divides by zero"),
        ("derived: {dp: gpu // tp}", "small.yaml:2: derived.dp: `gpu // tp` with tp=1: there is no parameter `gpu`"),
        ("derived: {x: train.global_batchsize}", "Did you mean `train.global_batch_size`?"),
        ("derived: {gpus: tp / 4}", "`0.25` is not a number of GPUs"),
        ("require: [tp = 1]", "To compare, write =="),
        ("require: [tp > 8]", "nothing is left to run"),
        ("require: ['\"x\"']", "neither true nor false"),
    ],
)
def test_a_mistake_names_its_place_and_its_cause(here, text, said):
    with pytest.raises(InputError) as refusal:
        model(here, text)
    assert said in str(refusal.value)


def test_files_that_extend_each_other_are_refused(here):
    write(here, {"base.yaml": "extends: models/small.yaml"})
    with pytest.raises(InputError, match="in a cycle"):
        model(here, "")


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("n / 2", "2"),
        ("lr * 3", "0.0003"),
        ("lr", "1e-4"),
        ("v == '25.10' and v > 25", "true"),
        ("'x' if on else dtype ~ '_' ~ n", "fp8_4"),
        ("max(1, n // 8) + a.items", "4"),
        ("dtype.startswith('fp8') and n in [2, 4]", "true"),
        ("missing | default(7)", "7"),
        ("(n / 3) | round(0, 'ceil')", "2"),
    ],
)
def test_an_expression_computes_with_numbers_and_switches(expression, text):
    assert as_text(evaluate(expression, PARAMS)) == text


@pytest.mark.parametrize(
    "expression",
    [
        "9 ** (9 ** 9)",
        "dtype * 10 ** 10",
        "'%9999999999d' % n",
        "dtype.ljust(10 ** 10)",
        "dtype | center(10 ** 10)",
        "range(10 ** 12) | sum",
        "n | round(10 ** 9)",
        "dtype" + " | replace('', 'aaaaaaaaaa')" * 20,
        "dtype.__class__.__mro__",
        "lipsum(10 ** 9)",
        "n.to_bytes(10 ** 10, 'big')",
        "(" * 900 + "1" + ")" * 900,
        "dtype | int",
        "a",
    ],
    ids=lambda each: each[:30],
)
def test_an_expression_stays_in_its_sandbox(expression):
    with pytest.raises(ValueError, match=r"\w"):
        evaluate(expression, PARAMS)


@pytest.mark.parametrize(
    "template",
    [
        "{% include '/etc/passwd' %}",
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{% set a = dtype %}" + "{% set a = a ~ a %}" * 50,
        "{% set a = 1 %}" + "{% set a = [a, a] %}" * 50 + "{{ a }}",
        "{% macro f() %}{{ f() }}{{ f() }}{% endmacro %}{{ f() }}",
    ],
    ids=lambda each: each[:30],
)
def test_a_template_stays_in_its_sandbox(template):
    with pytest.raises(ValueError, match=r"too large|turns|only `if`"):
        render(template, PARAMS)


def test_a_template_prints_a_value_as_it_was_typed():
    template = (
        "{{ lr }} {{ on }} {{ on | tojson }}{% if on %} never{% endif %}{% for i in range(n) %}{{ i }}{% endfor %}\n"
    )
    assert render(template, PARAMS) == "1e-4 off false0123\n"


@given(st.lists(st.sampled_from([*PARAMS, *"09+*%~()[],.|x", "**", "//", "==", "if", "else", "not", "max", "'x'"])))
def test_any_expression_gives_a_value_or_a_reason(words):
    with suppress(ValueError):
        assert isinstance(as_text(evaluate(" ".join(words), PARAMS)), str)
