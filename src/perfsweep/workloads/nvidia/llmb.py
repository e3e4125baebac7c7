"""The `llmb` launcher: `llmb-run submit`, from v26.05 on."""

import shlex

from perfsweep.bash import continued, exports
from perfsweep.workloads.nvidia import knobs
from perfsweep.workloads.nvidia.checkout import PINNED_MOUNTS
from perfsweep.workloads.nvidia.request import Request

# The recipes want these, though what counts is what perfsweep adds to sbatch's command line.
_VARIABLES = {"time": "TIME_LIMIT", "account": "SBATCH_ACCOUNT", "partition": "SBATCH_PARTITION"}

# A recipe runs from the install's live checkout. For a pinned one, it is shown an install made of links.
_USE_SOURCE = """\
# llmb-run prefers a cluster_config.yaml in its working folder, and that file may hold a token.
configure() {
  trap 'rm -f cluster_config.yaml' EXIT
  (umask 077 && to=$2 awk -v key="$1:" '$1 == key { $0 = substr($0, 1, index($0, ":")) " " ENVIRON["to"] } 1' \\
    "$llmb_install/cluster_config.yaml" >cluster_config.yaml) || exit
}
use_framework() {
  local shown=$PWD/install/workloads/$recipe
  mkdir -p "$shown" "$llmb_install/workloads/$recipe/experiments" &&
    find -H "$llmb_install" -mindepth 1 -maxdepth 1 ! -name workloads -exec ln -s -t install {} + &&
    find -H "$llmb_install/workloads/$recipe" -mindepth 1 -maxdepth 1 ! -name "$1" -exec ln -s -t "$shown" {} + &&
    ln -s "$PERFSWEEP_SOURCE_DIR" "$shown/$1" || exit
  export LLMB_INSTALL=$PWD/install RUN_CONF_MOUNTS=${RUN_CONF_MOUNTS:+$RUN_CONF_MOUNTS,}$2
  configure llmb_install "$LLMB_INSTALL"
}
if [ -d "$PERFSWEEP_SOURCE_DIR/src/megatron/bridge" ]; then
  use_framework Megatron-Bridge "$pinned_mounts"
elif [ -d "$PERFSWEEP_SOURCE_DIR/nemo" ]; then
  use_framework NeMo "$PERFSWEEP_SOURCE_DIR/nemo:/opt/NeMo/nemo"
else
  configure llmb_repo "$PERFSWEEP_SOURCE_DIR"
fi
"""


def call(request: Request) -> str:
    """Bash that submits the trial, from the call's folder. $llmb_install is set."""
    params, options = request.params, request.options
    arguments = ["-w", params["recipe"], "--model-size", params["model_size"], "--dtype", params["dtype"]]
    arguments += [
        "--scale",
        params["gpus"],
        *(f"--{name}" for name in ("force", "proxy", "profile") if knobs.is_on(params.get(name))),
    ]
    variables = {variable: options[name] for name, variable in _VARIABLES.items() if name in options}
    variables |= {
        knob.variable: knobs.spelt(knob, params[name])
        for name, knob in knobs.KNOBS["llmb"].items()
        if name in params and knob.variable
    }
    variables |= request.variables
    # These are inherited, because --env refuses the spaces in one and the # in another.
    inherited = {
        "CONFIG_OVERRIDES": " ".join(request.tuning_arguments()),
        "RUN_CONF_IMAGE": params.get("image"),
        "RUN_CONF_MOUNTS": ",".join(request.mounts),
    }
    # --env wins over the install's own variables, but becomes -E, which crashes a Megatron-Bridge that lacks it.
    if request.checkout.launcher and not request.checkout.has("-E"):
        inherited |= variables
    else:
        arguments += [word for name, value in variables.items() for word in ("--env", f"{name}={value}")]
    given = exports({name: value for name, value in inherited.items() if value})
    source = f"recipe={shlex.quote(params['recipe'])}\n{PINNED_MOUNTS}{_USE_SOURCE}" if request.has_source else ""
    return f"""export LLMB_INSTALL=$llmb_install PATH=$PATH:$llmb_install
unset ADDITIONAL_SLURM_PARAMS
{given}{source}llmb-run submit{continued(arguments)}
"""
