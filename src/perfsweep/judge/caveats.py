"""What a reader should know before trusting a comparison of two variants."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from perfsweep.judge.model import ComparisonResult
from perfsweep.judge.work import IN_WORDS, what_it_measures
from perfsweep.measure.logs.window import WARMUP_STEPS
from perfsweep.measure.observation import BATCH, LENGTH, Observation
from perfsweep.stats import loss
from perfsweep.stats.compare import Comparison, Contest, Verdict
from perfsweep.stats.model import TINY, pooled
from perfsweep.stats.order import Dependence
from perfsweep.sweep.built_in import BUILT_IN, SPEEDS
from perfsweep.wording import count, listed, percent

#: The codes of `caveats` in the JSON, each with the words that stand beside a verdict.
CAVEATS = {
    "failed_trials": "failed trials",
    "loss_differs": "loss differs",
    "mean_disagrees": "mean disagrees",
    "order_dependent": "depends on order",
    "unequal_steps": "unequal steps",
    "unequal_work": "unequal work",
    "over_limit": "over a limit",
}
#: Those that make a variant worse, however fast it is.
HARMS = ("failed_trials", "loss_differs", "unequal_steps")
OVER_LIMIT = "over_limit"
MEAN_DISAGREES = "mean_disagrees"
#: It rules a variant out as those do, and has a field of its own in the JSON.
SAME_AS_BASELINE = "same_as_baseline"
#: Stalls that add less than this to one side than to the other are passed over. On the logarithmic scale.
SMALLEST_STALLS = math.log(1.01)
#: The chance that stalls which both sides share are taken for one side's.
_CHANCE = 0.01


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


@dataclass(frozen=True)
class Side:
    """A variant's trials in one case."""

    name: str
    measured: Sequence[Observation]
    failures: Sequence[str]

    @property
    def how_it_failed(self) -> str | None:
        if not (failed := len(self.failures)):
            return None
        trials = count(failed + len(self.measured), "trial")
        which = (
            f"{failed:,} of {trials}"
            if self.measured
            else {1: "its one trial", 2: "both trials"}.get(failed, f"all {trials}")
        )
        kinds = ", ".join(kind for kind, _ in Counter(self.failures).most_common(2) if kind != "failed")
        return f"failed in {which}" + (kinds and f" ({kinds})")

    @property
    def stalls(self) -> list[float]:
        """What each trial's mean step adds to its value, on the logarithmic scale."""
        return [math.log(row.stall_factor) for row in self.measured]


def with_caveats(comparison: ComparisonResult, *, has_data: bool = True) -> str:
    """Its verdict, as in `faster, failed trials`."""
    return ", ".join([comparison.verdict if has_data else "no data", *caveats_in_words(comparison)])


def caveats_in_words(comparison: ComparisonResult) -> list[str]:
    words = [
        f"{CAVEATS[code]} of the baseline"
        if code == "failed_trials" and code not in comparison.harms
        else CAVEATS[code]
        for code in comparison.caveats
    ]
    return [*words, "same settings"] if comparison.same_as_baseline else words


def about_failures(baseline: Side, variant: Side) -> Iterator[Caveat]:
    for side in (baseline, variant):
        if words := side.how_it_failed:
            survivors = ", so only its survivors were timed" if side.measured else ""
            yield Caveat(f"{side.name} {words}{survivors}.", "failed_trials", {side.name: words}, about=side.name)


def about_loss(baseline: Side, variant: Side) -> Iterator[Caveat]:
    # With another batch, the loss follows another curve anyway.
    sizes = [side.measured[0].sizes for side in (baseline, variant)]
    if any(sizes[0][name] != sizes[1][name] for name in {BATCH, LENGTH}.intersection(*sizes)):
        return
    curves = (
        [{int(at): each for at, each in row.losses} for row in side.measured if row.losses]
        for side in (baseline, variant)
    )
    if off := loss.departure(*curves):
        step, theirs, ours = off
        yield Caveat(
            f"Its loss leaves the baseline's: {ours:.4g} against {theirs:.4g} at step {step}. "
            "Check that it trains rightly.",
            "loss_differs",
            {variant.name: "has a loss that leaves the baseline's"},
            about=variant.name,
        )


