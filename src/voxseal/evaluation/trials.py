"""Making the trials. Audio and vectors stream through; only references and scores are kept."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import tee
from typing import Any

import numpy as np

from voxseal.arrays import Doubles, Flags, Floats, Integers
from voxseal.errors import CorpusError
from voxseal.evaluation.analysis import Failure, Outcome
from voxseal.evaluation.plan import Plan
from voxseal.evaluation.scorers import Attempt, Scorer, Size
from voxseal.recognition.embeddings import Probe, Voice

MOST_IMPOSTOR_TRIALS = 2_000_000
_REFUSED, _UNREADABLE = -1, -2


@dataclass(frozen=True, eq=False)
class TrialSet:
    """Trials of one kind: the numbers of their two speakers, and each system's scores."""

    probe_speakers: Integers
    reference_speakers: Integers
    scores: Mapping[str, Floats]

    def __len__(self) -> int:
        return len(self.probe_speakers)


@dataclass(frozen=True, eq=False)
class Attempts:
    """The readable enrolments or probes: their positions in the plan, and which were refused."""

    positions: Integers
    speakers: Integers
    refused: Flags


@dataclass(frozen=True, eq=False)
class Trials:
    speakers: int
    enrolments: Attempts
    probes: Attempts
    genuine: TrialSet
    impostor: TrialSet
    cross_session: bool
    """Whether the genuine trials are the cross-session ones only."""

    ranks: Mapping[str, Floats]
    """The true speaker's place in each genuine trial. Empty for listed trials."""

    sizes: Mapping[str, Size]
    failures: list[Failure]
    notes: list[str]


@dataclass
class _Collector:
    """Appends to byte buffers, which cost a fraction of a list of small arrays."""

    speakers: tuple[bytearray, bytearray] = field(
        default_factory=lambda: (bytearray(), bytearray())
    )
    scores: defaultdict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))

    def add(self, speaker: int, others: Integers, scores: Mapping[str, Doubles]) -> None:
        self.speakers[0].extend(np.full(len(others), speaker, np.int32).data)
        self.speakers[1].extend(others.astype(np.int32).data)
        for name, values in scores.items():
            self.scores[name].extend(values.astype(np.float32).data)

    def finish(self, refused: Sequence[int] = (), fill: float = -np.inf) -> TrialSet:
        """Each speaker in `refused` adds a trial that no system scored."""
        speakers: list[Any] = [
            np.append(np.frombuffer(each, np.int32), np.array(refused, np.int32))
            for each in self.speakers
        ]
        padding = np.full(len(refused), fill, np.float32)
        scores = {
            name: np.append(np.frombuffer(self.scores.pop(name), np.float32), padding)
            for name in list(self.scores)
        }
        return TrialSet(speakers[0], speakers[1], scores)


def run_trials(
    plan: Plan,
    voices: Iterable[Outcome[Voice]],
    probes: Iterable[Outcome[Probe]],
    scorers: Sequence[Scorer],
) -> Trials:
    """Enrol the plan's references in every scorer, then compare its probes with them."""
    run = _Run(plan, scorers)
    run.enrol(voices)
    mine, *theirs = tee(run.attempts(probes), len(scorers) + 1)
    streams = [
        scorer.score(attempt for _, attempt in stream)
        for scorer, stream in zip(scorers, theirs, strict=True)
    ]
    for (at, _), *results in zip(mine, *streams, strict=True):
        run.record(at, {name: scores for result in results for name, scores in result.items()})
    return run.finish()


