"""Stands in for `llmb-run submit` with Nemotron-4 of NeMo 2, and the two recipes of recipes/."""

import argparse
import os
import re
import subprocess
import sys
import time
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
for flag in ("--force", "--profile"):
    parser.add_argument(flag, action="store_true")
given = parser.parse_args()

install = Path(os.environ["LLMB_INSTALL"])
site = yaml.safe_load(
    next(filter(Path.exists, (Path("cluster_config.yaml"), install / "cluster_config.yaml"))).read_text()
)
own = dict(each.split("=", 1) for each in given.env)
os.environ.setdefault("TIME_LIMIT", "00:30:00")
variables = {"SBATCH_ACCOUNT": "sandbox", "SBATCH_PARTITION": "gpu"} | site["environment"] | own
is_nemo = given.w == "pretrain_nemotron4-15b"
if not all(re.fullmatch(r"[\w@%+=:,./-]+", value) for value in own.values()):
    sys.exit(print("ERROR: `--env` values may not contain shell-special characters") or 1)
if is_nemo and int(given.scale) < 16 and not given.force:
    sys.exit(print(f"ERROR: Scale {given.scale} is not supported for {given.w}") or 1)
os.environ.update(variables, JOB_TOTAL_GPUS=given.scale, DTYPE=given.dtype, PYTHON=sys.executable)
os.environ["ENABLE_PROFILE"] = str(given.profile).lower()
os.environ["LLMB_INSTALL"] = site["llmb_install"]
home, recipes = Path(site["llmb_install"], "workloads", given.w), Path(__file__).with_name("recipes")
extras = [f"{name}={value}" for name in ("nodelist", "exclude", "nice") if (value := getattr(given, name))]
extras += given.slurm_arg
image = os.environ.setdefault("RUN_CONF_IMAGE", f"{install}/images/nvidia+nemo+25.09.00.sqsh")

if is_nemo:
    options = {name: os.environ[f"SBATCH_{name.upper()}"] for name in ("account", "partition")}
    options |= {"time": os.environ["TIME_LIMIT"]} | experiment.read_options(";".join(extras))
    command = [Path(__file__).with_name("train.py"), os.environ.get("CUDA_GRAPH", "false")]
    job_id, workdir = experiment.submit("pretrain_nemotron4_15b", home, options, image, [], {}, [], command)
elif given.w.endswith("torchtitan"):
    (workdir := home / f"experiments/{time.time_ns()}").mkdir(parents=True)
    os.environ["LLMB_EXPERIMENT_DIR"] = str(workdir)
    command = ["sbatch", "--parsable", f"--output={workdir}/slurm-%j.out", "-J", given.w, "-N", "1"]
    command += [*(f"--{each}" for each in extras), "launch.sh"]
    job_id = subprocess.check_output(command, cwd=recipes / "torchtitan", text=True).strip()
else:
    os.environ["ADDITIONAL_SLURM_PARAMS"] = ";".join(extras)
    os.environ["CONFIG_OVERRIDES"] += "".join(f" -E {name}={value}" for name, value in own.items())
    reply = subprocess.run(["bash", recipes / "llama3.1/launch.sh"], capture_output=True, text=True, check=False)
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