def about_steps(baseline: Side, variant: Side, *, has_one_batch: bool) -> Iterator[Caveat]:
    """Where a log does not say how many steps it means to take, only the other variant's shows that it ended early."""
    for side, other in ((variant, baseline), (baseline, variant)):
        own, theirs = (
            sorted((row for row in each.measured if row.steps), key=lambda row: row.steps or 0)
            for each in (side, other)
        )
        if not (own and theirs):
            continue
        short, usual = own[0], theirs[len(theirs) // 2]
        is_fixed = has_one_batch and len(theirs) > 1 and theirs[0].steps == theirs[-1].steps
        if _is_short(short, usual) or (is_fixed and _stopped_early(short, usual)):
            words = f"measured only {count(short.steps or 0, 'step')} where {other.name} measured {usual.steps:,}"
            yield Caveat(
                f"{side.name} {words}. Check its log for a crash. With `measure.steps`, a trial that ends early fails.",
                "unequal_steps",
                {variant.name: f"was compared with a trial of {side.name} that ended early"} | {side.name: words},
                about=side.name,
            )


def _is_short(row: Observation, usual: Observation) -> bool:
    """Fewer steps are no sign of a crash if they hold the same samples, or took the same time."""
    steps = (row.steps or 0) / (usual.steps or 1)
    batch = row.sizes[BATCH] / usual.sizes[BATCH] if BATCH in row.sizes and BATCH in usual.sizes else 1
    weight = max(batch, _slowness(row, usual))
    # The first few steps are slow anyway.
    return steps * (weight if weight > 1.5 and (row.steps or 0) >= WARMUP_STEPS else 1) < 0.5


def _stopped_early(row: Observation, usual: Observation) -> bool:
    """`usual` is of a side that takes the same number of steps in every trial. A program that died without a word
    has fewer. So has one whose steps are another size, or one that runs for a fixed time and is slower."""
    # A server's steps are its requests, and its log says how many of them failed.
    has_steps = row.metric.name in SPEEDS or row.metric.name not in BUILT_IN
    if not has_steps or row.throughput_unit or row.sizes != usual.sizes:
        return False
    # With the warm-up, which was not measured.
    own, theirs = (steps + min(steps, WARMUP_STEPS) for steps in (row.steps or 0, usual.steps or 0))
    slowness = _slowness(row, usual)
    took_as_long = slowness > 1.05 and own * slowness > 0.9 * theirs
    # A fixed time may end just before a step, or just after it.
    return (usual.steps or 0) - (row.steps or 0) > 1 and not took_as_long


def _slowness(row: Observation, usual: Observation) -> float:
    ratio = (row.value or 1) / (usual.value or 1) if row.metric == usual.metric else 1
    return 1 / ratio if row.metric.higher_is_better else ratio


def stall_unequally(one: Side, other: Side) -> bool:
    """Whether one side's stalls cost more than the other's, beyond chance."""
    stalls = pooled(one.stalls, other.stalls)
    if abs(stalls.effect) < SMALLEST_STALLS:
        return False
    worse, better = (one.stalls, other.stalls) if stalls.effect > 0 else (other.stalls, one.stalls)
    # Stalls that both sides share, at random, seldom part them so widely.
    is_always = min(len(worse), len(better)) > 2 and min(worse) > 2 * max(better) + SMALLEST_STALLS
    return is_always or bool(stalls.freedom and abs(stalls.effect) > stalls.half_width(_CHANCE) + TINY)


def about_mean(baseline: Side, variant: Side, usual: Comparison, by_mean: Contest) -> Iterator[Caveat]:
    found, stalls = by_mean.comparisons[variant.name], pooled(variant.stalls, baseline.stalls)
    if abs(stalls.effect) < SMALLEST_STALLS or found.change_pct is None or usual.change_pct is None:
        return
    gain, mean_gain = (-by_mean.rules.sign * each for each in (usual.change_pct, found.change_pct))
    worse, better = (variant, baseline) if stalls.effect > 0 else (baseline, variant)
    words = f"is {percent(abs(mean_gain))}% {'faster' if mean_gain > 0 else 'slower'} by its mean step"
    told, who = f"It {words}, which is what a run pays for.", "it" if worse is variant else baseline.name
    zones = {math.copysign(1, each) * (abs(each) > by_mean.rules.margin_pct) for each in (gain, mean_gain)}
    if found.verdict == usual.verdict or (found.verdict == Verdict.INCONCLUSIVE and len(zones) == 1):
        if mean_gain < gain / 2 and usual.verdict == Verdict.FASTER:
            yield Caveat(f"{told} The median hides that it stalls.", aside=f"it {words}".replace(" is ", " is only "))
        return
    is_loser = worse is variant and found.verdict != Verdict.FASTER
    rules_out = {variant.name: words if mean_gain < 0 else "loses its gain to stalls"} if is_loser else {}
    if stall_unequally(baseline, variant):
        yield Caveat(f"{told} The median hides that {who} stalls.", MEAN_DISAGREES, rules_out, about=worse.name)
        return
    stalled = sum(each > statistics.median(better.stalls) + SMALLEST_STALLS for each in worse.stalls)
    sentence = f"{told} That may be chance: {who} stalls more in {stalled} of {len(worse.stalls)} trials."
    yield Caveat(sentence, None, rules_out, is_open=True) if stalled > 1 else Caveat(sentence)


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


def about_work(baseline: str, variant: str, sizes: str, *, has_pattern: bool) -> Caveat:
    cure = (
        "Measure a throughput, and name its unit in `measure.unit` or --metric, as in tokens/s a GPU"
        if has_pattern
        else "Have every log print it, or in a sweep set `global_batch_size`, `seq_length` and `gpus`"
    )
    sentence = f"The two differ in {sizes}, which the figures do not allow for. {cure}."
    return Caveat(sentence, "unequal_work", {variant: f"differs from {baseline} in {sizes}"})


def about_unknown_sizes(baseline: Side, variant: Side) -> Iterator[Caveat]:
    for side, other in ((baseline, variant), (variant, baseline)):
        if lacking := [IN_WORDS[name] for name in other.measured[0].sizes if name not in side.measured[0].sizes]:
            yield Caveat(f"Not checked: whether {side.name} has the same {listed(lacking)}. Its logs do not say.")


def about_heat(baseline: Side, variant: Side) -> Iterator[Caveat]:
    for side in (baseline, variant):
        if hot := [row.hot_gpus for row in side.measured if row.hot_gpus]:
            gpus = listed([*dict.fromkeys(gpu for own in hot for gpu in own)])
            yield Caveat(
                f"In {len(hot)} of {count(len(side.measured), 'trial')} of {side.name}, {gpus} slowed down for heat.",
                aside=f"{gpus} slowed down for heat",
            )


def about_metrics(baseline: Observation, variant: Observation) -> Caveat:
    ours, theirs = map(what_it_measures, (variant, baseline))
    return Caveat(
        f"Its log gives {ours}, and the baseline's {theirs}, so they cannot be compared. Name a `measure.metric` that "
        "both have, or for tokens a GPU give the parameters `global_batch_size`, `seq_length` and `gpus`.",
        "unequal_work",
        {variant.variant: f"cannot be compared with {baseline.variant}"},
    )
