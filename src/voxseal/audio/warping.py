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

_LONGEST_WINDOW = 2**15 - 1  # Counts have 16 bits.
_TOP_LEVEL = 32_000
_SLOTS = 8192
_STRIDE = 30

Shorts: TypeAlias = NDArray[np.int16]
Counts: TypeAlias = NDArray[np.int32]


def warp(features: Floats, *, window: int = WINDOW) -> Floats:
    """Warp each column of `features` (frames, values) to a standard normal.

    The window stops at either end of the clip, and a shorter clip is its own window. Equal values
    share their mean rank, so a constant column becomes zero.
    """
    if features.ndim != 2 or not features.size or not 1 <= window <= _LONGEST_WINDOW:
        raise SettingError(
            "Warping needs features of shape (frames, values) and a window from 1 to "
            f"{_LONGEST_WINDOW:,}; got {features.shape} and {window}."
        )
    window = min(window, len(features))
    columns = np.ascontiguousarray(features.T, dtype=np.float32)
    warped = np.empty_like(columns)
    peaks = np.maximum(columns.max(axis=1), -columns.min(axis=1))
    _warp_columns(columns, peaks, window, _quantiles(window), warped)
    return warped.T


@lru_cache(maxsize=WINDOW)
def _quantiles(window: int) -> Floats:
    """Eq. 1 for every whole and half rank, from the lowest value up."""
    shares = np.arange(1, 2 * window) / (2 * window)
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())), dtype=np.float32)


@kernel()
def _warp_columns(
    columns: Floats, peaks: Floats, window: int, quantiles: Floats, warped: Floats
) -> None:
    """Rank values by 16-bit levels, which compare fastest, and then order those on one level."""
    frames = columns.shape[1]
    first, last = window // 2, frames - window + window // 2
    levels, below = np.empty(frames, dtype=np.int16), np.empty(frames, dtype=np.int16)
    ties, previous = np.empty(frames, dtype=np.int32), np.empty(frames, dtype=np.int32)
    for index in range(len(columns)):
        _quantise(columns[index], peaks[index], levels)
        below[:] = 0
        _count_fixed(levels[:first], levels[:window], below[:first])
        _count_sliding(levels[first:last], levels, window, below[first:last])
        _count_fixed(levels[last:], levels[-window:], below[last:])
        _count_ties(columns[index], levels, window, previous, ties)
        row = warped[index]
        for frame in range(frames):
            row[frame] = quantiles[np.uint32(2 * below[frame] + ties[frame])]


@kernel()
def _quantise(values: Floats, peak: float, levels: Shorts) -> None:
    """Give no value a lower level than a smaller one. Ranks are exact with any such levels."""
    if not 1e-30 < peak < np.inf:
        levels[:] = 0
        return
    scale = np.float32(_TOP_LEVEL / peak)
    for at in range(len(values)):
        levels[at] = np.int32(values[at] * scale)


# Both counts run across frames in their middle loop, which compiles to vector instructions.


@kernel()
def _count_fixed(levels: Shorts, others: Shorts, counts: Shorts) -> None:
    """Add 1 for each of `others` that is below a level."""
    for other in others:
        for at in range(len(levels)):
            counts[at] += other < levels[at]


@kernel()
def _count_sliding(levels: Shorts, column: Shorts, window: int, counts: Shorts) -> None:
    """The same, where the others of `levels[at]` are `column[at : at + window]`."""
    whole = window - window % _STRIDE
    for start in range(0, whole, _STRIDE):
        others = column[start:]
        for at in range(len(levels)):
            level, count = levels[at], counts[at]
            for offset in range(_STRIDE):
                count = np.int16(count + np.int16(others[at + offset] < level))
            counts[at] = count
    for start in range(whole, window):
        others = column[start:]
        for at in range(len(levels)):
            counts[at] += others[at] < levels[at]


@kernel()
def _count_ties(
    values: Floats, levels: Shorts, window: int, previous: Counts, ties: Counts
) -> None:
    """Among others on a value's level and in its window, count 2 if below it and 1 if equal.

    `previous` chains each frame to the last one whose level has the same slot in a hash table.
    """
    frames, half = len(values), window // 2
    latest = np.full(_SLOTS, -1, dtype=np.int32)
    ties[:] = 0
    for frame in range(frames):
        slot = np.uint32(levels[frame] & (_SLOTS - 1))
        other = previous[frame] = latest[slot]
        latest[slot] = frame
        start = min(frame - half, frames - window)
        # The first frames share one window, which reaches further forward than the rest.
        while other >= (start if frame >= window else 0):
            if levels[other] == levels[frame]:
                order = int(values[other] < values[frame]) - int(values[other] > values[frame])
                if other >= start:
                    ties[frame] += 1 + order
                if frame < max(other - half, 0) + window:
                    ties[other] += 1 - order
            other = previous[other]
