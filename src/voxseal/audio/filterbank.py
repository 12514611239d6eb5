"""One framing and mel filterbank for MFCCs and for neural models, as Kaldi defines them."""

from functools import cache
from itertools import accumulate
from math import gcd
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxseal.arrays import Floats
from voxseal.audio.energy import HOP
from voxseal.audio.recording import RATE
from voxseal.errors import SpeechError

FRAME = 400
"""Samples in a frame: 25 ms."""

MEL_KNEE_HZ = 700
"""Bands are evenly spaced below the knee and widen above it."""

Window = Literal["povey", "hamming"]

FFT_SIZE = 512
PREEMPHASIS = np.float32(0.97)
_FLOOR = np.finfo(np.float32).eps
_FRAMES_PER_BLOCK = 360  # Small enough to stay in the processor's cache.
_BANDS_PER_GROUP = 8
_NO_KNEE_HZ = 1e6


class _Bands(NamedTuple):
    """Neighbouring bands, the bins that they cover, and weights of shape (bands, bins)."""

    bands: slice
    bins: slice
    weights: Floats


def frames_of(samples: Floats) -> Floats:
    """A view of 16 kHz `samples` as overlapping frames with no padding. Shape (frames, 400)."""
    if len(samples) < FRAME:
        raise SpeechError(f"Features need at least {FRAME} samples, not {len(samples)}.")
    return sliding_window_view(samples, FRAME)[::HOP]


def frame_sums(*signals: Floats) -> Floats:
    """The sum over each frame of one signal, or of the product of several. Shape (frames,)."""
    size = gcd(FRAME, HOP)  # Frames overlap in whole parts of this size, each summed only once.
    parts = [each[: len(each) // size * size].reshape(-1, size) for each in signals]
    sums = np.einsum(",".join(["ij"] * len(parts)) + "->i", *parts)
    return np.convolve(sums, np.ones(FRAME // size, sums.dtype), "valid")[:: HOP // size]


def log_mel(
    samples: Floats,
    *,
    bands: int = 80,
    window: Window = "povey",
    low_hz: float = 20,
    high_hz: float = RATE / 2,
    knee_hz: float = MEL_KNEE_HZ,
) -> Floats:
    """Log mel energies of 16 kHz `samples`, without dither. Shape (frames, bands)."""
    samples = np.asarray(samples, dtype=np.float32)
    energies = _band_energies(
        samples, _taper(window), _mel_weights(bands, low_hz, high_hz, knee_hz)
    )
    return np.log(np.maximum(energies, _FLOOR, out=energies), out=energies)


def mel_energies(samples: Floats, *, bands: int) -> Floats:
    """What `log_mel` takes the log of by default, with no floor. Shape (frames, bands)."""
    return _band_energies(samples, _taper("povey"), _mel_weights(bands, 20, RATE / 2, MEL_KNEE_HZ))


def even_energies(samples: Floats, *counts: int) -> list[Floats]:
    """For each count, the energies in that many evenly spaced bands, all from one transform."""
    energies = _band_energies(
        np.asarray(samples, np.float32), _taper("povey"), _even_weights(counts)
    )
    return np.split(np.maximum(energies, _FLOOR), np.cumsum(counts)[:-1], axis=1)


def _band_energies(samples: Floats, taper: Floats, weights: list[_Bands]) -> Floats:
    """Each frame's power spectrum times `_mel_weights`. Shape (frames, bands)."""
    frames = frames_of(samples)
    # Pre-emphasis is linear, so each frame's mean can be taken out after it.
    offsets = (1 - PREEMPHASIS) / FRAME * frame_sums(samples)
    firsts = (1 - PREEMPHASIS) * frames[:, 0] - offsets
    energies = np.empty((weights[-1].bands.stop, len(frames)), dtype=np.float32)
    # Every step works in place on these, since fresh memory is slow.
    most = min(len(frames), _FRAMES_PER_BLOCK)
    emphasised = np.zeros((most - 1) * HOP + FRAME, dtype=np.float32)
    emphasised_frames = frames_of(emphasised)
    padded = np.zeros((most, FFT_SIZE), dtype=np.float32)
    spectra: Any = np.empty((FFT_SIZE // 2 + 1, most), dtype=np.complex64)
    halves = np.empty((len(energies), 2 * most), dtype=np.float32)
    with np.errstate():  # Leaving it restores the buffer size.
        np.setbufsize(256)  # With room for a whole frame, NumPy would copy each one twice more.
        for start in range(0, len(frames), most):
            count = min(most, len(frames) - start)
            rows, block = slice(start, start + count), padded[:count]
            own = samples[start * HOP :][: len(emphasised)]
            change = np.multiply(own[:-1], PREEMPHASIS, out=emphasised[1 : len(own)])
            np.subtract(own[1:], change, out=change)
            np.subtract(emphasised_frames[:count], offsets[rows, None], out=block[:, :FRAME])
            block[:, 0] = firsts[rows]
            block *= taper
            # With its default scale of one, NumPy computes float32 input in slow double precision.
            np.fft.rfft(block, norm="forward", out=spectra.T[:count])
            # Real and imaginary parts stay apart until they are bands, of which there are fewer.
            parts, sums = spectra.view(np.float32)[:, : 2 * count], halves[:, : 2 * count]
            np.square(parts, out=parts)
            for group in weights:
                np.matmul(group.weights, parts[group.bins], out=sums[group.bands])
            np.add(sums[:, ::2], sums[:, 1::2], out=energies[:, rows])
    return energies.T


@cache
def _taper(window: Window) -> Floats:
    shape = {"povey": np.hanning(FRAME) ** 0.85, "hamming": np.hamming(FRAME)}[window]
    return np.pad(shape, (0, FFT_SIZE - FRAME)).astype(np.float32)


@cache
def _even_weights(counts: tuple[int, ...]) -> list[_Bands]:
    return [
        group._replace(bands=slice(first + group.bands.start, first + group.bands.stop))
        for count, first in zip(counts, accumulate(counts, initial=0), strict=False)
        for group in _mel_weights(count, 0, RATE / 2, _NO_KNEE_HZ)
    ]


@cache
def _mel_weights(bands: int, low_hz: float, high_hz: float, knee_hz: float) -> list[_Bands]:
    """Mel triangles, in groups, since most of one matrix would be zeros."""
    bins = np.log1p(np.fft.rfftfreq(FFT_SIZE, 1 / RATE) / knee_hz)
    edges, width = np.linspace(
        np.log1p(low_hz / knee_hz), np.log1p(high_hz / knee_hz), bands + 2, retstep=True
    )
    triangles = np.maximum(0, 1 - np.abs(bins - edges[1:-1, None]) / width)
    triangles *= FFT_SIZE**2  # This undoes the FFT's scale.
    groups = []
    for first in range(0, bands, _BANDS_PER_GROUP):
        own = slice(first, min(first + _BANDS_PER_GROUP, bands))
        used = np.flatnonzero(triangles[own].any(axis=0))
        covered = slice(used.min(initial=len(bins)), used.max(initial=0) + 1)
        groups.append(_Bands(own, covered, triangles[own, covered].astype(np.float32)))
    return groups
