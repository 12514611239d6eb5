"""The figures of one set of trials, each with its interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from voxseal.arrays import Doubles, Flags, Floats, Integers
from voxseal.evaluation.corpus.reading import Failure
from voxseal.evaluation.measuring.metrics import (
    TARGET_PRIOR,
    Estimate,
    Resampler,
    Scores,
    TradeOff,
    lowest_rate,
    ranked_by_group,
    speaker_draws,
)
from voxseal.evaluation.measuring.trials import NO_BAND, UNREADABLE, TrialLabels, Trials
from voxseal.recognition.bands import Band

FMRS = (0.01, 0.001, 0.0001)
RANKS = (1, 5)


@dataclass(frozen=True, eq=False)
class ErrorRates:
    """Of one set of trials. A figure is None if they are too few to support it."""

    eer: Estimate
    fnmr_at: Mapping[float, Estimate | None]
    min_dcf: Estimate | None

    def to_dict(self, rejections: str = "fnmr") -> dict[str, Any]:
        return {
            "eer": self.eer.to_dict(),
            f"{rejections}_at_fmr": {f"{fmr:g}": plain(x) for fmr, x in self.fnmr_at.items()},
            "min_dcf": plain(self.min_dcf),
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class System(ErrorRates):
    """One way of comparing voices. Its own rates are of comparisons, with a threshold a band."""

    bits: int
    """Of one reference. A mask takes `mask_bits` more."""

    mask_bits: int
    generalised: ErrorRates
    """With each refused genuine trial as a rejection, so that `fnmr_at` is the GFRR."""

    by_band: Mapping[str, ErrorRates]
    """Of each band that has both kinds of trial."""

    one_threshold: ErrorRates
    """Of the comparisons of all bands under one threshold, as the score files give them."""

    missed_by_rank: Mapping[int, Estimate]
    """The share of genuine probes whose speaker is not among that many best matches."""

    genuine: Floats = field(repr=False)
    """Minus infinity for a trial that has no score."""

    impostor: Floats = field(repr=False)
    genuine_trials: TrialLabels = field(repr=False)
    impostor_trials: TrialLabels = field(repr=False)

    def trade_off(self) -> TradeOff:
        """The curve on which `eer` and `fnmr_at` lie."""
        return self._trade_off

    @cached_property
    def _trade_off(self) -> TradeOff:
        bands = self.genuine_trials.bands, self.impostor_trials.bands
        genuine, impostor = ranked_by_group(self.genuine, self.impostor, *bands)
        return TradeOff.from_scores(genuine[bands[0] != NO_BAND], impostor)

    def to_dict(self, rejections: str = "fnmr") -> dict[str, Any]:
        found = {rank: missed.complement() for rank, missed in self.missed_by_rank.items()}
        return {
            "bits": self.bits,
            "mask_bits": self.mask_bits,
            **super().to_dict(rejections),
            "generalised": self.generalised.to_dict("gfrr"),
            "by_band": plain(self.by_band),
            "one_threshold": self.one_threshold.to_dict(),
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
    refused_trials: int
    """The genuine trials whose enrolment or probe a store refuses."""

    unscored_trials: int
    """Those of them that have no score, which is all of them unless the trials were listed."""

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
            "counts": {
                name: getattr(self, name) for name in (*counts, "refused_trials", "unscored_trials")
            }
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
        self.genuine = trials.labels(trials.genuine)
        self.impostor = trials.labels(trials.impostor)
        self._scored = self.genuine.bands != NO_BAND
        self._everyone = self.resampler(self.genuine), self.resampler(self.impostor)
        self._compared = self.resampler(self.genuine, self._scored), self._everyone[1]
        self._in_band = {}
        bands = np.union1d(self.genuine.bands[self._scored], self.impostor.bands).tolist()
        for band in bands if len(bands) > 1 else ():
            flags = self.genuine.bands == band, self.impostor.bands == band
            sides = self.resampler(self.genuine, flags[0]), self.resampler(self.impostor, flags[1])
            self._in_band[Band(band)] = flags, sides
        self._first_band = Band(bands[0])

    def resampler(self, trials: TrialLabels, chosen: Flags | slice = slice(None)) -> Resampler:
        """Of some genuine trials, or of some impostor trials, each of which has two speakers."""
        talkers = self.trials.talkers[trials.probes[chosen]]
        if trials is self.genuine:
            return Resampler(self.draws, talkers)
        return Resampler(self.draws, talkers, self.trials.owners[trials.enrollees[chosen]])

    def systems(self, fmrs: Sequence[float] = FMRS) -> dict[str, System]:
        return {name: self._system(name, fmrs) for name in self.trials.sizes}

    def _system(self, name: str, fmrs: Sequence[float]) -> System:
        trials, scored = self.trials, self._scored
        scores = genuine, impostor = trials.genuine[name], trials.impostor[name]
        rates = pooled = _rates(*self._compared, genuine[scored], impostor, fmrs)
        by_band = {self._first_band: pooled}
        ranked: tuple[Scores, Scores] = scores
        if self._in_band:
            ranked = ranked_by_group(*scores, self.genuine.bands, self.impostor.bands)
            rates = _rates(*self._compared, ranked[0][scored], ranked[1], fmrs)
            by_band = {
                band: _rates(*sides, genuine[flags[0]], impostor[flags[1]], fmrs)
                for band, (flags, sides) in self._in_band.items()
                if all(side.trials for side in sides)
            }
        generalised = rates
        if (refused := self.genuine.refused).any():
            lost = np.where(refused, -np.inf, ranked[0])
            generalised = _rates(*self._everyone, lost, ranked[1], fmrs)
        ranks = [rank for rank in RANKS if trials.ranks and rank < (trials.slots >= 0).sum()]
        # Ranking across bands needs all of a probe's trials, which a sample no longer has.
        across_bands = self._in_band and trials.impostor_share == 1
        places = self._places(*ranked) if ranks and across_bands else trials.ranks[name]
        return System(
            **vars(rates),
            bits=trials.sizes[name].bits,
            mask_bits=trials.sizes[name].mask,
            generalised=generalised,
            by_band={band.name.lower(): each for band, each in by_band.items()},
            one_threshold=pooled,
            missed_by_rank={x: self._everyone[0].rate(places > x) for x in ranks},
            genuine=genuine,
            impostor=impostor,
            genuine_trials=self.genuine,
            impostor_trials=self.impostor,
        )

    def _places(self, genuine: Scores, impostor: Scores) -> Doubles:
        """The true speaker's place in each genuine trial. A tie counts against them."""
        own, probes = np.full(len(self.trials.talkers), np.inf), self.impostor.probes
        own[self.genuine.probes] = genuine
        ahead = np.bincount(probes[impostor >= own[probes]], minlength=len(own))
        return np.where(self._scored, 1 + ahead[self.genuine.probes], np.inf)

    def refusals(self, speakers: Integers, states: Integers, refused: Flags) -> Estimate:
        """The share of the readable enrolments or probes that was refused."""
        readable = states != UNREADABLE
        return Resampler(self.draws, speakers[readable]).rate(refused[readable])


def _rates(
    owners: Resampler, others: Resampler, genuine: Scores, impostor: Scores, fmrs: Sequence[float]
) -> ErrorRates:
    def figures(curve: TradeOff) -> list[Doubles]:
        return [curve.eer(), curve.min_dcf(), *map(curve.fnmr_at, fmrs)]

    samples = owners.against(others, genuine, impostor, figures)
    eer, cost, *rates = (Estimate.of(each, len(genuine)) for each in samples)
    lowest = lowest_rate(len(impostor))
    return ErrorRates(
        eer,
        {fmr: rate if fmr >= lowest else None for fmr, rate in zip(fmrs, rates, strict=True)},
        cost if lowest <= TARGET_PRIOR else None,
    )
