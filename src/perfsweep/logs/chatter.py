"""Drops NCCL's debug lines, which can be all but a thousandth of a log, faster than any pattern could read them."""

import numpy as np

_MARK = b"L INFO "
#: In bytes, beyond where the mark usually is in its line.
_LEEWAY = 14


def without_chatter(piece: bytes) -> bytes:
    """Ranks fuse their lines. So one stays if it has a bar, as a step has, or if other text precedes NCCL's."""
    data = np.frombuffer(piece, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    room = len(data) - len(_MARK)
    marks = np.flatnonzero(data[:room] == _MARK[0])
    for offset, byte in enumerate(_MARK[1:], 1):
        marks = marks[data[marks + offset] == byte]
    if not len(marks):
        return piece
    starts = np.concatenate([[0], ends + 1, [len(data)]])
    lines = np.searchsorted(ends, marks)
    columns = marks - starts[lines]
    dropped = np.zeros(len(ends) + 3, bool)
    dropped[1 + lines[columns <= np.median(columns[:: 1 + len(columns) // 64]) + _LEEWAY]] = True
    dropped[1 + np.searchsorted(ends, np.flatnonzero(data == ord("|")))] = False
    dropped[[0, -1]] = True
    # Where each stretch of kept lines begins and ends.
    edges = starts[np.flatnonzero(dropped[1:] != dropped[:-1])].tolist()
    return b"".join([piece[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)])
