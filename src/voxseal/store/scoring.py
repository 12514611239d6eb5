"""Verifying and identifying in a sealed store, which opens its templates and scores them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from voxseal.cpu import Progress, single_threaded
from voxseal.errors import DamagedError
from voxseal.recognition.bands import Band, common_bands
from voxseal.recognition.decisions import Candidate, Identification, Verification
from voxseal.recognition.embeddings import Probe, Voice
from voxseal.recognition.matcher import Claims, Matcher
from voxseal.store.comparing import MOST_OTHER_NAMES, Comparer, Namesakes, SearchRate
from voxseal.store.gallery import GalleryIndex
from voxseal.store.header import State
from voxseal.store.recognisers import Embeddings, Recogniser
from voxseal.store.record import Record
from voxseal.store.transaction import Transaction

# The index ranks on a part of a probe. Scoring all of it can change the order of the nearest few.
_SPARE_CANDIDATES = 4

# An enrolment must cost the same in any store, so it loads the index only of a small one.
_ALWAYS_SEARCHED_USERS, _LATEST_USERS = 5_000, 256


class _Scored(NamedTuple):
    user: str
    result: Verification
    recogniser: Recogniser
    handicap: float
    """How much more a stranger scores in this user's band than in the widest of the search."""

    @property
    def score(self) -> float:
        return cast(float, self.result.score)

    def above(self, level: float | None = None) -> float:
        """In spreads, the one unit that models share. By default, above the impostors' centre."""
        calibration = self.recogniser.made_with.calibration
        return (self.score - (level or calibration.centre + self.handicap)) / calibration.spread


