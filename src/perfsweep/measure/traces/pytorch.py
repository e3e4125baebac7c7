"""Reads a trace of PyTorch's profiler, an event at a time."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from perfsweep.errors import InputError
from perfsweep.measure.traces import names
from perfsweep.measure.traces.events import Trace
from perfsweep.measure.traces.files import MOST_BYTES, MOST_EVENTS, NotAProfile, cut_short, too_large

_PIECE, _LARGEST_VALUE = 1 << 20, 32 << 20
_BETWEEN = re.compile(r"[\s,:]*")
#: By an event's category. The capitalised ones are those of PyTorch before 1.12.
_KINDS = {
    **dict.fromkeys(("kernel", "Kernel"), "kernel"),
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"), "copy"),
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "Runtime"), "call"),
    **dict.fromkeys(("cpu_op", "Operator"), "operator"),
    "user_annotation": "label",
}


def read(file: Path, stream: TextIO, start: str) -> Trace:
    """`start` is what has been read of the stream."""
    trace, document = Trace(file), _Document(file, stream, start)
    launch_of = lru_cache(1_024)(lambda call: (names.is_a_launch(call), names.is_a_graph_launch(call)))
    for event in document.events():
        try:
            if not (kind := _KINDS.get(event.get("cat"))) or event.get("ph") != "X":
                continue
            name, begins, length = str(event["name"]), float(event["ts"]), float(event["dur"])
            if not (0 <= length < 1e13 and abs(begins) < 1e19):
                continue
            if kind in ("operator", "label"):
                if name.startswith("ProfilerStep"):
                    trace.steps.append((begins, begins + length))
                else:
                    trace.on_cpu.add(begins, length, name, event.get("tid"), aside=kind == "label")
                continue
            more = event.get("args") or {}
            call = float(more.get("correlation", -1))
            if kind == "call":
                trace.calls.extend((call, begins))
                is_a_launch, is_a_graph = launch_of(name)
                trace.launches, trace.graph_launches = trace.launches + is_a_launch, trace.graph_launches + is_a_graph
            else:
                trace.on_gpu.add(
                    begins, length, name, more.get("device", event.get("pid")), aside=kind == "copy", launch=call
                )
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{file} has an event that PyTorch would not write: {str(event)[:200]}") from error
    _describe(trace, document.header)
    return trace


def _describe(trace: Trace, header: dict[str, Any]) -> None:
    match header:
        case {"distributedInfo": {"rank": int(rank)}}:
            trace.rank = rank
    devices = header.get("deviceProperties")
    for device in devices if isinstance(devices, list) else ():
        match device:
            case {"id": int(lane), "name": str(name)}:
                trace.gpus[lane] = name
                trace.gpus.setdefault(None, name)


class _Document:
    """Python's JSON decoder, applied to one value after another, so that the file is never held whole."""

    def __init__(self, file: Path, stream: TextIO, start: str) -> None:
        self._file, self._stream, self._text, self._at, self._read = file, stream, start, 0, len(start)
        # Kineto writes control characters as they are.
        self._decode = json.JSONDecoder(strict=False).raw_decode
        #: The keys beside `traceEvents`, once all the events have been read.
        self.header: dict[str, Any] = {}

    def events(self) -> Iterator[Any]:
        if self._take() == "[":
            yield from self._list()
            return
        has_events = False
        while self._next() != "}":
            if (key := str(self._value())) == "traceEvents" and self._next() == "[":
                has_events = bool(self._take())
                yield from self._list()
            elif key == "nodes" and not has_events:
                break
            else:
                self.header[key] = self._value()
        if not has_events:
            raise NotAProfile(f"{self._file} has no `traceEvents`. Give a file that `export_chrome_trace` wrote.")
        # A gzip file's checksum is at its end.
        self._stream.read(_PIECE)

    def _list(self) -> Iterator[Any]:
        for _ in range(MOST_EVENTS):
            if self._next() == "]":
                self._take()
                return
            yield self._value()
        raise too_large(self._file)

    def _next(self) -> str:
        """The letter with which the next value or bracket begins."""
        while (at := _BETWEEN.match(self._text, self._at).end()) == len(self._text):  # type: ignore[union-attr]
            self._at = at
            if not self._read_more():
                raise cut_short(self._file)
        self._at = at
        return self._text[at]

    def _take(self) -> str:
        letter = self._next()
        self._at += 1
        return letter

    def _value(self) -> Any:
        self._next()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                at = getattr(error, "pos", self._at)
                is_at_the_end = at > len(self._text) - 12 or "Unterminated" in str(error)
                if is_at_the_end and len(self._text) - self._at < _LARGEST_VALUE:
                    if self._read_more():
                        continue
                    raise cut_short(self._file) from error
                near = self._text[max(0, at - 60) : at + 40]
                raise InputError(
                    f"{self._file} is not valid JSON near {near!r}. Profile again, without stacks."
                ) from error
            # A number may go on in the next piece.
            if end < len(self._text) - 2 or not self._read_more():
                self._at = end
                return value

    def _read_more(self) -> bool:
        if not (more := self._stream.read(max(_PIECE, len(self._text) - self._at))):
            return False
        self._text, self._at, self._read = self._text[self._at :] + more, 0, self._read + len(more)
        if self._read > MOST_BYTES:
            raise too_large(self._file)
        return True
