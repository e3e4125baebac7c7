"""TensorBoard's event files: the scalars of one, and the one series that several make."""

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from perfsweep.outcomes import Failure, NoValue
from perfsweep.sweep.measure import NEEDS_TENSORBOARD
from perfsweep.wording import listed

#: Ranks whose medians are further apart than this do not report one and the same figure.
_RANKS_AGREE_WITHIN = 1.25


@dataclass
class EventFile:
    name: str
    #: By the tag: each event's step and value, as they were written.
    scalars: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    #: When its first and last events were written.
    began: float = 0
    ended: float = 0
    is_whole: bool = True

    def series(self, tag: str) -> dict[int, float]:
        """Of a step that was written twice, the later counts. Events that were given no step are numbered in order."""
        events = self.scalars[tag]
        if len(events) > 1 and not any(step for step, _ in events):
            return dict(enumerate((value for _, value in events), 1))
        return dict(sorted(dict(events).items()))


def is_event_file(name: str) -> bool:
    """By TensorBoard's own rule."""
    return "tfevents" in name.rpartition("/")[2]


def read_events(file: Path, name: str) -> EventFile:
    try:
        from google.protobuf.message import DecodeError
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.tensorflow_stub import errors
        from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import PyRecordReader_New
    except ImportError:
        raise NoValue(Failure.INCOMPLETE, f"{name} cannot be read: {NEEDS_TENSORBOARD}") from None
    # TensorBoard's loaders take a file that is cut short for one that is still being written. Its record reader tells.
    found, reader = EventFile(name), PyRecordReader_New(str(file))
    try:
        while True:
            reader.GetNext()
            event = Event.FromString(reader.record())
            found.began, found.ended = found.began or event.wall_time, event.wall_time
            for value in event.summary.value:
                if (number := _scalar(value)) is not None:
                    found.scalars[value.tag].append((event.step, number))
    except errors.OutOfRangeError:
        return found
    except (errors.DataLossError, DecodeError):
        found.is_whole = False
        return found


def _scalar(value: Any) -> float | None:
    """None for text, images, histograms and the like."""
    from tensorboard.util.tensor_util import make_ndarray

    if value.HasField("simple_value"):
        return float(value.simple_value)
    if not value.HasField("tensor") or any(each.size != 1 for each in value.tensor.tensor_shape.dim):
        return None
    try:
        array = make_ndarray(value.tensor)
    except (TypeError, ValueError, KeyError):
        return None
    return float(array.item()) if array.dtype.kind in "fiu" else None


def one_series(files: Sequence[EventFile], tag: str) -> tuple[dict[int, float], str]:
    """The tag's value by step, and a warning if it is the mean of several ranks. At least one file has the tag.

    Files that were open at the same time are ranks. A later one is a restart, and replaces the steps that it repeats.
    """
    having = sorted((each for each in files if tag in each.scalars), key=lambda each: each.began)
    starts = _by_start(having)
    last_start = starts[-1][0].began
    for each in files:
        is_resumed = each.ended < last_start and len(starts) > 1
        if not (each.is_whole or is_resumed):
            raise cut_short(each)
    if all(each.series(tag) == having[0].series(tag) for each in having):
        return having[0].series(tag), ""
    if len({re.sub(r"\d+", "0", each.name.rpartition("/")[0]) for each in having}) > 1:
        raise _ambiguous(having, tag, "are in folders of different names")
    if len({max(each.series(tag)) for each in starts[-1]}) > 1:
        raise _ambiguous(starts[-1], tag, "end at different steps")
    parts = [_mean_of_ranks(ranks, tag) for ranks in starts]
    if any(min(later) <= min(earlier) for earlier, later in pairwise(parts)):
        raise _ambiguous(having, tag, "the later one starts over")
    series: dict[int, float] = {}
    for part in parts:
        first = min(part)
        series = {step: value for step, value in series.items() if step < first} | part
    differ = any(each.series(tag) != ranks[0].series(tag) for ranks in starts for each in ranks)
    warning = f"`{tag}` is the mean of several ranks at each step: {len(having)} event files have it."
    return series, warning if differ else ""


def _by_start(files: Sequence[EventFile]) -> list[list[EventFile]]:
    """The ranks of each start of the program. `files` are in the order in which they began."""
    starts: list[list[EventFile]] = []
    for file in files:
        if starts and file.began <= max(each.ended for each in starts[-1]):
            starts[-1].append(file)
        else:
            starts.append([file])
    return starts


def _mean_of_ranks(ranks: Sequence[EventFile], tag: str) -> dict[int, float]:
    series = [each.series(tag) for each in ranks]
    # When a job dies, its ranks have flushed unequal parts of their steps.
    steps = [step for step in series[0] if all(step in each for each in series)]
    if not steps or any([*each][: len(steps)] != steps for each in series):
        raise _ambiguous(ranks, tag, "have different steps")
    medians = [abs(statistics.median(each.values())) for each in series]
    if max(medians) > _RANKS_AGREE_WITHIN * min(medians):
        raise _ambiguous(ranks, tag, f"their medians range from {min(medians):g} to {max(medians):g}")
    return {step: sum(each[step] for each in series) / len(series) for step in steps}


def cut_short(file: EventFile) -> NoValue:
    return NoValue(Failure.INCOMPLETE, f"{file.name} is cut short or damaged. Have the program close its writer")


def _ambiguous(files: Sequence[EventFile], tag: str, why: str) -> NoValue:
    names = listed([each.name for each in files], 4)
    return NoValue(Failure.INCOMPLETE, f"{names} each have `{tag}`, and {why}. Narrow `file` to those that count")