class _Run:
    def __init__(self, plan: Plan, scorers: Sequence[Scorer]) -> None:
        self._plan, self._scorers = plan, scorers
        numbers = {speaker: number for number, speaker in enumerate(plan.speakers)}
        self._owners = np.array([numbers[each.speaker] for each in plan.references])
        self._talkers = np.array([numbers[clip.speaker] for clip in plan.probes])
        # A reference's position in the scorers, and 0 for a probe that was scored.
        self._slots = np.full(len(plan.references), _UNREADABLE)
        self._states = np.full(len(plan.probes), _UNREADABLE)
        self._listed: defaultdict[int, list[tuple[int, bool]]] = defaultdict(list)
        for reference, probe, genuine in plan.pairs:
            self._listed[probe].append((reference, genuine))
        self._cross_session = any(plan.cross_session)
        everyone = len(plan.probes) * len(plan.references)
        self._kept = 1.0 if plan.pairs else min(1.0, MOST_IMPOSTOR_TRIALS / everyone)
        self._random = np.random.default_rng(0)
        self._genuine, self._impostor, self._ranks = _Collector(), _Collector(), _Collector()
        self._failures: list[Failure] = []

    def enrol(self, voices: Iterable[Outcome[Voice]]) -> None:
        enrolled = 0
        for at, (reference, outcome) in enumerate(zip(self._plan.references, voices, strict=True)):
            self._failures += outcome.failures
            if outcome.value:
                for scorer in self._scorers:
                    scorer.enrol(reference, outcome.value)
                self._slots[at], enrolled = enrolled, enrolled + 1
            elif outcome.attempted:
                self._slots[at] = _REFUSED
        if not enrolled:
            raise self._shortage("Nobody could be enrolled.")

    def attempts(self, probes: Iterable[Outcome[Probe]]) -> Iterator[tuple[int, Attempt]]:
        for at, (clip, outcome) in enumerate(zip(self._plan.probes, probes, strict=True)):
            self._failures += outcome.failures
            if outcome.attempted:
                self._states[at] = 0 if outcome.value else _REFUSED
            slots = self._slots[self._references_of(at)[0]]
            if outcome.value and (slots >= 0).any():
                yield (
                    at,
                    Attempt(clip, outcome.value, slots[slots >= 0] if self._plan.pairs else None),
                )

    def record(self, at: int, scores: Mapping[str, Doubles]) -> None:
        references, genuine = self._references_of(at)
        enrolled = self._slots[references] >= 0
        owners, genuine = self._owners[references[enrolled]], genuine[enrolled]
        impostor = ~genuine & (self._random.random(len(genuine)) < self._kept)
        genuine = genuine & self._counts(at)
        for collector, flags in ((self._genuine, genuine), (self._impostor, impostor)):
            picked = {name: values[flags] for name, values in scores.items()}
            collector.add(self._talkers[at], owners[flags], picked)
        if not self._plan.pairs and genuine.any():
            # A tie counts against the true speaker.
            ranks = {name: (row >= row[genuine]).sum(keepdims=True) for name, row in scores.items()}
            self._ranks.add(self._talkers[at], owners[genuine], ranks)

    def finish(self) -> Trials:
        refused = []
        for at in np.flatnonzero(self._states != _UNREADABLE).tolist():
            references, genuine = self._references_of(at)
            slots = self._slots[references[genuine & self._counts(at)]]
            lost = slots == _REFUSED if self._states[at] == 0 else slots != _UNREADABLE
            refused += [int(self._talkers[at])] * int(lost.sum())
        mated, impostor = self._genuine.finish(refused), self._impostor.finish()
        if not (len(mated) and len(impostor)):
            raise self._shortage(
                f"There are {len(mated)} genuine and {len(impostor)} impostor trials; "
                "an evaluation needs both."
            )
        sampled = f"A random {self._kept:.2%} of the impostor trials was kept, to bound memory."
        return Trials(
            len(self._plan.speakers),
            _attempts(self._slots, self._owners),
            _attempts(self._states, self._talkers),
            mated,
            impostor,
            self._cross_session,
            self._ranks.finish(refused, np.inf).scores,
            {name: size for scorer in self._scorers for name, size in scorer.sizes.items()},
            list(dict.fromkeys(self._failures)),
            [sampled] if self._kept < 1 else [],
        )

    def _references_of(self, probe: int) -> tuple[Integers, Flags]:
        """The references that a probe meets, and which of those trials are genuine."""
        if self._plan.pairs:
            references, genuine = np.array(self._listed[probe]).T
            return references, genuine.astype(bool)
        return np.arange(len(self._owners)), self._owners == self._talkers[probe]

    def _counts(self, probe: int) -> bool:
        return self._plan.cross_session[probe] or not self._cross_session

    def _shortage(self, problem: str) -> CorpusError:
        if not self._failures:
            return CorpusError(problem)
        first = self._failures[0].reason
        return CorpusError(f"{problem} The first of {len(self._failures):,} failures: {first}")


def _attempts(states: Integers, speakers: Integers) -> Attempts:
    positions = np.flatnonzero(states != _UNREADABLE)
    return Attempts(positions, speakers[positions], states[positions] == _REFUSED)
