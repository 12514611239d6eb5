"""A model that voxseal trained itself: features, then a UBM's statistics, then a vector."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add

import numpy as np

from voxseal.arrays import Floats, unit_length
from voxseal.audio.bandwidth import wideband_share
from voxseal.audio.cepstra import FrontEnd
from voxseal.cpu import single_threaded
from voxseal.errors import SettingError
from voxseal.models.base import fingerprint_of, reference_signal
from voxseal.models.calibration import Calibration
from voxseal.models.ivector import IVectors
from voxseal.models.mixture import Mixture, Statistics, adapt
from voxseal.models.supervector import Supervectors
from voxseal.models.whitening import Whitening

_CUSTOMARY_RELEVANCE = 16.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Branch:
    """One front end and UBM, with the steps that make a unit vector of its statistics."""

    front_end: FrontEnd
    extractor: Supervectors | IVectors
    back_end: tuple[Whitening, ...] = ()
    weight: float = 1.0
    """Its share of a cosine, relative to the other branches."""

    wideband: bool = False
    """Whether it falls silent on narrowband speech, where it would describe only noise."""

    def __post_init__(self) -> None:
        if (
            self.extractor.ubm.means.shape[1] != self.front_end.dimension
            or any(len(step.mean) != self.extractor.dimension for step in self.back_end)
            or not 1e-3 <= self.weight <= 1e3
        ):
            raise SettingError(
                "A branch needs a front end, UBM and back end of matching sizes, and a weight "
                "from 0.001 to 1,000."
            )

    def statistics(self, speech: Floats) -> Statistics:
        return self.extractor.ubm.statistics(self.front_end.features(speech))

    def embed(self, speech: Floats) -> Floats:
        vector = unit_length(self.extractor.extract(self.statistics(speech)))
        for step in self.back_end:
            vector = step(vector)
        return vector


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedModel:
    """Its vector is those of its branches, joined. The paper's model has one branch."""

    name: str
    branches: tuple[Branch, ...]
    prior: Calibration | None = None
    speaker_digests: frozenset[int] = field(default=frozenset(), repr=False)

    def __post_init__(self) -> None:
        if all(branch.wideband for branch in self.branches):
            raise SettingError("A model needs a branch that works on narrowband speech too.")

    @property
    def dimension(self) -> int:
        return sum(branch.extractor.dimension for branch in self.branches)

    @cached_property
    def fingerprint(self) -> Floats:
        return fingerprint_of(self.embed(reference_signal()))

    @cached_property
    def archive(self) -> bytes:
        """The content of this model's file."""
        from voxseal.models.modelfile import dump_trained

        return dump_trained(self)

    def embed(self, speech: Floats) -> Floats:
        with single_threaded():
            gated = any(branch.wideband for branch in self.branches)
            share = wideband_share(speech) if gated else 1
            parts = [
                branch.embed(speech) * (branch.weight * (share if branch.wideband else 1)) ** 0.5
                for branch in self.branches
            ]
            return unit_length(np.concatenate(parts))

    def trained_on(self, speaker: str) -> bool:
        """Whether the training corpus had a speaker with this label."""
        return speaker_digest(speaker) in self.speaker_digests

    # The GMM-UBM baseline, which uses the first branch.

    @property
    def front_end(self) -> FrontEnd:
        return self.branches[0].front_end

    @property
    def ubm(self) -> Mixture:
        return self.branches[0].extractor.ubm

    def adapt(self, clips: Iterable[Floats]) -> Mixture:
        """One speaker's mixture from clips of speech, for `log_likelihood_ratios`."""
        branch = self.branches[0]
        relevance = getattr(branch.extractor, "relevance", _CUSTOMARY_RELEVANCE)
        return adapt(self.ubm, reduce(add, map(branch.statistics, clips)), relevance=relevance)


def speaker_digest(speaker: str) -> int:
    """Stands for a training speaker's label. It hides only labels that cannot be guessed."""
    return int.from_bytes(hashlib.sha256(speaker.encode(errors="surrogatepass")).digest()[:8])
