"""The users with whom every probe is also compared, with each person counted once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from voxseal.arrays import Doubles, Flags, Integers
from voxseal.models.calibration import Calibration
from voxseal.recognition.bands import Band
from voxseal.recognition.profiles import Profile
from voxseal.recognition.scheme import BandScheme
from voxseal.recognition.segments import SEGMENT_SECONDS
from voxseal.recognition.voices.likeness import reliability

COHORT_USERS = 256
_MOST_ALIASES = 3


class Members(NamedTuple):
    """Those of a cohort who have one band."""

    templates: list[bytes]
    people: Integers
    """The cohort's numbers for them."""

    averaging: Doubles
    """From a score for each template to one for each person. Shape (templates, people)."""


class _InBand(NamedTuple):
    """Those of some users who have one band."""

    places: Integers
    templates: list[bytes]
    starts: Integers
    """Of each one's templates."""

    reliability: Doubles

    @classmethod
    def of(cls, users: Sequence[Profile], band: Band, calibration: Calibration) -> Self:
        own = [each[band] for each in users if band in each]
        return cls(
            np.flatnonzero([band in each for each in users]),
            [template for each in own for template in each.templates],
            np.cumsum([0, *(len(each.templates) for each in own)])[:-1],
            _reliability([each.cohesion for each in own], calibration),
        )

    def closeness(self, other: Self, scheme: BandScheme) -> Doubles:
        scores = scheme.compare_templates(self.templates, other.templates)
        nearest = np.maximum.reduceat(np.maximum.reduceat(scores, self.starts), other.starts, 1)
        noise = np.sqrt(np.outer(self.reliability, other.reliability))
        return np.asarray(_correlation(nearest, scheme.calibration) / noise)


class Cohort:
    """Users who are plainly one voice form one person, however many names they have."""

    def __init__(
        self, schemes: Mapping[Band, BandScheme], profiles: Sequence[Profile] = ()
    ) -> None:
        self._schemes, self.profiles = schemes, profiles
        self._in_band = {b: _InBand.of(profiles, b, e.calibration) for b, e in schemes.items()}
        self.among_themselves = self.closeness(profiles)
        self.person = _people(self.among_themselves >= self._calibration.surely_alias)
        self.members = {band: self._members(band) for band in schemes}

    @property
    def _calibration(self) -> Calibration:
        return self._schemes[Band.WIDE].calibration

    def strangers(self, users: Sequence[Profile]) -> Flags:
        """Which people are not each of `users`, under that name or another: (users, people)."""
        nearest = np.zeros((self.person.max(initial=-1) + 1, len(users)))
        np.maximum.at(nearest, self.person, self.closeness(users).T)
        return np.array([~_aliases(row, self._calibration) for row in nearest.T])

    def closeness(self, users: Sequence[Profile]) -> Doubles:
        """Near 1 for one voice and 0 for unrelated ones. Shape (users, members).

        It is the correlation of two templates in the widest band that both have, corrected for
        their noise. The nearest pair of templates counts, so that it is the same both ways, and
        an addition to one name does not make it a stranger to another.
        """
        found = np.full((len(users), len(self.profiles)), np.nan)
        for band, scheme in self._schemes.items():
            if not np.isnan(found).any():
                break
            mine, theirs = _InBand.of(users, band, scheme.calibration), self._in_band[band]
            known = found[block := np.ix_(mine.places, theirs.places)]
            if (wanted := np.isnan(known)).any():
                found[block] = np.where(wanted, mine.closeness(theirs, scheme), known)
        return np.where(np.isnan(found), 0, found)

    def likely_scores(self, member: int, band: Band) -> Doubles:
        """What a probe of one member would score against each template of `band`, roughly."""
        calibration = self._schemes[band].calibration
        own = _correlation(np.array(self.profiles[member][band].cohesion), calibration)
        close = self.among_themselves[member, self._in_band[band].places]
        share = np.arcsin(np.clip(own * close, -1, 1)) / (np.pi / 2)
        return np.asarray(calibration.centre + (1 - calibration.centre) * share)

    def _members(self, band: Band) -> Members:
        present = self.person[self._in_band[band].places]
        people = np.unique(present)
        own = present[:, None] == people
        templates = [each[band].templates[-1] for each in self.profiles if band in each]
        return Members(templates, people, own / own.sum(axis=0))


def _people(same: Flags) -> Integers:
    """Number the members. Each joins the first earlier one who leads a person and is the same."""
    person, count = np.full(len(same), -1), 0
    for at, row in enumerate(same):
        if person[at] < 0:
            person[row & (person < 0)] = person[at] = count
            count += 1
    return person


def _correlation(scores: Doubles, calibration: Calibration) -> Doubles:
    """For signs of projections this is the cosine."""
    return np.asarray(np.sin(np.pi / 2 * (scores - calibration.centre) / (1 - calibration.centre)))


def _reliability(cohesions: Sequence[float], calibration: Calibration) -> Doubles:
    """Of templates. Cohesion is the geometric mean of that and of one segment's reliability."""
    one, two = (reliability(n * SEGMENT_SECONDS, calibration.own_cosine) for n in (1, 2))
    return np.clip(_correlation(np.array(cohesions), calibration) ** 2 / one, two, 1)


def _aliases(closeness: Doubles, calibration: Calibration) -> Flags:
    """Flag those who are this user: very close, or close and far from all the rest."""
    limit = calibration.surely_alias
    ranked = np.append(np.sort(closeness[closeness < limit])[::-1], 0.0)
    for rank in range(min(_MOST_ALIASES, len(ranked) - 1)):
        apart = ranked[rank] - ranked[rank + 1] >= calibration.alias_gap
        if apart and ranked[rank] >= calibration.likely_alias:
            limit = ranked[rank]
    return closeness >= limit
