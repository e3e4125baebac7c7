"""What a reader should know before trusting a comparison of two variants."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from perfsweep.judge.model import ComparisonResult
from perfsweep.judge.side import Side
from perfsweep.stats.order import Dependence
from perfsweep.wording import count, listed, percent

#: The codes of `caveats` in the JSON, each with the words that stand beside a verdict.
CAVEATS = {
    "failed_trials": "failed trials",
    "loss_differs": "loss differs",
    "not_training": "not training",
    "mean_disagrees": "mean disagrees",
    "not_steady": "not steady",
    "not_shown": "not shown to apply",
    "order_dependent": "depends on order",
    "unequal_steps": "unequal steps",
    "unequal_work": "unequal work",
    "over_limit": "over a limit",
}
#: Those that make a variant worse, however fast it is.
HARMS = ("failed_trials", "loss_differs", "not_training", "not_steady", "unequal_steps")
OVER_LIMIT = "over_limit"
NOT_SHOWN = "not_shown"
MEAN_DISAGREES = "mean_disagrees"
#: It rules a variant out as those do, and has a field of its own in the JSON.
SAME_AS_BASELINE = "same_as_baseline"
#: Stalls that add less than this to one side than to the other are passed over. On the logarithmic scale.
SMALLEST_STALLS = math.log(1.01)
UNPROVEN_WHEN_FIRST = (
    "No block shows its gain when it runs first, so a cache that another trial warms could explain it. "
    "Two more blocks with only the baseline would tell."
)


@dataclass(frozen=True)
class Caveat:
    sentence: str
    #: None for a remark that leaves the verdict standing.
    code: str | None = None
    #: The variants that cannot be chosen, each with the words that follow its name in the choice's reason.
    rules_out: Mapping[str, str] = field(default_factory=dict)
    #: Whether another block could settle it.
    is_open: bool = False
    #: What the choice's reason adds, if the variant is chosen all the same.
    aside: str = ""
    #: The side at fault. None where it is about the two together.
    about: str | None = None


def with_caveats(comparison: ComparisonResult, *, has_data: bool = True) -> str:
    """Its verdict, as in `faster, failed trials`."""
    return ", ".join([comparison.verdict if has_data else "no data", *caveats_in_words(comparison)])


def caveats_in_words(comparison: ComparisonResult) -> list[str]:
    of_the_baseline = {"failed_trials": "failed trials of the baseline", "not_training": "baseline not training"}
    words = [
        CAVEATS[code] if code in comparison.harms else of_the_baseline.get(code, CAVEATS[code])
        for code in comparison.caveats
    ]
    return [*words, "same settings"] if comparison.same_as_baseline else words


def about_failures(baseline: Side, variant: Side) -> Iterator[Caveat]:
    for side in (baseline, variant):
        if words := side.how_it_failed:
            survivors = ", so only its survivors were timed" if side.measured else ""
            yield Caveat(f"{side.name} {words}{survivors}.", "failed_trials", {side.name: words}, about=side.name)


def about_order(baseline: str, variant: str, found: Dependence) -> Caveat:
    early, late = ("first", "later") if found.by_first_slot else (f"before {baseline}", "after it")
    changes = (
        f"The change is {percent(found.early_pct, '+')}% when {found.mover} runs {early}, "
        f"and {percent(found.late_pct, '+')}% when it runs {late}"
    )
    if not found.is_shown:
        doubt = "A penalty for running first would do that, and so would a cache that only one of them gains from"
        return Caveat(
            f"{changes}. {doubt}. These blocks cannot tell which.",
            is_open=True,
            aside="its gain shows in only one running order",
        )
    cure = "Look for a cache that one trial warms for the next, and give each trial its own."
    return Caveat(f"{changes}. {cure}", "order_dependent", {variant: "depends on the running order"}, found.is_open)


def about_heat(baseline: Side, variant: Side) -> Iterator[Caveat]:
    for side in (baseline, variant):
        if hot := [row.hot_gpus for row in side.measured if row.hot_gpus]:
            gpus = listed([*dict.fromkeys(gpu for own in hot for gpu in own)])
            yield Caveat(
                f"In {len(hot)} of {count(len(side.measured), 'trial')} of {side.name}, {gpus} slowed down for heat.",
                aside=f"{gpus} slowed down for heat",
            )


def about_complaints(baseline: Side, variant: Side) -> Iterator[Caveat]:
    for line in [*dict.fromkeys([*variant.complaints, *baseline.complaints])][:3]:
        sides = [side.name for side in (baseline, variant) if line in side.complaints]
        if len(sides) == 2 or not (baseline.measured and variant.measured):
            yield Caveat(f"The script went on after an error: {line}")
        else:
            yield Caveat(
                f"Only the script of {sides[0]} went on after an error: {line}",
                aside=f"the script of {sides[0]} went on after an error",
            )
