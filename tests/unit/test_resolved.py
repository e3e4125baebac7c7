"""A run's resolved config against what was asked for, and its loss against the baseline's."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.stats.loss import departure
from perfsweep.workloads.nvidia import resolved

TE = {"cuda_graph_impl": "transformer_engine", "cuda_graph_scope": "mlp,attn"}
ENUM = "{_target_: megatron.core.transformer.enums.CudaGraphScope, _call_: true, _args_: [%d]}"


def check(tmp_path, params, text, varied=None):
    (tmp_path / "config.yaml").write_text(text)
    config = resolved.read_config(tmp_path / "config.yaml")
    return resolved.check(
        params, params if varied is None else varied, "llmb", config, "/a.sqsh", {"NCCL_ALGO": "Ring"}
    )


@pytest.mark.parametrize(
    ("params", "text"),
    [
        (TE, "model: {cuda_graph_impl: transformer_engine, cuda_graph_scope: [attn, mlp]}"),
        (TE, f"model: {{cuda_graph_impl: transformer_engine, cuda_graph_scope: [{ENUM % 2}, {ENUM % 3}]}}"),
        (TE, "model: {cuda_graph_impl: transformer_engine, cuda_graph_modules: [{_name_: attn}, {_name_: mlp}]}"),
        (
            {"cuda_graph_impl": "local", "cuda_graph_scope": "full_iteration"},
            "model: {cuda_graph_impl: full_iteration}",
        ),
        (
            {"cuda_graph_impl": "none", "cuda_graph_scope": "mlp"},
            "model: {cuda_graph_impl: none, cuda_graph_scope: []}",
        ),
        ({"vp": "1"}, "model: {virtual_pipeline_model_parallel_size: null}"),
        ({"nccl_ub": "on", "optimizer.lr": "1e-4"}, "ddp: {nccl_ub: true}\noptimizer: {lr: 0.0001}"),
        ({"cuda_graph": "true"}, "model: !!python/object:os.system {config: {enable_cuda_graph: true}}"),
        ({"image": "/a.sqsh"}, ""),
        ({"dtype": "bf16"}, "mixed_precision: {bf16: true, fp8: null, fp8_recipe: tensorwise, fp4_recipe: nvfp4}"),
        ({"dtype": "fp8_mx"}, "mixed_precision: {bf16: true, fp8: e4m3, fp8_recipe: mxfp8}"),
        ({"dtype": "nvfp4"}, "mixed_precision: bf16_with_nvfp4_mixed\nmodel: {bf16: true, fp4: e2m1}"),
        ({"dtype": "fp8"}, "trainer: {plugins: {precision: bf16-mixed, fp8: hybrid, fp8_recipe: tensorwise}}"),
        ({"dtype": "bf16"}, "trainer: {plugins: {precision: bf16-mixed}}"),
        ({"NCCL_ALGO": "Ring"}, ""),
    ],
)
def test_what_took_effect(tmp_path, params, text):
    found = check(tmp_path, params, text)
    assert (found.ignored, found.values.keys()) == ([], params.keys())


@pytest.mark.parametrize(
    ("params", "text", "phrase"),
    [
        (TE, "model: {cuda_graph_impl: none}", "cuda_graph_impl is none, not transformer_engine"),
        (TE, "model: {cuda_graph_scope: [mlp]}", "cuda_graph_scope is mlp, not mlp,attn"),
        ({"TP": "4"}, "trainer: {strategy: {tensor_model_parallel_size: 2}}", "tp is 2, not 4"),
        ({"image": "/b.sqsh"}, "", "image is /a.sqsh, not /b.sqsh"),
        ({"dtype": "fp8_cs"}, "mixed_precision: {bf16: true, fp8: null}", "dtype is bf16, not fp8_cs"),
        ({"FP8_RECIPE": "cs"}, "mixed_precision: {fp8: e4m3, fp8_recipe: mxfp8}", "dtype is fp8_mx, not fp8_cs"),
        ({"NCCL_ALGO": "Tree"}, "", "NCCL_ALGO is Ring, not Tree"),
    ],
)
def test_what_did_not(tmp_path, params, text, phrase):
    assert check(tmp_path, params, text).ignored == [phrase]
    assert check(tmp_path, params, text, varied=[]).ignored_constants == [phrase]


@pytest.mark.parametrize(
    "text", ["", "model: {cuda_graph_impl: [", "- a", "model: 3", "model: {cuda_graph_impl: {a: b}}"]
)
def test_a_config_that_does_not_show_it_proves_nothing(tmp_path, text):
    assert check(tmp_path, TE, text) == resolved.Resolved({}, [], [])


KEYS = st.sampled_from(["model", "cuda_graph_impl", "cuda_graph_scope", "_name_", "_target_", "_args_", "train"])
TREES = st.recursive(st.text(max_size=5) | st.none(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(st.dictionaries(KEYS, TREES))
def test_any_config_gives_an_answer_about_what_was_asked(tmp_path, config):
    assert check(tmp_path, TE, yaml.safe_dump(config)).values.keys() <= TE.keys()


def curve(change=lambda step: 0):
    return {step: 3 + 8 / step + change(step) for step in range(1, 51)}


@pytest.mark.parametrize(
    ("change", "step"),
    [
        (lambda step: 0.02, None),
        (lambda step: 5 * (step == 30), None),
        (lambda step: 5 * (step < 8), None),
        (lambda step: step / 100, 26),
        (lambda step: -(step > 48) * step / 50, 48),
    ],
)
def test_a_loss_that_leaves_the_baselines(change, step):
    found = departure([curve(), curve()], [curve(change)], 0.05)
    assert (found and found.step) == step


def test_what_the_baseline_differs_by_itself_is_no_departure():
    assert departure([curve(), curve(lambda step: 1)], [curve(lambda step: 1.2)], 0.05) is None


def test_a_scope_is_not_applied_when_the_recipe_leaves_graphs_off(tmp_path):
    config = "model: {cuda_graph_impl: none, cuda_graph_scope: [mlp]}"
    assert "does nothing" in check(tmp_path, {"cuda_graph_scope": "mlp"}, config).ignored[0]
