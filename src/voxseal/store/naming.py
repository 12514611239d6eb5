"""Putting users' names to voices."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from voxseal.audio.recording import Source
from voxseal.audio.speech import Speech
from voxseal.cpu import Progress
from voxseal.errors import SettingError, SpeechError, shown
from voxseal.recognition.decisions import Identification
from voxseal.recognition.embeddings import Probe
from voxseal.recognition.segments import Utterance, thinned
from voxseal.recognition.threshold import check_fmr
from voxseal.recognition.turns import Turns
from voxseal.store.comparing import SearchRate
from voxseal.store.kinds import Comparers
from voxseal.store.record import normal_name

MOST_AMONG = 1000
_NAMING_HOPS = 2560  # Eight segments. More would hardly move their mean score.


@dataclass(frozen=True)
class Naming:
    """A `Namer` for all of a store's users, or for those `among` that are enrolled."""

    comparers: Comparers
    among: tuple[str, ...] | None
    fmr: float | None = None
    """In place of the store's."""

    fewest: int = 1
    """A search among fewer users than this is as strict as one among this many."""

    @classmethod
    def of(
        cls, comparers: Comparers, among: Iterable[str] | None, fmr: float | None = None
    ) -> Self:
        fmr = None if fmr is None else check_fmr(fmr)
        if among is None:
            return cls(comparers, None, fmr)
        if not isinstance(among, Iterable):
            raise SettingError(f"among must be a list of names, not {shown(among)}.")
        names = tuple(dict.fromkeys(map(normal_name, [among] if isinstance(among, str) else among)))
        if not 1 <= len(names) <= MOST_AMONG:
            raise SettingError(f"among must hold 1 to {MOST_AMONG:,} names, not {len(names):,}.")
        return cls(comparers, names, fmr)

    def require_enrolled(self) -> Self:
        if self.among:
            with self.comparers.vault.read() as transaction:
                for name in self.among:
                    transaction.get(name)
        return self

    def has(self, user: str) -> bool:
        with self.comparers.vault.read() as transaction:
            return transaction.has(user)

    def identify(
        self,
        audio: Source | Speech | Probe,
        channel: int | None = None,
        progress: Progress | None = None,
        share: float = 1.0,
    ) -> Identification:
        probes = self.comparers.probes(audio, channel)
        rate = SearchRate(self.fmr, share, self.fewest)
        return self.comparers.decide(lambda each: each.identify(probes, self.among, rate, progress))

    def name(self, speech: Speech, share: float, *, left: float = 1.0) -> str | None:
        """See `Namer`. A bare store counts no attempts, so `left` does not matter here."""
        if speech.separated:
            excerpt = thinned(Utterance.of(speech), _NAMING_HOPS)
            speech = replace(speech, samples=excerpt.samples, hops=excerpt.hops)
        with suppress(SpeechError):  # They said too little, or are two people counted as one.
            return self.identify(speech, share=share).user
        return None

    def named(self, turns: Turns, share: float = 1.0) -> Turns:
        """With each speaker compared at `share` of the store's false-match rate."""
        return turns.named(
            {each: self.name(turns.speech_of(each), share) for each in turns.speakers}
        )
