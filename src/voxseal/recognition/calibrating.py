"""Learning a model's calibration from speakers that it was not trained on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from voxseal.arrays import Doubles, Floats, unit_length
from voxseal.binary.binariser import keyed_binariser
from voxseal.binary.hamming import HammingScheme
from voxseal.errors import CorpusError
from voxseal.models.calibration import Calibration
from voxseal.recognition.bands import Band, whitened
from voxseal.recognition.embeddings import Embedding, Probe, Voice
from voxseal.recognition.threshold import deviations

DEFAULT_CODE = {"name": "projection", "bits": 4096}
_SEEDS = [bytes([number]) * 32 for number in range(1, 5)]
_MOST_SPEAKERS = 1000
_FEWEST_PROBES, _MOST_TRIALS = 2_000, 2_000_000
_GROUP = 3
_MOST_SEGMENTS = 8
_STRANGER_SHARE = 0.001
_BY_BAND = ("centre", "spread", "median", "stranger_cosine", "own_cosine")

Kind = TypeVar("Kind", bound=Embedding)


def calibrate(
    code_settings: Mapping[str, Any],
    voices: Mapping[str, Voice],
    probes: Iterable[tuple[str, Probe]],
    *,
    earlier: Calibration | None = None,
) -> Calibration:
    """Fit a calibration to enrolled `voices` and to `probes`, each given with its speaker.

    The constants that are not measured here are kept from an `earlier` one.
    """
    speakers = np.array(list(voices)[:_MOST_SPEAKERS])
    labelled = _sample(list(probes), len(voices))
    if len(speakers) < 3 or len(labelled) < 3:
        raise CorpusError(
            "Calibration needs at least 3 speakers with speech to enrol and to compare, and 40 "
            f"or more for a good one; there are {len(speakers)}, with {len(labelled)} probes."
        )
    impostors, dimension = [], voices[speakers[0]].vectors.shape[1]
    # Every store has its own secret, so the calibration must not depend on one.
    for seed in _SEEDS:
        scheme = HammingScheme(keyed_binariser(code_settings, dimension, seed), dimension)
        templates = [scheme.encode(voices[speaker].vectors) for speaker in speakers]
        impostors += [
            scheme.compare(scheme.record(probe.vectors), templates).mean(axis=0)[
                speakers != speaker
            ]
            for speaker, probe in labelled
        ]
    centre, spread = fit_tail(scores := np.concatenate(impostors))
    if not spread > 0:
        raise CorpusError("All speakers score alike. Check that the corpus has different people.")
    agreements = [weakest_split(voice.vectors) for voice in voices.values()]
    judged = [agreement for agreement in agreements if agreement != 1]
    lowest = float(np.quantile(judged, 0.02)) if judged else 0.0
    disagreement = (earlier or Calibration).disagreement
    measured: dict[str, Any] = {
        "code": dict(code_settings),
        "centre": round(centre, 6),
        "spread": round(spread, 6),
        "median": round((float(np.median(scores)) - centre) / spread, 2),
        "one_voice": round(max(0.0, 1 - disagreement * (1 - lowest)), 3),
        "stranger_cosine": stranger_cosine(voices, labelled),
        "own_cosine": own_cosine(voices),
    }
    return replace(earlier, **measured) if earlier else Calibration(**measured)


def _sample(probes: list[tuple[str, Probe]], speakers: int) -> list[tuple[str, Probe]]:
    """As many as a calibration needs, since it keeps each one's score for every speaker."""
    count = max(_FEWEST_PROBES, _MOST_TRIALS // max(1, speakers))
    return [probes[at] for at in np.sort(np.random.default_rng(0).permutation(len(probes))[:count])]


def calibrate_band(
    band: Band,
    wide: Calibration,
    voices: Mapping[str, Voice],
    probes: Iterable[tuple[str, Probe]],
    **settings: Any,
) -> dict[str, Any]:
    """The fields in which `band` differs from the `wide` one: `settings`, and what is measured."""
    given = replace(wide, **settings)
    measured = calibrate(
        given.code,
        {name: as_wide(v, band, given) for name, v in voices.items() if band in v.by_band()},
        [(name, as_wide(p, band, given)) for name, p in probes if band in p.by_band()],
    )
    return settings | {name: getattr(measured, name) for name in _BY_BAND}


def as_wide(embedding: Kind, band: Band, calibration: Calibration) -> Kind:
    """Its vectors in `band`, or else in its own, whitened, for code that knows only one band."""
    vectors = whitened(embedding.by_band().get(band, embedding.vectors), calibration)
    return type(embedding)(vectors, embedding.seconds, embedding.fingerprint)


def fit_tail(scores: Doubles) -> tuple[float, float]:
    """The mean and deviation of the normal whose upper tail best matches that of `scores`."""
    rates = np.geomspace(min(0.01, max(5 / len(scores), 3e-4)), 0.03, 12)
    spread, centre = np.polyfit(
        [deviations(rate) for rate in rates], np.quantile(scores, 1 - rates), 1
    )
    # A few similar voices can flatten the observed tail; the true one is no lighter than the body.
    widened = max(spread, float(scores.std()))
    return float(centre - (widened - spread) * deviations(rates[0])), float(widened)


def weakest_split(vectors: Floats) -> float:
    """The agreement of the two groups of unit vectors that agree least.

    Agreement is the mean cosine between the groups over the mean cosine within them: near one
    for a single voice, however noisy the model. Two vectors alone give no evidence.
    """
    count = len(vectors)
    if count < 3:
        return 1.0
    cosines = (vectors @ vectors.T).astype(float)
    centred = cosines - cosines.mean(axis=0) - cosines.mean(axis=1)[:, None] + cosines.mean()
    order = np.argsort(np.linalg.eigh(centred)[1][:, -1])
    np.fill_diagonal(cosines, 0)
    sums = cosines[np.ix_(order, order)].cumsum(axis=0).cumsum(axis=1)
    sizes = np.arange(1, count)
    within_first = sums.diagonal()[:-1]
    between = sums[:-1, -1] - within_first
    pairs = sizes * (count - sizes)
    within = (sums[-1, -1] - 2 * between) / (count * (count - 1) - 2 * pairs)
    agreement = between / pairs / np.maximum(within, 1e-6)
    # One odd segment is weaker evidence of a second person than several that agree.
    agreement += (1 - agreement) * 0.25 / np.minimum(sizes, count - sizes) ** 2
    return float(agreement.min())


def segment_groups(vectors: Floats) -> Floats:
    """For each segment, its mean with two others from far off in the enrolment. Same shape.

    The mean of a long enrolment is closer to everybody than that of a short one. Cosines are
    therefore always taken with a group of three, however much speech there is.
    """
    size = min(_GROUP, len(vectors))
    shifted = [np.roll(vectors, -at * (len(vectors) // size), axis=0) for at in range(size)]
    return unit_length(np.sum(shifted, axis=0))


def stranger_cosine(voices: Mapping[str, Voice], probes: Sequence[tuple[str, Probe]]) -> float:
    """The mean cosine to a voice's groups that 0.1% of strangers' probes reach."""
    speakers = np.array(list(voices)[:_MOST_SPEAKERS])
    enrolled = np.array([segment_groups(voices[name].vectors).mean(axis=0) for name in speakers])
    cosines = [
        (enrolled @ probe.vectors.mean(axis=0))[speakers != speaker] for speaker, probe in probes
    ]
    return round(float(np.quantile(np.concatenate(cosines), 1 - _STRANGER_SHARE)), 4)


def own_cosine(voices: Mapping[str, Voice]) -> float:
    """The typical cosine between one segment of an enrolment and groups of its other segments."""

    def held_out(vectors: Floats) -> float:
        cosines = [
            segment_groups(np.delete(vectors, at, axis=0)) @ segment
            for at, segment in enumerate(vectors[:_MOST_SEGMENTS])
        ]
        return float(np.mean(cosines))

    return round(float(np.median([held_out(voice.vectors) for voice in voices.values()])), 4)
