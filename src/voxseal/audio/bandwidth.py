"""Telling wideband speech from that of an 8 kHz file, and both from that of a telephone line."""

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.filterbank import even_energies
from voxseal.audio.recording import RATE

_COARSE_BANDS = 6  # Triangles that peak 1,143 Hz apart; the fifth spans 4.6 to 6.9 kHz.
_FINE_BANDS = 15  # Triangles that peak 500 Hz apart.
_RAMP_DB = (-56, -46)  # Muffled microphones come down to about -45 dB; 8 kHz files lie below -60.
_CLIFF_DB = -45  # Voices and microphones fall by less than 40 dB over that octave.
_LOUDEST_HISS = 10 ** (-38 / 10)
_BASS_DB = -13  # Nine voices in ten have more than -11 dB, and less than -13 dB after a line.
_BASS_FRAME = 512


def wideband_share(speech: Floats) -> float:
    """1 if the voice reaches above 4.5 kHz, 0 if it does not, and in between where unclear."""
    return _share(*even_energies(speech, _COARSE_BANDS))


def is_wideband(speech: Floats) -> bool:
    """Whether the voice reaches above 4.5 kHz, and the spectrum does not end below 6.5 kHz.

    It does end there in a low-rate MP3 or an 11 kHz file.
    """
    coarse, fine = even_energies(speech, _COARSE_BANDS, _FINE_BANDS)
    middle, top = np.sort(fine[:, [6, 13]], axis=0)[len(fine) * 9 // 10]  # 3.5 and 7 kHz.
    return bool(10 * np.log10(top / middle) >= _CLIFF_DB) and _share(coarse) >= 0.5


def _share(coarse: Floats) -> float:
    energies = np.sort(coarse, axis=0)
    quiet, loud = energies[len(energies) // 5], energies[len(energies) * 9 // 10]
    # Rounding to 16 bits fills the empty band of a quiet recording with steady, faint hiss.
    hiss = min(2 * quiet[4] / loud[0], _LOUDEST_HISS)
    ratio = max(float(loud[4] / loud[0] - hiss), 1e-12)
    return float(np.interp(10 * np.log10(ratio), _RAMP_DB, (0, 1)))


def lacks_bass(speech: Floats) -> bool:
    """Whether 90 to 190 Hz is as faint beside 300 to 1,000 Hz as a telephone line leaves it."""
    frames = speech[: len(speech) - len(speech) % _BASS_FRAME].reshape(-1, _BASS_FRAME)
    taper = np.hanning(_BASS_FRAME).astype(np.float32)
    power = np.square(np.abs(np.fft.rfft(frames * taper))).sum(axis=0)
    hertz = np.fft.rfftfreq(_BASS_FRAME, 1 / RATE)
    bass, middle = (power[(hertz >= a) & (hertz <= b)].mean() for a, b in ((90, 190), (300, 1000)))
    return bool(bass < middle * 10 ** (_BASS_DB / 10))
