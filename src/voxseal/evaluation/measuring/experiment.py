"""What an experiment runs on: a corpus with a model, or vectors, and data to fit binarisers to."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from voxseal.arrays import Floats
from voxseal.binary.binariser import Binariser
from voxseal.cpu import Progress
from voxseal.errors import CorpusError, ModelError, SettingError
from voxseal.evaluation.corpus import read_corpus
from voxseal.evaluation.corpus.analysis import Analysis, AudioSource, VectorSource
from voxseal.evaluation.corpus.clips import Clip, Corpus
from voxseal.evaluation.corpus.plan import Enrollee, plan_trials
from voxseal.evaluation.corpus.reading import CLEAN, ClipReader, Failure, Outcome
from voxseal.evaluation.corpus.vector_files import (
    labelled_vectors,
    names_vector_file,
    read_vectors,
    vector_writer,
)
from voxseal.evaluation.corpus.vectors import Kind, Vectors
from voxseal.evaluation.measuring.binarisers import Fitted, GuardedBinariser, centred
from voxseal.evaluation.measuring.figures import Coverage, Measure
from voxseal.evaluation.measuring.scorers import Scorer
from voxseal.evaluation.measuring.tally import Additions
from voxseal.evaluation.measuring.trials import NO_BAND, REFUSED, UNREADABLE, Trials
from voxseal.evaluation.workers import Steps, Workers, local_workers
from voxseal.files import PathLike
from voxseal.models.base import SpeakerModel, same_fingerprint
from voxseal.models.catalog import ModelSpec, load_model
from voxseal.recognition.embedder import Embedder
from voxseal.recognition.embeddings import Probe, Voice

Data: TypeAlias = PathLike | Corpus | Vectors
"""A corpus or a file of vectors, or either already read."""

MOST_FITTING_CLIPS = 10_000
_OFF_CENTRE_COSINE = 0.3
_FEW_SPEAKERS = 10


def read_data(
    data: Data,
    *,
    labels: PathLike | None = None,
    audio_root: PathLike | None = None,
    raw: str | None = None,
    trials: PathLike | None = None,
    enroll: PathLike | None = None,
) -> Corpus | Vectors:
    if isinstance(data, Corpus | Vectors):
        return data
    if names_vector_file(data):
        return read_vectors(data, labels=labels, trials=trials, enroll=enroll)
    if labels is not None:
        raise SettingError(f"Labels go with a file of vectors, not with {data}.")
    return read_corpus(data, audio_root=audio_root, raw=raw, trials=trials, enroll=enroll)


def _together(*parts: Iterable[Outcome[Kind]]) -> Iterator[Outcome[Kind]]:
    """What one part lacks is lost to all of them, so that they are compared on the same trials."""
    for first, *rest in zip(*parts, strict=True):
        others = tuple(each.value for each in rest if each.value)
        whole = first.value if len(others) == len(rest) else None
        failures = dict.fromkeys(x for each in (first, *rest) for x in each.failures)
        yield Outcome(whole and replace(whole, others=others), tuple(failures))


class Experiment:
    """A plan of trials, the source of its vectors, and what the user should be told about both."""

    def __init__(
        self,
        data: Data,
        *,
        model: ModelSpec | None,
        default_model: str,
        reader: ClipReader,
        fit: Data | None,
        workers: Workers | None,
        progress: Progress | None,
        download_progress: Progress | None,
        as_recorded: bool = False,
    ) -> None:
        data = read_data(data)
        self._corpus = data.corpus if isinstance(data, Vectors) else data
        self.plan = plan_trials(self._corpus)
        self.steps = Steps(self.plan.clip_count, progress)
        self.notes, self.warnings = list[str](), list[str]()
        self._failures: list[Failure] = []
        self._voices: list[Outcome[Voice]] = []
        self._probes: list[Outcome[Probe]] = []
        self._saving = False
        self.parts: list[Experiment] = []
        """Those that are fused with this one. They have the same plan."""

        self._reader = reader
        self._new_part = partial(
            Experiment,
            default_model=default_model,
            fit=None,
            workers=workers,
            progress=None,
            download_progress=download_progress,
        )
        self.centre: Floats | None = None
        """What is subtracted from another system's vectors before they become bits."""

        self.model: SpeakerModel | None
        """None for another system's vectors."""

        def audio(model: SpeakerModel, *, listed: bool = False) -> AudioSource:
            embedder = Embedder(model, as_recorded=as_recorded)
            return AudioSource(embedder, workers or local_workers(), reader, embed_refused=listed)

        self._new_audio = audio
        self._audio: AudioSource | None = None
        self.source: VectorSource
        if isinstance(data, Corpus):
            spec = default_model if model is None else model
            self.model = load_model(spec, progress=download_progress)
            self.source = self._audio = audio(self.model, listed=bool(self.plan.pairs))
            self.dimension = self.model.dimension
            if reader.condition != CLEAN:
                self.notes.append(f"Probes were degraded: {reader.condition}. Enrolment was not.")
        elif reader.condition != CLEAN:
            raise SettingError("Degrading probes needs audio, not vectors.")
        else:
            self.model = self._maker(data, model, download_progress)
            self.source, self.dimension = data, data.array.shape[1]
            if data.made_by is None:
                self._find_centre()
        self._fit = None if fit is None else self._fitting_source(read_data(fit))
        self._warn_of_overlaps()

    @contextmanager
    def saving(self, path: PathLike, *, overwrite: bool) -> Iterator[None]:
        """Write all that is embedded inside the block to a file of vectors."""
        if isinstance(self.source, Vectors) or self.model is None:
            raise SettingError("Saving vectors needs audio, not vectors.")
        corpus = replace(self._corpus, notes=(*self._corpus.notes, *self.notes))
        with vector_writer(path, self.source, self.model, corpus, overwrite=overwrite) as source:
            self.source, self._saving = source, True
            yield

    @property
    def name(self) -> str:
        return self.model.name if self.model else "vectors"

    def add_part(self, spec: ModelSpec | Vectors) -> "Experiment":
        """Have `run` give the same trials by another model, or other vectors, as `others`."""
        if names_vector_file(spec):
            spec = labelled_vectors(spec, None, names_suffice=True)
        if isinstance(spec, Vectors):
            part = self._new_part(spec.paired_with(self._corpus), model=None, reader=ClipReader())
        elif self._audio:
            part = self._new_part(self._corpus, model=spec, reader=self._reader)
        else:
            raise SettingError("Fusing a model needs audio. Give that model's vectors instead.")
        self.parts.append(part)
        for own, its in ((self.notes, part.notes), (self.warnings, part.warnings)):
            own += [f"Part {len(self.parts) + 1}: {text}" for text in its if text not in own]
        return part

    def fitted(self, binarisers: Mapping[str, Binariser]) -> list[GuardedBinariser]:
        """Fit the binarisers that learn, never to a probe."""
        if learners := [each for each in binarisers.values() if isinstance(each, Fitted)]:
            vectors, speakers = self._fitting_data()
            for learner in learners:
                learner.fit(centred(vectors, self.centre), list(speakers))
        elif self._saving and not self._fit:
            self._training_vectors()  # A later run on the file may have one that learns.
        return [GuardedBinariser(name, each, self.centre) for name, each in binarisers.items()]

    def other_voices(self, data: Data, model: SpeakerModel) -> list[Voice]:
        """The enrolments of another corpus. Call it before the probes, which need their bands."""
        source: VectorSource
        if isinstance(data := read_data(data), Corpus):
            source, corpus = self._audio or self._new_audio(model), replace(data, pairs=())
        elif data.made_by and same_fingerprint(data.fingerprint, model.fingerprint):
            source, corpus = data, data.corpus
        else:
            raise SettingError("The other users' vectors come from another model than the rest.")
        enrollees = plan_trials(corpus).enrollees
        self.steps.total += sum(len(each.clips) for each in enrollees)
        outcomes = self._counted(source.voices(enrollees), enrollees)
        if not (voices := [each.value for each in outcomes if each.value]):
            raise CorpusError("None of the other corpus's speakers could be enrolled.")
        if refused := len(enrollees) - len(voices):
            self.warnings.append(f"Speakers of the other corpus who could not enrol: {refused:,}.")
        return voices

    def additions(self, enrollees: Sequence[Enrollee]) -> Additions:
        if not self._audio:
            raise SettingError("Additions need audio, not vectors.")
        self.steps.total += sum(len(each.clips) for each in enrollees)
        found = zip(
            enrollees, self._counted(self._audio.additions(enrollees), enrollees), strict=True
        )
        return [(each.speaker, voice.value) for each, voice in found if voice.attempted]

    def in_memory(self) -> Analysis:
        """Embed everything now and keep it, for `run` too."""
        plan = self.plan
        self._voices = self._voices or list(self._enrolments())
        self._probes = list(self.steps.over(self.source.probes(plan.probes)))
        voices = zip(plan.enrollees, self._voices, strict=True)
        probes = zip(plan.probes, plan.cross_session, self._probes, strict=True)
        outcomes: list[Outcome[Any]] = [*self._voices, *self._probes]
        return Analysis(
            {each.speaker: voice.value for each, voice in voices if voice.value},
            [
                (clip.speaker, cross, probe.value)
                for clip, cross, probe in probes
                if probe.attempted
            ],
            [failure for each in outcomes for failure in each.failures],
            plan.notes,
        )

    def run(self, scorers: Sequence[Scorer]) -> tuple[Coverage, Measure]:
        trials = Trials(self.plan, scorers)
        voices = (part.source.voices(self.plan.enrollees) for part in self.parts)
        trials.enrol(_together(self._voices or self._enrolments(), *voices))
        own = self._probes or self.steps.over(self.source.probes(self.plan.probes))
        trials.compare(_together(own, *(x.source.probes(self.plan.probes) for x in self.parts)))
        measure, speakers = Measure(trials), len(self.plan.speakers)
        failures = [*self._failures, *dict.fromkeys(trials.failures)]
        if (kept := trials.impostor_share) < 1:
            self.notes.append(
                f"A random {kept:.2%} of the impostor trials was kept, to bound memory."
            )
        if speakers < _FEW_SPEAKERS:
            self.warnings.append(
                f"With {speakers} speakers, these rates say little about other people, "
                "and their intervals are too narrow."
            )
        if unreadable := sum(failure.kind == "unreadable" for failure in failures):
            self.warnings.append(
                f"Unreadable files were left out: {unreadable:,}. See the failures."
            )
        if self.plan.pairs and (
            lost := (trials.slots == REFUSED).sum() + (trials.states == REFUSED).sum()
        ):
            self.warnings.append(
                f"Listed recordings that could not be scored at all: {lost:,}. See the failures."
            )
        coverage = Coverage(
            model=self.model.name if self.model else None,
            speakers=speakers,
            references=int((trials.slots != UNREADABLE).sum()),
            probes=int((trials.states != UNREADABLE).sum()),
            genuine_trials=len(trials.genuine),
            impostor_trials=len(trials.impostor),
            refused_trials=int(measure.genuine.refused.sum()),
            unscored_trials=int((measure.genuine.bands == NO_BAND).sum()),
            cross_session=any(self.plan.cross_session),
            failure_to_enrol=measure.refusals(
                trials.owners, trials.slots, trials.refused_enrollees
            ),
            failure_to_acquire=measure.refusals(
                trials.talkers, trials.states, trials.refused_probes
            ),
            failures=failures,
            notes=[*self.plan.notes, *self.notes],
            warnings=self.warnings,
        )
        return coverage, measure

    def _enrolments(self) -> Iterator[Outcome[Voice]]:
        return self._counted(self.source.voices(self.plan.enrollees), self.plan.enrollees)

    def _counted(
        self, voices: Iterator[Outcome[Voice]], enrollees: Sequence[Enrollee]
    ) -> Iterator[Outcome[Voice]]:
        return self.steps.over(voices, [len(each.clips) for each in enrollees])

    @property
    def _background(self) -> tuple[VectorSource, Sequence[Clip]]:
        return self._fit or (self.source, self.plan.background)

    def _training_vectors(self) -> list[tuple[str, Floats]]:
        source, clips = self._background
        clips = clips[:: max(1, -(-len(clips) // MOST_FITTING_CLIPS))]
        self.steps.total += len(clips)
        found = list(zip(clips, self.steps.over(source.probes(clips, "train")), strict=True))
        self._failures += [failure for _, outcome in found for failure in outcome.failures]
        return [(clip.speaker, outcome.value.vectors) for clip, outcome in found if outcome.value]

    def _fitting_data(self) -> tuple[Floats, list[str]]:
        if self._background[1]:
            found = self._training_vectors()
            count = sum(len(vectors) for _, vectors in found)
            self.notes.append(f"Binarisers that learn were fitted to {count:,} training vectors.")
        else:
            self._voices = self._voices or list(self._enrolments())
            enrolled = zip(self.plan.enrollees, self._voices, strict=True)
            found = [(each.speaker, voice.value.vectors) for each, voice in enrolled if voice.value]
            self.warnings.append(
                "Binarisers that learn were fitted to the enrolment vectors, so their training and "
                "test speakers overlap, which flatters them. Give other speakers with --fit."
            )
        if not found:
            raise CorpusError("None of the recordings to fit binarisers to holds usable speech.")
        speakers = [speaker for speaker, vectors in found for _ in vectors]
        return np.concatenate([vectors for _, vectors in found]), speakers

    def _fitting_source(self, fit: Corpus | Vectors) -> tuple[VectorSource, Sequence[Clip]]:
        model = self.model
        if isinstance(fit, Corpus):
            if model is None:
                raise SettingError("To fit to another system's vectors, give vectors, not audio.")
            return self._new_audio(model), [clip for clip in fit.clips if clip.role != "noise"]
        other = fit.made_by and model and not same_fingerprint(fit.fingerprint, model.fingerprint)
        if other or fit.array.shape[1] != self.dimension:
            raise SettingError("The vectors to fit to come from another model than the rest.")
        rows = fit.row_by_row()
        return rows, rows.corpus.clips

    def _maker(
        self, vectors: Vectors, spec: ModelSpec | None, progress: Progress | None
    ) -> SpeakerModel | None:
        """The model that made the vectors, if it is at hand. A store needs its calibration."""
        if vectors.made_by is None:
            return None
        try:
            model = load_model(vectors.made_by if spec is None else spec, progress=progress)
            same = same_fingerprint(model.fingerprint, vectors.fingerprint)
            if not (same and model.dimension == vectors.array.shape[1]):
                raise ModelError(
                    f"These vectors were not made by the model {model.name} as it is now."
                )
        except ModelError as error:
            if spec is not None:
                raise
            self.notes.append(str(error))
            return None
        return model

    def _warn_of_overlaps(self) -> None:
        plan = self.plan
        trained = {clip.speaker for clip in (*plan.background, *self._background[1])}
        sources = {
            "the training clips": trained.__contains__,
            "the model's training corpus": getattr(self.model, "trained_on", lambda _: False),
        }
        for source, holds in sources.items():
            if shared := [speaker for speaker in plan.speakers if holds(speaker)]:
                self.warnings.append(
                    f"Training and test speakers overlap: {len(shared):,} of "
                    f"{len(plan.speakers):,} test speakers, such as {shared[0]}, are named in "
                    f"{source}. If they are the same people, these rates are too good."
                )

    def _find_centre(self) -> None:
        """Bits say nothing about vectors that all point one way, as many networks' do."""
        voices = self.source.voices(self.plan.enrollees)
        means = np.array([outcome.value.vector for outcome in voices if outcome.value])
        count, centre = len(means), means.mean(axis=0)
        between = (count * float(centre @ centre) - 1) / max(1, count - 1)
        if between > _OFF_CENTRE_COSINE:
            self.centre = centre
            self.notes.append(
                f"Different speakers' vectors share a direction (mean cosine {between:.2f}), so "
                "the mean enrolment was subtracted before they became bits."
            )
