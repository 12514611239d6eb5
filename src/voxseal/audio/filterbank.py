"""One framing and mel filterbank for MFCCs and for neural models, as Kaldi defines them."""

from functools import cache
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
_FRAMES_PER_BLOCK = 64  # Small enough to stay in the processor's cache.
_BANDS_PER_GROUP = 16


class _Bands(NamedTuple):
    """Neighbouring bands, and their weights for the real and imaginary parts of their bins."""

    bands: slice
    parts: slice
    weights: Floats


def frames_of(samples: Floats) -> Floats:
    """A view of 16 kHz `samples` as overlapping frames with no padding. Shape (frames, 400)."""
    if len(samples) < FRAME:
        raise SpeechError(f"Features need at least {FRAME} samples, not {len(samples)}.")
    return sliding_window_view(samples, FRAME)[::HOP]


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


def _band_energies(samples: Floats, taper: Floats, weights: list[_Bands]) -> Floats:
    """Each frame's power spectrum times `_mel_weights`. Shape (frames, bands)."""
    frames = frames_of(samples)
    emphasised = samples.copy()
    emphasised[1:] -= PREEMPHASIS * samples[:-1]
    emphasised_frames = frames_of(emphasised)
    # Pre-emphasis is linear, so each frame's mean can be taken out after it.
    offsets = (1 - PREEMPHASIS) / FRAME * np.einsum("ij->i", frames)[:, None]
    firsts = ((1 - PREEMPHASIS) * frames[:, 0] - offsets[:, 0]) * taper[0]
    energies = np.empty((len(frames), weights[-1].bands.stop), dtype=np.float32)
    # Every step works in place on whole rows of these, since fresh memory is slow.
    buffer = np.zeros((_FRAMES_PER_BLOCK, FFT_SIZE), dtype=np.float32)
    spectra: Any = np.empty((_FRAMES_PER_BLOCK, FFT_SIZE // 2 + 1), dtype=np.complex64)
    for start in range(0, len(frames), _FRAMES_PER_BLOCK):
        rows = slice(start, start + _FRAMES_PER_BLOCK)
        block = buffer[: len(frames[rows])]
        block[:, :FRAME] = emphasised_frames[rows]
        block -= offsets[rows]
        block *= taper
        block[:, 0] = firsts[rows]
        # With its default scale of one, NumPy computes float32 input in slow double precision.
        parts = np.fft.rfft(block, norm="forward", out=spectra[: len(block)]).view(np.float32)
        np.square(parts, out=parts)
        for group in weights:
            np.matmul(parts[:, group.parts], group.weights, out=energies[rows, group.bands])
    return energies


@cache
def _taper(window: Window) -> Floats:
    shape = {"povey": np.hanning(FRAME) ** 0.85, "hamming": np.hamming(FRAME)}[window]
    return np.pad(shape, (0, FFT_SIZE - FRAME)).astype(np.float32)


@cache
def _mel_weights(bands: int, low_hz: float, high_hz: float, knee_hz: float) -> list[_Bands]:
    """Mel triangles, in groups, since most of one matrix would be zeros."""
    bins = np.log1p(np.fft.rfftfreq(FFT_SIZE, 1 / RATE) / knee_hz)
    edges, width = np.linspace(
        np.log1p(low_hz / knee_hz), np.log1p(high_hz / knee_hz), bands + 2, retstep=True
    )
    triangles = np.maximum(0, 1 - np.abs(bins[:, None] - edges[1:-1]) / width)
    triangles *= FFT_SIZE**2  # This undoes the FFT's scale.
    matrix, groups = np.repeat(triangles, 2, axis=0).astype(np.float32), []
    for first in range(0, bands, _BANDS_PER_GROUP):
        own = slice(first, min(first + _BANDS_PER_GROUP, bands))
        used = np.flatnonzero(matrix[:, own].any(axis=1))
        parts = slice(used.min(initial=len(matrix)), used.max(initial=0) + 1)
        groups.append(_Bands(own, parts, matrix[parts, own].copy()))
    return groups
