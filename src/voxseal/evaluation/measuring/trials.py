"""Making the trials. Audio and vectors stream through; only templates and scores are kept."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxseal.arrays import Doubles, Flags, Floats, Integers
from voxseal.errors import CorpusError
from voxseal.evaluation.corpus.plan import Plan
from voxseal.evaluation.corpus.reading import Failure, Outcome
from voxseal.evaluation.measuring.binarisers import Size
from voxseal.evaluation.measuring.scorers import Attempt, Scorer
from voxseal.recognition.bands import Band, common_bands
from voxseal.recognition.embeddings import Probe, Voice

MOST_IMPOSTOR_TRIALS = 2_000_000
REFUSED, UNREADABLE = -1, -2
NO_BAND = -1


@dataclass(frozen=True, eq=False)
class TrialLabels:
    """Which trials a system's scores are of. Each array has a value for each trial."""

    plan: Plan
    enrollees: Integers
    probes: Integers
    """Positions in the plan."""

    bands: Integers
    """The `Band` of the comparison, or `NO_BAND` if there was none."""

    refused: Flags
    """Whether a store refuses the enrolment or the probe. A listed trial is scored even so."""

    def described(self) -> Iterator[tuple[str, str, str, bool]]:
        """The names of each trial's reference, probe and band, and whether it was refused."""
        references = [each.listed_name for each in self.plan.enrollees]
        probes = [clip.listed_name for clip in self.plan.probes]
        bands = {NO_BAND: ""} | {int(band): band.name.lower() for band in Band}
        columns = (self.enrollees, self.probes, self.bands, self.refused)
        for enrollee, probe, band, refused in zip(*columns, strict=True):
            yield references[enrollee], probes[probe], bands[band], bool(refused)


class TrialSet:
    """Trials of one kind. They go into byte buffers, which cost far less than small arrays."""

    def __init__(self) -> None:
        self._sides = bytearray()
        self._scores: defaultdict[str, bytearray] = defaultdict(bytearray)

    def __len__(self) -> int:
        return len(self.sides)

    def __getitem__(self, system: str) -> Floats:
        return np.frombuffer(self._scores[system], np.float32)

    @property
    def sides(self) -> NDArray[Any]:
        """The positions of the enrollee and the probe, and the band. Shape (trials, 3)."""
        return np.frombuffer(self._sides, np.int32).reshape(-1, 3)

    def add(
        self, enrollees: Integers, probe: int, bands: ArrayLike, scores: Mapping[str, ArrayLike]
    ) -> None:
        sides = np.empty((len(enrollees), 3), np.int32)
        sides[:, 0], sides[:, 1], sides[:, 2] = enrollees, probe, bands
        self._sides += sides.tobytes()
        for name, values in scores.items():
            self._scores[name] += np.asarray(values, np.float32).tobytes()

    def add_unscored(self, enrollees: Integers, probe: int, fill: float) -> None:
        scores = dict.fromkeys(self._scores, np.full(len(enrollees), fill))
        self.add(enrollees, probe, NO_BAND, scores)


