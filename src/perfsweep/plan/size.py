"""Refuses a sweep that would multiply out into too much, before it is multiplied out. A stored run is not checked."""

from collections.abc import Mapping

from perfsweep.plan.grid import MOST_TRIALS, count, too_many
from perfsweep.sweep.model import Sweep
from perfsweep.sweep.values import Mistake

MOST_PARAMETER_TEXT = 32 << 20
MOST_RULE_CHECKS = 5_000_000


def check_size(sweep: Sweep, given: Mapping[str, str]) -> None:
    """`given` are the parameters from outside the sweep file."""
    matrix = sweep.matrix
    named = [own for own in sweep.variants.values() if isinstance(own, dict)]
    combinations = count(matrix.axes, "matrix") if matrix.axes or not matrix.include else 0
    declared = len(named) or count(sweep.variant_axes, "variants")
    # Each variant in each case. Every variant is written out once, even if `only` then drops it.
    pairs = max(declared, (combinations + len(matrix.include)) * min(declared, len(sweep.only) or declared))
    if pairs > MOST_TRIALS:
        raise too_many("matrix" if combinations > declared else "variants")

    # An entry of `include` may be added to every case, so each parameter counts with its longest value.
    lengths = {"": max(map(len, sweep.variants), default=0)}
    layers = [given, {"image": sweep.workload.image or ""}, sweep.params, *matrix.included, *named]
    values = [pair for layer in layers for pair in layer.items()]
    values += [(name, value) for axes in (matrix.axes, sweep.variant_axes) for name in axes for value in axes[name]]
    for name, value in values:
        lengths[name] = max(lengths.get(name, 0), len(f"{name}={value},"))
    if pairs * sum(lengths.values()) > MOST_PARAMETER_TEXT:
        raise Mistake(
            f"written out for each variant in each case ({pairs:,} times), the parameters come to more than "
            f"{MOST_PARAMETER_TEXT >> 20} MiB. Keep long text in a file on the cluster, or split the sweep"
        )
    if combinations * len(matrix.include) + pairs * len(matrix.exclude) > MOST_RULE_CHECKS:
        raise Mistake(
            f"holding each entry of `include` and `exclude` against each case takes more than {MOST_RULE_CHECKS:,} "
            "checks. Use fewer entries, or split the sweep",
            "matrix",
        )
