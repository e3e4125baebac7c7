"""What a launcher would get wrong, refused before it costs anything.

A stored run is not checked again, so that a new rule cannot keep it from opening.
"""

import re
from collections.abc import Mapping

from perfsweep.sweep import knobs, shapes
from perfsweep.sweep.plan import Case, Plan, Variant
from perfsweep.sweep.prepare import names_in
from perfsweep.sweep.values import Mistake, is_secret

_REQUIRED = {
    "megatron-bridge": {"model": "llama", "recipe": "llama3_8b", "gpu_type": "h100", "gpus": "8"},
    "llmb": {"recipe": "pretrain_llama3.1", "model_size": "8b", "dtype": "fp8", "gpus": "8"},
}
_NEMO_2 = re.compile(r"pretrain_(?:nemotron4|grok1)")


def check(plan: Plan) -> None:
    launcher = plan.sweep.workload.launcher
    if launcher == "script":
        if dotted := next((name for layer in plan.layers[1:] for name in layer if "." in name), None):
            raise Mistake(f"`{dotted}` cannot be an environment variable. Use _ for the dot", *plan.place_of(dotted))
        return
    _check_site(plan)
    for case in plan.cases:
        for variant in case.variants.values():
            try:
                _check_variant(plan, case, variant)
            except Mistake as mistake:
                which = ", ".join(filter(None, [case.label, variant.name if len(plan.variants) > 1 else ""]))
                message = f"in {which}: {mistake}" if which else str(mistake)
                raise Mistake(message, *plan.place_of(str(mistake.place[0]), variant.name)) from mistake


def check_values(params: Mapping[str, str], launcher: str) -> None:
    for name, value in params.items():
        if name in (*knobs.KNOBS[launcher], *knobs.OURS) or knobs.is_variable(name) or "." in name:
            try:
                knobs.check_value(name, value, launcher)
            except ValueError as error:
                raise Mistake(f"{name}: {error}", name) from error


def _check_site(plan: Plan) -> None:
    workload = plan.sweep.workload
    for layer in plan.layers:
        for name in layer:
            if is_secret(name):
                raise Mistake(f"the tools would write this down. Use `secrets: [{name.upper()}]`", *plan.place_of(name))
            if twin := next(
                (
                    each
                    for each in layer
                    if each != name and knobs.ALIASES.get(each, each) == knobs.ALIASES.get(name, name)
                ),
                None,
            ):
                raise Mistake(f"`{name}` and `{twin}` are one parameter. Keep one", *plan.place_of(twin))
    # The cluster's parameters are also there for other launchers.
    for name in (name for layer in plan.layers[1:] for name in knobs.canonical(layer)):
        try:
            if name.upper() not in names_in(workload.prepare):
                knobs.check_name(name, workload.launcher)
        except ValueError as error:
            raise Mistake(str(error), *plan.place_of(name)) from error
    for text in (plan.cluster.workdir.removeprefix("~"), *workload.mounts):
        try:
            knobs.check_plain(text)
        except ValueError as error:
            place = ("workload", "mounts") if text in workload.mounts else ("cluster",)
            raise Mistake(str(error), *place) from error
    for name, value in plan.options.items():
        if re.search(r"""[\s;'"`$]""", value):
            raise Mistake(f"NVIDIA's launchers cannot pass on spaces, quotes, $ or ; in `{name}`", "slurm", name)
    if workload.launcher == "megatron-bridge" and (missing := {"account", "partition"} - plan.options.keys()):
        raise Mistake(
            f"setup_experiment.py needs Slurm's {' and '.join(sorted(missing))}. "
            "Add `slurm: {account: NAME, partition: NAME}` to the cluster file",
            "cluster",
        )


def _check_variant(plan: Plan, case: Case, variant: Variant) -> None:
    workload, params = plan.sweep.workload, variant.params
    for name, example in _REQUIRED[workload.launcher].items():
        if name not in params or params[name] == "0":
            raise Mistake(f"the {workload.launcher} launcher needs `{name}`. Add it, as in `{name}: {example}`", name)
    check_values(params, workload.launcher)
    if "ref" in params and not workload.repo and "REF" not in names_in(workload.prepare):
        raise Mistake("`ref` is a revision of `workload.repo`. Add that", "ref")
    if workload.launcher == "llmb":
        _check_llmb(params)
    elif not (
        params.get("bridge_dir") or workload.repo or (workload.prepare and "bridge_dir" in workload.prepare.script)
    ):
        raise Mistake(
            "say where Megatron-Bridge is: add `bridge_dir` to the cluster file's `params`, or give `workload.repo`",
            "bridge_dir",
        )
    elif (params["model"], params.get("task", "pretrain")) == ("qwen3", "pretrain") and not knobs.is_on(
        params.get("offline")
    ):
        raise Mistake("setup_experiment.py wants a token on its command line for this. Add `offline: true`", "model")
    meant = knobs.as_knobs(params, workload.launcher)
    shapes.check_graphs(meant)
    if (window := plan.sweep.measure.steps) and meant.get("steps", "").isdecimal() and int(meant["steps"]) < window[1]:
        raise Mistake(f"`measure.steps` ends at {window[1]}, which this never reaches. Raise it", "steps")
    axes = knobs.as_knobs(
        knobs.canonical({name: "" for name, values in plan.sweep.matrix.axes.items() if len(values) > 1}),
        workload.launcher,
    )
    others = [knobs.as_knobs(each.params, workload.launcher) for each in case.variants.values()]
    for name in knobs.PARALLEL_SIZES:
        varies = name in meant and (name in axes or any(meant[name] != other.get(name) for other in others))
        if varies and "global_batch_size" not in meant:
            raise Mistake(
                f"`{name}` varies, and the recipe may scale the global batch with it. Fix `global_batch_size`", name
            )


def _check_llmb(params: Mapping[str, str]) -> None:
    if "llmb_install" not in params:
        raise Mistake("say where llmb is installed: add `llmb_install` to the cluster file's `params`", "llmb_install")
    if "CONFIG_OVERRIDES" in params or "ADDITIONAL_SLURM_PARAMS" in params:
        name = "CONFIG_OVERRIDES" if "CONFIG_OVERRIDES" in params else "ADDITIONAL_SLURM_PARAMS"
        raise Mistake(f"perfsweep sets {name} itself. Use typed parameters, dotted overrides and `slurm`", name)
    recipe = params["recipe"]
    if not _NEMO_2.match(recipe):
        if "cuda_graph" in params:
            raise Mistake("only NeMo 2 recipes read `cuda_graph`. Use `cuda_graph_impl`", "cuda_graph")
        return
    for name in params:
        if "." in name or (name in knobs.TUNING and not knobs.TUNING[name].variable):
            cure = "Use `cuda_graph: true` or `false`" if name.startswith("cuda_graph") else "Remove it"
            raise Mistake(f"{recipe} is a NeMo 2 recipe, and would ignore `{name}`. {cure}", name)
    if recipe == "pretrain_nemotron4" and "cuda_graph" in params:
        raise Mistake("this recipe has no switch for CUDA graphs. Use pretrain_nemotron4-15b", "recipe")
