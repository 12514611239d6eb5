"""Calibrating a model on a corpus, and a new one if need be on its own training corpus."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.channels import read_speech
from voxseal.audio.recording import RATE, Audio
from voxseal.binary.binariser import keyed_binariser
from voxseal.binary.hamming import HammingScheme
from voxseal.binary.projection import learn_nuisance
from voxseal.cpu import Progress
from voxseal.errors import CorpusError
from voxseal.evaluation.corpus.analysis import Analysis
from voxseal.evaluation.corpus.clips import Corpus
from voxseal.evaluation.corpus.reading import ClipReader
from voxseal.evaluation.training.material import Block, Group, Tally
from voxseal.evaluation.training.passes import Counted, Passes
from voxseal.evaluation.workers import Steps, Workers
from voxseal.models.base import SpeakerModel
from voxseal.models.calibration import Calibration
from voxseal.models.trained import TrainedModel, speaker_digest
from voxseal.models.whitening import AffineMap
from voxseal.recognition.bands import Band, band_of, in_band
from voxseal.recognition.calibrating import DEFAULT_CODE, calibrate, calibrate_band
from voxseal.recognition.embedder import MIN_PROBE_SECONDS
from voxseal.recognition.embeddings import Probe, Voice
from voxseal.recognition.segments import SEGMENT_SECONDS
from voxseal.recognition.threshold import DEFAULT_FMR, deviations

GOOD_SPEAKERS = 20

_CAUTIOUS_SHARE = 0.7
_FEWEST, _MOST = 3, 60
_HELD_OUT_SHARE = 0.2
_FEWEST_TO_SPLIT = 8
_ENROLMENT_SEGMENTS = 10
_CLIPS_PER_SPEAKER, _NUISANCE_CLIPS = 10, 3
_MOST_WHITENED_DIMENSIONS = 512
_BACKGROUND_SPEAKERS = 100


class Background(NamedTuple):
    """What many speakers' vectors show about the channel."""

    nuisance: Floats
    telephone: AffineMap | None
    """None for vectors that are too long for a full matrix."""


def recalibration(
    model: SpeakerModel, analysis: Analysis, background: Background | None
) -> Calibration:
    """Measure each band. Without a `background`, earlier binarisers and whitening are kept."""
    binariser = model.prior.code if model.prior else DEFAULT_CODE
    # What was set by hand for a band stays.
    narrow, line = (
        dict(getattr(model.prior, name, None) or {}) for name in ("narrow", "telephone")
    )
    if background:
        damping = np.round(background.nuisance.astype(float), 4).tolist()
        binariser = {**DEFAULT_CODE, "damping": damping}
        if background.telephone:
            line |= {"code": DEFAULT_CODE, "whitening": background.telephone.to_text()}
    voices, probes = analysis.voices, analysis.usable_probes
    wide = calibrate(binariser, voices, probes, earlier=model.prior)

    def measured(band: Band, **settings: Any) -> dict[str, Any] | None:
        with suppress(CorpusError):  # The corpus is all of a narrower band.
            return calibrate_band(band, wide, voices, probes, **settings)
        return None

    telephone = measured(Band.TELEPHONE, **line) if line else None
    return replace(wide, narrow=measured(Band.NARROW, **narrow), telephone=telephone)


def background_of(
    model: SpeakerModel, corpus: Corpus, *, workers: Workers, progress: Progress | None
) -> Background:
    """Learn from the same speech at full bandwidth, at 8 kHz and through two kinds of line."""
    taken: Counter[str] = Counter()
    clips, places = [], []
    for clip in corpus.clips:
        taken[clip.speaker] += 1
        if taken[clip.speaker] <= _CLIPS_PER_SPEAKER:
            clips.append(clip)
            places.append(taken[clip.speaker])
    if len(taken) < _BACKGROUND_SPEAKERS:
        raise CorpusError(
            f"A background corpus needs {_BACKGROUND_SPEAKERS} speakers; this has {len(taken)}."
        )
    embed = partial(ClipReader().attempt, partial(_in_every_band, model))
    outcomes = Steps(len(clips), progress).over(workers(embed, clips))
    heard = [(at, each.value) for at, each in zip(places, outcomes, strict=True) if each.value]
    if len(heard) < _BACKGROUND_SPEAKERS:
        raise CorpusError(
            "Too few recordings in the background corpus hold speech that can be read."
        )
    shared = [vector for at, vectors in heard if at <= _NUISANCE_CLIPS for vector in vectors[:2]]
    telephone = None
    if model.dimension <= _MOST_WHITENED_DIMENSIONS:
        wide, _, *lines = np.array([vectors for _, vectors in heard]).swapaxes(0, 1)
        telephone = AffineMap.restoring(np.concatenate(lines), np.concatenate([wide] * len(lines)))
    return Background(learn_nuisance(np.array(shared)), telephone)


