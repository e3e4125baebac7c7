"""A stored run as the sweep file and the command that run it again."""

import shlex

from perfsweep.plan.grid import label
from perfsweep.plan.several import Plans
from perfsweep.remote.folders import slug
from perfsweep.report.sweep_text import as_yaml, keys_of
from perfsweep.slurm.options import as_argument
from perfsweep.store.tables import Run
from perfsweep.sweep.workload import GivenPins
from perfsweep.wording import count, listed

#: Not its `setup`, which may export a token, nor where its keys are: a report gets passed around.
_OF_THE_CLUSTER = {"name", "host", "workdir", "gpus_per_node", "gpu_type", "slurm", "params"}


def file_name(plans: Plans) -> str:
    """Beside train.slurm, there may well be a config called train.yaml."""
    return f"{slug(plans.sweep.name) or 'sweep'}{'.sweep' if plans.sweep.workload.file else ''}.yaml"


def command(plans: Plans) -> str:
    flags = [word for name, value in plans.first.all_overrides.items() for word in ("--set", f"{name}={value}")]
    return shlex.join(["perfsweep", "run", file_name(plans), *flags])


def extensions(plans: Plans) -> list[str]:
    """A sentence for each, since the sweep does not show them."""
    said = []
    for each in plans.first.extensions:
        sizes = sorted({more.last_repeat - more.first_repeat + 1 for more in each.cases.values()})
        parts = [f"up to {count(sizes[-1], 'block')} in {count(len(each.cases), 'case')}"] if sizes else []
        parts += [f"the variant {name} ({label(own)})" for name, own in each.variants.items()]
        parts += [as_argument(*option) for option in each.slurm.items()]
        if each.budget_gpu_hours:
            parts.append(f"a budget of {each.budget_gpu_hours:g} GPU-hours")
        if parts:
            said.append(f"It was then extended, with {listed(parts, 20)}.")
    return said


def sweep_text(plans: Plans, run: Run) -> str:
    """With its pins, and the texts of its script and configs, so that it runs the same thing whatever has changed."""
    keys = keys_of(plans)
    keys["workload"].pop("pins", None)
    if pins := _pins(run).model_dump(exclude_defaults=True):
        keys["workload"]["pins"] = pins
    keys["cluster"] = plans.sweep.cluster or plans.cluster_names
    return as_yaml(keys)


def _pins(run: Run) -> GivenPins:
    """What `prepare` made is in the run's folder, and goes when that is cleaned."""
    commits = {ref: commit for part in run.parts for ref, commit in part.pins.commits.items()}
    prepared = {part.cluster_name: part.pins.prepared for part in run.parts if not part.cleaned_at}
    return GivenPins(commits=commits, prepared={name: own for name, own in prepared.items() if own})


def cluster_text(plans: Plans) -> str:
    clusters = (each.cluster.model_dump(mode="json", include=_OF_THE_CLUSTER, exclude_none=True) for each in plans)
    return "---\n".join(as_yaml(each) for each in clusters)
