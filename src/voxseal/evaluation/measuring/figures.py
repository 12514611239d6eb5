"""The figures of one set of trials, each with its interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from voxseal.arrays import Doubles, Floats, Integers
from voxseal.evaluation.corpus.reading import Failure
from voxseal.evaluation.measuring.metrics import (
    TARGET_PRIOR,
    Estimate,
    Resampler,
    TradeOff,
    lowest_rate,
    speaker_draws,
)
from voxseal.evaluation.measuring.trials import REFUSED, UNREADABLE, Trials

FMRS = (0.01, 0.001, 0.0001)
RANKS = (1, 5)


@dataclass(frozen=True, eq=False)
class System:
    """One way of comparing voices. A figure is None if the trials are too few to support it."""

    bits: int
    """Of one reference. A mask takes `mask_bits` more."""

    mask_bits: int
    eer: Estimate
    fnmr_at: Mapping[float, Estimate | None]
    min_dcf: Estimate | None
    missed_by_rank: Mapping[int, Estimate]
    """The share of genuine probes whose speaker is not among that many best matches."""

    genuine: Floats = field(repr=False)
    """Minus infinity for a refusal."""

    impostor: Floats = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        found = {rank: missed.complement() for rank, missed in self.missed_by_rank.items()}
        return {
            "bits": self.bits,
            "mask_bits": self.mask_bits,
            "eer": self.eer.to_dict(),
            "fnmr_at_fmr": {f"{fmr:g}": plain(rate) for fmr, rate in self.fnmr_at.items()},
            "min_dcf": plain(self.min_dcf),
            "identification_rate_at_rank": plain(found),
        }


@dataclass(frozen=True)
class Coverage:
    """What was measured, and what could not be."""

    model: str | None
    speakers: int
    references: int
    probes: int
    genuine_trials: int
    impostor_trials: int
    cross_session: bool
    failure_to_enrol: Estimate
    failure_to_acquire: Estimate
    failures: Sequence[Failure]
    notes: Sequence[str]
    warnings: Sequence[str]

    @property
    def unreadable(self) -> list[Failure]:
        return [failure for failure in self.failures if failure.kind == "unreadable"]

    def to_dict(self) -> dict[str, Any]:
        counts = ("speakers", "references", "probes", "genuine_trials", "impostor_trials")
        return {
            "model": self.model,
            "counts": {name: getattr(self, name) for name in counts}
            | {"unreadable": len(self.unreadable)},
            "cross_session": self.cross_session,
            "failure_to_enrol": self.failure_to_enrol.to_dict(),
            "failure_to_acquire": self.failure_to_acquire.to_dict(),
            "failures": [vars(failure) for failure in self.failures],
            "notes": list(self.notes),
            "warnings": list(self.warnings),
        }


def plain(value: Any) -> Any:
    """`value` as JSON data, through any mappings and any `to_dict`."""
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    return value.to_dict() if hasattr(value, "to_dict") else value


class Measure:
    """Takes every figure on the same draws of speakers, so that any two can be subtracted."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.draws = speaker_draws(len(trials.plan.speakers))
        self.genuine = Resampler(self.draws, trials.genuine.speakers[:, 0])
        self.impostor = Resampler(self.draws, *trials.impostor.speakers.T)

    def systems(self, fmrs: Sequence[float] = FMRS) -> dict[str, System]:
        return {name: self._system(name, fmrs) for name in self.trials.sizes}

    def _system(self, name: str, fmrs: Sequence[float]) -> System:
        trials = self.trials
        genuine, impostor = trials.genuine[name], trials.impostor[name]

        def figures(curve: TradeOff) -> list[Doubles]:
            return [curve.eer(), curve.min_dcf(), *map(curve.fnmr_at, fmrs)]

        samples = self.genuine.against(self.impostor, genuine, impostor, figures)
        eer, cost, *rates = (Estimate.of(each, len(genuine)) for each in samples)
        lowest = lowest_rate(len(impostor))
        ranks = [rank for rank in RANKS if trials.ranks and rank < (trials.slots >= 0).sum()]
        return System(
            *trials.sizes[name],
            eer,
            {fmr: rate if fmr >= lowest else None for fmr, rate in zip(fmrs, rates, strict=True)},
            cost if lowest <= TARGET_PRIOR else None,
            {rank: self.genuine.rate(trials.ranks[name] > rank) for rank in ranks},
            genuine,
            impostor,
        )

    def refusals(self, speakers: Integers, states: Integers) -> Estimate:
        """The share of the readable enrolments or probes that was refused."""
        readable = states != UNREADABLE
        return Resampler(self.draws, speakers[readable]).rate(states[readable] == REFUSED)
