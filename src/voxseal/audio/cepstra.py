"""From speech to cepstral features (section 3.1 of the paper)."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.filterbank import FRAME, MEL_KNEE_HZ, frame_sums, log_mel
from voxseal.audio.recording import RATE
from voxseal.errors import SettingError

_MOST_BANDS = 128
_POWER_FLOOR = 1e-10


@dataclass(frozen=True, kw_only=True)
class FrontEnd:
    """MFCCs and log energy with derivatives. The defaults give the paper's 39 values."""

    cepstra: int = 12
    bands: int = 24
    derivatives: int = 2
    low_hz: float = 20
    high_hz: float = 7600
    knee_hz: float = MEL_KNEE_HZ
    """A higher knee spends more bands on high frequencies, where voices differ most."""

    energy: bool = True
    """Whether the first value is the frame's log energy or the zeroth cepstrum."""

    mean_share: float = 1.0
    """How much of the mean cepstrum is subtracted. It holds the microphone, but also the voice."""

    exponent: float = 0.0
    """Above 0, band energies are raised to this power, which noise disturbs less than a log."""

    warping: bool = True

    def __post_init__(self) -> None:
        counts = (self.cepstra, self.bands, self.derivatives)
        if not (
            all(isinstance(count, int) for count in counts)
            and 1 <= self.cepstra < self.bands <= _MOST_BANDS
            and 0 <= self.derivatives <= 2
            and 0 <= self.low_hz < self.high_hz <= RATE / 2
            and self.high_hz - self.low_hz >= 100
            and 100 <= self.knee_hz <= 1e6
            and 0 <= self.mean_share <= 1
            and 0 <= self.exponent <= 0.5
        ):
            raise SettingError(
                f"A front end needs fewer cepstra than bands, at most {_MOST_BANDS} bands between "
                f"0 and {RATE // 2} Hz, at most 2 derivatives, a knee of 100 Hz or more, a mean "
                f"share from 0 to 1 and an exponent from 0 to 0.5; got {self}."
            )

    @property
    def dimension(self) -> int:
        return (self.cepstra + 1) * (self.derivatives + 1)

    def mfcc(self, samples: Floats) -> Floats:
        """Energy, then cepstra, of 16 kHz `samples`, less their mean. Shape (frames, values)."""
        samples = np.asarray(samples, dtype=np.float32)
        bands = log_mel(
            samples,
            bands=self.bands,
            window="hamming",
            low_hz=self.low_hz,
            high_hz=self.high_hz,
            knee_hz=self.knee_hz,
        )
        # The transform is linear, so this is cepstral mean subtraction. Loudness always goes.
        mean = bands.mean(axis=0)
        bands -= self.mean_share * mean + (1 - self.mean_share) * mean.mean()
        if self.exponent:
            bands = np.exp(self.exponent * bands) - 1
        # Each value's frames lie together in memory, which suits every later step.
        values = (_cosines(self.bands, self.cepstra + 1).T @ bands.T).T
        if self.energy:
            energy = log_energy(samples)
            values[:, 0] = energy - energy.mean()
        return values

    def features(self, speech: Floats) -> Floats:
        """The whole chain, for the result of `read_speech`. Shape (frames, dimension)."""
        values = self.mfcc(speech)
        features = np.empty_like(values, shape=(len(values), self.dimension))
        orders = np.hsplit(features, self.derivatives + 1)
        orders[0][:] = values
        for lower, higher in pairwise(orders):
            derivative(lower, out=higher)
        if not self.warping:
            return features
        from voxseal.audio.warping import warp  # numba is slow to import.

        return warp(features)


def log_energy(samples: Floats) -> Floats:
    """The log energy of each frame about its own mean. Shape (frames,)."""
    energy = frame_sums(samples, samples) - np.square(frame_sums(samples)) / FRAME
    return np.asarray(np.log(np.maximum(energy, _POWER_FLOOR)))


def derivative(features: Floats, *, out: Floats | None = None) -> Floats:
    """The least-squares slope over five frames. The first and last frame are repeated."""
    padded = np.empty_like(features, shape=(len(features) + 4, features.shape[1]))
    padded[:2], padded[2:-2], padded[-2:] = features[0], features, features[-1]
    # (x[t + 1] - x[t - 1] + 2 (x[t + 2] - x[t - 2])) / 10, in place since fresh memory is slow.
    slopes: Floats = np.subtract(padded[4:], padded[:-4], out=out)
    slopes *= 2
    slopes += padded[3:-1]
    slopes -= padded[1:-3]
    slopes *= 0.1
    return slopes


@cache
def _cosines(bands: int, count: int) -> Floats:
    """The first `count` columns of a DCT-II, orthonormal from the second on."""
    angles = np.outer(np.arange(bands) + 0.5, np.arange(count)) * np.pi / bands
    return np.asarray(np.cos(angles) * (2 / bands) ** 0.5, dtype=np.float32)
