"""What perfsweep does otherwise than 0.1.0 did. A series that moves for such a reason has not regressed."""

import re
from typing import Any

from perfsweep import home
from perfsweep.store.tables import Point, Run, Trial

_ALLOCATION = "jobs now get their share of CPUs and memory"


def facts_of(run: Run, trial: Trial, *, has_share: bool) -> dict[str, Any]:
    corrections = [*trial.facts.get("corrections", ()), *[_ALLOCATION] * has_share]
    return {"corrections": corrections, "is_of_0_1_0": run.version == "0.1.0"}


def between(before: Point, after: Point) -> list[str]:
    """The corrections that came into force between two nights."""
    if not before.facts.get("is_of_0_1_0", True):
        return []
    known = [*before.facts.get("corrections", ())]
    # Many partitions hand out whole nodes, whatever is asked for.
    if (given := _allocated(before)) and given == _allocated(after):
        known.append(_ALLOCATION)
    return [each for each in after.facts.get("corrections", ()) if each not in known]


def _allocated(point: Point) -> set[str]:
    """The CPUs and memory in Slurm's record of the night's first job. Empty once its folder has been removed."""
    file = (home.run_folder(point.run_id) / point.facts["folder"]).with_name("scontrol-start.txt")
    text = file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
    return {*re.findall(r"\b(?:NumCPUs|Mem)=\d+", text)}
