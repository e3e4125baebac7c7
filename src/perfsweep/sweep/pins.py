"""What a run's branches and tags resolved to when it began."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from perfsweep.sweep.grid import label
from perfsweep.sweep.model import Prepare
from perfsweep.sweep.plan import Variant


@dataclass(frozen=True)
class Pins:
    #: By `ref`.
    commits: dict[str, str] = field(default_factory=dict)
    #: The outputs of `workload.prepare`, by the label of its inputs.
    prepared: dict[str, dict[str, str]] = field(default_factory=dict)
    #: How many checkouts and preparations have failed: each try has a folder of its own.
    failures: int = 0

    def commit(self, params: Mapping[str, str]) -> str | None:
        return self.commits.get(ref_of(params))

    def outputs(self, prepare: Prepare | None, variant: Variant) -> dict[str, str]:
        """A variant's own value stands, unless it is what the script worked from."""
        used = inputs(prepare, variant.params)
        printed = self.prepared.get(label(used), {})
        return {name: value for name, value in printed.items() if name in used or name not in variant.own}


def ref_of(params: Mapping[str, str]) -> str:
    return params.get("ref") or "HEAD"


def names_in(prepare: Prepare | None) -> set[str]:
    """The variables that the script names."""
    names = set(re.findall(r"\$\{?(\w+)", prepare.script if prepare else ""))
    return names | {"REF"} if names & {"PERFSWEEP_SOURCE_DIR", "PERFSWEEP_COMMIT"} else names


def inputs(prepare: Prepare | None, params: Mapping[str, str]) -> dict[str, str]:
    """The script runs once for each combination of the parameters that it names."""
    return {name: params[name] for name in sorted(params) if name.upper() in names_in(prepare)}
