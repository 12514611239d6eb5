"""How many of a key holder's answers a hijacked server needs to rebuild a voice.

The server may put any numbers in the place of a probe, and any threshold. So each answer tells on
which side of a chosen plane a user's sketch lies. The thief starts from a normal distribution that
fits other people's voices, always cuts it across its longest axis, and fits a normal to the half
that is left. That is assumed density filtering.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import ClassVar, cast

import numpy as np

from voxseal.arrays import Doubles, Floats
from voxseal.binary.projection import RandomProjection
from voxseal.cpu import Progress, single_threaded
from voxseal.evaluation.audit.database import Evidence, Finding
from voxseal.evaluation.audit.split import LocalKeyHolder, SplitStore
from voxseal.keyholder.client import KeyHolderClient, Product
from voxseal.keyholder.messages import Reach
from voxseal.models.base import SpeakerModel
from voxseal.protect.keys import Key
from voxseal.protect.schemes.split.pads import Padded
from voxseal.recognition.bands import Band
from voxseal.recognition.embeddings import Probe, Voice
from voxseal.recognition.segments import SEGMENT_SECONDS
from voxseal.store.record import normal_name
from voxseal.store.split.comparing import SplitComparer
from voxseal.store.split.matcher import encoding_of
from voxseal.store.split.roster import Entry
from voxseal.store.voicestore import VoiceStore

MOST_ANSWERS = 400
MOST_VICTIMS = 20
_ANSWERS_PER_TRY = 5
_SHRINKAGE = 0.3  # A few voices do not span the space, so every direction gets some variance.
_QUERY_NORM, _SCALE = 128, 2 * 128**2


class HijackedSplitStore(SplitStore):
    """The thief with the serving machine also puts questions to the key holder."""

    caveat: ClassVar[str] = (
        "The attack by questions works only on a model that has sketches. Where it is not listed, "
        "the row shows only what that machine stores, and not what the key holder's answers give."
    )

    def findings(self, evidence: Evidence) -> list[Finding]:
        counts = answers_to_rebuild(self.model, evidence.voices)
        if counts is None:
            return []
        rebuilt = sum(count is not None for count in counts) / len(counts)
        median = float(np.median([math.inf if each is None else each for each in counts]))
        # The vector that passes is a try too, so none is free.
        tries = max(median, 1) if math.isfinite(median) else None
        attack = f"ask the key holder up to {MOST_ANSWERS} questions"
        return [Finding(attack, rebuilt, "users", tries)]


@single_threaded()
def answers_to_rebuild(
    model: SpeakerModel, voices: Mapping[str, Voice], progress: Progress | None = None
) -> list[int | None] | None:
    """For up to 20 users, the answers after which the thief's vector passes as theirs.

    The thief knows everybody else's voice, and trying a vector is not counted as an answer.

    Returns:
        A count in steps of 5 for each user, or None where 400 were not enough. It is None
        altogether for a model that has no sketches, against which this attack does not work.
    """
    with VoiceStore.for_experiment(model, seed=0) as sealed:
        scheme = sealed.newest().matcher.schemes[Band.WIDE]
        if (encoding := encoding_of(scheme)).sketch_scale is None:
            return None
        for name, voice in voices.items():
            sealed.enroll(name, voice, other_names=False)
        store = LocalKeyHolder(Key.generate()).serve(sealed)
        known = np.array(
            [encoding.of_template(scheme.encode(v.vectors))[1] for v in voices.values()]
        )
        restore, counts = cast(RandomProjection, store.binariser).uncompensated, []

        def passes(name: str, sketch: Doubles) -> bool:
            vector: Floats = restore(sketch.astype(np.float32))
            return store.verify(
                name, Probe(vector[None], SEGMENT_SECONDS, model.fingerprint)
            ).accepted

        for at, name in enumerate(victims := list(voices)[:MOST_VICTIMS]):
            with store.vault.read() as transaction:
                bands = Entry.of(transaction.get(normal_name(name))).bands
            client = cast(SplitComparer, store.comparers.present()).client(
                transaction.state.keyholder
            )
            guesses = _guesses(client, bands[min(bands)].templates[0], np.delete(known, at, axis=0))
            tried = islice(enumerate(guesses), 0, MOST_ANSWERS + 1, _ANSWERS_PER_TRY)
            counts.append(next((answers for answers, each in tried if passes(name, each)), None))
            if progress:
                progress(at + 1, len(victims))
        return counts


def _guesses(client: KeyHolderClient, sketch: Padded, others: Doubles) -> Iterator[Doubles]:
    """The best guess before any answer, and after each."""
    mean, covariance = others.mean(axis=0), np.cov(others.T)
    even = np.trace(covariance) / len(mean) * np.eye(len(mean))
    variances, axes = np.linalg.eigh((1 - _SHRINKAGE) * covariance + _SHRINKAGE * even)
    while True:
        yield mean
        longest = int(variances.argmax())  # A cut across one axis leaves the others as they are.
        query = np.rint(_QUERY_NORM * axes[:, longest]).astype(np.int64)
        product = Product(query[None], [sketch], [_SCALE], sketched=False, recurs=True)
        middle = float(1 + query @ mean / _SCALE) / 2
        side = -1 if client.decide([product], partial(Reach, score=middle)) is None else 1
        mean = mean + side * math.sqrt(2 / math.pi * variances[longest]) * axes[:, longest]
        variances[longest] *= 1 - 2 / math.pi
