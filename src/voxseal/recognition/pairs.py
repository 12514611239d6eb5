"""Whether two recordings are one person, with no store to learn a threshold from.

Each recording is verified against the other, as against a store's only user, and the lower of the
two scores counts. So the order does not matter, and neither side can hide a second voice.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from voxseal.arrays import Doubles
from voxseal.audio.channels import find_speech
from voxseal.audio.recording import Source, source_name
from voxseal.audio.speech import Speech
from voxseal.binary.randomness import PUBLIC_SEED
from voxseal.cpu import single_threaded, thread_count
from voxseal.errors import SettingError
from voxseal.models.base import SpeakerModel
from voxseal.models.catalog import DEFAULT_MODEL, ModelSpec, load_model, require_calibration
from voxseal.recognition.bands import Band, band_of
from voxseal.recognition.cohort import Cohort
from voxseal.recognition.decisions import Verification
from voxseal.recognition.embedder import Embedder
from voxseal.recognition.embeddings import Probe
from voxseal.recognition.keyed import band_schemes
from voxseal.recognition.matcher import Claims, Matcher
from voxseal.recognition.profiles import Profile, Reference
from voxseal.recognition.threshold import DEFAULT_FMR, Threshold, check_fmr

Channels: TypeAlias = int | tuple[int | None, int | None] | None

# A lone user's margin for strangers in their room is met in full from this much speech a side.
# Sooner, and under 90% of read-dev's cross-session pairs would pass: see `benchmarks.compare`.
_FULL_MARGIN_SECONDS = 12.8


@single_threaded()
def compare(
    first: Source | Speech,
    second: Source | Speech,
    *,
    model: ModelSpec = DEFAULT_MODEL,
    fmr: float = DEFAULT_FMR,
    channel: Channels = None,
    threads: int | None = None,
) -> Verification:
    """Decide whether two recordings are one person. It needs no store, and keeps nothing.

    The rate comes from the model's calibration alone, which is for strangers who were recorded
    apart. Among strangers who share a room or a language, ten times as many can pass. A store
    learns how alike its users sound, so guard with that.

    Args:
        first: A recording with 0.8 s of one person's speech, or better 15 s.
        second: Another. The order does not matter, and either may have come through a telephone.
        model: The speaker model, as `load_model` takes it. It must be calibrated.
        fmr: The share of unrelated strangers to accept.
        channel: The speaker's channel, counting from 1: one for both, or a pair with one for each.
        threads: The most cores to use. By default, all.

    Returns:
        The score and the threshold. It is true for one person, and falsy otherwise.

    Raises:
        AudioError: A recording cannot be read, or has too little speech or a second voice.
        ModelError: The model cannot be loaded, or has no calibration.

    Example:
        >>> if compare("monday.wav", "tuesday.m4a"):
        ...     print("The same person")
    """
    fmr, threads = check_fmr(fmr), thread_count(threads)
    channels = channel if isinstance(channel, tuple | list) else (channel, channel)
    if len(channels) != 2:
        raise SettingError(f"Give one channel or a pair of them, not {len(channels)}.")
    both = [
        find_speech(source, channel=its, name=source_name(source, f"The {which} recording"))
        for source, its, which in zip((first, second), channels, ("first", "second"), strict=True)
    ]
    pairing = Pairing(load_model(model), threads)
    band = max(map(pairing.band, both))
    mine, theirs = (pairing.probe(each, band) for each in both)
    if mine.band is not theirs.band:  # Leaving out a background voice has narrowed one of them.
        band = max(mine.band, theirs.band)
        mine, theirs = (pairing.probe(each, band) for each in both)
    return pairing.compare([mine], [theirs], fmr)[0][0]


class Pairing:
    """The steps of `compare`, apart, so that a recording can be analysed once for many pairs."""

    def __init__(self, model: SpeakerModel, threads: int = 1) -> None:
        # No bits leave this process, so they need no secret, and a pair always scores the same.
        schemes = band_schemes(require_calibration(model), model.dimension, PUBLIC_SEED)
        self._embedder, self._matcher = Embedder(model, threads), Matcher(schemes, Cohort(schemes))

    def band(self, speech: Speech) -> Band:
        """The widest in which it can be compared."""
        return min(band_of(speech.samples), max(self._matcher.schemes))

    def probe(self, speech: Speech, band: Band) -> Probe:
        return self._embedder.probe(speech, against=[band])

    def compare(
        self, firsts: Sequence[Probe], seconds: Sequence[Probe], fmr: float
    ) -> list[list[Verification]]:
        """A row for each of `firsts`, with a result for each of `seconds`. All have one band."""
        scores = np.minimum(self._scores(firsts, seconds), self._scores(seconds, firsts).T)
        calibration = self._matcher.schemes[firsts[0].band].calibration
        nobody = Threshold.alone(calibration)

        def threshold(probe: Probe) -> float:
            reach = min(probe.seconds / _FULL_MARGIN_SECONDS, 1)
            cohesion = self._profile(probe)[probe.band].cohesion
            return float(nobody.score(np.array([fmr]), np.array([cohesion]), reach)[0])

        # The shorter recording limits what a genuine pair can score.
        thresholds = np.minimum.outer([*map(threshold, firsts)], [*map(threshold, seconds)])
        rows = zip(scores.tolist(), thresholds.tolist(), strict=True)
        return [list(map(Verification, *row)) for row in rows]

    def _scores(self, probes: Sequence[Probe], others: Sequence[Probe]) -> Doubles:
        claims = Claims(self._matcher, [self._profile(each) for each in others])
        return np.array([[each.score for each in claims.compare(p, DEFAULT_FMR)] for p in probes])

    def _profile(self, probe: Probe) -> Profile:
        if len(probe.vectors) > 1:
            return self._matcher.profile(probe)
        # One segment does not show how well a speaker agrees with themselves.
        scheme = self._matcher.schemes[probe.band]
        return {probe.band: Reference((scheme.encode(probe.vectors),), scheme.calibration.centre)}
