"""From a corpus's clips to segments of speech, by speaker and in blocks for the workers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from voxseal.arrays import Floats
from voxseal.audio.bandwidth import wideband_share
from voxseal.audio.channels import find_speech
from voxseal.audio.degrade import add_noise, colour, telephone
from voxseal.audio.energy import HOP
from voxseal.audio.speech import Speech, seconds
from voxseal.evaluation.corpus.clips import Clip, Corpus
from voxseal.evaluation.corpus.reading import ClipReader, Failure
from voxseal.evaluation.training.passes import Passes, batches
from voxseal.models.trained import speaker_digest
from voxseal.recognition.segments import enrolment_utterances

_GROUP_SEGMENTS = 48
_BLOCK_SEGMENTS = 64
_SHORTEST_SECONDS = 0.25
_SNR_DB = (12, 40)
_TELEPHONE_SHARE = 0.25

Halves: TypeAlias = NDArray[np.float16]


@dataclass(frozen=True, eq=False)
class Group:
    """Some of one speaker's segments. A speaker with much speech has several groups."""

    speaker: str
    segments: list[Halves] = field(repr=False)
    wideband: list[bool] = field(default_factory=list, repr=False)

    def speech(self, *, wideband_only: bool = False) -> list[Floats]:
        return [
            segment.astype(np.float32)
            for at, segment in enumerate(self.segments)
            if not wideband_only or self.wideband[at]
        ]


Block: TypeAlias = list[Group]


@dataclass
class Tally:
    """What has gone by while reading."""

    segments: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    seconds: float = 0.0
    frames: int = 0
    wideband_frames: int = 0

    def count_frames(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            for group in block:
                for segment, wideband in zip(group.segments, group.wideband, strict=True):
                    self.frames += len(segment) // HOP
                    self.wideband_frames += wideband * len(segment) // HOP
            yield block


def training_clips(corpus: Corpus) -> list[Clip]:
    """The clips whose role is train, or else all speech, by speaker and with sessions mixed."""
    clips = [clip for clip in corpus.clips if clip.role == "train"]
    clips = clips or [clip for clip in corpus.clips if clip.role != "noise"]
    seen: Counter[tuple[str, str]] = Counter()

    def turn(clip: Clip) -> tuple[str, int]:
        seen[clip.speaker, clip.session] += 1
        return clip.speaker, seen[clip.speaker, clip.session]

    return sorted(clips, key=turn)


def read_groups(
    clips: Sequence[Clip], reader: ClipReader, passes: Passes, tally: Tally
) -> Iterator[Group]:
    """Decode `clips` and cut their speech as an enrolment would."""
    read = partial(reader.attempt, partial(find_speech, channel=reader.channel))

    def usable() -> Iterator[tuple[str, Speech]]:
        for outcome, clip in zip(passes.map("Reading", read, clips), clips, strict=True):
            tally.failures += outcome.failures
            if outcome.value is not None:
                yield clip.speaker, outcome.value

    for speaker, spoken in groupby(usable(), key=lambda pair: pair[0]):
        cut = (each.samples for each in enrolment_utterances(clip for _, clip in spoken))
        segments = (speech for speech in cut if seconds(speech) >= _SHORTEST_SECONDS)
        while group := list(islice(segments, _GROUP_SEGMENTS)):
            tally.segments[speaker] += len(group)
            tally.seconds += sum(map(seconds, group))
            yield Group(speaker, [speech.astype(np.float16) for speech in group])


def in_blocks(groups: Iterable[Group]) -> Iterator[Block]:
    return batches(groups, lambda group: len(group.segments), _BLOCK_SEGMENTS)


def prepare(block: Block, *, augment: bool, without: frozenset[str]) -> Block:
    """Drop the speakers `without`, add degraded copies, and note which are wideband."""
    prepared = []
    for group in block:
        if group.speaker not in without:
            segments = group.speech()
            wideband = [wideband_share(segment) > 0.5 for segment in segments]
            if augment:
                seed = [speaker_digest(group.speaker), sum(map(len, segments))]
                random = np.random.default_rng(seed)
                by_phone = (random.random(len(segments)) < _TELEPHONE_SHARE).tolist()
                # Noise fills the upper band of a narrowband segment, but with no voice.
                wideband += [
                    wide and not phone for wide, phone in zip(wideband, by_phone, strict=True)
                ]
                segments += [
                    _degrade(*each, random) for each in zip(segments, by_phone, strict=True)
                ]
            halves = [segment.astype(np.float16) for segment in segments]
            prepared.append(Group(group.speaker, halves, wideband))
    return prepared


def _degrade(speech: Floats, by_phone: bool, random: np.random.Generator) -> Floats:
    """The same words through another microphone, in noise, and perhaps by telephone."""
    first, second = random.integers(1 << 62, size=2).tolist()
    snr_db, slope = random.uniform(*_SNR_DB), random.uniform(0, 2)
    noisy = add_noise(colour(speech, seed=first), snr_db=snr_db, slope=slope, seed=second)
    return telephone(noisy) if by_phone else noisy
