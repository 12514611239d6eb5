"""Calibrating a newly trained model, if need be on its own training corpus."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from voxseal.arrays import Floats
from voxseal.binary.binariser import keyed_binariser
from voxseal.binary.hamming import HammingScheme
from voxseal.errors import CorpusError
from voxseal.evaluation.training.material import Block
from voxseal.evaluation.training.passes import Counted, Passes
from voxseal.models.calibration import Calibration
from voxseal.models.trained import TrainedModel, speaker_digest
from voxseal.recognition.calibrating import calibrate
from voxseal.recognition.embeddings import Probe, Voice
from voxseal.recognition.segments import SEGMENT_SECONDS
from voxseal.recognition.threshold import DEFAULT_FMR, deviations

GOOD_SPEAKERS = 20

_CAUTIOUS_SHARE = 0.7
_FEWEST, _MOST = 3, 60
_HELD_OUT_SHARE = 0.2
_FEWEST_TO_SPLIT = 8
_ENROLMENT_PIECES = 10


def calibration_speakers(pieces: Counter[str]) -> tuple[frozenset[str], bool]:
    """Choose speakers, given their numbers of pieces. Say if training can do without them."""
    # Two pieces enrol and one is a probe, but longer enrolments are more like real ones.
    ranked = sorted(
        (speaker for speaker, count in pieces.items() if count >= 3),
        key=lambda speaker: (pieces[speaker] < _ENROLMENT_PIECES, speaker_digest(speaker)),
    )
    if len(ranked) < _FEWEST:
        raise CorpusError(
            f"Calibration needs {_FEWEST} speakers with three clips or 10 s of speech each, and "
            f"the corpus has {len(ranked)}. Add speech, or name another corpus with --calibration."
        )
    if len(pieces) < _FEWEST_TO_SPLIT:
        return frozenset(ranked), False
    count = min(max(_FEWEST, round(_HELD_OUT_SHARE * len(ranked))), _MOST)
    return frozenset(ranked[:count]), True


def prior_from_pieces(
    model: TrainedModel,
    code: Mapping[str, Any],
    speech: Counted[Block],
    speakers: frozenset[str],
    passes: Passes,
) -> Calibration:
    """Enrol each of `speakers` on their first pieces, and take their next ones as probes."""
    first: dict[str, Block] = {}
    for block in speech:
        for group in block:
            if group.speaker in speakers:
                first.setdefault(group.speaker, [group])
    voices, probes = {}, []
    embedded = passes.map("Calibrating", partial(_embed, model), list(first.values()))
    for vectors, speaker in zip(embedded, first, strict=True):
        count = min(_ENROLMENT_PIECES, 2 * len(vectors) // 3)
        voices[speaker] = Voice(vectors[:count], count * SEGMENT_SECONDS, model.fingerprint)
        probes += [
            (speaker, Probe(vector[None], SEGMENT_SECONDS, model.fingerprint))
            for vector in vectors[count:]
        ]
    return trained_prior(model, code, voices, probes)


def trained_prior(
    model: TrainedModel,
    code: Mapping[str, Any],
    voices: Mapping[str, Voice],
    probes: Sequence[tuple[str, Probe]],
) -> Calibration:
    """Calibrate, with caution if the speakers are few or were trained on.

    Such speakers differ more than strangers will. The default threshold is then raised to most of
    the way from their impostor scores to their genuine ones.
    """
    prior = calibrate(code, voices, probes)
    if len(voices) >= GOOD_SPEAKERS and not any(map(model.trained_on, voices)):
        return prior
    scheme = HammingScheme(keyed_binariser(code, model.dimension), model.dimension)
    references = {speaker: [scheme.encode(voice.vectors)] for speaker, voice in voices.items()}
    genuine = [
        scheme.compare(scheme.record(probe.vectors), references[who]).mean()
        for who, probe in probes
        if who in voices
    ]
    reach = _CAUTIOUS_SHARE * (float(np.median(genuine or 0)) - prior.centre)
    return replace(
        prior,
        spread=round(max(prior.spread, reach / deviations(DEFAULT_FMR)), 6),
        stranger_cosine=round(max(prior.stranger_cosine, _CAUTIOUS_SHARE * prior.own_cosine), 4),
    )


def _embed(model: TrainedModel, block: Block) -> Floats:
    return np.array([model.embed(piece) for piece in block[0].speech()[: 3 * _ENROLMENT_PIECES]])
