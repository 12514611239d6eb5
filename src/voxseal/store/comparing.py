"""What a store asks of its templates, whether it can read them or not."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from voxseal.audio.channels import find_speech
from voxseal.audio.recording import Source
from voxseal.audio.speech import Speech
from voxseal.cpu import Progress
from voxseal.errors import StoreError, UnknownUserError
from voxseal.recognition.additions import Decider
from voxseal.recognition.bands import Band
from voxseal.recognition.decisions import Candidate, Identification, Verification
from voxseal.recognition.embeddings import Probe, Voice
from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.header import State
from voxseal.store.recognisers import Embeddings, Recogniser, Recognisers
from voxseal.store.record import Record
from voxseal.store.transaction import Transaction

MOST_OTHER_NAMES = 10


class OtherKindError(StoreError):
    """The store is split and its comparer is for a sealed one, or the other way round."""


class SearchRate(NamedTuple):
    """A `share` of `fmr`, by default the store's, in a search of at least `fewest` users."""

    fmr: float | None = None
    share: float = 1.0
    fewest: int = 1

    def each(self, state: State, users: int) -> float:
        """Each user searched is one more chance of a false match."""
        return self.share * (self.fmr or state.fmr) / max(self.fewest, users)


class Namesakes(NamedTuple):
    """The other users whom an enrolment would be identified as, the nearest first."""

    names: tuple[str, ...] = ()
    person: bytes | None = None
    revision: int = 0
    """In a split store: their label, and the store's revision when they were looked for."""


@dataclass(frozen=True)
class Comparer(ABC):
    """It compares each user under the generation that they have."""

    vault: EncryptedDatabase
    recognisers: Recognisers

    def probes(self, audio: Source | Speech | Probe, channel: int | None) -> Embeddings[Probe]:
        speech = cache(lambda: find_speech(cast(Source, audio), channel=channel))

        def analyse(recogniser: Recogniser, against: Collection[Band]) -> Probe:
            return self.recognisers.embedder(recogniser).probe(speech(), against=against)

        return Embeddings(audio if isinstance(audio, Probe) else None, analyse)

    def probe(self, probes: Embeddings[Probe]) -> Probe:
        """One that meets every user, and whoever enrols next."""
        with self.vault.read() as transaction:
            needed = self.recognisers.in_use(transaction, with_newest=True)
        probes.ready(needed)
        first, *others = probes.made
        return replace(first, others=tuple(others))

    def verify_speech(self, name: str | None, speech: Speech) -> tuple[bool, Speech]:
        probes, accepted = self.probes(speech, None), False
        if name is not None:
            with suppress(UnknownUserError):  # Deleted meanwhile.
                accepted = self.verify(name, probes).accepted
        if not probes.made:
            self.probe(probes)
        for kept in (each.main_hops for each in probes.made if each.main_hops is not None):
            speech = speech.only(np.isin(speech.hops, kept))
        return accepted, speech

    @abstractmethod
    def verify(self, name: str, probes: Embeddings[Probe]) -> Verification: ...

    @abstractmethod
    def verify_all(self, every: Iterable[Probe]) -> Iterator[dict[str, Verification]]: ...

    @abstractmethod
    def identify(
        self,
        probes: Embeddings[Probe],
        among: Sequence[str] | None,
        rate: SearchRate,
        progress: Progress | None,
    ) -> Identification:
        """Among all users, or those named."""

    @abstractmethod
    def closest(
        self, probes: Embeddings[Probe], count: int, progress: Progress | None
    ) -> list[Candidate]: ...

    @abstractmethod
    def namesakes(self, voices: Embeddings[Voice], name: str, *, wanted: bool) -> Namesakes:
        """Under the models at hand. Unless they are `wanted`, it gives no names."""

    @abstractmethod
    def decider(self, transaction: Transaction, recogniser: Recogniser) -> Decider: ...

    @abstractmethod
    def protected(
        self,
        transaction: Transaction,
        record: Record,
        voice: Voice,
        others: Namesakes,
        earlier: Record | None,
    ) -> Record:
        """A new record as this store keeps it, before it is sealed."""

    @abstractmethod
    def threshold_basis(
        self, transaction: Transaction, recogniser: Recogniser, band: Band
    ) -> tuple[int, float | None]:
        """The people in the cohort, and the typical threshold if that can be known."""

    @abstractmethod
    def check_health(self, state: State) -> None:
        """Raise unless whatever else a decision needs is there."""

    @abstractmethod
    def close(self) -> None: ...

    def _analyse_for_search(self, voices: Embeddings[Voice]) -> None:
        """Under each model in use that the enrolment can be had for."""
        with self.vault.read() as transaction:
            needed = self.recognisers.in_use(transaction)
        voices.ready(list(filter(voices.could_have, needed)))

    def _changed_kind(self) -> StoreError:
        return OtherKindError(
            f"{self.vault.database.name} was split or restored during this call. Try it again."
        )
