"""The morning in words: a line for each nightly sweep."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import groupby

from perfsweep.credentials.blotting import blot
from perfsweep.history.morning import STATES, Failed, Flipped, Moved, Silence, SweepStatus, Topic
from perfsweep.history.trend import own_name
from perfsweep.measure.observation import Metric
from perfsweep.report import news
from perfsweep.report.document import Block, Callout, Cell, Paragraph, Section, Sheet, note
from perfsweep.report.links import SiteLinks
from perfsweep.stats.night import FEWEST_NIGHTS
from perfsweep.wording import count

NO_SWEEPS = "There is no nightly sweep yet. The nightly deployment adds them, and so does `perfsweep run --record`."
_TONES = {"regressed": "alarm", "failing": "alarm", "silent": "warning", "unconfirmed": "warning"}
_LONGEST_ERROR = 160
_MOST_IN_A_MESSAGE = 30
_ENDINGS = {
    "not started": "Could not start",
    "refused": "Slurm refused its jobs",
    "no data": "Gave no data",
    "interrupted": "Stopped before its end",
}


@dataclass(frozen=True)
class Said:
    """Of the topics of one kind. `topic` is the first of them."""

    topic: Topic
    sentence: str


def headline(sweeps: Sequence[SweepStatus]) -> str:
    if troubled := sum(each.state != "ok" for each in sweeps):
        return f"{troubled} of {count(len(sweeps), 'sweep')} {'needs' if troubled == 1 else 'need'} attention"
    return "Nothing needs attention"


def tally(sweeps: Sequence[SweepStatus]) -> dict[str, int]:
    states = Counter(each.state for each in sweeps)
    return {state: states[state] for state in STATES if states[state]}


def sayings(status: SweepStatus, zone: tzinfo | None = None) -> list[Said]:
    found = []
    for _, alike in groupby(status.topics, lambda each: (each.kind, type(each))):
        first, *others = alike
        if isinstance(first, Failed):
            found += [Said(each, _sentence(each, zone)) for each in (first, *others)]
        else:
            more = f" Also {len(others)} more series." if others else ""
            found.append(Said(first, _sentence(first, zone) + more))
    return found


def remarks(status: SweepStatus, zone: tzinfo | None = None) -> list[str]:
    """What keeps an `ok` from saying too much."""
    said = []
    if status.too_few_nights is not None and status.state == "ok":
        needed = max(FEWEST_NIGHTS, status.too_few_nights + 1) + 1
        said.append(f"Too new to judge its speed: {status.too_few_nights + 1} of {needed} nights.")
    if status.runs and not (last := status.runs[-1]).is_a_night:
        how = "was cancelled" if last.state == "cancelled" else f"is still {last.state}"
        said.append(f"The run of {day(last.at, zone)} {how}.")
    return said


def summary(status: SweepStatus, zone: tzinfo | None = None) -> str:
    said = [_with_its_kind(each, status, zone) for each in sayings(status, zone)]
    return " ".join([*said, *remarks(status, zone)]) or "Steady."


def what_changed(topic: Topic) -> str:
    """Only the first difference, since they are in the order of how much each tends to matter."""
    if not (topic.cause and topic.cause.differences):
        return ""
    first, *others = topic.cause.differences
    return f"{first}, and {len(others)} more" if others else first


def links(topic: Topic, site: SiteLinks) -> dict[str, str]:
    found = {}
    if topic.cause and isinstance(topic, Failed) and topic.cause.first_bad_run != topic.run_id:
        found["First night"] = site.report(topic.cause.first_bad_run)
    if topic.run_id:
        found["Latest run" if isinstance(topic, Failed | Silence) else "That night"] = site.report(topic.run_id)
    if topic.cause:
        found["Diff"] = site.diff(topic.cause.last_good_run, topic.cause.first_bad_run)
    if topic.log:
        found["Log"] = site.log(topic.log)
    return found


def as_json(sweeps: Sequence[SweepStatus]) -> dict[str, object]:
    return {
        "sweeps": [
            {
                "sweep": each.sweep,
                "cluster": each.cluster,
                "owner": each.owner,
                "state": each.state,
                "since": each.since.isoformat(timespec="seconds"),
                "run_id": each.run_id,
                "summary": summary(each),
                "last_run_id": each.runs[-1].id if each.runs else None,
            }
            for each in sweeps
        ]
    }


def document(sweeps: Sequence[SweepStatus]) -> list[Block]:
    """For a terminal."""
    if not sweeps:
        return [Paragraph(NO_SWEEPS)]
    troubled, fine = [], Sheet(["ok", "cluster", "owner", "summary"], [])
    for each in sweeps:
        if each.state == "ok":
            fine.rows.append([*map(Cell, (each.sweep, each.cluster, each.owner or "", summary(each)))])
            continue
        lead = Paragraph(_whose(each), lead=f"{each.state} since {day(each.since)}:", lead_tone=_TONES[each.state])
        details = [Paragraph(summary(each)), note(what_changed(each.topics[0]))]
        details.append(note(f"perfsweep show {each.run_id}" if each.run_id else ""))
        troubled.append(Callout(_TONES[each.state], lead, [line for line in details if line.text]))
    states, cures = tally(sweeps), []
    if "regressed" in states:
        cures.append(note("If a regression is meant, `perfsweep accept SWEEP` makes it the new level."))
    if "silent" in states:
        cures.append(note("If a sweep is not to run again, `perfsweep retire SWEEP` takes it off this list."))
    return [Paragraph(lead=_opening(sweeps)), Section("", troubled), fine.without_empty("owner"), *cures]


def in_a_message(sweeps: Sequence[SweepStatus], site: SiteLinks, zone: tzinfo | None) -> Iterator[str]:
    if not sweeps:
        return
    yield f"{_opening(sweeps)} {site.morning()}".strip()
    troubled = [each for each in sweeps if each.state != "ok"]
    for each in troubled[:_MOST_IN_A_MESSAGE]:
        yield f"  {each.state} since {day(each.since, zone)}: {_whose(each)}. {summary(each, zone)}"
    if len(troubled) > _MOST_IN_A_MESSAGE:
        yield f"  And {len(troubled) - _MOST_IN_A_MESSAGE} more."


def name(status: SweepStatus) -> str:
    return f"{status.sweep} on {status.cluster}" if status.cluster else status.sweep


def day(at: datetime, zone: tzinfo | None = None) -> str:
    return f"{at.astimezone(zone):%Y-%m-%d}"


def _whose(status: SweepStatus) -> str:
    return f"{name(status)} ({status.owner})" if status.owner else name(status)


def _opening(sweeps: Sequence[SweepStatus]) -> str:
    return f"{headline(sweeps)}: {', '.join(f'{number} {state}' for state, number in tally(sweeps).items())}."


def _with_its_kind(said: Said, status: SweepStatus, zone: tzinfo | None) -> str:
    kind = said.topic.kind
    if kind == status.state:
        return said.sentence
    when = "" if kind in STATES else f" on {day(said.topic.since, zone)}"
    return f"{kind.capitalize()}{when}: {said.sentence}"


def _sentence(topic: Topic, zone: tzinfo | None) -> str:
    if isinstance(topic, Moved):
        return _about_a_move(topic)
    if isinstance(topic, Flipped):
        return news.about_flip(topic.flip)
    if isinstance(topic, Failed):
        return _about_a_failure(topic)
    assert isinstance(topic, Silence)
    if not topic.due:
        return "No night of it has ended."
    return f"No run since {day(topic.since, zone)}. The next was due on {day(topic.due, zone)}."


def _about_a_move(moved: Moved) -> str:
    series = moved.series
    assert series
    metric = Metric(series.metric, series.unit, series.higher_is_better)
    words = news.in_brief(moved.departure, metric, is_side_metric=series.is_side_metric)
    if not (moved.departure.failure or moved.departure.seems_fixed) and news.faults_of(moved.departure):
        words = f"unlike its good nights ({words})"
    if moved.kind == "fixed":
        words = f"no longer {words}"
    elif moved.kind == "unconfirmed":
        words += ", and could not be run again"
    elif moved.departure.seems_fixed:
        words += ", which the next nights must confirm"
    if not moved.is_measured:
        words += " when it was last in the sweep"
    own = own_name(series.case_label, series.variant, series.metric if series.is_side_metric else None, series.row)
    return f"{own}: {words}." if own else f"{words[0].upper()}{words[1:]}."


def _about_a_failure(failed: Failed) -> str:
    if not failed.trials or (failed.error and failed.state != "failed"):
        ending = _ENDINGS.get(failed.state, "Failed")
        return f"{ending}: {_short(failed.error)}" if failed.error else f"{ending}."
    first = failed.trials[0]
    names = [*dict.fromkeys(own_name(each.case, each.variant, None, None) for each in failed.trials)]
    number = sum((each.case, each.variant) == (first.case, first.variant) for each in failed.trials)
    said = "".join(f" ({line.strip()})" for line in first.evidence[-1:] if line.strip() not in first.detail)
    words = f"{count(number, 'trial')} failed: {_short(first.detail + said)}"
    more = f" Also {len(names) - 1} more series." if len(names) > 1 else ""
    return f"{names[0]}: {words}{more}" if names[0] else words + more


def _short(text: str) -> str:
    """Its first line, as the end of a sentence."""
    line = " ".join(blot(text).strip().partition("\n")[0].split()).rstrip(".:")
    if len(line) > _LONGEST_ERROR:
        return f"{line[:_LONGEST_ERROR]}\u2026"
    return line if line.endswith(("?", "!")) else f"{line}."
