"""What an experiment runs on: a corpus with a model, or vectors, and data to fit codes to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from voxseal.arrays import Floats
from voxseal.binary.binariser import Binariser
from voxseal.cpu import Progress, single_threaded
from voxseal.errors import CorpusError, ModelError, SettingError
from voxseal.evaluation.analysis import (
    AudioEmbedder,
    ClipReader,
    Counter,
    Failure,
    Outcome,
    VectorSource,
    clip_count,
    clip_counts,
)
from voxseal.evaluation.codes import Fitted, GuardedCode
from voxseal.evaluation.conditions import CLEAN
from voxseal.evaluation.corpus import Clip, Corpus, read_corpus
from voxseal.evaluation.plan import Plan, plan_trials
from voxseal.evaluation.saving import vector_writer
from voxseal.evaluation.scorers import Scorer
from voxseal.evaluation.trials import Trials, run_trials
from voxseal.evaluation.vectors import SUFFIXES, Vectors, read_vectors
from voxseal.evaluation.workers import Workers, local_workers
from voxseal.files import PathLike
from voxseal.models.base import SpeakerModel, same_fingerprint
from voxseal.models.catalog import ModelSpec, load_model
from voxseal.recognition.embeddings import Voice

Data: TypeAlias = PathLike | Corpus | Vectors
"""A corpus or a file of vectors, or either already read."""

MOST_FITTING_CLIPS = 10_000
_OFF_CENTRE_COSINE = 0.3


def read_data(
    data: Data,
    *,
    labels: PathLike | None = None,
    audio_root: PathLike | None = None,
    raw: str | None = None,
) -> Corpus | Vectors:
    if isinstance(data, Corpus | Vectors):
        return data
    if Path(data).suffix.lower() in SUFFIXES:
        return read_vectors(data, labels=labels)
    if labels is not None:
        raise SettingError(f"Labels go with an .npy or .npz file of vectors, not with {data}.")
    return read_corpus(data, audio_root=audio_root, raw=raw)


@dataclass
class Inputs:
    plan: Plan
    embedder: VectorSource
    model: SpeakerModel | None
    """None for another system's vectors."""

    dimension: int
    counter: Counter
    background: tuple[VectorSource, Sequence[Clip]]
    centre: Floats | None = None
    """What is subtracted from another system's vectors before they become bits."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _voices: list[Outcome[Voice]] | None = None
    _failures: list[Failure] = field(default_factory=list)

    def ready(
        self, codes: Mapping[str, Binariser], *, embed_background: bool = False
    ) -> dict[str, Binariser]:
        """Fit the codes that learn, never to a probe.

        With `embed_background`, training clips are embedded even if no code learns, to be saved.
        """
        guarded = {name: GuardedCode(name, code, self.centre) for name, code in codes.items()}
        if any(isinstance(code, Fitted) for code in codes.values()):
            vectors, speakers = self._fitting_data()
            for code in guarded.values():
                code.fit(vectors, speakers)
        elif embed_background:
            list(self._background_vectors())
        return dict(guarded)

    def run(self, scorers: Sequence[Scorer]) -> Trials:
        probes = self.counter.over(self.embedder.probes(self.plan.probes))
        trials = run_trials(self.plan, self._voices or self._enrolments(), probes, scorers)
        return replace(trials, failures=self._failures + trials.failures)

    def _enrolments(self) -> Iterator[Outcome[Voice]]:
        references = self.plan.references
        return self.counter.over(self.embedder.voices(references), clip_counts(references))

    def _background_vectors(self) -> Iterator[tuple[str, Floats]]:
        embedder, clips = self.background
        clips = clips[:: max(1, -(-len(clips) // MOST_FITTING_CLIPS))]
        self.counter.total += len(clips)
        for clip, outcome in zip(clips, self.counter.over(embedder.background(clips)), strict=True):
            self._failures += outcome.failures
            if outcome.value:
                yield clip.speaker, outcome.value.vectors

    def _fitting_data(self) -> tuple[Floats, list[str]]:
        if self.background[1]:
            found = list(self._background_vectors())
            count = sum(len(vectors) for _, vectors in found)
            self.notes.append(f"Codes that learn were fitted to {count:,} training vectors.")
        else:
            self._voices = list(self._enrolments())
            enrolled = zip(self.plan.references, self._voices, strict=True)
            found = [(each.speaker, voice.value.vectors) for each, voice in enrolled if voice.value]
            self.warnings.append(
                "Codes that learn were fitted to the enrolment vectors, so their training and "
                "test speakers overlap, which flatters them. Give other speakers with --fit."
            )
        if not found:
            raise CorpusError("None of the recordings to fit codes to holds usable speech.")
        speakers = [speaker for speaker, vectors in found for _ in vectors]
        return np.concatenate([vectors for _, vectors in found]), speakers


@contextmanager
def open_inputs(
    data: Data,
    *,
    model: ModelSpec | None,
    default_model: str,
    reader: ClipReader,
    fit: Data | None,
    workers: Workers | None,
    progress: Progress | None,
    save_vectors: PathLike | None = None,
    overwrite: bool = False,
    as_recorded: bool = False,
) -> Iterator[Inputs]:
    read = read_data(data)
    corpus = read.corpus if isinstance(read, Vectors) else read
    plan = plan_trials(corpus)
    notes, workers = list(plan.notes), workers or local_workers()
    embedder: VectorSource
    with ExitStack() as stack:
        if isinstance(read, Vectors):
            if reader.condition != CLEAN or save_vectors is not None:
                raise SettingError("Degrading probes and saving vectors need audio, not vectors.")
            embedder, loaded, dimension = read, _maker(read, model, notes), read.array.shape[1]
        else:
            loaded = load_model(default_model if model is None else model)
            embedder, dimension = (
                AudioEmbedder(loaded, workers, reader, as_recorded),
                loaded.dimension,
            )
            if reader.condition != CLEAN:
                notes.append(f"Probes were degraded: {reader.condition}. Enrolment was not.")
            if save_vectors is not None:
                described = replace(corpus, notes=(*corpus.notes, *notes[len(plan.notes) :]))
                embedder = stack.enter_context(
                    vector_writer(save_vectors, embedder, loaded, described, overwrite=overwrite)
                )
        background = (embedder, plan.background)
        if fit is not None:
            background = _background(
                read_data(fit), loaded, dimension, workers, reader, as_recorded
            )
        counter = Counter(clip_count(plan), progress)
        inputs = Inputs(plan, embedder, loaded, dimension, counter, background, notes=notes)
        inputs.warnings += _overlaps(plan, loaded, background[1])
        if isinstance(read, Vectors) and read.made_by is None:
            _centre(inputs)
        with single_threaded():
            yield inputs


def _maker(vectors: Vectors, spec: ModelSpec | None, notes: list[str]) -> SpeakerModel | None:
    """The model that made the vectors, if it is at hand. A store needs its prior."""
    if vectors.made_by is None:
        return None
    try:
        model = load_model(vectors.made_by if spec is None else spec)
        same = same_fingerprint(model.fingerprint, vectors.fingerprint)
        if not (same and model.dimension == vectors.array.shape[1]):
            raise ModelError(f"These vectors were not made by the model {model.name} as it is now.")
    except ModelError as error:
        if spec is not None:
            raise
        notes.append(str(error))
        return None
    return model


def _background(
    data: Corpus | Vectors,
    model: SpeakerModel | None,
    dimension: int,
    workers: Workers,
    reader: ClipReader,
    as_recorded: bool,
) -> tuple[VectorSource, Sequence[Clip]]:
    if isinstance(data, Corpus):
        if model is None:
            raise SettingError("To fit codes to another system's vectors, give vectors, not audio.")
        clips = [clip for clip in data.clips if clip.role != "noise"]
        return AudioEmbedder(model, workers, reader, as_recorded), clips
    other = data.made_by and model and not same_fingerprint(data.fingerprint, model.fingerprint)
    if other or data.array.shape[1] != dimension:
        raise SettingError("The vectors to fit codes to come from another model than the rest.")
    rows = data.row_by_row()
    return rows, rows.corpus.clips


def _overlaps(plan: Plan, model: SpeakerModel | None, background: Iterable[Clip]) -> Iterator[str]:
    trained = {clip.speaker for clip in (*plan.background, *background)}
    sources = {
        "the training clips": trained.__contains__,
        "the model's training corpus": getattr(model, "trained_on", lambda _: False),
    }
    for source, holds in sources.items():
        if shared := [speaker for speaker in plan.speakers if holds(speaker)]:
            yield (
                f"Training and test speakers overlap: {len(shared):,} of {len(plan.speakers):,} "
                f"test speakers, such as {shared[0]}, are named in {source}. "
                "If they are the same people, these rates are too good."
            )


def _centre(inputs: Inputs) -> None:
    """Bits say nothing about vectors that all point one way, as many networks' do."""
    voices = inputs.embedder.voices(inputs.plan.references)
    means = np.array([outcome.value.vector for outcome in voices if outcome.value])
    count, centre = len(means), means.mean(axis=0)
    between = (count * float(centre @ centre) - 1) / max(1, count - 1)
    if between > _OFF_CENTRE_COSINE:
        inputs.centre = centre
        inputs.notes.append(
            f"Different speakers' vectors share a direction (mean cosine {between:.2f}), so the "
            "mean enrolment was subtracted before they became bits."
        )
