"""Bounds what is kept of a huge log, once it has been read."""

import os
from pathlib import Path

MOST_BYTES = 16 << 20


def trim(file: Path, whole_at: str) -> str | None:
    """Keeps its start and its end. Returns a warning when it has cut."""
    if not file.exists() or (size := file.stat().st_size) <= MOST_BYTES:
        return None
    with file.open("r+b") as stream:
        head = stream.read(MOST_BYTES // 2 - 1_000).rpartition(b"\n")[0]
        stream.seek(-MOST_BYTES // 2, os.SEEK_END)
        tail = stream.read().partition(b"\n")[2]
        gap = f"\n[perfsweep: {size - len(head) - len(tail):,} bytes left out. The whole log is {whole_at}]\n"
        stream.seek(len(head))
        stream.write(gap.encode(errors="replace") + tail)
        stream.truncate()
    return (
        f"A huge log: all {size >> 20:,} MiB were read, and the first and last {MOST_BYTES >> 21} are kept. "
        f"The whole is {whole_at}."
    )
