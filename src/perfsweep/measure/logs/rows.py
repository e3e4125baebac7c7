"""The rows of a benchmark's table, which `measure.by` judges apart."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from perfsweep.measure.logs.reader import Log
from perfsweep.outcomes import Failure, NoValue
from perfsweep.sweep.measure import Measure

MOST_ROWS = 500


def rows_of(log: Log, measure: Measure, by: str) -> dict[str, float]:
    """The metric by each row's label, such as `collective=all_reduce,size=1024`. Of a repeated row, the median."""
    metric, found = measure.metric_for(log.format), defaultdict[str, list[float]](list)
    if measure.file and measure.key and log.files:
        found |= {f"{by}={label}": own for label, own in log.files.numbers_by(measure.file, measure.key, by).items()}
    elif measure.pattern:
        for match in (each for each in log.named_matches.get(measure.pattern, ()) if {by, "value"} <= each.keys()):
            found[f"{by}={match[by].strip()[:80]}"].append(as_number(match["value"]))
    elif (log.format, by, metric) == ("nccl-tests", "size", "bus_bandwidth_gbps"):
        found |= _by_size(log)
    elif (log.format, by) == ("serving", "concurrency"):
        # An earlier result at the same load was its warm-up.
        rows = [{"rate": math.inf, by: math.inf} | row for row in log.found.table if metric in row]
        columns = _differing(rows, ["rate"])
        found |= {_label(row, columns, f"{by}={row[by]:g}"): [row[metric]] for row in rows}
    if not found:
        raise NoValue(Failure.INCOMPLETE, f"the log has no table of {metric} by {by}. Check `measure.by`", *log.tail)
    if len(found) > MOST_ROWS:
        raise NoValue(Failure.INCOMPLETE, f"`{by}` has over {MOST_ROWS} values. Choose another `measure.by`")
    return {label: statistics.median(values) for label, values in found.items()}


def as_number(text: str) -> float:
    """What a pattern captured."""
    grouped = re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text.strip())
    try:
        return float(text.replace(",", "") if grouped else text)
    except ValueError:
        detail = f"the `pattern` captured {text[:80]!r}, which is not a number"
        raise NoValue(Failure.INCOMPLETE, detail) from None


def _differing(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> list[str]:
    """Those of `columns` in which the rows differ."""
    return [name for name in columns if any(row[name] != rows[0][name] for row in rows)]


def _label(row: Mapping[str, Any], columns: Sequence[str], last: str) -> str:
    return ",".join([*(f"{name}={row[name]}" for name in columns), last])


def _by_size(log: Log) -> dict[str, list[float]]:
    """From the time out of place: a small message's bandwidth is printed as 0.00."""
    rows = [row for row in log.found.table if row["size_bytes"] and row["time_us"]]
    # Bus bandwidth is bytes over time, by a factor that depends only on the collective and its ranks.
    factors = {
        row["collective"]: row["bus_bandwidth_gbps"] * row["time_us"] / row["size_bytes"] or 1e-3
        for row in sorted(rows, key=lambda row: row["bus_bandwidth_gbps"])
    }
    found, by_collective = defaultdict(list), defaultdict(list)
    for row in rows:
        by_collective[row["collective"]].append(row)
    columns = {name: _differing(own, ["type", "redop"]) for name, own in by_collective.items()}
    for row in rows:
        label = _label(row, columns[row["collective"]], f"size={row['size_bytes']:.0f}")
        found[f"collective={row['collective']},{label}"].append(
            factors[row["collective"]] * row["size_bytes"] / row["time_us"]
        )
    return found
