"""The compiled first pass of a large search."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from voxseal.arrays import Integers, Words
from voxseal.kernels import kernel

_LINE = 8  # Words in a cache line. A fixed count lets the compiler unroll the inner loop.


def _typed_popcount(_context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


_popcount: Any = intrinsic(_typed_popcount)


@kernel()
def shortlist(probes: Words, rows: Words, count: int) -> Integers:
    """The `count` rows with the fewest bits that differ from `probes`, in one pass over them."""
    width = rows.shape[1]
    whole = width - width % _LINE
    kept = np.empty(2 * count, dtype=np.int64)
    kept_distance = np.empty(2 * count, dtype=np.uint64)
    limit = np.uint64(64 * probes.size + 1)
    held = 0
    for row in range(len(rows)):
        distance = np.uint64(0)
        for probe in range(len(probes)):
            for start in range(0, whole, _LINE):
                for offset in range(_LINE):
                    word = np.uint64(start + offset)
                    distance += _popcount(rows[row, word] ^ probes[probe, word])
            for last in range(whole, width):
                distance += _popcount(rows[row, last] ^ probes[probe, last])
        if distance < limit:
            kept[held], kept_distance[held] = row, distance
            held += 1
            if held == len(kept):
                # Full: drop the worse half, and from now on take only what beats the rest.
                best = np.argsort(kept_distance, kind="mergesort")[:count]
                kept[:count], kept_distance[:count] = kept[best], kept_distance[best]
                limit, held = kept_distance[count - 1], count
    return kept[np.argsort(kept_distance[:held], kind="mergesort")[:count]]