@dataclass(frozen=True)
class ScoringComparer(Comparer):
    gallery: GalleryIndex

    def close(self) -> None:
        self.gallery.indexes, self.recognisers.cohorts.held = {}, {}

    def forget_templates(self) -> None:
        """Once the store is split, its bits must not stay in this process's memory either."""
        self.recognisers.cohorts.held = {}
        if self.gallery.indexes:
            self.gallery.clear()

    def check_health(self, state: State) -> None:
        """It needs only the database."""

    def decider(self, transaction: Transaction, recogniser: Recogniser) -> Matcher:
        return self._deciding(transaction, [recogniser])[0].matcher

    def protected(
        self,
        transaction: Transaction,
        record: Record,
        voice: Voice,
        others: Namesakes,
        earlier: Record | None,
    ) -> Record:
        self._require_sealed(transaction)
        return record

    def threshold_basis(
        self, transaction: Transaction, recogniser: Recogniser, band: Band
    ) -> tuple[int, float]:
        matcher = self.decider(transaction, recogniser)
        people = len(matcher.cohort.members[band].people)
        return people, matcher.typical_threshold(band, transaction.state.fmr)

    @single_threaded()
    def verify(self, name: str, probes: Embeddings[Probe]) -> Verification:
        while True:  # Read again after an analysis: the user may have been deleted or moved.
            with self.vault.read() as transaction:
                record = transaction.get(name)
                its = self.recognisers.of(transaction)[record.generation]
                [its] = self._deciding(transaction, [its])
            if probes.ready([its], against=[min(record.profile)]):
                return _scored(probes, [record], [its], transaction.state.fmr)[0].result

    def verify_all(self, every: Iterable[Probe]) -> Iterator[dict[str, Verification]]:
        with self.vault.read() as transaction:
            pages, needed = transaction.every_page(), self.recognisers.in_use(transaction)
            records = [Record.from_bytes(plain) for page in pages for _, plain in page]
            needed = self._deciding(transaction, needed)
        claims = [_claims(records, each) for each in needed]
        for probe in every:
            (probes := self.probes(probe, None)).ready(needed)
            results: dict[str, Verification] = {}
            for each, (names, users) in zip(needed, claims, strict=True):
                results |= zip(
                    names, users.compare(probes[each], transaction.state.fmr), strict=True
                )
            yield results

    @single_threaded()
    def identify(
        self,
        probes: Embeddings[Probe],
        among: Sequence[str] | None,
        rate: SearchRate,
        progress: Progress | None,
    ) -> Identification:
        ranked = (
            self._among(probes, among, rate) if among else self._rank(probes, 1, progress, rate)
        )
        # The nearest user of each generation, and of those the one furthest past their threshold.
        nearest = {each.recogniser.generation.number: each for each in ranked[::-1]}
        if not nearest:
            return Identification(None, None, None)
        user, result, *_ = max(nearest.values(), key=lambda each: each.above(each.result.threshold))
        return Identification(user if result else None, result.score, result.threshold)

    def closest(
        self, probes: Embeddings[Probe], count: int, progress: Progress | None
    ) -> list[Candidate]:
        ranked = self._rank(probes, count, progress, SearchRate())[:count]
        return [Candidate(each.user, each.score) for each in ranked]

    def namesakes(self, voices: Embeddings[Voice], name: str, *, wanted: bool) -> Namesakes:
        return Namesakes(self._other_names(voices, name) if wanted else ())

    def _other_names(self, voices: Embeddings[Voice], name: str) -> tuple[str, ...]:
        records: list[Record] = []
        self._analyse_for_search(voices)
        with self.gallery.turn() as transaction:
            needed, state = self.recognisers.in_use(transaction), transaction.state
            needed = self._deciding(transaction, filter(voices.has, needed))
            queries = [(each, voices[each]) for each in needed]
            loaded = all(self.gallery.holds(voice.band) for _, voice in queries)
            if state.users > _ALWAYS_SEARCHED_USERS and not loaded:
                records = transaction.latest(_LATEST_USERS)
            elif state.users:
                with suppress(DamagedError):  # One user's damage must not stop another's enrolment.
                    records = self.gallery.nearest(transaction, queries, MOST_OTHER_NAMES + 1)
        scored = _scored(voices, records, needed, SearchRate().each(state, state.users))
        return tuple(e.user for e in scored if e.result and e.user != name)[:MOST_OTHER_NAMES]

    def _deciding(self, transaction: Transaction, needed: Iterable[Recogniser]) -> list[Recogniser]:
        self._require_sealed(transaction)
        return [self.recognisers.deciding(transaction, each) for each in needed]

    def _require_sealed(self, transaction: Transaction) -> None:
        if transaction.state.keyholder:
            raise self._changed_kind()

    def _among(
        self, probes: Embeddings[Probe], names: Sequence[str], rate: SearchRate
    ) -> list[_Scored]:
        while True:
            with self.vault.read() as transaction:
                compared, known = transaction.named_or_stand_in(names)
                every = self.recognisers.of(transaction)
                numbers = sorted({each.generation for each in compared}, reverse=True)
                needed = self._deciding(transaction, (every[number] for number in numbers))
            if probes.ready(needed, against={min(each.profile) for each in compared}):
                scored = _scored(probes, compared, needed, rate.each(transaction.state, len(names)))
                return scored if known else []

    def _rank(
        self, probes: Embeddings[Probe], count: int, progress: Progress | None, rate: SearchRate
    ) -> list[_Scored]:
        while True:
            with self.gallery.turn() as transaction:
                needed, state = self.recognisers.in_use(transaction), transaction.state
                if all(map(probes.has, needed)):
                    needed = self._deciding(transaction, needed)
                    queries = [(each, probes[each]) for each in needed]
                    count += _SPARE_CANDIDATES
                    records = self.gallery.nearest(transaction, queries, count, progress)
                    break
            probes.ready(needed)
        return _scored(probes, records, needed, rate.each(state, state.users))


def _claims(records: Sequence[Record], recogniser: Recogniser) -> tuple[list[str], Claims]:
    its = [record for record in records if record.generation == recogniser.generation.number]
    return [each.name for each in its], Claims(recogniser.matcher, [each.profile for each in its])


def _scored(
    speech: Embeddings[Any], records: Sequence[Record], among: Iterable[Recogniser], fmr: float
) -> list[_Scored]:
    """The best first."""
    scored = []
    profiles = {record.name: record.profile for record in records}
    for each in among:
        names, claims = _claims(records, each)
        bands = [common_bands(speech[each].by_band(), profiles[name])[1] for name in names]
        results, lowest = claims.compare(speech[each], fmr), dict.fromkeys(bands, 1.0)
        for band, result in zip(bands, results, strict=True):
            lowest[band] = min(lowest[band], cast(float, result.threshold))
        for name, band, result in zip(names, bands, results, strict=True):
            scored.append(_Scored(name, result, each, lowest[band] - lowest[min(bands)]))
    return sorted(scored, key=lambda each: -each.above())
