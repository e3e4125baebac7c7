"""A plan's sweep as the text of a sweep file."""

from typing import Any

import numpy as np
import yaml

from perfsweep.credentials.blotting import blot_all
from perfsweep.plan.several import Plans
from perfsweep.sweep.model import Sweep

_WAITS = ("stall_after", "queue_deadline", "confirm_wait", "pair_wait", "sample_gpus", "longest_job")


class _Dumper(yaml.SafeDumper):
    """Scripts as blocks of lines."""


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def to_keep(plans: Plans) -> str:
    """For a file in the current folder, which follows the script and the configs as they change."""
    keys = keys_of(plans)
    for name in ("texts", "relative_to"):
        keys["workload"].pop(name, None)
    return as_yaml(keys)


def keys_of(plans: Plans) -> dict[str, Any]:
    """With the variants, repeats and parameters that the run was given in place of the file's."""
    sweep = plans.sweep
    keys: dict[str, Any] = sweep.model_dump(mode="json", exclude_defaults=True) | {
        "repeats": sweep.repeats.model_dump()
    }
    keys |= {name: _wait(getattr(sweep, name)) for name in _WAITS if name in keys}
    if "margin" in keys:
        keys["margin"] = f"{np.format_float_positional(sweep.margin, trim='-')}%"
    keys["workload"].pop("header", None)
    if sweep.workload.file:
        keys["workload"].pop("script", None)
    for holder in (keys, *keys.get("matrix", {}).get("include", ())):
        if isinstance(reference := holder.get("reference"), dict) and "at_least" in reference:
            reference["at_least"] = f"{reference['at_least']:g}%"
    if written := {
        name: value for name, value in plans.first.overrides.items() if name not in only_in_the_command(plans)
    }:
        keys["params"] = sweep.params | written
        for own in keys.get("variants", {}).values():
            if isinstance(own, dict):
                own.update({name: written[name] for name in own.keys() & written})
        for name in written:
            keys.get("derived", {}).pop(name, None)
    return {name: keys[name] for name in Sweep.model_fields if name in keys}


def only_in_the_command(plans: Plans) -> list[str]:
    """The overrides of parameters that name cases or variants. Writing them into the sweep would change its grid.

    Also those for one variant, whose name may be made of its parameters.
    """
    matrix = plans.sweep.matrix
    naming = {*matrix.axes, *plans.sweep.variant_axes}.union(*matrix.included, *matrix.exclude)
    return [name for name in plans.first.all_overrides if name in naming or name not in plans.first.overrides]


def _wait(seconds: int) -> str:
    if not seconds:
        return "off"
    size, unit = next(each for each in ((3_600, "h"), (60, "m"), (1, "s")) if not seconds % each[0])
    return f"{seconds // size}{unit}"


def as_yaml(keys: dict[str, Any]) -> str:
    shown = blot_all(keys)
    return yaml.dump(shown, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110, default_flow_style=None)
