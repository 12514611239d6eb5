"""Making a prior for a model from a corpus."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.recording import RATE, Audio
from voxseal.binary.projection import learn_nuisance
from voxseal.cpu import Progress
from voxseal.errors import CorpusError
from voxseal.evaluation.analysis import Analysis, ClipReader, analyse_corpus
from voxseal.evaluation.corpus import Corpus
from voxseal.evaluation.workers import Workers, local_workers
from voxseal.models.base import SpeakerModel
from voxseal.models.calibration import Calibration
from voxseal.recognition.calibrating import DEFAULT_CODE, calibrate
from voxseal.recognition.embedder import Embedder
from voxseal.recognition.embeddings import Band

_CLIPS_PER_SPEAKER = 3
_BACKGROUND_SPEAKERS = 100


@dataclass(frozen=True)
class Calibrated:
    prior: Calibration
    analysis: Analysis


def calibrate_model(
    model: SpeakerModel,
    corpus: Corpus,
    *,
    damping: Floats | None = None,
    workers: Workers | None = None,
    progress: Progress | None = None,
) -> Calibrated:
    """Fit a prior on `corpus`. A model that has one keeps its code, unless `damping` is given."""
    code: dict[str, Any] = dict(model.prior.code if model.prior else DEFAULT_CODE)
    if damping is not None:
        code = {**DEFAULT_CODE, "damping": np.round(damping.astype(float), 4).tolist()}
    analysis = analyse_corpus(model, corpus, workers=workers, progress=progress)
    probes = [(speaker, probe) for speaker, _, probe in analysis.probes if probe]
    return Calibrated(calibrate(code, analysis.voices, probes, earlier=model.prior), analysis)


def damping_from(
    model: SpeakerModel,
    corpus: Corpus,
    *,
    workers: Workers | None = None,
    progress: Progress | None = None,
) -> Floats:
    """Learn what many speakers' vectors share, at full bandwidth and at 8 kHz."""
    taken: Counter[str] = Counter()
    clips = []
    for clip in corpus.clips:
        taken[clip.speaker] += 1
        if taken[clip.speaker] <= _CLIPS_PER_SPEAKER:
            clips.append(clip)
    if len(taken) < _BACKGROUND_SPEAKERS:
        raise CorpusError(
            f"A background corpus needs {_BACKGROUND_SPEAKERS} speakers; this has {len(taken)}."
        )
    embed = partial(ClipReader().attempt, partial(_at_both_bandwidths, model))
    vectors = []
    for done, outcome in enumerate((workers or local_workers())(embed, clips), 1):
        vectors += outcome.value or []
        if progress:
            progress(done, len(clips))
    if len(vectors) < _BACKGROUND_SPEAKERS:
        raise CorpusError(
            "Too few recordings in the background corpus hold speech that can be read."
        )
    return learn_nuisance(np.array(vectors))


def _at_both_bandwidths(model: SpeakerModel, audio: Audio) -> list[Floats]:
    opening = audio.samples[:, : 4 * RATE]
    probe = Embedder(model).probe(Audio(opening, RATE), against=list(Band))
    return [vectors[0] for vectors in probe.by_band().values()]
