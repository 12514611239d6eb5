"""Successive-cancellation list decoding of a polar code (Tal and Vardy, 2015).

It uses the min-sum rule, so the scale of the reliabilities does not matter and the channel need
not be known. Runs of frozen inputs are decided in one step, which changes no result.

The paths lie side by side, one to a column. When paths fork, no column is copied: each level of
the tree notes which column every survivor came from, and reads through that note later.
"""

import numpy as np

from voxseal.arrays import Doubles, Flags, Floats, Integers
from voxseal.errors import SettingError
from voxseal.kernels import kernel

LIST_SIZE = 8


def list_decode(values: Floats, frozen: Flags, *, list_size: int = LIST_SIZE) -> Flags:
    """The likeliest codewords, best first. Shape (at most list_size, bits).

    `values` has shape (bits,): positive for a zero, negative for a one, larger when surer.
    """
    bits = len(frozen)
    if values.shape != (bits,) or bits.bit_count() != 1 or list_size < 1:
        raise SettingError(
            "Decoding needs one value per bit, a power of two of them, and a list of at least "
            f"one; got shape {values.shape} for {bits} bits and a list of {list_size}."
        )
    if not np.isfinite(values).all():
        raise SettingError("Decoding needs finite values.")
    free_before = np.concatenate([[0], np.cumsum(~frozen)])
    words, penalties = _decode(values.astype(np.float32), free_before, list_size)
    order = np.argsort(penalties, kind="stable")
    return words.T[order[np.isfinite(penalties[order])]]


@kernel()
def _decode(values: Floats, free_before: Integers, paths: int) -> tuple[Flags, Doubles]:
    bits = len(values)
    depth = int(np.log2(bits) + 0.5)
    # Rows `size` to `2 * size` belong to the node of that size which is being decoded.
    beliefs = np.empty((2 * bits, paths), dtype=np.float32)
    for row in range(bits):
        beliefs[bits + row] = values[row]
    words = np.zeros((bits, paths), dtype=np.bool_)
    penalties = np.full(paths, np.inf)
    penalties[0] = 0
    left_origins = np.zeros((depth + 1, paths), dtype=np.int64)
    origin = np.zeros(paths, dtype=np.int64)
    costs = np.empty(2 * paths)
    survivors = np.empty(paths, dtype=np.int64)

    start, level = 0, depth
    while True:
        # Go down to a node whose inputs are all frozen, but for perhaps the last.
        while free_before[start + (1 << level) - 1] > free_before[start]:
            level -= 1
            _believe_left(beliefs, 1 << level)
        size = 1 << level
        _price(beliefs, size, penalties, costs)
        forks = free_before[start + size] > free_before[start]
        if forks:
            _keep_cheapest(costs, survivors)
        for path in range(paths):
            choice = survivors[path] if forks else 2 * path
            origin[path], penalties[path] = choice >> 1, costs[choice]
            words[start : start + size, path] = choice & 1

        # Go up through the nodes that this completes.
        while start >> level & 1:
            start -= 1 << level
            _join(words, start, 1 << level, origin, costs)
            for path in range(paths):
                origin[path] = left_origins[level, origin[path]]
            level += 1
        if level == depth:
            return words, penalties
        for path in range(paths):
            left_origins[level, path] = origin[path]
        _believe_right(beliefs, words, start, 1 << level, origin)
        start += 1 << level


@kernel(inline="always")
def _believe_left(beliefs: Floats, size: int) -> None:
    """The belief in the sum of two bits is as weak as the weaker of them."""
    for row in range(size, 2 * size):
        for path in range(beliefs.shape[1]):
            first, second = beliefs[row + size, path], beliefs[row + 2 * size, path]
            beliefs[row, path] = max(min(first, second), -max(first, second))


@kernel(inline="always")
def _believe_right(beliefs: Floats, words: Flags, left: int, size: int, origin: Integers) -> None:
    """Once the sum of two bits is decided, both speak of the second."""
    for path in range(len(origin)):
        source = origin[path]
        for row in range(size):
            sign = np.float32(1 - 2 * np.int32(words[left + row, path]))
            first, second = beliefs[2 * size + row, source], beliefs[3 * size + row, source]
            beliefs[size + row, path] = second + sign * first


@kernel(inline="always")
def _price(beliefs: Floats, size: int, penalties: Doubles, costs: Doubles) -> None:
    """Each path's penalty if the node's bits are all zeros, and next to it if all ones."""
    for path in range(len(penalties)):
        zeros = ones = penalties[path]
        for row in range(size, 2 * size):
            zeros += max(-beliefs[row, path], 0)
            ones += max(beliefs[row, path], 0)
        costs[2 * path], costs[2 * path + 1] = zeros, ones


@kernel(inline="always")
def _keep_cheapest(costs: Doubles, survivors: Integers) -> None:
    """An insertion sort that drops whatever falls off the end."""
    kept = len(survivors)
    for candidate in range(len(costs)):
        place = min(candidate, kept)
        while place and costs[candidate] < costs[survivors[place - 1]]:
            if place < kept:
                survivors[place] = survivors[place - 1]
            place -= 1
        if place < kept:
            survivors[place] = candidate


@kernel(inline="always")
def _join(words: Flags, left: int, size: int, origin: Integers, spare: Doubles) -> None:
    """Turn the codewords of two sibling nodes into their parent's, in place."""
    for row in range(left, left + size):
        for path in range(len(origin)):
            spare[path] = words[row, origin[path]]
        for path in range(len(origin)):
            words[row, path] = (spare[path] != 0) ^ words[row + size, path]
