"""The `llmb` launcher: `llmb-run submit`, from v26.05 on."""

import shlex

from perfsweep.bash import continued, exports
from perfsweep.launchers.request import Request
from perfsweep.sweep import knobs

_FLAGS = ("nodelist", "exclude", "reservation", "segment", "nice")
# llmb-run exports its own account and partition, and sbatch prefers a variable to a directive.
_VARIABLES = {"time": "TIME_LIMIT", "account": "SBATCH_ACCOUNT", "partition": "SBATCH_PARTITION"}

# A recipe runs from the install's live checkout. For a pinned one, it is shown an install made of links.
_USE_SOURCE = """\
use_framework() {
  local shown=$PWD/install/workloads/$recipe
  mkdir -p "$shown" "$llmb_install/workloads/$recipe/experiments" &&
    find -H "$llmb_install" -mindepth 1 -maxdepth 1 ! -name workloads -exec ln -s -t install {} + &&
    find -H "$llmb_install/workloads/$recipe" -mindepth 1 -maxdepth 1 ! -name "$1" -exec ln -s -t "$shown" {} + &&
    ln -s "$PERFSWEEP_SOURCE_DIR" "$shown/$1" || exit
  pinned=(--env "LLMB_INSTALL=$PWD/install")
  export RUN_CONF_MOUNTS=${RUN_CONF_MOUNTS:+$RUN_CONF_MOUNTS,}$PERFSWEEP_SOURCE_DIR/$2:/opt/$1/$2
}
if [ -d "$PERFSWEEP_SOURCE_DIR/src/megatron/bridge" ]; then
  use_framework Megatron-Bridge src
elif [ -d "$PERFSWEEP_SOURCE_DIR/nemo" ]; then
  use_framework NeMo nemo
else
  # Recipes. llmb-run prefers a cluster_config.yaml in its working folder, and that file may hold a token.
  trap 'rm -f cluster_config.yaml' EXIT
  (umask 077 && awk '/^ *llmb_repo:/ { $0 = substr($0, 1, index($0, ":")) " " ENVIRON["PERFSWEEP_SOURCE_DIR"] } 1' \\
    "$llmb_install/cluster_config.yaml" >cluster_config.yaml) || exit
fi
"""


def call(request: Request) -> str:
    """Bash that submits the trial, from the call's folder. $llmb_install is set."""
    params, options = request.params, dict(request.options)
    arguments = ["-w", params["recipe"], "--model-size", params["model_size"], "--dtype", params["dtype"]]
    arguments += [
        "--scale",
        params["gpus"],
        *(f"--{name}" for name in ("force", "proxy") if knobs.is_on(params.get(name))),
    ]
    variables = {variable: options.pop(name) for name, variable in _VARIABLES.items() if name in options}
    variables |= {
        knob.variable: knobs.spelt(knob, params[name])
        for name, knob in knobs.KNOBS["llmb"].items()
        if name in params and knob.variable
    }
    for name, value in (variables | request.variables).items():
        arguments += ["--env", f"{name}={value}"]
    for name, value in options.items():
        arguments += [f"--{name}", value] if name in _FLAGS else ["--slurm-arg", f"{name}={value}" if value else name]
    # These are inherited, because --env refuses the spaces in one and the # in another.
    inherited = {
        "CONFIG_OVERRIDES": " ".join(request.tuning_arguments()),
        "RUN_CONF_IMAGE": params.get("image"),
        "RUN_CONF_MOUNTS": ",".join(request.mounts),
    }
    given = exports({name: value for name, value in inherited.items() if value})
    source = f"recipe={shlex.quote(params['recipe'])}\n{_USE_SOURCE}" if request.has_source else ""
    return f"""export LLMB_INSTALL=$llmb_install PATH=$PATH:$llmb_install
unset ADDITIONAL_SLURM_PARAMS
{given}{source}llmb-run submit{' "${pinned[@]}"' if source else ""}{continued(arguments)}
"""