def _in_every_band(model: SpeakerModel, audio: Audio) -> list[Floats]:
    """The vectors of a clip's opening: as it is, narrowed, and through μ-law and GSM."""
    speech = read_speech(Audio(audio.samples[:, : 4 * RATE], RATE))
    if len(speech) < MIN_PROBE_SECONDS * RATE:
        return []
    forms = [(band, False) for band in Band] + [(Band.TELEPHONE, True)]
    if model.dimension > _MOST_WHITENED_DIMENSIONS:
        forms = forms[:2]
    own = band_of(speech)
    return [model.embed(in_band(speech, own, band, mobile=mobile)) for band, mobile in forms]


def calibration_speakers(tally: Tally) -> tuple[frozenset[str], bool]:
    """Choose speakers, and say whether training can do without them."""
    segments = tally.segments
    # Two segments enrol and one is a probe, but longer enrolments are more like real ones.
    ranked = sorted(
        (speaker for speaker, count in segments.items() if count >= 3),
        key=lambda speaker: (segments[speaker] < _ENROLMENT_SEGMENTS, speaker_digest(speaker)),
    )
    if len(ranked) < _FEWEST:
        unusable = f" {len(tally.failures):,} clips were unusable." if tally.failures else ""
        raise CorpusError(
            f"Calibration needs {_FEWEST} speakers with three clips or 10 s of speech each, and "
            f"the corpus has {len(ranked)}. Add speech, or name another corpus with --calibration."
            f"{unusable}"
        )
    if len(segments) < _FEWEST_TO_SPLIT:
        return frozenset(ranked), False
    count = min(max(_FEWEST, round(_HELD_OUT_SHARE * len(ranked))), _MOST)
    return frozenset(ranked[:count]), True


def analyse_held_out(
    model: TrainedModel, speech: Counted[Block], speakers: frozenset[str], passes: Passes
) -> Analysis:
    """Enrol each of `speakers` on their first segments, and take their next ones as probes."""
    first: dict[str, Group] = {}
    for block in speech:
        for group in block:
            if group.speaker in speakers:
                first.setdefault(group.speaker, group)
    analysis = Analysis({}, [], [], ())
    embedded = passes.map("Calibrating", partial(_embed, model), list(first.values()))
    for vectors, speaker in zip(embedded, first, strict=True):
        count = min(_ENROLMENT_SEGMENTS, 2 * len(vectors) // 3)
        analysis.voices[speaker] = Voice(
            vectors[:count], count * SEGMENT_SECONDS, model.fingerprint
        )
        for vector in vectors[count:]:
            probe = Probe(vector[None], SEGMENT_SECONDS, model.fingerprint)
            analysis.probes.append((speaker, False, probe))
    return analysis


def first_calibration(
    model: TrainedModel, binariser: Mapping[str, Any], analysis: Analysis
) -> Calibration:
    """Calibrate, with caution if the speakers are few or were trained on.

    Such speakers differ more than strangers will. The default threshold is then raised to most of
    the way from their impostor scores to their genuine ones.
    """
    voices, probes = analysis.voices, analysis.usable_probes
    calibration = calibrate(binariser, voices, probes)
    if len(voices) >= GOOD_SPEAKERS and not any(map(model.trained_on, voices)):
        return calibration
    scheme = HammingScheme(keyed_binariser(binariser, model.dimension), model.dimension)
    templates = {speaker: [scheme.encode(voice.vectors)] for speaker, voice in voices.items()}
    genuine = [
        scheme.compare(scheme.record(probe.vectors), templates[who]).mean()
        for who, probe in probes
        if who in voices
    ]
    reach = _CAUTIOUS_SHARE * (float(np.median(genuine or 0)) - calibration.centre)
    cosine = max(calibration.stranger_cosine, _CAUTIOUS_SHARE * calibration.own_cosine)
    spread = max(calibration.spread, reach / deviations(DEFAULT_FMR))
    return replace(
        calibration, spread=round(spread, 6), median=0.0, stranger_cosine=round(cosine, 4)
    )


def _embed(model: TrainedModel, group: Group) -> Floats:
    return np.array([model.embed(segment) for segment in group.speech()[: 3 * _ENROLMENT_SEGMENTS]])
