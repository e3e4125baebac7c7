"""Prints what Holistic Trace Analysis finds in a trace, as JSON."""

import json
import logging
import os
import sys
from pathlib import Path

os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"

from hta.trace_analysis import TraceAnalysis

logging.disable(logging.WARNING)
file = Path(sys.argv[1])
analysis = TraceAnalysis(trace_files={0: str(file)}, trace_dir=str(file.parent), include_last_profiler_step=True)
[row] = analysis.get_temporal_breakdown(visualize=False).to_dict("records")
names = {"compute": "compute_time(us)", "other": "non_compute_time(us)", "span": "kernel_time(us)"}
print(json.dumps({name: float(row[column]) for name, column in names.items()}))
