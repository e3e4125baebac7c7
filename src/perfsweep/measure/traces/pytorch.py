"""Reads a trace of PyTorch's profiler, an event at a time."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from perfsweep.errors import InputError
from perfsweep.measure.traces import names
from perfsweep.measure.traces.events import Trace
from perfsweep.measure.traces.json_stream import JsonStream, NotJson

#: By an event's category. The capitalised ones are those of PyTorch before 1.12.
_KINDS = {
    **dict.fromkeys(("kernel", "Kernel"), "kernel"),
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "Memcpy", "Memset"), "copy"),
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "Runtime"), "call"),
    **dict.fromkeys(("cpu_op", "Operator"), "operator"),
    "user_annotation": "label",
}
_CATEGORY = re.compile(r'\{\s*"ph": ?"\w",\s*"cat": ?"(\w+)"')
_NEXT_EVENT = re.compile(r'(?<=\}),\s*(?=\{\s*"(?:ph|name)": ?")')


def read_events(trace: Trace, stream: JsonStream) -> None:
    """The stream is at the list of events."""
    launch_of = lru_cache(1_024)(lambda call: (names.is_a_launch(call), names.is_a_graph_launch(call)))
    for event in _events(stream):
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
                if is_a_launch:
                    trace.launches += 1
                elif is_a_graph:
                    trace.graph_launches += 1
            else:
                trace.on_gpu.add(
                    begins, length, name, more.get("device", event.get("pid")), aside=kind == "copy", launch=call
                )
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{trace.file} has an event that PyTorch would not write: {str(event)[:200]}") from error


def _events(stream: JsonStream) -> Iterator[Any]:
    """Kineto does not escape every name in a Python stack. Such events are of no use here, so they may be invalid."""
    for _ in stream.items():
        try:
            yield stream.value()
        except NotJson:
            category = _CATEGORY.match(stream.ahead(200))
            if not category or category[1] in _KINDS or not stream.skip_to(_NEXT_EVENT):
                raise


def describe(trace: Trace, header: dict[str, Any]) -> None:
    """`header` has the keys beside `traceEvents`."""
    match header:
        case {"distributedInfo": {"rank": int(rank)}}:
            trace.rank = rank
    devices = header.get("deviceProperties")
    for device in devices if isinstance(devices, list) else ():
        match device:
            case {"id": int(lane), "name": str(name)}:
                trace.gpus[lane] = name
                trace.gpus.setdefault(None, name)
