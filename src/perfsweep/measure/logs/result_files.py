"""The files in which a trial leaves its results, and which of them a `file` and a `key` mean."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from perfsweep.measure.logs.event_files import EventFile, cut_short, is_event_file, one_series, read_events
from perfsweep.measure.logs.records import MOST_KEYS, keys_of, number_of, numbers_in, read_records, values_at
from perfsweep.measure.logs.row_labels import label_of
from perfsweep.outcomes import Failure, NoValue
from perfsweep.sweep.patterns import matches_file
from perfsweep.wording import listed

#: For the files of one pattern together.
MOST_BYTES, MOST_FILES = 32 << 20, 1_000
#: Below the trial's folder: the copies of what its script wrote where it started, if that was elsewhere.
TAKEN = ".taken/"


class ResultFiles:
    def __init__(self, folder: Path, sizes: Mapping[str, int], others: Sequence[str] = ()) -> None:
        """`sizes` are those of the trial's files when it ended, by path. Those that are too large were not fetched.

        `others` are more files that it wrote, which may have been meant.
        """
        self._folder, self._sizes, self._others = folder, sizes, others
        #: By the path, as they were last read.
        self._records: dict[str, list[Any]] = {}
        self._read_for: dict[str, tuple[str, str | None] | None] = {}
        self._events: dict[str, EventFile] = {}
        #: By the pattern, the file whose numbers were taken.
        self._chosen: dict[str, str] = {}
        #: By the pattern and key, what is to be said of how their numbers were had.
        self.warnings: dict[tuple[str, str], str] = {}

    def steps(self, pattern: str, key: str, *, any_rows: bool = False) -> dict[int, float]:
        """A number for each record that has the key, from 1 on. An event has its own step.

        Records that are of different things are refused, except with `any_rows`.
        """
        paths = self._paths(pattern)
        events = [self._events_of(path) for path in paths if is_event_file(path)]
        if any(key in each.scalars for each in events):
            series, self.warnings[pattern, key] = one_series(events, key)
            return series
        having = self._having(pattern, key)
        found = {path: numbers_in(_shown(path), key, own) for path, own in having.items()}
        self._chosen[pattern], numbers = next(iter(found.items()))
        if any(each != numbers for each in found.values() if each is not numbers):
            raise _ambiguous([*found], key)
        path = self._chosen[pattern]
        if not any_rows and (label := label_of([record for record, _ in having[path]], key)):
            raise _not_steps(path, *label)
        return dict(enumerate(numbers, 1))

    def numbers_by(self, pattern: str, key: str, by: str) -> dict[str, list[float]]:
        """By the value that their records have under `by`. Each file may have rows of its own."""
        found: dict[str, list[float]] = {}
        having = self._having(pattern, key, by)
        for path, records in having.items():
            own: dict[str, list[float]] = {}
            for record, values in records:
                labels = [*values_at(record, by)]
                if len(labels) not in (1, len(values)):
                    raise self._lacking(_shown(path), [path], by)
                for label, value in zip(labels * len(values), values, strict=False):
                    row = re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(str(label).split())[:80])
                    own.setdefault(row, []).append(number_of(_shown(path), key, value))
            if any(found.get(row, numbers) != numbers for row, numbers in own.items()):
                raise _ambiguous([*having], key)
            found |= own
        if len(having) == 1:
            self._chosen[pattern] = next(iter(having))
        return found

    def is_one_document(self, pattern: str) -> bool:
        """A program writes such a file at its end. It may add lines to the others as it goes."""
        path = self._chosen.get(pattern, "")
        return path.endswith(".json") and len(self._records[path]) == 1

    def _paths(self, pattern: str) -> list[str]:
        sizes = of_pattern(pattern, self._sizes)
        for path in (pattern, TAKEN + pattern):
            if (file := self._folder / path).is_file():
                sizes.setdefault(path, file.stat().st_size)
        if len(sizes) > MOST_FILES:
            raise NoValue(Failure.INCOMPLETE, f"{pattern} matches over {MOST_FILES:,} files. Narrow it")
        if not is_within_limits(sizes):
            detail = f"{pattern} is over the limit of {MOST_BYTES >> 20} MiB. Write the results to a smaller file"
            raise NoValue(Failure.INCOMPLETE, detail)
        if not sizes or not all((self._folder / path).is_file() for path in sizes):
            left = [*dict.fromkeys([*map(_shown, self._sizes), *self._others])]
            cure = (
                f"It left {listed(left, 8)}" if left else "Write it where the script starts, or to $PERFSWEEP_TRIAL_DIR"
            )
            raise NoValue(Failure.INCOMPLETE, f"the trial left no {pattern} in its folder. {cure}")
        return sorted(sizes)

    def _events_of(self, path: str) -> EventFile:
        if path not in self._events:
            self._events[path] = read_events(self._folder / path, _shown(path))
        return self._events[path]

    def _having(self, pattern: str, key: str, by: str | None = None) -> dict[str, list[tuple[Any, list[Any]]]]:
        """Of each file that is text, the records that have the key, each with its values."""
        paths, found = self._paths(pattern), {}
        for path in (each for each in paths if not is_event_file(each)):
            # A CSV file is read for its key.
            wanted = (key, by) if not path.endswith((".json", ".jsonl")) else None
            if path not in self._records or self._read_for[path] != wanted:
                self._records[path] = read_records(self._folder / path, _shown(path), key, by)
                self._read_for[path] = wanted
            if own := [(each, values) for each in self._records[path] if (values := [*values_at(each, key)])]:
                found[path] = own
        if not found:
            raise self._lacking(_shown(paths[0]) if len(paths) == 1 else pattern, paths, key)
        return found

    def _lacking(self, name: str, paths: Sequence[str], key: str) -> NoValue:
        events = [self._events_of(path) for path in paths if is_event_file(path)]
        if cut := next((each for each in events if not each.is_whole), None):
            return cut_short(cut)
        tags = [tag for each in events for tag in each.scalars]
        if key in tags:
            return NoValue(Failure.INCOMPLETE, "an event file has steps, and no rows. Remove `measure.by`")
        records = [record for path in paths for record in self._records.get(path, [])[:1_000]]
        keys = [*dict.fromkeys([*tags, *(each for record in records for each in islice(keys_of(record), 1_000))])]
        if key in keys:
            return NoValue(Failure.INCOMPLETE, f"{name} has no number under `{key}`")
        known = listed([each[:80] for each in keys], MOST_KEYS) or "none"
        return NoValue(Failure.INCOMPLETE, f"{name} has no `{key}`. Its keys are {known}")


def of_pattern(pattern: str, sizes: Mapping[str, int]) -> dict[str, int]:
    return {path: size for path, size in sizes.items() if matches_file(pattern, _shown(path))}


def is_within_limits(sizes: Mapping[str, int]) -> bool:
    return len(sizes) <= MOST_FILES and sum(sizes.values()) <= MOST_BYTES


def _shown(path: str) -> str:
    return path.removeprefix(TAKEN)


def _not_steps(path: str, by: str, labels: Sequence[str]) -> NoValue:
    some = listed([each[:40] for each in labels], 3)
    detail = f"the rows of {_shown(path)} differ in `{by}` ({some}), so they are not the steps of one benchmark"
    cure = f"To judge each apart, add `by: {by}` to `measure`. To take the median of all, add `warmup: 0`"
    return NoValue(Failure.INCOMPLETE, f"{detail}. {cure}")


def _ambiguous(paths: Sequence[str], key: str) -> NoValue:
    names = [*map(_shown, paths)]
    if len({*names}) == 1:
        detail = f"there is one {names[0]} where the script starts and one in $PERFSWEEP_TRIAL_DIR, and they differ"
        return NoValue(Failure.INCOMPLETE, f"{detail} in `{key}`. Write only one")
    return NoValue(Failure.INCOMPLETE, f"{listed(names, 4)} differ in `{key}`. Narrow `file` to the one that counts")
