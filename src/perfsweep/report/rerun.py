"""A stored run as the sweep file and the command that run it again."""

import shlex
from typing import Any

import numpy as np
import yaml

from perfsweep.plan.exposed import masked
from perfsweep.plan.grid import label
from perfsweep.plan.plan import Plan
from perfsweep.remote.folders import slug
from perfsweep.slurm.options import as_argument
from perfsweep.store.tables import Run
from perfsweep.sweep.model import Sweep
from perfsweep.wording import count, listed

#: Not its `setup`, which may export a token, nor where its keys are: a report gets passed around.
_OF_THE_CLUSTER = {"name", "host", "workdir", "gpus_per_node", "gpu_type", "slurm", "params"}
_WAITS = ("stall_after", "queue_deadline", "confirm_wait", "pair_wait", "sample_gpus", "longest_job")


class _Dumper(yaml.SafeDumper):
    """Scripts as blocks of lines."""


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def file_name(plan: Plan) -> str:
    return f"{slug(plan.sweep.name) or 'sweep'}.yaml"


def command(plan: Plan) -> str:
    flags = [word for name, value in plan.all_overrides.items() for word in ("--set", f"{name}={value}")]
    return shlex.join(["perfsweep", "run", file_name(plan), *masked(flags, plan.exposed)])


def extensions(plan: Plan) -> list[str]:
    """A sentence for each, since the sweep does not show them."""
    said = []
    for each in plan.extensions:
        sizes = sorted({more.last_repeat - more.first_repeat + 1 for more in each.cases.values()})
        parts = [f"up to {count(sizes[-1], 'block')} in {count(len(each.cases), 'case')}"] if sizes else []
        parts += [f"the variant {name} ({label(masked(own, plan.exposed))})" for name, own in each.variants.items()]
        parts += [as_argument(*option) for option in each.slurm.items()]
        parts += [f"a budget of {each.budget_gpu_hours:g} GPU-hours"] if each.budget_gpu_hours else []
        said += [f"It was then extended, with {listed(parts, 20)}."] * bool(parts)
    return said


def sweep_text(plan: Plan, run: Run) -> str:
    """With the cluster, variants, repeats and parameters that the run was given in place of the file's."""
    sweep = plan.sweep
    keys: dict[str, Any] = sweep.model_dump(mode="json", exclude_defaults=True) | {
        "repeats": sweep.repeats.model_dump()
    }
    keys |= {name: _wait(getattr(sweep, name)) for name in _WAITS if name in keys}
    keys |= {"margin": f"{np.format_float_positional(sweep.margin, trim='-')}%"} if "margin" in keys else {}
    # 0.1.0 stored the file's cluster even where the run was given another.
    keys["cluster"] = (run.version and sweep.cluster) or plan.cluster.name
    for holder in (keys, *keys.get("matrix", {}).get("include", ())):
        if isinstance(reference := holder.get("reference"), dict) and "at_least" in reference:
            reference["at_least"] = f"{reference['at_least']:g}%"
    if written := {name: value for name, value in plan.overrides.items() if name not in only_in_the_command(plan)}:
        keys["params"] = sweep.params | written
        for own in keys.get("variants", {}).values():
            if isinstance(own, dict):
                own.update({name: written[name] for name in own.keys() & written})
    return _as_yaml({name: keys[name] for name in Sweep.model_fields if name in keys}, plan)


def only_in_the_command(plan: Plan) -> list[str]:
    """The overrides of parameters that name cases or variants. Writing them into the sweep would change its grid.

    Also those for one variant, whose name may be made of its parameters.
    """
    matrix = plan.sweep.matrix
    naming = {*matrix.axes, *plan.sweep.variant_axes}.union(*matrix.included, *matrix.exclude)
    return [name for name in plan.all_overrides if name in naming or name not in plan.overrides]


def cluster_text(plan: Plan) -> str:
    clusters = (each.cluster.model_dump(mode="json", include=_OF_THE_CLUSTER, exclude_none=True) for each in plan.parts)
    return "---\n".join(_as_yaml(each, plan) for each in clusters)


def _wait(seconds: int) -> str:
    if not seconds:
        return "off"
    size, unit = next(each for each in ((3_600, "h"), (60, "m"), (1, "s")) if not seconds % each[0])
    return f"{seconds // size}{unit}"


def _as_yaml(keys: dict[str, Any], plan: Plan) -> str:
    shown = masked(keys, plan.exposed)
    return yaml.dump(shown, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110, default_flow_style=None)
