"""From audio or any system's vectors to the model and the analysis that `audit` takes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxseal.arrays import Floats
from voxseal.binary.fusion import join
from voxseal.cpu import Progress, single_threaded
from voxseal.errors import CorpusError
from voxseal.evaluation.audit.bands import StandInModel
from voxseal.evaluation.corpus.analysis import Analysis
from voxseal.evaluation.corpus.reading import ClipReader
from voxseal.evaluation.corpus.vectors import Vectors
from voxseal.evaluation.measuring.binarisers import centred
from voxseal.evaluation.measuring.experiment import Data, Experiment, read_data
from voxseal.evaluation.workers import Workers
from voxseal.models.base import SpeakerModel, fingerprint_of
from voxseal.models.catalog import DEFAULT_MODEL, ModelSpec
from voxseal.recognition.calibrating import DEFAULT_CODE, calibrate
from voxseal.recognition.embeddings import Embedding, Probe, Voice
from voxseal.recognition.segments import SEGMENT_SECONDS

_SEGMENTS_PER_STRANGER = 10


def prepare(
    data: Data,
    *,
    model: ModelSpec | None = None,
    fuse: Sequence[ModelSpec | Vectors] = (),
    workers: Workers | None = None,
    progress: Progress | None = None,
    download_progress: Progress | None = None,
) -> tuple[SpeakerModel, Analysis]:
    """Analyse a corpus of audio or of vectors. A trial list's pairs are not used.

    Vectors that have no calibrated model behind them are calibrated on their own enrolments.

    Args:
        data: A corpus or a file of vectors, or what `read_corpus` or `read_vectors` returned.
        model: A name, a path or a loaded model. By default `campplus`, or the vectors' own.
        fuse: Other models, or vectors of the same recordings, to join to each vector.
        workers: From `open_workers`. By default all of this machine's cores.
        progress: Called with the number of clips done and their total.
        download_progress: The same for the bytes of a model that has to be downloaded.

    Returns:
        The first two arguments of `audit`.

    Raises:
        CorpusError: The corpus is unreadable, or too few speakers have two vectors to enrol.
        ModelError: The model cannot be loaded, or did not make these vectors.
    """
    data = read_data(data)
    if isinstance(data, Vectors):
        data = replace(data, corpus=replace(data.corpus, pairs=()))
    else:
        data = replace(data, pairs=())
    experiment = Experiment(
        data,
        model=model,
        default_model=DEFAULT_MODEL,
        reader=ClipReader(),
        fit=None,
        workers=workers,
        progress=progress,
        download_progress=download_progress,
    )
    parts = [experiment, *map(experiment.add_part, fuse)]
    for part in parts[1:]:
        experiment.steps.total += part.steps.total
        part.steps = experiment.steps
    analyses = [part.in_memory() for part in parts]
    notes = (*analyses[0].notes, *experiment.notes)
    if experiment.model and experiment.model.prior and not fuse:
        return experiment.model, replace(analyses[0], notes=notes)
    name = " + ".join(part.name for part in parts)
    joined = _joined(analyses, [part.centre for part in parts])
    return _calibrated(name, replace(joined, notes=(*notes, *joined.notes)))


def _joined(analyses: Sequence[Analysis], centres: Sequence[Floats | None]) -> Analysis:
    """The parts side by side, for what every part has. They are all taken for one band."""

    def vectors(parts: Sequence[Embedding]) -> tuple[Floats, float, Floats]:
        rows = join(*map(centred, [each.vectors for each in parts], centres))
        return rows, len(rows) * SEGMENT_SECONDS, fingerprint_of(np.ones(rows.shape[1], "f"))

    if len({len(each.probes) for each in analyses}) > 1:
        raise CorpusError("Some recordings can be read for only one part. Remove them from both.")
    voices = {
        name: Voice(*vectors([each.voices[name] for each in analyses]))
        for name in analyses[0].voices
        if all(name in each.voices for each in analyses)
    }
    probes = []
    for parts in zip(*(each.probes for each in analyses), strict=True):
        found = [probe for _, _, probe in parts if probe]
        whole = Probe(*vectors(found)) if len(found) == len(parts) else None
        probes.append((parts[0][0], parts[0][1], whole))
    enough = {name: voice for name, voice in voices.items() if len(voice.vectors) > 1}
    few = len(voices) - len(enough)
    notes = (f"Speakers with one vector to enrol were left out: {few:,}.",) if few else ()
    return Analysis(enough, probes, [x for each in analyses for x in each.failures], notes)


@single_threaded()
def _calibrated(name: str, analysis: Analysis) -> tuple[SpeakerModel, Analysis]:
    voices = analysis.voices
    if len(voices) < 3:
        raise CorpusError(
            "An audit needs at least 3 speakers with 2 or more vectors to enrol, and 30 or more "
            f"to mean much; this corpus has {len(voices)}."
        )
    strangers = [
        (speaker, Probe(vector[None], SEGMENT_SECONDS, voice.fingerprint))
        for speaker, voice in voices.items()
        for vector in voice.vectors[:_SEGMENTS_PER_STRANGER]
    ]
    first = next(iter(voices.values()))
    prior = calibrate(DEFAULT_CODE, voices, strangers)
    note = "There is no calibrated model, so one was calibrated on the enrolments, not the probes."
    return (
        StandInModel(name, first.vectors.shape[1], prior, first.fingerprint),
        replace(analysis, notes=(*analysis.notes, note)),
    )
