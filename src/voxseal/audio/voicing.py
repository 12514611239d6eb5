"""Telling a voice from other sound, with a small recurrent network that `tools/detector` trains.

Energy cannot do this, and it matters: two unrelated noises often score as the same speaker.
"""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from voxseal.arrays import Doubles, Floats
from voxseal.audio.energy import HOP
from voxseal.audio.filterbank import FRAME, mel_energies
from voxseal.audio.runtime import open_session

BANDS = 80
STEP_FRAMES = 4
STEP = STEP_FRAMES * HOP
"""Samples per probability: 40 ms."""

LOOKAHEAD_STEPS = 7
"""The network hears this much of what follows a step before it answers for that step."""

STATE_SIZE = 128
SILENCE = 1e-30
_RANGE = np.float32(1e-7)  # Whatever is 70 dB under the peak counts as silence.
_PEAK_DECAY = 0.003  # In nepers a frame: 1.3 dB a second.


def relative_energies(energies: Floats, peak: float | Doubles) -> tuple[Floats, Doubles]:
    """Log mel energies as a share of a slowly falling peak, so that level does not matter.

    `energies` has shape (..., frames, bands), and `peak` is the log of the peak before them.
    Returns values from 0 for silence to 4, and the log of the peak after them.
    """
    totals = np.log(np.einsum("...i->...", energies).astype(float) + SILENCE)
    fall = _PEAK_DECAY * np.arange(1, totals.shape[-1] + 1)
    peaks = np.maximum(np.maximum.accumulate(totals + fall, axis=-1), peak) - fall
    shares = energies * np.exp(-peaks).astype(np.float32)[..., None]
    shares /= _RANGE
    shares += 1
    return np.log(shares, out=shares) / np.float32(4), peaks[..., -1:]


@cache
def _network() -> Any:
    return open_session((files(__package__) / "voicing.onnx").read_bytes())


class Voicing:
    """The probability of speech in each step of one channel, however it is cut into blocks."""

    def __init__(self) -> None:
        self._samples = np.zeros(0, dtype=np.float32)
        self._peak: float | Doubles = np.log(SILENCE)
        self._context = np.zeros((STEP_FRAMES, BANDS), dtype=np.float32)
        self._state = np.zeros((1, LOOKAHEAD_STEPS, STATE_SIZE), dtype=np.float32)
        self._early = LOOKAHEAD_STEPS

    def push(self, samples: Floats) -> Floats:
        """Take more 16 kHz samples, and return the probabilities of the steps now settled."""
        samples = np.concatenate([self._samples, samples])
        steps = max(0, len(samples) - (FRAME - HOP)) // STEP
        self._samples = samples[steps * STEP :]
        if not steps:
            return np.zeros(0, dtype=np.float32)
        energies = mel_energies(samples[: steps * STEP + FRAME - HOP], bands=BANDS)
        features, self._peak = relative_energies(energies, self._peak)
        features = np.concatenate([self._context, features])
        self._context = features[-STEP_FRAMES:]
        probabilities, self._state = _network().run(
            None, {"features": features[None], "state": self._state}
        )
        early, self._early = self._early, max(0, self._early - steps)
        return np.asarray(probabilities[0, early:])

    def finish(self, samples: Floats) -> Floats:
        """Take the last samples, and settle every remaining step as if silence followed."""
        length = len(self._samples) + len(samples)
        padding = -length % STEP + LOOKAHEAD_STEPS * STEP + FRAME - HOP
        # The last value is held, since a drop from an offset to zero would be a click.
        last = np.concatenate([[0], self._samples[-1:], samples[-1:]])[-1]
        return self.push(np.concatenate([samples, np.full(padding, last, dtype=np.float32)]))
