"""What `plan` refuses or skips for NVIDIA's launchers, and what it then asks of them."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfsweep.errors import InputError
from perfsweep.launchers import bridge, llmb
from perfsweep.launchers.request import Request
from perfsweep.sweep import knobs

SITE = "gpu_type: H100\nslurm: {account: a, partition: p}\nparams: {bridge_dir: ~/mb, llmb_install: /llmb}\n"
BASE = {
    "megatron-bridge": "model: llama, recipe: llama3_8b, gpus: 8",
    "llmb": "recipe: pretrain_llama3.1, model_size: 8b, dtype: fp8, gpus: 8",
}
TE = "cuda_graph_impl: transformer_engine, cuda_graph_scope"
QWEN = "model: qwen, recipe: qwen3_30b_a3b"


@pytest.fixture
def plan(load):
    def plan(text, launcher="megatron-bridge", cluster=SITE):
        head = f"name: s\ncluster: c.yaml\nworkload: {{launcher: {launcher}}}\nparams: {{{BASE[launcher]}}}\n"
        return load(text, cluster, head=head)

    return plan


@pytest.mark.parametrize("launcher", BASE)
@pytest.mark.parametrize(
    ("variant", "words"),
    [
        ("cuda_graph_imp: none", "Did you mean `cuda_graph_impl`"),
        ("cuda_graph_impl: te", "not a value of cuda_graph_impl"),
        (f"{TE}: mpl", "Did you mean `mlp`"),
        ("modle.seq_length: 1", "Did you mean `model`"),
        ("cuda_graph_impl: transformer_engine", "Add a `cuda_graph_scope`"),
        (f"{TE}: full_iteration", "needs `cuda_graph_impl: local`"),
        ("cuda_graph_impl: local, cuda_graph_scope: 'full_iteration,attn'", "Give it alone"),
        (f"{TE}: moe_router", "has no experts"),
        (f"{TE}: mlp, recompute_num_layers: 5", "only under full_iteration"),
        (f"{TE}: mlp, offload_layers: 2", "CPU offload"),
        (f"{TE}: mlp, PYTORCH_CUDA_ALLOC_CONF: 'expandable_segments:True'", "NCCL_GRAPH_REGISTER"),
        (f"{TE}: mlp, data: squad", "squad_packed"),
        ("tp: 2", "Fix `global_batch_size`"),
        ("tp: 3, gbs: 8", "tp 3 does not divide 8 GPUs"),
        ("model.tensor_model_parallel_size: 2", "Fix `global_batch_size`"),
        (
            "model.cuda_graph_impl: transformer_engine, model.cuda_graph_scope: '[full_iteration]'",
            "needs `cuda_graph_impl",
        ),
        ("TIME_LIMIT: 05:00:00", "write `time`"),
        ("scale: 8", "write `gpus`"),
        ("HF_TOKEN: hf_abcdef", "Use `secrets: [HF_TOKEN]`"),
        ("gbs: 8, global_batch_size: 16", "are one parameter"),
        ("recompute_modules: core_atn", "Did you mean `core_attn`"),
        ("cuda_graph_scope: [attn, mlp]", 'Write "attn,mlp"'),
        ("env: {NCCL_ALGO: Tree}", "Move these out of `env`"),
        ("steps: many", "not a whole number"),
        ("nccl_ub: maybe", "neither true nor false"),
        ("NCCL_ALGO: '$(reboot)'", "unquoted"),
    ],
)
def test_a_mistake_is_refused_at_its_line(plan, launcher, variant, words):
    with pytest.raises(InputError) as error:
        plan(f"variants:\n  a: {{}}\n  b: {{{variant}}}", launcher)
    assert (str(error.value).startswith("s.yaml:7: variants.b"), words in str(error.value)) == (True, True), error.value


@pytest.mark.parametrize(
    ("scope", "words"),
    [
        ("'moe,moe_router'", "Keep one"),
        ("moe_preprocess", "needs moe_router"),
        ("moe", "drop-and-pad"),
        ("mlp", "has none"),
    ],
)
def test_scopes_that_a_mixture_of_experts_cannot_take(plan, scope, words):
    with pytest.raises(InputError, match=words):
        plan(f"variants: {{a: {{{QWEN}, {TE}: {scope}}}}}")


@pytest.mark.parametrize(
    "variant",
    [
        "cuda_graph_impl: none, cuda_graph_scope: moe, offload_layers: 2",
        "cuda_graph_impl: local, cuda_graph_scope: full_iteration, recompute_num_layers: 5",
        f"{TE}: 'attn,mlp', recompute_num_layers: 0, recompute_modules: core_attn",
        f"{QWEN}, {TE}: 'moe_router,moe_preprocess'",
        f"{QWEN}, {TE}: moe, use_tokendrop: on",
        "tensor_model_parallel_size: 2, vp: none, gbs: 16",
        "MOE_TOKEN_DROP: 1, recompute_modules: gdn_norm_out",
    ],
)
def test_what_works_is_accepted(plan, variant):
    assert len(plan(f"variants: {{a: {{{variant}}}}}").round) == 1


@pytest.mark.parametrize(
    ("variant", "words"),
    [
        ("cuda_graph: true", "only NeMo 2 recipes"),
        ("recipe: pretrain_nemotron4-15b, cuda_graph_impl: none", "Use `cuda_graph: true`"),
        ("recipe: pretrain_nemotron4, cuda_graph: true", "no switch"),
        ("CUDA_GRAPH_SCOPE: moe", "has no experts"),
        ("CONFIG_OVERRIDES: x", "perfsweep sets CONFIG_OVERRIDES"),
    ],
)
def test_each_llmb_recipe_has_its_own_route(plan, variant, words):
    with pytest.raises(InputError, match=words):
        plan(f"variants: {{a: {{{variant}}}}}", "llmb")


def test_a_grid_skips_shapes_that_do_not_fit_and_says_why(plan):
    grid = plan("matrix: {gpus: [8, 16], gbs: [64]}\nvariants: {tp: [1, 4], pp: [1, 4]}")
    assert [len(case.variants) for case in grid.cases] == [3, 4]
    assert "Skipped gpus=8,gbs=64, tp=4,pp=4: tp 4 x pp 4 does not divide 8 GPUs." in grid.warnings()


def test_the_site_must_say_where_the_tool_is(plan):
    for launcher, name in (("megatron-bridge", "bridge_dir"), ("llmb", "llmb_install")):
        with pytest.raises(InputError, match=f"add `{name}` to the cluster file"):
            plan("", launcher, SITE.partition("params")[0])


def test_what_would_silently_do_nothing(plan):
    with pytest.raises(InputError, match="Write `tp`"):
        plan("variants: {TP: [1, 2]}")
    with pytest.raises(InputError, match="ends at 44"):
        plan("variants: {a: {steps: 3}}\nmeasure: {steps: 35-44}")
    assert "The sweep is for gb200, and the GPUs of c are h100." in plan("variants: {a: {gpu_type: gb200}}").warnings()


def test_whole_nodes_are_paid_for(plan):
    assert plan("variants: {a: {gpus: 2}}\nslurm: {time: 30:00}\nrepeats: 1").max_gpu_hours == 4


def arguments_of(script):
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    return done.stdout.splitlines()


def test_the_command_lines():
    params = {"gpus": "8", "dtype": "bf16", "tp": "2", "nccl_ub": "yes", "seq_length": "64", "A": "1", "ddp.x": "[1,2]"}
    options = {"account": "a", "time": "00:20:00", "job-name": "n.t", "nodelist": "n1,n2", "hold": ""}
    request = Request(params | {"recipe": "r", "model_size": "8b"}, options, 4, [], [], "t", False)
    tuning = "--tensor_model_parallel_size=2 --seq_length=64 --nccl_ub=true --wandb_experiment_name=t"
    tuning += " model.seq_length=64 ddp.x=[1,2]"
    show = 'show() { printf "%s\\n" "$@"; }; python=show bridge_dir=/; llmb-run() { show "$CONFIG_OVERRIDES" "$@"; }\n'
    assert arguments_of(show + bridge.call(request)) == shlex.split(
        "scripts/performance/setup_experiment.py --log_dir= --model_recipe_name=r --compute_dtype=bf16 --num_gpus=8"
        " --gpus_per_node=4 --packager=none --account=a --time_limit=00:20:00 -E A=1"
        f" --additional_slurm_params job_name=n.t;nodelist=n1,n2;hold {tuning}"
    )
    assert arguments_of(show + llmb.call(request)) == shlex.split(
        f"'{tuning}' submit -w r --model-size 8b --dtype bf16 --scale 8 --env TIME_LIMIT=00:20:00"
        " --env SBATCH_ACCOUNT=a --env TP=2 --env A=1 --slurm-arg job-name=n.t --nodelist n1,n2 --slurm-arg hold"
    )


@given(st.text("ab1 \n'\"$`;&|<>(){}*?~!#\\=,:/é-", max_size=4))
def test_a_value_that_is_accepted_is_one_word_to_a_shell(value):
    try:
        knobs.check_plain(value)
    except ValueError:
        return
    assert arguments_of(f"printf '%s\\n' {value}") == [value]
