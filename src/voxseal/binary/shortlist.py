"""The compiled first pass of a large search."""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic

from voxseal.arrays import Integers, Words
from voxseal.kernels import kernel

_LINE = 8  # Words in a cache line. A fixed count lets the compiler unroll the inner loop.
_TILE = 64  # Rows that stay in the nearest cache while each probe meets them.
_GROUPS_PER_KEPT_ROW = 8


def shortlist(probes: Words, rows: Words, count: int) -> Integers:
    """The `count` rows with the fewest bits that differ from `probes`. In a tie, the earlier."""
    distances = np.zeros(len(rows), np.min_scalar_type(64 * probes.size))
    _add_distances(probes, rows, distances)
    # At least `count` rows are as near as the best rows of `count` groups, and few more are.
    groups = min(len(rows), _GROUPS_PER_KEPT_ROW * count)
    best = distances[: len(rows) - len(rows) % groups].reshape(-1, groups).min(axis=0)
    near = np.flatnonzero(distances <= np.sort(best, kind="stable")[:count][-1])
    return near[np.argsort(distances[near], kind="stable")[:count]]


def _typed_popcount(_context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


def _typed_prefetch(_context: Any, address: Any) -> Any:
    """A hint to fetch the line at an address. It never faults, even past the end of an array."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        values = [pointer, *map(ir.IntType(32), (0, 3, 1))]  # To read, into every cache, as data.
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in values])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(hint, values)

    return types.void(address), generate


_popcount: Any = intrinsic(_typed_popcount)
_prefetch: Any = intrinsic(_typed_prefetch)


@kernel()
def _add_distances(probes: Words, rows: Words, distances: np.ndarray) -> None:
    """Indexes are unsigned, which spares numba's check for those that count from the end."""
    width = rows.shape[1]
    whole = width - width % _LINE
    for first in range(0, len(rows), _TILE):
        last = min(first + _TILE, len(rows))
        for probe in range(len(probes)):
            for start in range(0, whole, _LINE):
                for signed in range(first, last):
                    _prefetch(rows.ctypes.data + np.uint64(8 * ((signed + _TILE) * width + start)))
                    row, distance = np.uint64(signed), np.uint64(0)
                    for offset in range(_LINE):
                        word = np.uint64(start + offset)
                        distance += _popcount(rows[row, word] ^ probes[probe, word])
                    distances[row] += distance
            for rest in range(whole, width):
                for signed in range(first, last):
                    distances[signed] += _popcount(rows[signed, rest] ^ probes[probe, rest])
