"""nccl-tests: a row for each message size, out of place and then in place, and a footer.

    8589934592  2147483648  float  sum  -1  31307  274.38  480.16  0  31328  274.19  479.84  0
# Avg bus bandwidth    : 159.151
"""

import re
import statistics

from perfsweep.measure.logs.steps import Collective, Findings, line_at

_NUMBER = r"\d+\.?\d*(?:e[-+]?\d+)?"
_HALF = rf" +({_NUMBER}) +{_NUMBER} +({_NUMBER}) +(?:{_NUMBER}|N/A)"
# With -I, each half has four more columns.
_EACH_ITERATION = rf"(?:(?: +(?:{_NUMBER}|N/A)){{4}}(?=(?: +\S+){{8}}))?"
# Old versions have no root column, and some tests no redop.
_ROW = re.compile(
    rf" (\d{{1,15}}) +\d+ +([a-z]\w+)(?: +([a-z]+))?(?: +-?\d+)?{_HALF}{_EACH_ITERATION}{_HALF}", re.ASCII
)
_COLUMNS = ("size_bytes", "time_us", "bus_bandwidth_gbps", "in_place_time_us", "in_place_bus_bandwidth_gbps")
# Old versions do not name the test, so a table's heading also starts one.
_MARK = re.compile(
    rf"# Collective test starting: (?P<name>\S{{1,200}})|# +size +count "
    rf"|# Avg bus bandwidth +: (?P<average>{_NUMBER})\s",
    re.ASCII,
)
_WRONG = re.compile(r"# Out of bounds values : \d+ FAILED")


def read(text: str, found: Findings) -> None:
    # A row starts with no literal, so rows are looked for only where there is a table.
    rows = _ROW.finditer(text) if "busbw" in text or "Avg bus bandwidth" in text or found.table else ()
    for mark in sorted([*rows, *_MARK.finditer(text)], key=lambda each: each.start()):
        if mark.re is _ROW:
            collective = found.collectives[-1].name if found.collectives else "test 1"
            size, kind, redop, *halves = mark.groups()
            figures = dict(zip(_COLUMNS, map(float, (size, *halves)), strict=True))
            found.table.append({**figures, "collective": collective, "type": kind, "redop": redop})
            continue
        unended = [each for each in found.collectives if each.bus_bandwidth is None]
        if mark["name"] or not unended:
            name = (mark["name"] or "").rpartition("/")[2].partition("_perf")[0]
            found.collectives.append(Collective(name or f"test {len(found.collectives) + 1}"))
        if mark["average"]:
            (unended or found.collectives)[-1].bus_bandwidth = float(mark["average"])
    if averages := [each.bus_bandwidth for each in found.collectives if each.bus_bandwidth is not None]:
        # On one GPU a collective's bus bandwidth is 0.
        whole = statistics.geometric_mean(averages) if len(averages) > 1 and all(averages) else min(averages)
        found.figures["bus_bandwidth_gbps"] = whole
    if wrong := _WRONG.search(text):
        found.wrong = line_at(text, wrong.start())
