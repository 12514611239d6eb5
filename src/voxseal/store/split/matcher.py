"""Putting one generation's comparisons to the key holder, which answers with decisions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from voxseal.arrays import Floats, Integers
from voxseal.binary.hamming import HammingScheme
from voxseal.keyholder.client import KeyHolderClient, Product
from voxseal.keyholder.messages import Kind, Match, Reach, Scores, Tail, User
from voxseal.protect.schemes.split.encoding import Encoding
from voxseal.protect.schemes.split.pads import EncryptedTemplate, Padded
from voxseal.recognition.bands import Band, common_bands
from voxseal.recognition.cohort import COHORT_USERS
from voxseal.recognition.embeddings import Embedding
from voxseal.recognition.judging import Conditions
from voxseal.recognition.profiles import Profile, Reference
from voxseal.recognition.scheme import BandScheme
from voxseal.store.record import Record
from voxseal.store.split.roster import Entry

QUICK_SEARCH_NUMBERS = 2**19
"""All sketches together, in a search that is cheap enough to come with every decision."""

_UNSKETCHED_SEGMENTS = 4  # Without a sketch, each one costs a pass over the cohort.


def encoding_of(scheme: BandScheme) -> Encoding:
    return Encoding(cast(HammingScheme, scheme.scheme))


def quickly_searched(schemes: Mapping[Band, BandScheme]) -> int:
    """How many users."""
    return QUICK_SEARCH_NUMBERS // max(encoding_of(each).sketch_length for each in schemes.values())


def cohort_size(schemes: Mapping[Band, BandScheme]) -> int:
    return min(COHORT_USERS, quickly_searched(schemes))


@dataclass(frozen=True)
class SplitMatcher:
    """A `Decider` that never sees a score."""

    client: KeyHolderClient
    schemes: Mapping[Band, BandScheme]
    cohort: Sequence[Entry]

    def accepts(
        self, probe: Embedding, profile: Profile, fmr: float, kind: Kind = "enroll"
    ) -> bool:
        """By the exact score of every bit. The cohort and the stretches use sketches.

        As a `Decider`, it is asked about an addition, which is a `kind` of enrolment.
        """
        mine, theirs = common_bands(probe.by_band(), profile)
        user, stretches = Entry.of(Record("", 0, profile)), None
        signs = self._signs(theirs, probe.by_band()[mine])
        if (vectors := probe.stretches.get(mine)) is not None:
            queries = encoding_of(self.schemes[theirs]).sketches(self._signs(theirs, vectors))
            stretches = self._sketched(theirs, queries, 1, user.bands[theirs].templates)
        exact = self._exact(theirs, signs, profile[theirs])
        return self._match(probe, (mine, theirs), signs, [user], exact, stretches, fmr, kind) == 0

    def expecting(self, profile: Profile) -> AbstractContextManager[None]:
        """Prepare for a probe in the user's widest band, while the block analyses it."""
        templates = [*map(EncryptedTemplate.from_bytes, profile[min(profile)].templates)]
        bits, sketches = [each.bits for each in templates], [each.sketch for each in templates]
        if sketches[0].start:
            return self.client.fetching(bits, sketches)
        return self.client.fetching(bits)  # Without a sketch, the bits serve as one.

    def reaches(self, band: Band, template: bytes, reference: Reference, score: float) -> bool:
        scheme = self.schemes[band]
        signs = encoding_of(scheme).signs(scheme.scheme.as_query([template]))
        question = partial(Reach, score=min(max(score, 0.0), 1.0))
        return self.client.decide([self._exact(band, signs, reference)], question) == 0

    def shortlist(
        self, probe: Embedding, users: Sequence[Entry], fmr: float, kind: Kind
    ) -> list[Entry]:
        """In each band, the nearest of those whose sketches pass."""
        by_bands: dict[tuple[Band, Band], list[Entry]] = defaultdict(list)
        for user in users:
            by_bands[common_bands(probe.by_band(), user.bands)].append(user)
        found = []
        for (mine, theirs), own in sorted(by_bands.items()):
            signs = self._signs(theirs, probe.by_band()[mine])
            templates = [each for user in own for each in user.bands[theirs].templates]
            scores = self._mean_sketched(theirs, signs, templates)
            at = self._match(probe, (mine, theirs), signs, own, scores, None, fmr, kind)
            found += [] if at is None else [own[at]]
        return found

    def _match(
        self,
        probe: Embedding,
        bands: tuple[Band, Band],
        signs: Integers,
        users: Sequence[Entry],
        scores: Product,
        stretches: Product | None,
        fmr: float,
        kind: Kind,
    ) -> int | None:
        mine, theirs = bands
        members = [each for each in self.cohort if theirs in each.bands]
        latest = [each.bands[theirs].templates[-1] for each in members]
        cohort = self._mean_sketched(theirs, signs, latest) if members else None
        people = {person: at for at, person in enumerate(dict.fromkeys(m.person for m in members))}
        calibration = self.schemes[theirs].calibration
        claimed = [
            User(len(own.templates), own.cohesion, people.get(user.person, -1))
            for user, own in ((user, user.bands[theirs]) for user in users)
        ]

        def question(session: bytes, own: Scores, weakest: Scores, others: Scores) -> Match:
            return Match(
                session=session,
                kind=kind,
                fmr=fmr,
                tail=Tail(*(getattr(calibration, name) for name in Tail.__struct_fields__)),
                probe=Conditions.of(probe, mine),
                users=claimed,
                scores=own,
                stretches=weakest,
                cohort=others,
                people=[people[each.person] for each in members],
            )

        return self.client.decide([scores, stretches, cohort], question)

    def _signs(self, band: Band, vectors: Floats) -> Integers:
        return encoding_of(self.schemes[band]).signs(self.schemes[band].record(vectors))

    def _exact(self, band: Band, signs: Integers, reference: Reference) -> Product:
        templates = [*map(EncryptedTemplate.from_bytes, reference.templates)]
        scales = [float(len(signs) * each.weight) for each in templates]
        queries = encoding_of(self.schemes[band]).sums(signs)
        return Product(queries, [each.bits for each in templates], scales, sketched=False)

    def _mean_sketched(self, band: Band, signs: Integers, templates: Sequence[Padded]) -> Product:
        if (encoding := encoding_of(self.schemes[band])).sketch_scale is None:
            signs = signs[
                np.unique(np.linspace(0, len(signs) - 1, _UNSKETCHED_SEGMENTS, dtype=int))
            ]
        product = self._sketched(band, encoding.sketches(signs, mean=True), len(signs), templates)
        return product._replace(recurs=True)

    def _sketched(
        self, band: Band, queries: Integers, segments: int, templates: Sequence[Padded]
    ) -> Product:
        scale = encoding_of(self.schemes[band]).sketch_scale
        scales = [scale or float(segments * each.weight) for each in templates]
        return Product(queries, templates, scales, sketched=scale is not None)
