"""The serving benchmarks of vLLM and SGLang, which print the same table:

============ Serving Benchmark Result ============
Output token throughput (tok/s):         2241.42
P99 TTFT (ms):                           6013.25
==================================================
"""

import re

from perfsweep.measure.logs.steps import NUMBER, Findings
from perfsweep.sweep.built_in import BUILT_IN

_ROWS = {
    "Successful requests": "requests",
    "Failed requests": "failed_requests",
    "Total input tokens": "input_tokens",
    "Total generated tokens": "output_tokens",
    "Maximum request concurrency": "concurrency",
    "Max request concurrency": "concurrency",
    # As some versions of SGLang spell it.
    "Max reqeuest concurrency": "concurrency",
    "Request rate configured (RPS)": "rate",
    "Traffic request rate": "rate",
    "Request throughput (req/s)": "requests_per_s",
    "Output token throughput (tok/s)": "output_tokens_per_s",
    "Median TTFT (ms)": "median_ttft_ms",
    "P99 TTFT (ms)": "p99_ttft_ms",
    "Median TPOT (ms)": "median_tpot_ms",
    "P99 TPOT (ms)": "p99_tpot_ms",
    "P99 ITL (ms)": "p99_itl_ms",
}
_WORK = ("requests", "input_tokens", "output_tokens")
_TITLE = "Serving Benchmark Result"
_MARK = re.compile(rf"{_TITLE}|({'|'.join(map(re.escape, _ROWS))}): +({NUMBER})\s|={{20}}", re.ASCII)


def read(text: str, found: Findings) -> None:
    if _TITLE not in text and found.ended is not False:
        return
    for mark in _MARK.finditer(text):
        if mark[0] == _TITLE:
            found.table.append({})
            found.ended = False
        elif found.ended is False and mark[1]:
            found.table[-1][_ROWS[mark[1]]] = float(mark[2])
        elif found.table and found.table[-1]:
            found.ended = True
    if found.table:
        found.figures = {name: value for name, value in found.table[-1].items() if name in BUILT_IN}
    for name in _WORK:
        if counts := [row[name] for row in found.table if name in row]:
            found.figures[name] = sum(counts)
