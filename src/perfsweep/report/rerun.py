"""A stored run as the sweep file and the command that run it again."""

import shlex

from perfsweep.plan.exposed import masked
from perfsweep.plan.grid import label
from perfsweep.plan.plan import Plan
from perfsweep.remote.folders import slug
from perfsweep.report.sweep_text import as_yaml, keys_of
from perfsweep.slurm.options import as_argument
from perfsweep.store.tables import Run
from perfsweep.wording import count, listed

#: Not its `setup`, which may export a token, nor where its keys are: a report gets passed around.
_OF_THE_CLUSTER = {"name", "host", "workdir", "gpus_per_node", "gpu_type", "slurm", "params"}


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
    """It has the texts of its script and configs, so it does not depend on what has become of those files."""
    keys = keys_of(plan)
    # 0.1.0 stored the file's cluster even where the run was given another.
    keys["cluster"] = (run.version and plan.sweep.cluster) or plan.cluster.name
    return as_yaml(keys, plan)


def cluster_text(plan: Plan) -> str:
    clusters = (each.cluster.model_dump(mode="json", include=_OF_THE_CLUSTER, exclude_none=True) for each in plan.parts)
    return "---\n".join(as_yaml(each, plan) for each in clusters)
