"""What a series' night ran on, and what differs between two nights."""

import hashlib
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from perfsweep import home
from perfsweep.history import upgrade
from perfsweep.judge.case import CaseTrials
from perfsweep.judge.model import Cause
from perfsweep.slurm.options import as_argument
from perfsweep.slurm.queue import fold_nodes
from perfsweep.store.tables import Point, Run
from perfsweep.workloads.nvidia.resolved import read_config

_MOST_SETTINGS = 8
_LONGEST = 200


def facts_of(run: Run, trials: CaseTrials, variant: str) -> dict[str, Any]:
    if not (attempts := [trials.last[variant][block] for block in trials.counted(variant)]):
        return {}
    first, plan = attempts[0], trials.plan

    def seen(name: str) -> str:
        return " and ".join(sorted({each.facts.get(name) or "" for each in attempts} - {""}))

    script = plan.sweep.workload.script
    share = plan.cpus_and_memory(trials.case.variants[variant].allocation, run.partition.node_sizes)
    return {
        "build": {"commit": seen("commit"), "image": seen("image")} | first.facts.get("prepared", {}),
        "around": {
            "GPU": seen("gpu_model"),
            "driver": seen("driver"),
            "script": _digest(script) if script else "",
            **{path: _digest(text) for path, text in plan.configs.originals.items()},
            "CPUs and memory": " ".join(as_argument(*option) for option in share.items()),
            **{f"--{name}": value for name, value in plan.options.items() if name != "time"},
        },
        "nodes": fold_nodes({node for each in attempts for node in each.nodes}),
        "folder": f"jobs/{first.path}",
    } | upgrade.facts_of(run, first, has_share=bool(share))


def is_same_build(before: Point, after: Point) -> bool | None:
    build = after.facts.get("build", {})
    return build == before.facts.get("build") if any(build.values()) else None


def cause(good: Point, bad: Point) -> Cause:
    build, around = (list(differing(good.facts[part], bad.facts[part])) for part in ("build", "around"))
    configs = [
        dict(_flat(read_config(home.run_folder(each.run_id) / each.facts["folder"] / "tool/config.yaml")))
        for each in (good, bad)
    ]
    settings = list(differing(*configs)) if all(configs) else []
    if (more := len(settings) - _MOST_SETTINGS) > 0:
        settings[_MOST_SETTINGS:] = [f"{more} more settings"]
    nodes = differing(*({"nodes": each.facts["nodes"]} for each in (good, bad)))
    nights = [part for each in (good, bad) for part in (each.run_id, each.at.isoformat(timespec="seconds"))]
    return Cause(
        nights[0],
        nights[1],
        nights[2],
        nights[3],
        [*build, *around, *settings, *nodes],
        bool(build),
        upgrade.between(good, bad),
    )


def differing(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    for name in {**before, **after}:
        old, new = (each.get(name, "")[: 12 if name == "commit" else None] for each in (before, after))
        if old != new:
            # Long values are shown from a little before the place where they part.
            alike = next(at for at, (one, other) in enumerate(zip_longest(old, new)) if one != other)
            start = max(0, alike - 40) if max(len(old), len(new)) > _LONGEST else 0
            yield f"{name} {_excerpt(old, start)} \u2192 {_excerpt(new, start)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _excerpt(value: str, start: int) -> str:
    end = start + _LONGEST
    return "\u2026" * (start > 0) + value[start:end] + "\u2026" * (end < len(value)) or "none"


def _flat(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Without paths and the logger's names, which differ every night."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif "/" not in str(value) and not prefix.startswith("logger."):
            yield f"{prefix}{key}", ",".join(map(str, value)) if isinstance(value, list) else str(value)
