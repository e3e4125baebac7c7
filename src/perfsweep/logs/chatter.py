"""Drops NCCL's debug lines, which can be nearly all of a log, faster than any pattern could read them."""

import numpy as np
from numpy.typing import NDArray

_MARK = b"NCCL INFO"

_WORD = np.frombuffer(_MARK[:8], np.uint64)[0]
_MOST_TRIES = 24
_FEWEST_ALIKE = 8


def without_chatter(piece: bytes) -> bytes:
    """A line goes when it has the mark in a column where many have it.

    Ranks fuse their lines, and such a one stays: the mark is then in an odd column, or a step's bar follows it.
    """
    starts = _starts(piece)
    # The eight bytes from each place on, as one number.
    words = np.ndarray((len(piece) - 7,), np.uint64, piece, strides=(1,))
    kept, place = np.arange(len(starts) - 1), 0
    for _ in range(_MOST_TRIES):
        if len(kept) < _FEWEST_ALIKE:
            break
        line = kept[place := (place + len(kept) * 3 // 8 + 1) % len(kept)]
        if (column := piece[starts[line] : starts[line + 1]].find(_MARK)) >= 0:
            places = starts[kept] + column
            marked = (words[np.minimum(places, len(words) - 1)] == _WORD) & (places + 8 < starts[kept + 1])
            kept = kept[~marked] if marked.sum() >= _FEWEST_ALIKE else kept
    wanted = np.zeros(len(starts) + 1, bool)
    # The last line may go on in the next piece.
    wanted[kept + 1] = wanted[-2] = True
    bar = piece.find(b"|")
    while bar >= 0:
        wanted[after := starts.searchsorted(bar, "right")] = True
        bar = piece.find(b"|", starts[after])
    # Where each stretch of kept lines begins and ends.
    edges = starts[np.flatnonzero(wanted[1:] != wanted[:-1])].tolist()
    return b"".join([piece[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)])


def _starts(piece: bytes) -> NDArray[np.intp]:
    """Of the lines, and then the piece's end. Looking at 32 bytes at once takes half the time of flatnonzero alone."""
    ends = np.packbits(np.frombuffer(piece, np.uint8) == ord("\n"), bitorder="little")
    bits = np.append(ends, np.zeros(-len(ends) % 4, np.uint8)).view("<u4")
    places = np.flatnonzero(bits != 0)
    bits, starts = bits[places], [np.array([0, len(piece)])]
    while len(places):
        # Subtracting 1 flips the bits up to the lowest that is set.
        starts.append(places * 32 + np.bitwise_count(bits ^ (bits - 1)))
        bits &= bits - 1
        more = np.flatnonzero(bits != 0)
        places, bits = places[more], bits[more]
    return np.sort(np.concatenate(starts), kind="stable")
