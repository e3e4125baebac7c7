"""The `megatron-bridge` launcher: scripts/performance/setup_experiment.py."""

import shlex

from perfsweep.bash import continued
from perfsweep.launchers.request import Request
from perfsweep.sweep import knobs

_FLAGS = {"account": "--account", "partition": "--partition", "time": "--time_limit", "gres": "--gres"}


def call(request: Request) -> str:
    """Bash that submits the trial, from its folder. $bridge_dir and $python are set."""
    params, options = request.params, dict(request.options)
    arguments = [
        f"{knob.flag}={params[name]}"
        for name, knob in knobs.KNOBS["megatron-bridge"].items()
        if name in params and knob.flag and name not in knobs.TUNING
    ]
    arguments += [f"--num_gpus={params['gpus']}", f"--gpus_per_node={request.gpus_per_node}", "--packager=none"]
    arguments += [f"--container_image={params['image']}"] if "image" in params else []
    arguments += ["--offline"] if knobs.is_on(params.get("offline")) else []
    arguments += [f"{flag}={options.pop(name)}" for name, flag in _FLAGS.items() if name in options]
    # --hf_token would switch this off too, and would write the token into the job's scripts.
    online = "HF_TOKEN" in request.secrets and not knobs.is_on(params.get("offline"))
    for name, value in (({"TRANSFORMERS_OFFLINE": "0"} if online else {}) | request.variables).items():
        arguments += ["-E", f"{name}={value}"]
    # With underscores, an option replaces NeMo-Run's own directive; with dashes it would stand before it, and lose.
    slurm = ";".join(name.replace("-", "_") + (f"={value}" if value else "") for name, value in options.items())
    arguments += ["--additional_slurm_params", slurm, *request.tuning_arguments()]
    mounts = [shlex.quote(mount) for mount in request.mounts]
    if request.has_source:
        mounts.append('"$PERFSWEEP_SOURCE_DIR/src:/opt/Megatron-Bridge/src"')
    mounting = f" \\\n  --custom_mounts={','.join(mounts)}" if mounts else ""
    return f"""cd "${"PERFSWEEP_SOURCE_DIR" if request.has_source else "bridge_dir"}" || exit
"${{python:-python3}}" scripts/performance/setup_experiment.py \\
  --log_dir="$PERFSWEEP_TRIAL_DIR"{mounting}{continued(arguments)}
"""
