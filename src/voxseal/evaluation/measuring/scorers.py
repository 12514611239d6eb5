"""The systems that an evaluation compares. Each enrols voices, then scores a stream of probes."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import tee
from typing import Generic, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from voxseal.arrays import Doubles, Floats, Integers, unit_length
from voxseal.binary.hamming import HammingScheme
from voxseal.cpu import Item
from voxseal.evaluation.corpus.clips import Clip
from voxseal.evaluation.corpus.plan import Enrollee
from voxseal.evaluation.measuring.binarisers import GuardedBinariser, Size
from voxseal.models.base import SpeakerModel
from voxseal.recognition.bands import Band, common_bands
from voxseal.recognition.decisions import Verification
from voxseal.recognition.embeddings import Probe, Voice
from voxseal.store.voicestore import VoiceStore

PROTECTED = "protected"
ACCEPTED = "accepted by the store"
STRANGER_ACCEPTED = "accepted by the half store"
"""NaN unless that store holds the claimed user and not the speaker."""


class Attempt(NamedTuple):
    clip: Clip
    probe: Probe
    among: Integers | None
    """The enrolments to compare with, by their order. None is all of them."""


def chosen(enrolled: Sequence[Item], among: Integers | None) -> Sequence[Item]:
    return enrolled if among is None else [enrolled[at] for at in among]


class Scorer(Protocol):
    sizes: dict[str, Size]
    """The systems that it scores for, by name. Known after the first enrolment."""

    def enrol(self, enrollee: Enrollee, voice: Voice) -> None: ...

    def score(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        """For each attempt, each system's scores against the chosen enrolments."""


