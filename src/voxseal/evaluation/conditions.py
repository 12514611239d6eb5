"""Making probes harder: shorter, noisier, or as a telephone would pass them."""

import math
import zlib
from dataclasses import dataclass

from voxseal.arrays import Floats
from voxseal.audio.degrade import add_noise, crop, telephone
from voxseal.audio.recording import RATE, Audio
from voxseal.errors import SettingError
from voxseal.recognition.embedder import MIN_PROBE_SECONDS


@dataclass(frozen=True, kw_only=True)
class Condition:
    """What happens to each probe, in this order. Enrolment stays clean."""

    seconds: float | None = None
    """Keep a stretch of the recording this long, pauses included."""

    snr_db: float | None = None
    """Add pink noise this far below the speech."""

    telephone: bool = False

    def __post_init__(self) -> None:
        if self.seconds is not None and not MIN_PROBE_SECONDS <= self.seconds < math.inf:
            raise SettingError(f"Probes need at least {MIN_PROBE_SECONDS} s, not {self.seconds}.")
        if self.snr_db is not None and not -100 <= self.snr_db <= 100:
            raise SettingError(f"The noise level must be -100 to 100 dB, not {self.snr_db}.")

    def __str__(self) -> str:
        parts = [
            self.seconds is not None and f"cut to {self.seconds:g} s",
            self.snr_db is not None and f"pink noise at {self.snr_db:g} dB SNR",
            self.telephone and "telephone band",
        ]
        return ", ".join(filter(None, parts)) or "as recorded"  # type: ignore[arg-type]

    def apply(self, audio: Audio, label: str) -> Audio:
        """Degrade 16 kHz `audio`. The same `label` gives the same stretch and the same noise."""
        if self == CLEAN:
            return audio
        seed = zlib.crc32(ascii(label).encode())
        return Audio([self._channel(each, seed) for each in audio.samples], RATE, name=audio.name)

    def _channel(self, samples: Floats, seed: int) -> Floats:
        if self.seconds is not None:
            samples = crop(samples, seconds=self.seconds, seed=seed)
        if self.snr_db is not None:
            samples = add_noise(samples, snr_db=self.snr_db, seed=seed)
        return telephone(samples) if self.telephone else samples


CLEAN = Condition()
