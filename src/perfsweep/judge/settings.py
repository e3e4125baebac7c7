"""Whether two variants of a run really ran with different settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from perfsweep.judge.caveats import SAME_AS_BASELINE, Caveat
from perfsweep.plan.plan import Case, Plan
from perfsweep.workloads.nvidia import knobs
from perfsweep.workloads.nvidia.resolved import stands_for

_Facts = Mapping[str, Any]


def about_settings(plan: Plan, case: Case, names: tuple[str, str], facts: tuple[_Facts, _Facts]) -> Iterator[Caveat]:
    """Each pair is the baseline's and the variant's. `facts` are of a measured trial of each."""

    def same(why: str) -> Caveat:
        sentence = f"{why}, so this compares a thing with itself."
        return Caveat(sentence, SAME_AS_BASELINE, {names[1]: f"ran with the same settings as {names[0]}"})

    workload, params = plan.sweep.workload, [case.variants[name].params for name in names]
    differing = sorted({name for name, _ in params[0].items() ^ params[1].items()} - {"time"})
    if not differing and (why := plan.alike_because(*names)):
        yield same(why)
    if differing == ["ref"] and facts[0].get("commit") and facts[0]["commit"] == facts[1].get("commit"):
        yield same(f"Both refs are commit {facts[0]['commit'][:12]}")
    if not workload.submits_itself:
        return
    if "image" in differing and "ref" not in differing and all(each.get("mounts_bridge") for each in facts):
        yield Caveat(
            "Both ran Megatron-Bridge from a checkout on the cluster, so the images' own versions of it were not "
            "compared. To compare those, vary `ref` too."
        )
    used = [each.get("resolved", {}) for each in facts]
    checked = {
        name: keys
        for name in differing
        if (keys := [key for key in stands_for(name, workload.launcher) if key in used[0] and key in used[1]])
    }
    ours = {*knobs.OURS} - {"image"}
    unchecked = [
        name for name in differing if name not in (*checked, *ours) and name.upper() not in workload.prepare_reads
    ]
    if unchecked:
        yield Caveat(f"Not checked: whether {', '.join(unchecked)} took effect. The run's own records do not show it.")
    alike = all(used[0][key] == used[1][key] for keys in checked.values() for key in keys)
    if differing and alike and len(checked) == len(differing):
        yield same(f"Both ran with the same {', '.join(differing)}")
