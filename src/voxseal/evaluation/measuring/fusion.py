"""Measuring a feature-level fusion beside each of its parts, on the same trials."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from voxseal.arrays import Doubles, Floats
from voxseal.binary.binariser import Binariser, keyed_binariser
from voxseal.binary.fusion import Fusion, join
from voxseal.errors import SettingError
from voxseal.evaluation.corpus.plan import Enrollee
from voxseal.evaluation.corpus.vector_files import names_vector_file
from voxseal.evaluation.corpus.vectors import Kind, Vectors
from voxseal.evaluation.measuring.binarisers import (
    Fitted,
    GuardedBinariser,
    Size,
    centred,
    named_binarisers,
)
from voxseal.evaluation.measuring.experiment import Experiment
from voxseal.evaluation.measuring.figures import System, plain
from voxseal.evaluation.measuring.metrics import Estimate
from voxseal.evaluation.measuring.scorers import Attempt, BinariserScorer, CosineScorer, Scorer
from voxseal.models.catalog import ModelSpec
from voxseal.recognition.bands import Band
from voxseal.recognition.calibrating import DEFAULT_CODE
from voxseal.recognition.embeddings import Voice

PartSpec: TypeAlias = ModelSpec | Vectors
"""Another model, or vectors of the same recordings or of another characteristic."""

KINDS = ("float", "bits")


def system_name(kind: str, part: int | None = None) -> str:
    """Parts count from 1. Without one it is the fusion."""
    return f"{kind}, {f'part {part}' if part else 'fused'}"


def system_names(parts: int) -> list[str]:
    numbers = [*range(1, parts + 1), None] if parts else []
    return [system_name(kind, number) for kind in KINDS for number in numbers]


@dataclass(frozen=True)
class FusionRates:
    parts: Sequence[str]
    """What each part is, in order."""

    eer_less_part: Mapping[str, Estimate]
    """By each part's system, the fusion's EER less its own. Below zero, fusion has gained."""

    @classmethod
    def of(cls, parts: Sequence[str], systems: Mapping[str, System]) -> "FusionRates":
        names = [(kind, system_name(kind, at + 1)) for kind in KINDS for at in range(len(parts))]
        gaps = {name: systems[system_name(kind)].eer - systems[name].eer for kind, name in names}
        return cls(parts, gaps)

    def to_dict(self) -> dict[str, Any]:
        return {"parts": list(self.parts), "eer_less_part": plain(self.eer_less_part)}


def add_parts(
    experiment: Experiment, specs: Sequence[PartSpec], codes: Sequence[str | Binariser]
) -> tuple[list[str], list[Scorer]]:
    """Give `experiment` further parts. Return what all its parts are, and their scorers."""
    if not specs:
        raise SettingError("A binariser for a fusion needs something to fuse. Add --fuse.")
    if len(codes) not in (0, 1, len(specs) + 1):
        raise SettingError(
            f"Give one binariser for all {len(specs) + 1} parts, or one for each, not {len(codes)}."
        )
    names = [experiment.name]
    for spec in specs:
        part = experiment.add_part(spec)
        names.append(str(spec) if names_vector_file(spec) else part.name)
    parts = [experiment, *experiment.parts]
    centres = [part.centre for part in parts]
    pieces = [
        (_binariser(part, codes[at % len(codes)] if codes else None), part.dimension)
        for at, part in enumerate(parts)
    ]
    fusion = Fusion(pieces)
    scorers: list[Scorer] = []
    for number, (binariser, dimension) in enumerate([*pieces, (fusion, fusion.dimension)], 1):
        alone = number if number <= len(parts) else None
        chosen = {number - 1: centres[number - 1]} if alone else dict(enumerate(centres))
        guarded = GuardedBinariser(system_name("bits", alone), binariser, None)
        both = CosineScorer(system_name("float", alone)), BinariserScorer([guarded], dimension)
        scorers += [_PartScorer(each, chosen) for each in both]
    return names, scorers


def _binariser(part: Experiment, code: str | Binariser | None) -> Binariser:
    if code is None:
        calibration = part.model and part.model.prior
        return keyed_binariser(calibration.code if calibration else DEFAULT_CODE, part.dimension)
    [(name, binariser)] = named_binarisers([code], part.dimension).items()
    if isinstance(code, str) and isinstance(binariser, Fitted):
        raise SettingError(f"{name} learns, and a fusion fits none of its parts. Choose another.")
    return GuardedBinariser(name, binariser, None)


class _PartScorer:
    """Shows a scorer some of the parts, joined. They are given by position, with their centres."""

    def __init__(self, scorer: Scorer, centres: Mapping[int, Floats | None]) -> None:
        self._scorer, self._centres = scorer, centres
        self.sizes: dict[str, Size] = {}

    def enrol(self, enrollee: Enrollee, voice: Voice) -> None:
        self._scorer.enrol(enrollee, self._joined(voice))
        self.sizes = self._scorer.sizes

    def score(self, attempts: Iterator[Attempt]) -> Iterator[Mapping[str, Doubles]]:
        return self._scorer.score(x._replace(probe=self._joined(x.probe)) for x in attempts)

    def _joined(self, first: Kind) -> Kind:
        parts = [((first, *first.others)[at].by_band(), x) for at, x in self._centres.items()]
        own = max(min(bands) for bands, _ in parts)
        narrower = sorted({band for bands, _ in parts for band in bands if band > own})

        def joined(band: Band) -> Floats:
            return join(*(centred(bands[_nearest(bands, band)], x) for bands, x in parts))

        narrowed = {band: joined(band) for band in narrower}
        return replace(first, vectors=joined(own), band=own, narrowed=narrowed)


def _nearest(bands: Iterable[Band], band: Band) -> Band:
    """A face has one band only, and some models have no telephone band."""
    return min(bands, key=lambda each: abs(each - band))
