"""Stands in for `llmb-run submit` and two of its recipes: one of Megatron-Bridge, and Nemotron-4 of NeMo 2."""

import argparse
import os
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import experiment
import yaml

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("command", choices=["submit"])
for flag in ("-w", "--model-size", "--dtype", "--scale"):
    parser.add_argument(flag, required=True)
for flag in ("--nodelist", "--exclude", "--nice"):
    parser.add_argument(flag)
for flag in ("--env", "--slurm-arg"):
    parser.add_argument(flag, action="append", default=[])
parser.add_argument("--force", action="store_true")
given = parser.parse_args()

install = Path(os.environ["LLMB_INSTALL"])
site = yaml.safe_load(
    next(filter(Path.exists, (Path("cluster_config.yaml"), install / "cluster_config.yaml"))).read_text()
)
own = dict(each.split("=", 1) for each in given.env)
variables = {"SBATCH_ACCOUNT": "sandbox", "SBATCH_PARTITION": "gpu", "TIME_LIMIT": "00:30:00"} | site["environment"]
variables |= own
is_nemo = given.w == "pretrain_nemotron4-15b"
if not all(re.fullmatch(r"[\w@%+=:,./-]+", value) for value in own.values()):
    sys.exit(print("ERROR: `--env` values may not contain shell-special characters") or 1)
if is_nemo and int(given.scale) < 16 and not given.force:
    sys.exit(print(f"ERROR: Scale {given.scale} is not supported for {given.w}") or 1)
os.environ.update(variables)
home = Path(os.environ["LLMB_INSTALL"], "workloads", given.w)
extras = [f"{name}={value}" for name in ("nodelist", "exclude", "nice") if (value := getattr(given, name))]
extras = ";".join([*extras, *given.slurm_arg])
image = os.environ.get("RUN_CONF_IMAGE", f"{install}/images/nvidia+nemo+25.09.00.sqsh")
account, partition, limit = (variables[name] for name in ("SBATCH_ACCOUNT", "SBATCH_PARTITION", "TIME_LIMIT"))

if is_nemo:
    config = {"trainer": {"max_steps": 50}, "model": {"config": {"enable_cuda_graph": own.get("CUDA_GRAPH") == "true"}}}
    options = {"account": account, "partition": partition, "time": limit} | experiment.read_options(extras)
    job_id, workdir = experiment.submit("pretrain_nemotron4_15b", home, options, image, [], {}, config)
else:
    command = [
        sys.executable,
        "scripts/performance/setup_experiment.py",
        *os.environ.get("CONFIG_OVERRIDES", "").split(),
    ]
    command += ["--model_family_name=llama", "--model_recipe_name=llama3_8b", "--gpu=h100", f"--num_gpus={given.scale}"]
    command += [f"--account={account}", f"--partition={partition}", f"--time_limit={limit}", f"--log_dir={home}"]
    command += [f"--container_image={image}", f"--additional_slurm_params={extras}"]
    command += [
        f"--custom_mounts={os.environ.get('RUN_CONF_MOUNTS', '')}",
        *(f"-E{k}={v}" for k, v in variables.items()),
    ]
    reply = subprocess.run(command, cwd=home / "Megatron-Bridge", capture_output=True, text=True, check=False)
    if reply.returncode:
        sys.exit(print(f"Launch failed:\n{reply.stderr}") or 2)
    job_id, workdir = re.search(r"Job id: (\d+)\n- Local Directory: (.*)", reply.stdout).groups()

kind, _, model = given.w.partition("_")
record = {
    "job_info": {"job_id": job_id, "launch_time": datetime.now().isoformat()},  # noqa: DTZ005
    "workload_info": {"framework": "nemo2" if is_nemo else "megatron_bridge", "workload_type": kind},
    "model_info": {"model_name": model, "model_size": given.model_size, "dtype": given.dtype},
    "cluster_info": {"cluster_name": "sandbox", "gpus_per_node": "", "llmb_repo": site["llmb_repo"]},
    "container_info": {"images": ["nvcr.io#nvidia/nemo:25.09.00"]},
    "job_config": {"env_overrides": own},
}
record["model_info"] |= {"scale": int(given.scale), "gpu_type": "h100"}
Path(workdir, f"llmb-config_{job_id}.yaml").write_text(yaml.safe_dump(record))
print(f"LAUNCHED: {given.w}_{given.model_size} dtype={given.dtype} jobid={job_id}\nJobID: {job_id}, Workdir: {workdir}")
