"""A run's answer at a glance: for each case, the choice, its gain and its caveats."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from perfsweep.judge.caveats import caveats_in_words
from perfsweep.judge.model import Choice, ComparisonResult, Gain, Results
from perfsweep.judge.side_metrics import trade_offs
from perfsweep.plan.several import joined
from perfsweep.wording import count


@dataclass(frozen=True)
class CaseOverview:
    case: str
    #: None when nothing can be advised.
    variant: str | None
    #: None for the baseline.
    gain: Gain | None
    #: A few words each.
    caveats: list[str]
    #: How many variants the case has.
    variants: int
    #: Of a search: how many were tried.
    tried: int | None = None
    #: Whether its choice is another than the sweep's baseline.
    is_a_change: bool = False
    #: Its label, without what all the cases share.
    name: str = ""
    #: What its choice is called, if not by its whole name.
    shown: str = ""


@dataclass(frozen=True)
class Overview:
    """It is stored with the run: add only fields that have a default."""

    state: str
    gpu_hours: float
    cases: list[CaseOverview]
    #: How many this run confirmed.
    regressions: int
    aa: bool
    #: Where a table has limits, the choice among each curve's best rows. Its `shown` also names the row.
    peaks: list[CaseOverview] = field(default_factory=list)


def overview_of(results: Results) -> Overview:
    gains, sizes = {each.case: each for each in results.gains}, Counter(each.case for each in results.variants)
    compared = defaultdict(list)
    for comparison in results.comparisons:
        compared[comparison.case].append(comparison)
    searches = {each.case: each for each in results.search}
    names = short_names(results)
    over = {each.case for each in results.variants if each.is_baseline and "broken" in each.limits.values()}
    cases = [
        CaseOverview(
            each.case,
            each.variant,
            gains.get(each.case),
            [*_caveats(each, compared[each.case], results.metrics, is_over_a_limit=each.case in over)],
            searches[each.case].of if each.case in searches else sizes[each.case],
            searches[each.case].tried if each.case in searches else None,
            bool(each.variant) and not each.is_baseline,
            names[each.case],
            results.shown.get(each.variant or "", ""),
        )
        for each in results.choices
    ]
    regressions = sum(each.status == "regression" for each in results.series)
    return Overview(results.state_in_words, results.gpu_hours, cases, regressions, results.aa, [*_peaks(results)])


def _peaks(results: Results) -> Iterator[CaseOverview]:
    for curve in results.curves:
        if peak := curve.peak:
            label, is_a_change = joined(curve.case, curve.name), bool(peak.variant) and not peak.is_baseline
            shown = f"{results.name_of(peak.variant)} at {peak.where}" if peak.variant else ""
            yield CaseOverview(label, peak.variant, peak.gain, [], len(curve.values), None, is_a_change, label, shown)


def short_names(results: Results) -> dict[str, str]:
    """By the label of each case that has a choice: that label, without what they all share."""
    cases = [results.case(each.case) for each in results.choices]
    uses = Counter(pair for each in cases for pair in each.shown_pairs)
    names = {}
    for each in cases:
        own = [f"{key}={value}" for key, value in each.shown_pairs if uses[key, value] < len(cases)]
        names[each.label] = ",".join(own) or results.case_name(each.label)
    return names


def _caveats(
    choice: Choice, comparisons: Sequence[ComparisonResult], declared: Container[str], *, is_over_a_limit: bool
) -> Iterator[str]:
    """The choice's own first, and then those of the other variants. `is_over_a_limit` is of the baseline."""
    own = [words for each in comparisons if each.variant == choice.variant for words in caveats_in_words(each)]
    others = Counter(
        words for each in comparisons if each.variant != choice.variant for words in caveats_in_words(each)
    )
    if not choice.variant:
        yield from others or (["over a limit"] if is_over_a_limit else [])
        return
    yield from own
    if is_over_a_limit:
        yield "the baseline is over a limit"
    yield from (cost for each in comparisons if each.variant == choice.variant for cost in trade_offs(each, declared))
    if choice.tied:
        yield f"tied with {count(len(choice.tied), 'other')}"
    if unmeasured := sum(not (each.n or each.caveats) for each in comparisons):
        yield f"no data of {count(unmeasured, 'other')}"
    # A rival that is ruled out needs no verdict.
    deciding = [each for each in comparisons if each.variant == choice.variant or not each.caveats]
    if any(each.n and not each.interval_pct for each in deciding):
        yield "too few trials for a verdict"
    yield from (f"{words} in {count(number, 'other')}" for words, number in others.items() if words not in own)
