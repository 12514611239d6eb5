"""From a corpus's clips to voices and probes, by the embedder that the store runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from voxseal.audio.channels import read_speech
from voxseal.audio.recording import Audio
from voxseal.cpu import Progress
from voxseal.errors import AudioError
from voxseal.evaluation.corpus import read_corpus
from voxseal.evaluation.corpus.clips import Clip, Corpus, Role
from voxseal.evaluation.corpus.plan import Enrollee, plan_trials
from voxseal.evaluation.corpus.reading import ClipReader, Failure, Outcome
from voxseal.evaluation.corpus.unchecked import unchecked_probe, unchecked_voice
from voxseal.evaluation.workers import Steps, Workers, local_workers
from voxseal.files import PathLike
from voxseal.models.base import SpeakerModel
from voxseal.recognition.bands import Band
from voxseal.recognition.embedder import Embedder
from voxseal.recognition.embeddings import Probe, Voice


class VectorSource(Protocol):
    """Where vectors come from. Each method yields one outcome per item, in order."""

    def voices(self, enrollees: Sequence[Enrollee]) -> Iterator[Outcome[Voice]]: ...

    def probes(self, clips: Sequence[Clip], role: Role = "probe") -> Iterator[Outcome[Probe]]: ...


@dataclass
class AudioSource:
    """Embeds clips on the workers. The reader's condition applies to probe recordings alone."""

    embedder: Embedder
    workers: Workers
    reader: ClipReader = field(default_factory=ClipReader)
    bands: set[Band] = field(default_factory=lambda: {Band.WIDE})
    """Those that probes need. As in a store, each enrolment's own band is one of them."""

    embed_refused: bool = False
    """Whether what a store refuses gets vectors all the same, as a trial list needs."""

    def voices(self, enrollees: Sequence[Enrollee]) -> Iterator[Outcome[Voice]]:
        enrol = _enrol_anyway if self.embed_refused else _enrol
        for outcome in self.workers(partial(enrol, self.embedder, self.reader.clean()), enrollees):
            if outcome.value:
                self.bands.add(outcome.value.band)
            yield outcome

    def additions(self, enrollees: Sequence[Enrollee]) -> Iterator[Outcome[Voice]]:
        """Voices from probe recordings, to which the condition applies."""
        return self.workers(partial(_enrol, self.embedder, self.reader), enrollees)

    def probes(self, clips: Sequence[Clip], role: Role = "probe") -> Iterator[Outcome[Probe]]:
        reader = self.reader if role == "probe" else self.reader.clean()
        anyway = self.embed_refused and role == "probe"
        embed = partial(_probe, self.embedder, reader, tuple(self.bands), anyway)
        yield from self.workers(embed, clips)


def _probe(
    embedder: Embedder, reader: ClipReader, against: Sequence[Band], anyway: bool, clip: Clip
) -> Outcome[Probe]:
    outcome = reader.attempt(partial(embedder.probe, channel=reader.channel, against=against), clip)
    if anyway and outcome.failed_to("acquire"):
        return replace(outcome, value=unchecked_probe(embedder, reader, clip, against))
    return outcome


def _enrol_anyway(embedder: Embedder, reader: ClipReader, enrollee: Enrollee) -> Outcome[Voice]:
    outcome = _enrol(embedder, reader, enrollee)
    if outcome.failed_to("enrol"):
        return replace(outcome, value=unchecked_voice(embedder, reader, enrollee.clips))
    return outcome


def _enrol(embedder: Embedder, reader: ClipReader, enrollee: Enrollee) -> Outcome[Voice]:
    """Enrol as a user would: if a clip is refused, once more without the refused clips."""

    def with_speech(audio: Audio) -> Audio:
        read_speech(audio, channel=reader.channel)
        return audio

    for screen in (lambda audio: audio, with_speech):
        read = [reader.attempt(screen, clip) for clip in enrollee.clips]
        failures = tuple(failure for outcome in read for failure in outcome.failures)
        usable = [outcome.value for outcome in read if outcome.value is not None]
        if not any(outcome.attempted for outcome in read):
            return Outcome(None, failures)
        try:
            return Outcome(embedder.voice(usable, channel=reader.channel), failures)
        except AudioError as error:
            refusal = Failure(enrollee.name, "enrol", str(error))
    return Outcome(None, (*failures, refusal))


@dataclass(frozen=True)
class Analysis:
    """A whole corpus in memory, for work that needs every vector at once."""

    voices: dict[str, Voice]
    probes: list[tuple[str, bool, Probe | None]]
    """The speaker, whether it is cross-session, and the probe, or None if it was refused."""

    failures: list[Failure]
    notes: tuple[str, ...]

    @property
    def usable_probes(self) -> list[tuple[str, Probe]]:
        return [(speaker, probe) for speaker, _, probe in self.probes if probe]


def analyse_corpus(
    model: SpeakerModel,
    corpus: Corpus | PathLike,
    *,
    down_to: Band | None = None,
    workers: Workers | None = None,
    progress: Progress | None = None,
) -> Analysis:
    """Enrol each speaker and analyse each probe. A trial list's pairs are not used.

    With `down_to`, all speech is embedded in every band from its own down to that one.
    """
    plan = plan_trials(
        replace(corpus if isinstance(corpus, Corpus) else read_corpus(corpus), pairs=())
    )
    source = AudioSource(Embedder(model, narrowest=down_to), workers or local_workers())
    source.bands.update(Band if down_to else ())
    steps = Steps(plan.clip_count, progress)
    analysis = Analysis({}, [], [], plan.notes)
    for enrollee, voice in zip(plan.enrollees, source.voices(plan.enrollees), strict=True):
        analysis.failures.extend(voice.failures)
        if voice.value:
            analysis.voices[enrollee.speaker] = voice.value
        steps.advance(len(enrollee.clips))
    probes = steps.over(source.probes(plan.probes))
    for clip, cross_session, probe in zip(plan.probes, plan.cross_session, probes, strict=True):
        analysis.failures.extend(probe.failures)
        if probe.attempted:
            analysis.probes.append((clip.speaker, cross_session, probe.value))
    return analysis
