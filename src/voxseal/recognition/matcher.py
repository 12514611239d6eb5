"""From a voice to a user's profile, and from a probe and profiles to decisions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from voxseal.arrays import Doubles, Floats
from voxseal.cpu import single_threaded
from voxseal.recognition.bands import Band, common_bands
from voxseal.recognition.cohort import Cohort
from voxseal.recognition.decisions import Verification
from voxseal.recognition.embeddings import Embedding
from voxseal.recognition.judging import Comparisons, Conditions, judge
from voxseal.recognition.profiles import Profile, Reference
from voxseal.recognition.scheme import BandScheme
from voxseal.recognition.threshold import Threshold

_HELD_OUT_SEGMENTS = 12
_TYPICAL_USERS = 32


@dataclass(frozen=True)
class Matcher:
    schemes: Mapping[Band, BandScheme]
    cohort: Cohort

    def profile(self, voice: Embedding) -> Profile:
        wide = voice.by_band().get(Band.WIDE)
        return {
            band: _reference(self.schemes[band], vectors, wide)
            for band, vectors in voice.by_band().items()
            if band in self.schemes
        }

    def accepts(self, probe: Embedding, profile: Profile, fmr: float) -> bool:
        return Claims(self, [profile]).compare(probe, fmr)[0].accepted

    def reaches(self, band: Band, template: bytes, reference: Reference, score: float) -> bool:
        """Whether a new template has that score against one of a user's."""
        scores = self.schemes[band].compare_templates([template], reference.templates)
        return bool(scores.max() >= score)

    def typical_threshold(self, band: Band, fmr: float) -> float:
        """The median of what users' own probes are likely to meet, before any caution."""
        cohort, calibration = self.cohort, self.schemes[band].calibration
        members = cohort.members[band]
        users = [at for at, each in enumerate(cohort.profiles) if band in each][:_TYPICAL_USERS]
        strangers = cohort.strangers([cohort.profiles[at] for at in users])
        thresholds = [
            Threshold.of(
                calibration,
                cohort.likely_scores(at, band) @ members.averaging,
                others[None, members.people],
            )
            for at, others in zip(users, strangers, strict=True)
        ] or [Threshold.alone(calibration)]
        rate, nobody = np.array([fmr]), np.array([-np.inf])
        return float(np.median([each.score(rate, nobody, reach=0) for each in thresholds]))


class Claims:
    """Some users, ready to be compared with one probe after another."""

    def __init__(self, matcher: Matcher, profiles: Sequence[Profile]) -> None:
        self._schemes, self._cohort, self._profiles = matcher.schemes, matcher.cohort, profiles
        self._strangers = matcher.cohort.strangers(profiles)
        self._by_bands: dict[frozenset[Band], list[int]] = defaultdict(list)
        for at, profile in enumerate(profiles):
            self._by_bands[frozenset(profile)].append(at)

    @single_threaded()
    def compare(self, probe: Embedding, fmr: float) -> list[Verification]:
        """Score `probe` against each user's nearest template."""
        results: dict[int, Verification] = {}
        meeting: dict[tuple[Band, Band], list[int]] = defaultdict(list)
        for bands, users in self._by_bands.items():
            meeting[common_bands(probe.by_band(), bands)] += users
        for (mine, theirs), users in meeting.items():
            scores, thresholds = self._judged(probe, mine, theirs, users, fmr)
            results |= zip(
                users, map(Verification, scores.tolist(), thresholds.tolist()), strict=True
            )
        return [results[at] for at in range(len(results))]

    def _judged(
        self, probe: Embedding, mine: Band, theirs: Band, users: list[int], fmr: float
    ) -> tuple[Doubles, Doubles]:
        scheme, members = self._schemes[theirs], self._cohort.members[theirs]
        references = [self._profiles[at][theirs] for at in users]
        templates = [template for each in references for template in each.templates]
        query, stretches = scheme.record(probe.by_band()[mine]), probe.stretches.get(mine)
        found = Comparisons(
            scores=scheme.compare(query, templates).mean(axis=0),
            stretches=None
            if stretches is None
            else scheme.compare(scheme.record(stretches), templates),
            counts=np.array([len(each.templates) for each in references]),
            cohesion=np.array([each.cohesion for each in references]),
            others=scheme.compare(query, members.templates).mean(axis=0) @ members.averaging,
            strangers=self._strangers[users][:, members.people],
        )
        return judge(scheme.calibration, Conditions.of(probe, mine), found, fmr)


def _reference(scheme: BandScheme, vectors: Floats, wide: Floats | None) -> Reference:
    def template(without: list[int]) -> bytes:
        others = None if wide is None else np.delete(wide, without, 0)
        return scheme.encode(np.delete(vectors, without, 0), others)

    held_out = np.unique(np.linspace(0, len(vectors) - 1, _HELD_OUT_SEGMENTS).round().astype(int))
    own = [scheme.compare(scheme.record(vectors[[at]]), [template([at])]) for at in held_out]
    return Reference((template([]),), float(np.mean(own)))
