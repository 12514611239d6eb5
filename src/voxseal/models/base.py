"""What a speaker model is, and how two are known to be the same."""

from typing import Protocol, runtime_checkable

import numpy as np

from voxseal.arrays import Floats, unit_length
from voxseal.audio.recording import RATE
from voxseal.models.calibration import Calibration

_FINGERPRINT_SIZE = 256
_SAME_MODEL_COSINE = 0.999


@runtime_checkable
class SpeakerModel(Protocol):
    """Turns speech into a vector. `embed` is called from several threads at once.

    A model may also have `embed_parts(samples, parts)`, if one pass over a clip can give a vector
    for each of many stretches of it. `parts` are (start, stop) in samples and may overlap. The
    result has shape (parts, dimension), each row has length one, and the row of the whole clip is
    what `embed` gives. Without that method, each part is embedded by itself.
    """

    @property
    def name(self) -> str:
        """What `load_model` takes to find this model again."""

    @property
    def dimension(self) -> int: ...

    @property
    def prior(self) -> Calibration | None:
        """None until the model is calibrated."""

    @property
    def fingerprint(self) -> Floats:
        """`fingerprint_of` its vector for `reference_signal()`."""

    def embed(self, speech: Floats) -> Floats:
        """A vector of length one, centred on the population, for 16 kHz mono speech."""


def reference_signal() -> Floats:
    """Two seconds of a gliding, vowel-like sound. Stored fingerprints depend on every sample."""
    time = np.arange(2 * RATE) / RATE
    pitch = 140 + 35 * np.sin(2 * np.pi * 0.9 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    first = 550 + 250 * np.sin(2 * np.pi * 2.3 * time)
    second = 1600 + 600 * np.cos(2 * np.pi * 1.7 * time)
    signal = 0.02 * np.sin(0.7 * np.arange(len(time)) ** 2)  # A fast chirp fills every band.
    for harmonic in range(1, 25):
        peaks = sum(1 / (1 + ((harmonic * pitch - peak) / 120) ** 2) for peak in (first, second))
        signal += peaks * np.sin(harmonic * phase)
    return np.asarray(0.08 * signal * (1.2 + np.sin(2 * np.pi * 3.1 * time)), dtype=np.float32)


def fingerprint_of(vector: Floats) -> Floats:
    """Fold a vector of any dimension into a few values."""
    padded = np.pad(vector, (0, -len(vector) % _FINGERPRINT_SIZE))
    return unit_length(padded.reshape(-1, _FINGERPRINT_SIZE).sum(axis=0))


def same_fingerprint(first: Floats, second: Floats) -> bool:
    """Whether two models compute the same thing, whatever their files' bytes or names."""
    return first.shape == second.shape and float(first @ second) >= _SAME_MODEL_COSINE
