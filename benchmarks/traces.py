"""Holds `explain` against Holistic Trace Analysis: its figures, its speed and its memory. Exits with 1 on a miss."""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from peers import python_with

from perfsweep.measure.traces.reading import read_profile

SAMPLES = Path(__file__).parents[2] / "shared/samples/traces"
PERFSWEEP = Path(sys.executable).with_name("perfsweep")
LARGE_BYTES = 500_000_000


def measured(*command: object) -> tuple[Any, float, float]:
    """Its last JSON document, its seconds and its megabytes."""
    began = time.perf_counter()
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        printed = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
    found = None if status else json.loads(printed[printed.rfind("\n{") + 1 :])
    return found, time.perf_counter() - began, usage.ru_maxrss * 1_024 / 1e6


def lengthen(source: Path, target: Path) -> None:
    """Repeats a real trace's steps, with later times and other ids."""
    document = json.loads((gzip.decompress if source.suffix == ".gz" else bytes)(source.read_bytes()))
    events = [each for each in document.pop("traceEvents") if each["ph"] != "M" and each.get("cat") != "Trace"]
    timed = [each for each in events if "dur" in each]
    length = max(each["ts"] + each["dur"] for each in timed) - min(each["ts"] for each in timed)
    with target.open("w") as file:
        file.write(f'{json.dumps(document)[:-1]}, "traceEvents": [\n')
        while file.tell() < LARGE_BYTES:
            for each in events:
                each["ts"] += length
                for key in {"correlation", "External id"} & each.get("args", {}).keys():
                    each["args"][key] += 1_000_000
                if each["name"].startswith("ProfilerStep#"):
                    each["name"] = f"ProfilerStep#{int(each['name'][13:]) + 100}"
            file.write(json.dumps(events, indent=1)[1:-1] + ",")
        file.write('{"ph": "i", "name": "end", "pid": 0, "tid": 0, "ts": ' + str(events[0]["ts"]) + "}]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="More traces of GPUs.")
    peer = python_with("HolisticTraceAnalysis==0.5.0", "pandas<3"), Path(__file__).with_name("traces_peer.py")
    traces, misses = [*sorted(SAMPLES.glob("*.json.gz")), *parser.parse_args().traces], 0
    print("| trace | compute: ours, theirs | communication and copies | GPU's span |\n|---|--:|--:|--:|")
    for file in traces:
        profile, (theirs, *_) = read_profile(file, ""), measured(*peer, file.absolute())
        parts, steps = profile.parts, profile.side.steps or 1
        ours = {
            "compute": parts.compute_us,
            "other": parts.exposed_comm_us + parts.copies_us,
            "span": profile.side.step_us,
        }
        if not theirs:
            print(f"| {file.name} | it cannot read this one | | |")
            continue
        pairs = [((ours[name] or 0) * steps, theirs[name]) for name in ours]
        # Our step also has the time in which the GPU waits before its first kernel and after its last.
        missed = any(abs(one - other) > theirs["span"] / 100 for one, other in pairs[:2])
        misses += missed
        print(
            f"| {file.name} | {' | '.join(f'{one:,.0f}, {other:,.0f}' for one, other in pairs)} |{' MISSED' * missed}"
        )
    with tempfile.TemporaryDirectory() as folder:
        lengthen(traces[0], large := Path(folder, "large.json"))
        (found, seconds, memory), theirs = (
            measured(PERFSWEEP, "explain", large, traces[0], "--json"),
            measured(*peer, large),
        )
        missed = not (found and theirs[0]) or memory > 500 or 2 * seconds > theirs[1]
        print(
            f"\n{large.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s in {memory:.0f} MB, "
            f"against {theirs[1]:.1f} s in {theirs[2]:,.0f} MB."
        )
    print("MISSED" * missed)
    sys.exit(bool(misses or missed))


if __name__ == "__main__":
    main()
