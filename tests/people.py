"""Made-up speakers as vectors, for tests of the store that need no audio."""

from dataclasses import dataclass, replace

import numpy as np

from voxseal.arrays import unit_length
from voxseal.models.base import fingerprint_of
from voxseal.models.calibration import Calibration
from voxseal.models.catalog import load_model
from voxseal.recognition.embeddings import Probe, Voice

DIMENSION = 128
FINGERPRINT = fingerprint_of(np.ones(DIMENSION, dtype=np.float32))
PRIOR = Calibration(
    code={"name": "projection", "bits": 2048},
    centre=0.5,
    spread=0.03,
    one_voice=0.6,
    stranger_cosine=0.28,
    own_cosine=0.8,
)


@dataclass(frozen=True)
class VectorModel:
    """Stands for the model that made the vectors below. It takes no audio."""

    name: str = "vectors"
    dimension: int = DIMENSION
    prior: Calibration | None = PRIOR

    @property
    def fingerprint(self):
        return FINGERPRINT

    def embed(self, speech):
        raise AssertionError("These tests pass vectors, not audio")


class OtherModel(VectorModel):
    """What a store is upgraded to. Its vectors are the first model's, reversed."""

    fingerprint = fingerprint_of(np.linspace(-1, 1, DIMENSION, dtype=np.float32))


def by_other_model(embedding):
    vectors = embedding.vectors[:, ::-1].copy()
    return replace(embedding, vectors=vectors, fingerprint=OtherModel.fingerprint)


def by_both_models(embedding):
    return replace(embedding, others=(by_other_model(embedding),))


def quick_model():
    """It takes audio, and the three synthetic voices are far from its threshold."""
    paper, code = load_model("paper"), {"name": "projection", "bits": 8192}
    return replace(paper, prior=replace(paper.prior, code=code, centre=0.49, spread=0.02))


def _vectors(person, take, count, room):
    def draw(*seed, shape=DIMENSION):
        return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)

    identity = draw(0, person) + room * draw(1)
    return unit_length(identity + 0.6 * draw(2, person, take, shape=(count, DIMENSION)))


def voice(person, *, take=0, room=0.0):
    """`room` makes everyone sound alike, as sharing a microphone does."""
    return Voice(_vectors(person, take, 8, room), 24.0, FINGERPRINT)


def probe(person, *, take=1, room=0.0):
    return Probe(_vectors(person, take, 1, room), 3.0, FINGERPRINT)
