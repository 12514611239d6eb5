"""Noticing that two recordings are one, saved twice, whatever their formats and levels.

Like Haitsma and Kalker's audio fingerprint (2002), it looks at how the energy in each band
changes from moment to moment. Two takes of the same words differ in that; two encodings do not.
"""

import numpy as np
from numpy.typing import NDArray

from voxseal.arrays import unit_length
from voxseal.audio.energy import HOP
from voxseal.audio.filterbank import FRAME, log_mel
from voxseal.audio.speech import Speech, seconds

_BANDS = 16
_PERIOD = 256  # Time is folded onto this many hops, so that a delay becomes a rotation.
_CHANGE_HOPS = 3
_RANGE = 8.0  # In nepers: 35 dB. Codecs keep little of what is fainter.
_SAME_CORRELATION = 0.55  # Takes by one speaker reach 0.4, and copies through GSM or Opus 0.6.
_SAME_LENGTH = 0.8


class Repeats:
    def __init__(self) -> None:
        self._seconds: list[float] = []
        self._spectra: list[NDArray[np.complex64]] = []

    def is_new(self, speech: Speech) -> bool:
        """Whether `speech` differs from all that was passed before."""
        spectrum, length = _fingerprint(speech), seconds(speech.samples)
        similar = [
            earlier
            for earlier, other in zip(self._spectra, self._seconds, strict=True)
            if min(length, other) >= _SAME_LENGTH * max(length, other)
        ]
        if similar and np.fft.irfft(np.vecdot(similar, spectrum)).max() >= _SAME_CORRELATION:
            return False
        self._seconds.append(length)
        self._spectra.append(spectrum)
        return True


def _fingerprint(speech: Speech) -> NDArray[np.complex64]:
    """The Fourier transform over time of a pattern of length one. Shape (frequencies, bands)."""
    samples = np.pad(speech.samples, (0, FRAME - HOP))  # So that each hop starts a frame.
    energies = log_mel(samples, bands=_BANDS + 1, low_hz=300, high_hz=3400)
    contrasts = np.diff(np.maximum(energies, energies.max() - _RANGE), axis=1)
    changes = contrasts[_CHANGE_HOPS:] - contrasts[:-_CHANGE_HOPS]
    folded = np.zeros((_PERIOD, _BANDS), dtype=np.float32)
    np.add.at(folded, speech.hops[_CHANGE_HOPS:] % _PERIOD, changes)
    pattern = unit_length(folded.ravel()).reshape(folded.shape)
    return np.fft.rfft(pattern, axis=0).astype(np.complex64)
