"""Feature warping (Eq. 1): each value becomes the normal quantile of its rank in a window."""

from functools import lru_cache
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from voxseal.arrays import Floats
from voxseal.errors import SettingError
from voxseal.kernels import kernel

WINDOW = 301
"""Frames in 3 s, and one more so that the window has a centre."""

_STRIDE = 10

Counts: TypeAlias = NDArray[np.int32]


def warp(features: Floats, *, window: int = WINDOW) -> Floats:
    """Warp each column of `features` (frames, values) to a standard normal.

    The window stops at either end of the clip, and a shorter clip is its own window. Equal values
    share their mean rank, so a constant column becomes zero.
    """
    if features.ndim != 2 or not features.size or window < 1:
        raise SettingError(
            "Warping needs features of shape (frames, values) and a window of at least 1; "
            f"got {features.shape} and {window}."
        )
    window = min(window, len(features))
    columns = np.ascontiguousarray(features.T, dtype=np.float32)
    warped = np.empty_like(columns)
    _warp_columns(columns, window, _quantiles(window), warped)
    return warped.T


@lru_cache(maxsize=WINDOW)
def _quantiles(window: int) -> Floats:
    """Eq. 1 for every whole and half rank, from the lowest value up."""
    shares = np.arange(1, 2 * window) / (2 * window)
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())), dtype=np.float32)


@kernel()
def _warp_columns(columns: Floats, window: int, quantiles: Floats, warped: Floats) -> None:
    frames = columns.shape[1]
    first, last = window // 2, frames - window + window // 2
    for index in range(len(columns)):
        column = columns[index]
        half_ranks = np.zeros(frames, dtype=np.int32)
        _count_fixed(column[:first], column[:window], half_ranks[:first])
        _count_sliding(column[first:last], column, window, half_ranks[first:last])
        _count_fixed(column[last:], column[-window:], half_ranks[last:])
        row = warped[index]
        for frame in range(frames):
            row[frame] = quantiles[np.uint32(max(half_ranks[frame] - 1, 0))]


# Both counts run across frames in their middle loop, which compiles to vector instructions.


@kernel()
def _count_fixed(values: Floats, others: Floats, counts: Counts) -> None:
    """Add 2 for each of `others` that is below a value, and 1 for each that equals it."""
    for other in others:
        for at in range(len(values)):
            counts[at] = _add(counts[at], other, values[at])


@kernel()
def _count_sliding(values: Floats, column: Floats, window: int, counts: Counts) -> None:
    """The same, where the others of `values[at]` are `column[at : at + window]`."""
    whole = window - window % _STRIDE
    for start in range(0, whole, _STRIDE):
        others = column[start:]
        for at in range(len(values)):
            value, count = values[at], counts[at]
            for offset in range(_STRIDE):
                count = _add(count, others[at + offset], value)
            counts[at] = count
    for start in range(whole, window):
        others = column[start:]
        for at in range(len(values)):
            counts[at] = _add(counts[at], others[at], values[at])


@kernel()
def _add(count: np.int32, other: float, value: float) -> np.int32:
    return np.int32(np.int32(count + np.int32(other < value)) + np.int32(other <= value))
