"""What a series' night ran on, and what differs between two nights."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from sqlalchemy.orm import object_session

from perfsweep import home
from perfsweep.credentials.blotting import blot_all
from perfsweep.history import observations
from perfsweep.judge.case import CaseTrials
from perfsweep.judge.series import Cause
from perfsweep.measure.observation import BATCH, LENGTH
from perfsweep.slurm.options import as_argument
from perfsweep.slurm.queue import fold_nodes
from perfsweep.store.tables import Point, Run
from perfsweep.workloads.nvidia.resolved import read_config

_MOST_SETTINGS = 8
_LONGEST = 200


@dataclass(frozen=True)
class Facts:
    """Of a variant in one run. It is stored with each point: add only fields that have a default."""

    #: The commit, the image and the outputs of `prepare`; the hardware, script and options; the sizes of a step.
    build: dict[str, str] = field(default_factory=dict)
    around: dict[str, str] = field(default_factory=dict)
    work: dict[str, str] = field(default_factory=dict)
    nodes: str = ""
    #: That of its first trial, in the run's folder.
    folder: str = ""
    #: The version of perfsweep, and the id of its log readers.
    release: str = ""
    reader: str = ""
    #: Trials that failed may not have got far enough to show all of this.
    has_failed: bool = False


def facts_of(run: Run, trials: CaseTrials, variant: str) -> Facts:
    if not (ended := observations.attempts_of(trials, variant)):
        return Facts(release=run.version, has_failed=True)
    measured = [each for each in ended if not each.failure]
    attempts, plan = measured or ended, trials.plan
    first, script = attempts[0], plan.sweep.workload.script

    def seen(name: str) -> str:
        return " and ".join(sorted({each.facts.get(name) or "" for each in attempts} - {""}))

    share = plan.cpus_and_memory(trials.case.variants[variant].allocation, run.partition.node_sizes)
    sizes = trials.row(first).sizes
    return Facts(
        build={"commit": seen("commit"), "image": seen("image")} | first.facts.get("prepared", {}),
        around={
            "GPU": seen("gpu_model"),
            "driver": seen("driver"),
            "script": _digest(script) if script else "",
            **{path: _digest(text) for path, text in plan.configs.originals.items()},
            "CPUs and memory": " ".join(as_argument(*option) for option in share.items()),
            **{f"--{name}": value for name, value in plan.options.items() if name != "time"},
        },
        work={name: f"{sizes[name]:.12g}" for name in (BATCH, LENGTH) if name in sizes},
        nodes=fold_nodes({node for each in attempts for node in each.nodes}),
        folder=f"jobs/{first.path}",
        release=run.version,
        reader=seen("reader"),
        has_failed=not measured,
    )


def is_same_build(before: Point, after: Point) -> bool | None:
    build = Facts(**after.facts).build
    return build == Facts(**before.facts).build if any(build.values()) else None


def cause(good: Point, bad: Point, bisect: Mapping[str, str] | None = None) -> Cause:
    """`bisect` has the options that choose the series' variant, if its commits can be searched."""
    old, new = _without_credentials(good), _without_credentials(bad)
    compare = differing_where_known if old.has_failed or new.has_failed else differing
    build = [*compare(old.build, new.build)]
    commits = {"good": old.build.get("commit", "")[:12], "bad": new.build.get("commit", "")[:12]}
    has_two_commits = len({*commits.values()} - {""}) == 2
    return Cause(
        last_good_run=good.run_id,
        last_good_at=good.at.isoformat(timespec="seconds"),
        first_bad_run=bad.run_id,
        first_bad_at=bad.at.isoformat(timespec="seconds"),
        differences=[
            *build,
            *differing_where_known(old.work, new.work),
            *compare(old.around, new.around),
            *_settings(_config(good.run_id, old), _config(bad.run_id, new)),
            *compare({"nodes": old.nodes}, {"nodes": new.nodes}),
        ],
        new_build=bool(build),
        upgrade=_upgrade(old, new),
        bisect={**commits, **bisect} if bisect is not None and has_two_commits else {},
    )


def differing_where_known(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    known = [name for name in before if before[name] and after.get(name)]
    return differing({name: before[name] for name in known}, {name: after[name] for name in known})


def differing(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    for name in {**before, **after}:
        old, new = (each.get(name, "")[: 12 if name == "commit" else None] for each in (before, after))
        if old != new:
            # Long values are shown from a little before the place where they part.
            alike = next(at for at, (one, other) in enumerate(zip_longest(old, new)) if one != other)
            start = max(0, alike - 40) if max(len(old), len(new)) > _LONGEST else 0
            yield f"{name} {_excerpt(old, start)} \u2192 {_excerpt(new, start)}"


def _without_credentials(point: Point) -> Facts:
    """A cause is shown long after, where its runs are not at hand. Loading a run makes its credentials known."""
    if session := object_session(point):
        session.get(Run, point.run_id)
    return Facts(**blot_all(point.facts))


def _upgrade(old: Facts, new: Facts) -> list[str]:
    if old.release != new.release:
        return [f"{old.release} \u2192 {new.release}"]
    return ["other log readers"] if old.reader != new.reader and not (old.has_failed or new.has_failed) else []


def _config(run_id: str, facts: Facts) -> dict[str, str]:
    """What one of NVIDIA's launchers resolved. Empty once the run's folder is gone."""
    return dict(_flat(read_config(home.run_folder(run_id) / facts.folder / "tool/config.yaml")))


def _settings(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    settings = [*differing(before, after)] if before and after else []
    if (more := len(settings) - _MOST_SETTINGS) > 0:
        settings[_MOST_SETTINGS:] = [f"{more} more settings"]
    return settings


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _excerpt(value: str, start: int) -> str:
    end = start + _LONGEST
    excerpt = value[start:end]
    if start > 0:
        excerpt = f"\u2026{excerpt}"
    if end < len(value):
        excerpt = f"{excerpt}\u2026"
    return excerpt or "none"


def _flat(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Without paths and the logger's names, which differ every night."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        elif "/" not in str(value) and not prefix.startswith("logger."):
            yield f"{prefix}{key}", ",".join(map(str, value)) if isinstance(value, list) else str(value)