class _TemplateScorer(ABC, Generic[Item]):
    """Keeps a template in each of a voice's bands, and compares in those that a store would."""

    def __init__(self) -> None:
        self._profiles: list[dict[Band, Item]] = []
        self.sizes: dict[str, Size] = {}

    @abstractmethod
    def _encode(self, vectors: Floats) -> Item:
        """Make a template, and note its size."""

    @abstractmethod
    def _join(self, templates: list[Item]) -> Item:
        """Put several templates in the form in which they are compared at once."""

    @abstractmethod
    def _compare(self, vectors: Floats, templates: Item) -> ArrayLike:
        """As in the store, the mean over a probe's segments. Shape (systems, templates)."""

    def enrol(self, enrollee: Enrollee, voice: Voice) -> None:
        self._profiles.append({band: self._encode(each) for band, each in voice.by_band().items()})

    def score(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        everyone = cache(partial(self._grouped, self._profiles))
        for _, probe, among in attempts:
            vectors, profiles = probe.by_band(), chosen(self._profiles, among)
            scores = np.empty((len(self.sizes), len(profiles)))
            for places, templates in everyone() if among is None else self._grouped(profiles):
                mine, theirs = common_bands(vectors, templates)
                scores[:, places] = self._compare(vectors[mine], templates[theirs])
            yield dict(zip(self.sizes, scores, strict=True))

    def _grouped(
        self, profiles: Sequence[dict[Band, Item]]
    ) -> list[tuple[Integers, dict[Band, Item]]]:
        """For the profiles with each set of bands, their places and their joined templates."""
        places = defaultdict(list)
        for at, profile in enumerate(profiles):
            places[tuple(profile)].append(at)
        return [
            (np.array(alike), {x: self._join([profiles[at][x] for at in alike]) for x in bands})
            for bands, alike in places.items()
        ]


class CosineScorer(_TemplateScorer[Floats]):
    """The unprotected vectors."""

    def __init__(self, name: str, transform: Callable[[Floats], Floats] = lambda x: x) -> None:
        super().__init__()
        self._name, self._transform = name, transform

    def _encode(self, vectors: Floats) -> Floats:
        template = unit_length(self._transform(vectors).mean(axis=0))
        self.sizes[self._name] = Size(8 * template.nbytes)
        return template

    def _join(self, templates: list[Floats]) -> Floats:
        return np.array(templates)

    def _compare(self, vectors: Floats, templates: Floats) -> ArrayLike:
        # Unlike a matrix product, this rounds alike in every row, so equal templates tie.
        return np.asarray(np.vecdot(templates, self._transform(vectors).mean(axis=0)))[None]


class BinariserScorer(_TemplateScorer[list[bytes]]):
    """Binarisers that differ only in their references' masks, so that a probe is encoded once."""

    def __init__(self, binarisers: Sequence[GuardedBinariser], dimension: int) -> None:
        super().__init__()
        self._binarisers = binarisers
        self._schemes = [HammingScheme(each, dimension) for each in binarisers]

    def _encode(self, vectors: Floats) -> list[bytes]:
        templates = [scheme.encode(vectors) for scheme in self._schemes]
        self.sizes = {each.name: each.size for each in self._binarisers}
        return templates

    def _join(self, templates: list[list[bytes]]) -> list[bytes]:
        return [one for each in templates for one in each]

    def _compare(self, vectors: Floats, templates: list[bytes]) -> ArrayLike:
        scheme = self._schemes[0]
        scores = scheme.compare(scheme.record(vectors), templates)
        return np.asarray(scores.mean(axis=0).reshape(-1, len(self._schemes)).T)


class StoreScorer:
    """One store holds everyone. A second holds every other speaker, so that it meets strangers.

    For a trial list, the second holds the refused enrolments, which must not move the thresholds
    of the first. Both have one secret, so their scores are alike.
    """

    def __init__(self, model: SpeakerModel, *, fmr: float, listed: bool) -> None:
        self.store = VoiceStore.for_experiment(model, seed=0, fmr=fmr)
        self._half = VoiceStore.for_experiment(model, seed=0, fmr=fmr)
        self._listed = listed
        self._users: list[str] = []
        self._store_of: dict[str, VoiceStore] = {}
        self.sizes: dict[str, Size] = {}
        self.gallery: dict[str, str] = {}
        """The users of the second store, by speaker."""

        self.identified: list[str | None] = []
        """The user that the second store named for each attempt."""

    def close(self) -> None:
        self.store.close()
        self._half.close()

    def enrol(self, enrollee: Enrollee, voice: Voice) -> None:
        user = str(len(self._users))
        self._store_of[user] = self._half if enrollee.refused else self.store
        self._store_of[user].enroll(user, voice)
        if not self._listed and len(self._users) % 2 == 0:
            self._half.enroll(user, voice)
            self.gallery[enrollee.speaker] = user
        self._users.append(user)
        self.sizes = self.sizes or {
            PROTECTED: Size.of(self.store.binariser.reference(voice.vectors))
        }

    def score(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        return self._score_listed(attempts) if self._listed else self._score_all(attempts)

    def _score_listed(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        for attempt in attempts:
            users = chosen(self._users, attempt.among)
            yield _decisions([self._store_of[x].verify(x, attempt.probe) for x in users], {})

    def _score_all(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        mine, first, second = tee(attempts, 3)
        whole = self.store.verify_all(each.probe for each in first)
        half = self._half.verify_all(each.probe for each in second)
        for (clip, probe, _), results, halves in zip(mine, whole, half, strict=True):
            self.identified.append(self._half.identify(probe).user)
            as_stranger = {} if clip.speaker in self.gallery else halves
            yield _decisions([results[user] for user in self._users], as_stranger)


def _decisions(
    results: Sequence[Verification], as_stranger: Mapping[str, Verification]
) -> dict[str, Doubles]:
    """A user's name is their place in `results`."""
    strangers = np.full(len(results), np.nan)
    strangers[list(map(int, as_stranger))] = [each.accepted for each in as_stranger.values()]
    return {
        PROTECTED: np.array([result.score for result in results]),
        ACCEPTED: np.array([result.accepted for result in results], dtype=float),
        STRANGER_ACCEPTED: strangers,
    }
