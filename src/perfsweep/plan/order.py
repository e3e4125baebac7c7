"""The order of the variants within each block."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def balanced(variants: Sequence[T], block: int) -> list[T]:
    """Row `block` (from 1) of a Williams square: AB, BA, AB for two variants.

    Over as many blocks as there are variants, each takes each position once. Each also follows each other one
    equally often, which for an odd number takes twice as many blocks, the second half mirrored.
    """
    count = len(variants)
    lap, shift = divmod(block - 1, count)
    zigzag = [(index + 1) // 2 if index % 2 else -(index // 2) for index in range(count)]
    row = [variants[(offset + shift) % count] for offset in zigzag]
    return row[::-1] if count % 2 and lap % 2 else row
