"""Telling a voice from other sound, with a small recurrent network that `tools/detector` trains.

Energy cannot do this, and it matters: two unrelated noises often score as the same speaker.
"""

import math
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from voxseal.arrays import Floats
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
_SILENCE = 1e-30
_RANGE = 1e-7  # Whatever is 70 dB under the peak counts as silence.

# In nepers of energy: 1.3 dB a second, 35 dB and 26 dB.
_DECAY_PER_FRAME, _FAR_BELOW, _HEADROOM = 0.003, 8.0, 6.0
_PATIENCE_FRAMES = 40


class RelativeEnergies:
    """Log mel energies as a share of a slowly falling peak, so that level does not matter.

    The network takes sound far below the peak for background. So the peak is forgotten after
    `patience` frames of nothing else, or one knock would hide a quiet speaker for half a minute.
    """

    def __init__(self, patience: float = _PATIENCE_FRAMES) -> None:
        self._patience = patience
        self._peak = math.log(_SILENCE)
        self._quiet: list[float] = []

    def __call__(self, energies: Floats) -> Floats:
        """From 0 for silence to 4, for the next frames. Shape (frames, bands)."""
        peaks, peak, quiet = [], self._peak, self._quiet
        for total in np.log(np.einsum("ij->i", energies) + _SILENCE).tolist():
            peak = total if total > peak - _DECAY_PER_FRAME else peak - _DECAY_PER_FRAME
            if total < peak - _FAR_BELOW:
                quiet.append(total)
                if len(quiet) >= self._patience:
                    peak = max(quiet) + _HEADROOM
                    quiet.clear()
            elif quiet:
                quiet.clear()
            peaks.append(peak)
        self._peak = peak
        shares = energies * (np.exp(np.negative(peaks)) / _RANGE).astype(np.float32)[:, None]
        shares += 1
        return np.asarray(np.log(shares, out=shares) / np.float32(4))


@cache
def _network() -> Any:
    return open_session((files(__package__) / "voicing.onnx").read_bytes())


class Voicing:
    """The probability of speech in each step of one channel, however it is cut into blocks."""

    def __init__(self) -> None:
        self._samples = np.zeros(0, dtype=np.float32)
        self._relative = RelativeEnergies()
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
        features = np.concatenate([self._context, self._relative(energies)])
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
