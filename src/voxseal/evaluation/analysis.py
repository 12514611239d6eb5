"""From a corpus's clips to voices and probes, by the code that the store runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Generic, Literal, Protocol, TypeVar

from voxseal.audio.channels import read_speech
from voxseal.audio.recording import Audio
from voxseal.cpu import Item, Progress
from voxseal.errors import AudioError, AudioLimitError, SpeechError
from voxseal.evaluation.conditions import CLEAN, Condition
from voxseal.evaluation.corpus import Clip, Corpus, read_corpus
from voxseal.evaluation.plan import Plan, Reference, plan_trials
from voxseal.evaluation.workers import Workers, local_workers
from voxseal.files import PathLike
from voxseal.models.base import SpeakerModel
from voxseal.recognition.embedder import Embedder
from voxseal.recognition.embeddings import Band, Probe, Voice
from voxseal.recognition.matcher import StoreStatistics

Value = TypeVar("Value")


@dataclass(frozen=True)
class Failure:
    name: str
    kind: Literal["unreadable", "acquire", "enrol"]
    """A file that is not audio, a recording that was refused, or an enrolment that was."""

    reason: str


@dataclass(frozen=True)
class Outcome(Generic[Value]):
    value: Value | None
    failures: tuple[Failure, ...] = ()

    @property
    def attempted(self) -> bool:
        """False if there was nothing to read, which is the corpus's fault and not an error."""
        return self.value is not None or any(each.kind != "unreadable" for each in self.failures)


class VectorSource(Protocol):
    """Where vectors come from. Each method yields one outcome per item, in order."""

    def voices(self, references: Sequence[Reference]) -> Iterator[Outcome[Voice]]: ...

    def probes(self, clips: Sequence[Clip]) -> Iterator[Outcome[Probe]]: ...

    def background(self, clips: Sequence[Clip]) -> Iterator[Outcome[Probe]]: ...


@dataclass(frozen=True)
class ClipReader:
    """Reads clips on any worker, whose own working folder may be another."""

    condition: Condition = CLEAN
    channel: int | None = None
    folder: Path = field(default_factory=Path.cwd)

    def audio(self, clip: Clip) -> Audio:
        audio = replace(clip, path=self.folder / clip.path).audio()
        return self.condition.apply(audio, f"{clip.speaker} {clip.path.name} {clip.span}")

    def attempt(self, use: Callable[[Audio], Value], clip: Clip) -> Outcome[Value]:
        try:
            return Outcome(use(self.audio(clip)))
        except (SpeechError, AudioLimitError) as error:
            return Outcome(None, (Failure(clip.name, "acquire", str(error)),))
        except AudioError as error:
            return Outcome(None, (Failure(clip.name, "unreadable", str(error)),))


@dataclass
class AudioEmbedder:
    model: SpeakerModel
    workers: Workers = field(default_factory=local_workers)
    reader: ClipReader = field(default_factory=ClipReader)
    as_recorded: bool = False
    """Analyse as the paper does, and not as a store does."""

    narrow_voices: bool = False
    """Whether anyone enrolled in the narrow band. As in a store, probes then need both bands."""

    def voices(self, references: Sequence[Reference]) -> Iterator[Outcome[Voice]]:
        clean = replace(self.reader, condition=CLEAN)
        analyse = partial(
            Embedder(self.model, as_recorded=self.as_recorded).voice, channel=clean.channel
        )
        for outcome in self.workers(partial(_enrol, analyse, clean), references):
            self.narrow_voices |= outcome.value is not None and outcome.value.band is Band.NARROW
            yield outcome

    def probes(self, clips: Sequence[Clip]) -> Iterator[Outcome[Probe]]:
        embedder = Embedder(self.model, as_recorded=self.as_recorded)
        bands = StoreStatistics(narrow_users=self.narrow_voices).bands
        analyse = partial(embedder.probe, channel=self.reader.channel, against=bands)
        yield from self.workers(partial(self.reader.attempt, analyse), clips)

    def background(self, clips: Sequence[Clip]) -> Iterator[Outcome[Probe]]:
        return replace(self, reader=replace(self.reader, condition=CLEAN)).probes(clips)


def _enrol(
    analyse: Callable[[list[Audio]], Voice], reader: ClipReader, reference: Reference
) -> Outcome[Voice]:
    """Enrol as a user would: if a clip is refused, once more without the refused clips."""

    def with_speech(audio: Audio) -> Audio:
        read_speech(audio, channel=reader.channel)
        return audio

    for screen in (lambda audio: audio, with_speech):
        read = [reader.attempt(screen, clip) for clip in reference.clips]
        failures = tuple(failure for outcome in read for failure in outcome.failures)
        usable = [outcome.value for outcome in read if outcome.value is not None]
        if not any(outcome.attempted for outcome in read):
            return Outcome(None, failures)
        try:
            return Outcome(analyse(usable), failures)
        except AudioError as error:
            refusal = Failure(reference.name, "enrol", str(error))
    return Outcome(None, (*failures, refusal))


class Counter:
    """Reports the progress of several loops as that of one."""

    def __init__(self, total: int, progress: Progress | None) -> None:
        self._done, self.total, self._progress = 0, total, progress

    def over(self, items: Iterable[Item], sizes: Sequence[int] | None = None) -> Iterator[Item]:
        for at, item in enumerate(items):
            yield item
            self._done += sizes[at] if sizes else 1
            if self._progress:
                self._progress(self._done, self.total)


@dataclass(frozen=True)
class Analysis:
    """A whole corpus in memory, for work that needs every vector at once."""

    voices: dict[str, Voice]
    probes: list[tuple[str, bool, Probe | None]]
    """The speaker, whether it is cross-session, and the probe, or None if it was refused."""

    failures: list[Failure]
    notes: tuple[str, ...]


def analyse_corpus(
    model: SpeakerModel,
    corpus: Corpus | PathLike,
    *,
    workers: Workers | None = None,
    progress: Progress | None = None,
) -> Analysis:
    """Enrol each speaker and analyse each probe. A trial list's pairs are not used."""
    corpus = corpus if isinstance(corpus, Corpus) else read_corpus(corpus)
    plan = plan_trials(replace(corpus, pairs=()))
    embedder = AudioEmbedder(model, workers or local_workers())
    counter = Counter(clip_count(plan), progress)
    voices = list(counter.over(embedder.voices(plan.references), clip_counts(plan.references)))
    probes = list(counter.over(embedder.probes(plan.probes)))
    return Analysis(
        {
            reference.speaker: outcome.value
            for reference, outcome in zip(plan.references, voices, strict=True)
            if outcome.value
        },
        [
            (clip.speaker, cross, outcome.value)
            for clip, cross, outcome in zip(plan.probes, plan.cross_session, probes, strict=True)
            if outcome.attempted
        ],
        [failure for outcome in voices for failure in outcome.failures]
        + [failure for outcome in probes for failure in outcome.failures],
        plan.notes,
    )


def clip_counts(references: Sequence[Reference]) -> list[int]:
    return [len(reference.clips) for reference in references]


def clip_count(plan: Plan) -> int:
    return sum(clip_counts(plan.references)) + len(plan.probes)
