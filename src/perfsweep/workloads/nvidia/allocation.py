"""The nodes, CPUs and memory of a job that one of NVIDIA's tools submits."""

import re
from collections.abc import Mapping

from perfsweep.slurm.options import in_force

#: What the tools ask for of their own accord.
_OF_THE_TOOLS = ("exclusive", "mem", "segment")
#: sbatch takes only one of these and --mem.
_OTHER_MEMORY = {"mem-per-cpu", "mem-per-gpu"}
_FIRST_WITH_SEGMENT = (24, 5)


def declined(written: Mapping[str, str]) -> list[str]:
    """The tools' options that the user has switched off, emptied or replaced with others."""
    options = in_force(written)
    unwanted = written.keys() - options.keys()
    if "oversubscribe" in options:
        unwanted.add("exclusive")
    if _OTHER_MEMORY & options.keys():
        unwanted.add("mem")
    return [name for name in _OF_THE_TOOLS if name in unwanted]


def whole_nodes(written: Mapping[str, str]) -> dict[str, str]:
    """NeMo-Run asks for whole nodes, and llmb's sbatch recipes do not. With these options, both get them."""
    return {name: value for name, value in (("exclusive", ""), ("mem", "0")) if name not in declined(written)}


def why_no_segment(sbatch_version: str, written: Mapping[str, str]) -> str | None:
    """Why a job for which Megatron-Bridge asks for a segment would be refused, and the cure."""
    found = re.search(r"\bslurm\S* ((\d{1,4})\.(\d{1,2}))", sbatch_version, re.ASCII)
    if not found or (int(found[2]), int(found[3])) >= _FIRST_WITH_SEGMENT or "segment" in declined(written):
        return None
    return (
        f"with 4 GPUs a node it gives sbatch --segment, which needs Slurm 24.05, and this cluster has {found[1]}. "
        'Write `segment: ""` under `slurm` to leave that option out'
    )