class Trials:
    """Enrols a plan's voices in every scorer, and compares its probes with them."""

    def __init__(self, plan: Plan, scorers: Sequence[Scorer]) -> None:
        self.plan, self._scorers = plan, scorers
        numbers = {speaker: number for number, speaker in enumerate(plan.speakers)}
        self.owners = np.array([numbers[each.speaker] for each in plan.enrollees])
        self.talkers = np.array([numbers[clip.speaker] for clip in plan.probes])
        # Besides REFUSED and UNREADABLE: an enrollee's place in the scorers, and 0 for a probe.
        self.slots = np.full(len(plan.enrollees), UNREADABLE)
        self.states = np.full(len(plan.probes), UNREADABLE)
        # These also flag what has vectors only so that a trial list can score it.
        self.refused_enrollees = np.zeros(len(plan.enrollees), bool)
        self.refused_probes = np.zeros(len(plan.probes), bool)
        self.counted: Flags = np.array(plan.cross_session) | (not any(plan.cross_session))
        """The probes whose genuine trials count: those from another session, if there are any."""

        self.genuine, self.impostor = TrialSet(), TrialSet()
        self.ranks = TrialSet()
        """The true speaker's place in each genuine trial. Empty for listed trials."""

        everyone = len(plan.probes) * len(plan.enrollees)
        self.impostor_share = 1.0 if plan.pairs else min(1.0, MOST_IMPOSTOR_TRIALS / everyone)
        self.sizes: dict[str, Size] = {}
        self.failures: list[Failure] = []
        self._band_sets: dict[tuple[Band, ...], int] = {}
        self._band_set_of = np.zeros(len(plan.enrollees), int)
        self._random = np.random.default_rng(0)
        self._listed: defaultdict[int, list[tuple[int, bool]]] = defaultdict(list)
        for enrollee, probe, genuine in plan.pairs:
            self._listed[probe].append((enrollee, genuine))

    def enrol(self, voices: Iterable[Outcome[Voice]]) -> None:
        enrolled = 0
        for at, (enrollee, outcome) in enumerate(zip(self.plan.enrollees, voices, strict=True)):
            self.failures += outcome.failures
            self.refused_enrollees[at] = refused = outcome.failed_to("enrol")
            if outcome.value:
                bands = tuple(outcome.value.by_band())
                self._band_set_of[at] = self._band_sets.setdefault(bands, len(self._band_sets))
                for scorer in self._scorers:
                    scorer.enrol(replace(enrollee, refused=refused), outcome.value)
                self.slots[at], enrolled = enrolled, enrolled + 1
            elif outcome.attempted:
                self.slots[at] = REFUSED
        if not enrolled:
            raise self._shortage("Nobody could be enrolled.")
        self.sizes = {name: size for each in self._scorers for name, size in each.sizes.items()}

    def compare(self, probes: Iterable[Outcome[Probe]]) -> None:
        mine, *theirs = tee(self._attempts(probes), len(self._scorers) + 1)
        streams = [
            scorer.score(attempt for _, attempt in stream)
            for scorer, stream in zip(self._scorers, theirs, strict=True)
        ]
        for (at, attempt), *results in zip(mine, *streams, strict=True):
            scores = {name: row for result in results for name, row in result.items()}
            self._record(at, attempt.probe, scores)
        if not (self.genuine and self.impostor):
            raise self._shortage(
                f"There are {len(self.genuine)} genuine and {len(self.impostor)} impostor trials "
                "with scores; an evaluation needs both."
            )
        for at in np.flatnonzero(self.counted & (self.states != UNREADABLE)).tolist():
            self._record_refusals(at)

    def labels(self, trials: TrialSet) -> TrialLabels:
        enrollees, probes, bands = trials.sides.T
        refused = self.refused_enrollees[enrollees] | self.refused_probes[probes]
        return TrialLabels(self.plan, enrollees, probes, bands, refused)

    def _attempts(self, probes: Iterable[Outcome[Probe]]) -> Iterator[tuple[int, Attempt]]:
        for at, (clip, outcome) in enumerate(zip(self.plan.probes, probes, strict=True)):
            self.failures += outcome.failures
            self.refused_probes[at] = outcome.failed_to("acquire")
            if outcome.attempted:
                self.states[at] = 0 if outcome.value else REFUSED
            slots = self.slots[self._meets(at)[0]]
            if outcome.value and (slots >= 0).any():
                among = slots[slots >= 0] if self.plan.pairs else None
                yield at, Attempt(clip, outcome.value, among)

    def _record(self, at: int, probe: Probe, scores: Mapping[str, Doubles]) -> None:
        enrollees, genuine = self._meets(at)
        enrolled = self.slots[enrollees] >= 0
        enrollees, genuine = enrollees[enrolled], genuine[enrolled]
        met = np.array([common_bands(probe.by_band(), each)[1] for each in self._band_sets])
        bands = met[self._band_set_of[enrollees]]
        impostor = ~genuine & (self._random.random(len(genuine)) < self.impostor_share)
        genuine = genuine & self.counted[at]
        for trials, flags in ((self.genuine, genuine), (self.impostor, impostor)):
            picked = {name: row[flags] for name, row in scores.items()}
            trials.add(enrollees[flags], at, bands[flags], picked)
        if not self.plan.pairs and genuine.any():
            # A tie counts against the true speaker.
            ranks = {name: (row >= row[genuine]).sum() for name, row in scores.items()}
            self.ranks.add(enrollees[genuine], at, bands[genuine], ranks)

    def _record_refusals(self, at: int) -> None:
        """A genuine trial whose probe or enrolment has no vectors is lost for every system."""
        enrollees, genuine = self._meets(at)
        slots = self.slots[enrollees]
        lost = genuine & (slots == REFUSED if self.states[at] == 0 else slots != UNREADABLE)
        self.genuine.add_unscored(enrollees[lost], at, -np.inf)
        if self.ranks:
            self.ranks.add_unscored(enrollees[lost], at, np.inf)

    def _meets(self, probe: int) -> tuple[Integers, Flags]:
        """The enrollees that a probe meets, and which of those trials are genuine."""
        if self.plan.pairs:
            enrollees, genuine = np.array(self._listed[probe]).T
            return enrollees, genuine.astype(bool)
        return np.arange(len(self.owners)), self.owners == self.talkers[probe]

    def _shortage(self, problem: str) -> CorpusError:
        if not self.failures:
            return CorpusError(problem)
        first = self.failures[0].reason
        return CorpusError(f"{problem} The first of {len(self.failures):,} failures: {first}")
