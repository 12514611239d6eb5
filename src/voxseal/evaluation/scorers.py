"""The systems that an evaluation compares. Each enrols voices, then scores a stream of probes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from voxseal.arrays import Doubles, Floats, Integers, unit_length
from voxseal.binary.binariser import Binariser
from voxseal.binary.template import Template, scores
from voxseal.evaluation.corpus import Clip
from voxseal.evaluation.plan import Reference
from voxseal.recognition.embeddings import Band, Probe, Voice

Enrolled = TypeVar("Enrolled")


@dataclass(frozen=True, eq=False)
class Attempt:
    clip: Clip
    probe: Probe
    among: Integers | None
    """The references to compare with, in the order of enrolment. None is all of them."""


def chosen(references: Sequence[Enrolled], among: Integers | None) -> Sequence[Enrolled]:
    return references if among is None else [references[at] for at in among]


@dataclass(frozen=True)
class Size:
    """Of one reference, in bits."""

    bits: int
    mask: int = 0

    @classmethod
    def of(cls, template: Template) -> "Size":
        return cls(template.size, 0 if template.weight == template.size else template.size)


class Scorer(Protocol):
    @property
    def sizes(self) -> Mapping[str, Size]:
        """The systems that it scores for, by name. Known after the first enrolment."""

    def enrol(self, reference: Reference, voice: Voice) -> None: ...

    def score(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        """For each attempt, each system's scores against the chosen references."""


class _Gallery(Generic[Enrolled]):
    """References in each band, so that like is compared with like, as in the store."""

    def __init__(self, make: Callable[[Floats], Enrolled]) -> None:
        self._make = make
        self._references: dict[Band, list[Enrolled]] = {band: [] for band in Band}
        self._narrow: list[bool] = []

    def add(self, voice: Voice) -> Enrolled:
        made = {band: self._make(vectors) for band, vectors in voice.by_band().items()}
        for band, references in self._references.items():
            references.append(made.get(band, made[voice.band]))
        self._narrow.append(voice.band is Band.NARROW)
        return made[voice.band]

    def scores(
        self, attempt: Attempt, compare: Callable[[Floats, Sequence[Enrolled]], Doubles]
    ) -> Doubles:
        """`compare` returns an array whose last axis runs over the references."""
        probe, among = attempt.probe, attempt.among
        found = compare(probe.vectors, chosen(self._references[probe.band], among))
        if probe.narrowed is None:
            return found
        narrowed = compare(probe.narrowed, chosen(self._references[Band.NARROW], among))
        return np.where(chosen(self._narrow, among), narrowed, found)


class CosineScorer:
    """The unprotected vectors. As in the store, a long probe scores the mean of its pieces."""

    def __init__(self, name: str, transform: Callable[[Floats], Floats] = lambda x: x) -> None:
        self._name, self._transform = name, transform
        self._gallery = _Gallery(lambda vectors: unit_length(transform(vectors).mean(axis=0)))
        self.sizes: dict[str, Size] = {}

    def enrol(self, reference: Reference, voice: Voice) -> None:
        self.sizes[self._name] = Size(8 * self._gallery.add(voice).nbytes)

    def score(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        for attempt in attempts:
            yield {self._name: self._gallery.scores(attempt, self._compare)}

    def _compare(self, vectors: Floats, references: Sequence[Floats]) -> Doubles:
        mean = self._transform(vectors).mean(axis=0)
        return np.fromiter(map(mean.dot, references), float)


class CodeScorer:
    """Codes that differ only in their references' masks, so that a probe is encoded once."""

    def __init__(self, codes: Mapping[str, Binariser]) -> None:
        self._codes = codes
        self._gallery = _Gallery(lambda vectors: [c.reference(vectors) for c in codes.values()])
        self.sizes: dict[str, Size] = {}

    def enrol(self, reference: Reference, voice: Voice) -> None:
        self.sizes.update(zip(self._codes, map(Size.of, self._gallery.add(voice)), strict=True))

    def score(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        for attempt in attempts:
            yield dict(zip(self._codes, self._gallery.scores(attempt, self._compare), strict=True))

    def _compare(self, vectors: Floats, references: Sequence[list[Template]]) -> Doubles:
        pieces = list(map(next(iter(self._codes.values())).probe, vectors))
        found = scores(pieces, [template for each in references for template in each])
        return np.asarray(found.mean(axis=0).reshape(-1, len(self._codes)).T)
