"""A trial's result files, as remote/result_files.sh noted them."""

import re
from pathlib import Path

from perfsweep.logs.reader import as_text
from perfsweep.logs.result_files import MOST_BYTES, ResultFiles
from perfsweep.sweep.model import Sweep

#: What to fetch from the trial's folder, besides the result files themselves.
FILES = (".sizes",)


def due(folder: Path, sweep: Sweep) -> dict[str, int]:
    """The sizes that the fetched files must have to be whole."""
    noted = _noted_sizes(folder)
    return {name: size for name, size in noted.items() if name in sweep.result_files and size <= MOST_BYTES}


def read(folder: Path) -> ResultFiles:
    return ResultFiles(folder, _noted_sizes(folder))


def _noted_sizes(folder: Path) -> dict[str, int]:
    text = as_text((folder / ".sizes").read_bytes()) if (folder / ".sizes").exists() else ""
    return {name: int(size) for size, name in re.findall(r"(?m)^(\d{1,18}) (.+)\n", text)}
