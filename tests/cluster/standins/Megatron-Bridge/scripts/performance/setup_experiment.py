"""Stands in for Megatron-Bridge's launcher. Like the real one, it submits whatever it is given."""

import argparse
import os

import experiment

SIZES = ("tensor_model_parallel_size", "pipeline_model_parallel_size", "context_parallel_size")

parser = argparse.ArgumentParser(allow_abbrev=False)
for flag in ("model_family_name", "model_recipe_name", "gpu", "account", "partition", "log_dir"):
    parser.add_argument(f"--{flag}", required=True)
DEFAULTS = dict.fromkeys(SIZES, 1) | {"num_gpus": 8, "gpus_per_node": 8, "max_steps": 50, "global_batch_size": 128}
DEFAULTS |= {"cuda_graph_impl": "none", "cuda_graph_scope": "", "time_limit": "00:30:00", "gres": ""}
DEFAULTS |= {"container_image": "nvcr.io/nvidia/nemo:dev", "custom_mounts": "", "additional_slurm_params": ""}
DEFAULTS |= {"wandb_experiment_name": "pretrain"}
for flag, default in DEFAULTS.items():
    parser.add_argument(f"--{flag}", type=type(default), default=default)
parser.add_argument("-E", action="append", default=[])
given, rest = parser.parse_known_args()
given = vars(given) | {name: DEFAULTS[name] for name in os.environ.get("IGNORED_FLAGS", "").split()}

config = {
    "model": {name: given[name] for name in (*SIZES, "cuda_graph_impl")} | {"seq_length": 8192},
    "train": {"train_iters": given["max_steps"], "global_batch_size": given["global_batch_size"]},
    "launched_from": os.path.realpath(__file__),
}
config["model"]["cuda_graph_scope"] = list(filter(None, given["cuda_graph_scope"].split(",")))
for key, _, value in (word.partition("=") for word in rest if not word.startswith("-")):
    section, name = key.split(".")
    config.setdefault(section, {})[name] = value
options = {name: given[name] for name in ("account", "partition", "gres") if given[name]}
options |= {"time": given["time_limit"], "nodes": -(-given["num_gpus"] // given["gpus_per_node"])}
experiment.submit(
    given["wandb_experiment_name"],
    given["log_dir"],
    options | experiment.read_options(given["additional_slurm_params"]),
    given["container_image"],
    list(filter(None, given["custom_mounts"].split(","))),
    dict(each.split("=", 1) for each in given["E"]),
    config,
)
