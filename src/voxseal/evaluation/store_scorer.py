"""Scores and decisions from real stores, held in memory."""

from collections.abc import Iterator, Mapping
from itertools import tee

import numpy as np

from voxseal.arrays import Doubles
from voxseal.evaluation.plan import Reference
from voxseal.evaluation.scorers import Attempt, Size, chosen
from voxseal.models.base import SpeakerModel
from voxseal.recognition.decisions import Verification
from voxseal.recognition.embeddings import Voice
from voxseal.store.voicestore import VoiceStore

PROTECTED = "protected"
ACCEPTED = "accepted by the store"


class StoreScorer:
    """One store holds everyone. A second holds every other speaker, so that it meets strangers."""

    def __init__(self, model: SpeakerModel, *, fmr: float, listed: bool) -> None:
        self.store = VoiceStore.for_experiment(model, seed=0, fmr=fmr)
        self._half = VoiceStore.for_experiment(model, seed=0, fmr=fmr)
        self._listed = listed
        self._users: list[str] = []
        self.sizes: dict[str, Size] = {}
        self.gallery: dict[str, str] = {}
        """The users of the second store, by speaker."""

        self.identified: list[str | None] = []
        """The user that the second store named for each attempt."""

    def close(self) -> None:
        self.store.close()
        self._half.close()

    def enrol(self, reference: Reference, voice: Voice) -> None:
        user = str(len(self._users))
        self.store.enroll(user, voice)
        if not self._listed and len(self._users) % 2 == 0:
            self._half.enroll(user, voice)
            self.gallery[reference.speaker] = user
        self._users.append(user)
        self.sizes = self.sizes or {
            PROTECTED: Size.of(self.store.binariser.reference(voice.vectors))
        }

    def score(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        for results in (
            self._verify_listed(attempts) if self._listed else self._verify_all(attempts)
        ):
            yield {
                PROTECTED: np.array([result.score for result in results]),
                ACCEPTED: np.array([result.accepted for result in results], dtype=float),
            }

    def _verify_listed(self, attempts: Iterator[Attempt]) -> Iterator[list[Verification]]:
        for attempt in attempts:
            users = chosen(self._users, attempt.among)
            yield [self.store.verify(user, attempt.probe) for user in users]

    def _verify_all(self, attempts: Iterator[Attempt]) -> Iterator[list[Verification]]:
        verified, searched = tee(attempt.probe for attempt in attempts)
        for results, probe in zip(self.store.verify_all(verified), searched, strict=True):
            self.identified.append(self._half.identify(probe).user)
            yield [results[user] for user in self._users]
