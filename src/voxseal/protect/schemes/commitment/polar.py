"""A polar code (Arikan, 2009) and its successive-cancellation list decoder (Tal and Vardy, 2015).

The channel is that of a voice. A bit is the sign of one normal value, and the decoder sees
another normal value, whose correlation with the first is the cosine between two voice vectors.

The decoder uses the min-sum rule, so the scale of the reliabilities does not matter and the channel
need not be known. Runs of frozen inputs are decided in one step, which changes no result. Its paths
lie side by side, one to a column. When paths fork, no column is copied: each level of the tree
notes which column every survivor came from, and reads through that note later.
"""

import numpy as np

from voxseal.arrays import Doubles, Flags, Floats, Integers
from voxseal.distributions import normal_cdf
from voxseal.errors import SettingError
from voxseal.kernels import kernel

# How far list decoding falls short of capacity, fitted on codes of 2,048 to 65,536 bits.
_SHORTFALL = 0.15

LIST_SIZE = 8


def transform(inputs: Flags) -> Flags:
    """Multiply by the Kronecker power of [[1, 0], [1, 1]]. The transform is its own inverse."""
    word = inputs.copy()
    for level in range(len(word).bit_length() - 1):
        halves = word.reshape(-1, 2, 1 << level)
        halves[:, 0] ^= halves[:, 1]
    return word


def encode(message: Flags, frozen: Flags) -> Flags:
    """The codeword whose `frozen` inputs are zero and whose other inputs are the message."""
    inputs = np.zeros(len(frozen), dtype=bool)
    inputs[~frozen] = message
    return transform(inputs)


def frozen_bits(bits: int, length: int) -> Flags:
    """Flag all inputs but the `length` most reliable, ranked by their polarisation weight."""
    levels = np.arange(bits.bit_length() - 1)
    weights = (np.arange(bits)[:, None] >> levels & 1) @ 2 ** (levels / 4)
    frozen = np.ones(bits, dtype=bool)
    frozen[np.argsort(-weights, kind="stable")[:length]] = False
    return frozen


def message_length(bits: int, correlation: float) -> int:
    """The length at which the list decoder succeeds half the time at this `correlation`."""
    rate = capacity(correlation)
    return round(bits * rate * (1 - _SHORTFALL * (1 - rate)))


def capacity(correlation: float) -> float:
    """What a normal value tells about the sign of another, in bits."""
    values = np.linspace(-8, 8, 4001)
    positive = normal_cdf(values * correlation / (1 - correlation**2) ** 0.5)
    chances = np.maximum([positive, 1 - positive], np.finfo(float).tiny)
    doubt = -(chances * np.log2(chances)).sum(axis=0)
    return float(1 - np.average(doubt, weights=np.exp(-(values**2) / 2)))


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
