"""What a rank runs. It makes the config from the arguments that reached it."""

import os
import subprocess

from argument_parser import parser
from train import train

given, overrides = parser.parse_known_args()
given = vars(given) | {name: parser.get_default(name) for name in os.environ.get("IGNORED_FLAGS", "").split()}
sizes = {name: value for name, value in given.items() if name.endswith("parallel_size")}
config = {
    "model": sizes | {"cuda_graph_impl": given["cuda_graph_impl"], "seq_length": 8192},
    "train": {"train_iters": given["max_steps"], "global_batch_size": given["global_batch_size"]},
    "mixed_precision": {"bf16": True, "fp8": None, "fp8_recipe": "tensorwise"},
    "launched_from": os.path.realpath(__file__),
}
config["model"]["cuda_graph_scope"] = list(filter(None, given["cuda_graph_scope"].split(",")))
if given["compute_dtype"] == "fp8_cs":
    config["mixed_precision"]["fp8"] = "hybrid"
for word in overrides:
    assert not word.startswith("-"), f"Failed to parse Hydra overrides: {word}"
    key, _, value = word.partition("=")
    section, name = key.split(".")
    config.setdefault(section, {})[name] = value
profile = "nsys_profile/rank0.nsys-rep" if given["enable_nsys"] else "torch_profile/rank-0.json.gz"
if given["enable_nsys"] or given["pytorch_profiler"] == "true":
    assert given["profiling_start_step"] + 3 == given["profiling_stop_step"] < given["max_steps"]
    milliseconds = 100 if given["cuda_graph_impl"] == "none" else 105
    subprocess.run(f"$TRACES $WORKDIR/{profile} {milliseconds}", shell=True, check=True)
train(config)
