"""What NeMo-Run does for both of NVIDIA's launchers: makes an experiment's folder, and submits a script of its own."""

import os
import subprocess
import sys
import time
from pathlib import Path


def submit(name, log_dir, options, image, mounts, variables, forced, command):
    """Returns the job's id and its folder. `forced` names the variables that win over the image's."""
    workdir = Path(log_dir, "experiments", name, f"{name}_{time.time_ns()}", name)
    (workdir / "configs").mkdir(parents=True)
    job = f"{options['account']}-{options['account']}.{name}"
    options = {"job_name": job, "exclusive": "", "mem": "0", "output": f"{workdir}/sbatch_{job}_%j.out"} | options
    directives = [
        f"#SBATCH --{key.replace('_', '-')}{f'={options[key]}' * bool(options[key])}" for key in sorted(options)
    ]
    # As in NeMo-Run, the words of the command are not quoted.
    (workdir / "task.sh").write_text(f"bash -c '{sys.executable} -S {' '.join(map(str, command))}'\n")
    variables = {"TORCHX_MAX_RETRIES": 0, "WORKDIR": workdir, "PYTHONPATH": Path(__file__).parent} | variables
    (script := workdir.with_name(f"{name}_sbatch.sh")).write_text(
        "\n".join(["#!/bin/bash", *directives, "set -x", *(f"export {key}={variables[key]}" for key in variables)])
        + f"""
srun --ntasks=1 --nodes=1 --ntasks-per-node=1 --output {workdir}/log-{job}_%j_${{SLURM_RESTART_COUNT:-0}}.out \\
  --container-image {image} --container-mounts {",".join([*mounts, f"{workdir}:/nemo_run"])} \\
  {f"--container-env {','.join(forced)}" * bool(forced)} bash {workdir}/task.sh
exitcode=$?
echo "job exited with code $exitcode"
exit $exitcode
"""
    )
    reply = subprocess.run(["sbatch", "--requeue", "--parsable", script], capture_output=True, text=True, check=False)
    if reply.returncode:
        raise RuntimeError(f"Encountered a bad command exit code!\n\nStderr:\n\n{reply.stderr}")
    job_id = reply.stdout.strip()
    print(f"Task 0: {name}\n- Status: PENDING\n- Job id: {job_id}\n- Local Directory: {workdir}", flush=True)
    if after := os.environ.get("AFTER_SUBMITTING"):
        subprocess.run(["bash", "-c", after], check=False)
    return job_id, workdir


def read_options(text):
    return dict(option.partition("=")[::2] for option in text.split(";") if option)
