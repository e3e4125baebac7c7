"""What a recorded run says of the history, in plain text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo

from perfsweep.judge.model import Cause, Results, SeriesResult
from perfsweep.report.phrases import about_profile
from perfsweep.stats.night import FEWEST_NIGHTS
from perfsweep.wording import count, percent

_HEADINGS = {
    "regression": ("Regression", "slower"),
    "open": ("Still regressed", "alarm"),
    "unconfirmed": ("Unconfirmed", "warning"),
    "fixed": ("Fixed", "faster"),
    "improvement": ("Improvement", "faster"),
    "upgraded": ("Moved by the upgrade", "warning"),
}
_MOST_ITEMS = 12


@dataclass(frozen=True)
class Item:
    #: A series' status, or `flip` or `cluster`.
    kind: str
    tone: str
    headline: str
    details: list[str] = field(default_factory=list)
    #: The ids of the runs that it speaks of, by what each is.
    runs: dict[str, str] = field(default_factory=dict)
    #: Its series and its change, in a few words.
    brief: str = ""
    #: What its profile found, and the profile's first warning. The report has it whole.
    profile: list[str] = field(default_factory=list)


def items(results: Results) -> list[Item]:
    """The most pressing first. The table of series has the rest."""
    return [*about_clusters([results]), *of_sweep(results)[:_MOST_ITEMS]]


def of_sweep(results: Results, zone: tzinfo | None = None) -> list[Item]:
    """Times are in `zone`, or else in this machine's."""
    moved = sorted(results.series, key=lambda each: -abs(each.change_pct or 0))
    told = [
        _about_series(results, each, zone) for status in _HEADINGS for each in moved if each.status == status != "open"
    ]
    told += [
        _about_series(
            results, replace(each, status="open", change_pct=each.open_pct, cause=each.open_cause, creep=False), zone
        )
        for each in moved
        if each.open_pct is not None
    ]
    flips = [
        Item(
            "flip" if each.confirmed else "unconfirmed",
            "slower" if each.confirmed else "warning",
            f"{'Flipped' if each.confirmed else 'Unconfirmed'}: {f'{each.case}, ' if each.case else ''}{each.variant} "
            f"used to be {'slower' if each.verdict == 'faster' else 'faster'} than {each.baseline}, "
            f"and is now {percent(abs(each.change_pct))}% {each.verdict}.",
            _about_cause(each.cause, zone) if each.cause else [],
            _runs(each.cause),
        )
        for each in results.flips
    ]
    accepted = [
        Item("accepted", "baseline", f"Accepted as the new level: {_name(results, each)}.")
        for each in results.series
        if each.accepted
    ]
    return sorted([*told, *flips, *accepted], key=lambda each: each.kind not in ("regression", "flip"))


def about_clusters(runs: Sequence[Results]) -> Iterator[Item]:
    judged: dict[str, list[tuple[Results, SeriesResult]]] = defaultdict(list)
    for results in runs:
        clusters = {each.label: each.cluster for each in results.runs}
        for each in results.series:
            if each.value and each.level and not each.metric:
                judged[clusters.get(each.case.partition(",")[0], results.cluster)].append((results, each))
    for cluster, pairs in judged.items():
        moved = [pair for pair in pairs if pair[1].status in ("regression", "improvement", "unconfirmed")]
        if len(pairs) < 2 or moved != pairs or len({_direction(*pair) for pair in pairs}) > 1:
            continue
        causes = [each.cause for _, each in pairs if each.cause]
        built = all(each.new_build for each in causes) and set.intersection(
            *({*each.differences[:1]} for each in causes)
        )
        why = "They share a new build, so it is that or the cluster." if built else "It looks like the cluster."
        yield Item(
            "cluster", "warning", f"All {len(pairs)} series on {cluster} got {_direction(*pairs[0])} together. {why}"
        )


def background(results: Results) -> list[str]:
    lines = []
    if gaps := sum(each.status == "gap" for each in results.series):
        lines.append(f"No data for {gaps} of {len(results.series)} series: a gap in the history, and not a pass.")
    if young := [each.nights for each in results.series if each.status == "new"]:
        lines.append(
            f"Too little history to judge {len(young)} of {len(results.series)} series: "
            f"{count(min(young), 'earlier night')}, where {max(FEWEST_NIGHTS, min(young) + 1)} are needed."
        )
    if {each.same_build for each in results.series} - {None} == {True}:
        lines.append("There was no new build: the commit and image are those of the night before.")
    return lines


def _about_series(results: Results, each: SeriesResult, zone: tzinfo | None) -> Item:
    (heading, tone), name = _HEADINGS[each.status], _name(results, each)
    change = f"{percent(abs(each.change_pct or 0))}% {_direction(results, each)}"
    cause = None if each.status == "fixed" else each.cause
    details = _about_cause(cause, zone) if cause else []
    if each.status == "fixed":
        words = "is back at its old level"
    elif each.status == "unconfirmed":
        words = f"seems {change}, and could not be run again"
    elif each.status == "upgraded":
        words = f"measures {change} since perfsweep was upgraded. That is its new level"
    else:
        how = f"has crept {change}" if each.creep else f"is {change}"
        words = f"{how} than its level{'' if each.status == 'open' else ', also when run again'}"
    profiles = [one for one in results.profiles if one.series == each.series and each.status == "regression"]
    profile = [f"Where the time went: {about_profile(one)}" for one in profiles]
    profile += [warning for one in profiles if one.explanation for warning in one.explanation.warnings[:1]]
    if each.status in ("regression", "open"):
        details.append(how_to_accept(each.series))
    return Item(each.status, tone, f"{heading}: {name} {words}.", details, _runs(cause), f"{name} ({change})", profile)


def how_to_accept(series_id: str) -> str:
    return (
        f"To make this the new level, run the deployment `accept` with {series_id}, or `perfsweep accept {series_id}`."
    )


def _name(results: Results, each: SeriesResult) -> str:
    return ", ".join(filter(None, [each.case, each.variant * (each.variant != "default"), each.metric])) or results.name


def _runs(cause: Cause | None) -> dict[str, str]:
    return {"last as before": cause.last_good_run, "first changed": cause.first_bad_run} if cause else {}


def _about_cause(cause: Cause, zone: tzinfo | None) -> list[str]:
    before, after = (
        f"{datetime.fromisoformat(each).astimezone(zone):%Y-%m-%d %H:%M %Z}"
        for each in (cause.last_good_at, cause.first_bad_at)
    )
    changed = "; ".join(cause.differences) or "nothing that is recorded"
    return [
        *[f"perfsweep was upgraded in between: {'; '.join(cause.upgrade)}."] * bool(cause.upgrade),
        f"Last as before: {before} ({cause.last_good_run}). First changed: {after} ({cause.first_bad_run}).",
        f"What changed: {changed}.",
    ]


def _direction(results: Results, each: SeriesResult) -> str:
    is_better = ((each.change_pct or 0) > 0) == results.metric_of_series(each).higher_is_better
    return (("slower", "faster"), ("worse", "better"))[bool(each.metric)][is_better]
