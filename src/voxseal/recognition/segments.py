"""Cutting speech into segments of about one sentence.

Scores grow with the length of what is compared, for impostors too. Working on segments of one
length is what lets a threshold learnt at enrolment hold for any probe.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.energy import HOP
from voxseal.audio.recording import RATE
from voxseal.audio.speech import Speech

SEGMENT_SECONDS = 3.2
_SHORTEST_HOPS = 120


class Span(NamedTuple):
    """Where speech lies. The times are seconds, and the channel counts from 1."""

    recording: str
    channel: int
    start: float
    end: float


class Utterance(NamedTuple):
    """What becomes one vector: a segment, or several that are too short to stand alone."""

    samples: Floats
    spans: tuple[Span, ...]


def cut(recordings: Sequence[Speech], *, at_least: int = 1) -> list[Utterance]:
    """The speech of `recordings` in a row, in equal parts near to `SEGMENT_SECONDS`."""
    starts = np.cumsum([0, *(len(speech.hops) for speech in recordings)]).tolist()
    count = max(at_least, round(starts[-1] * HOP / RATE / SEGMENT_SECONDS))
    utterances = []
    for first, last in pairwise(at * starts[-1] // count for at in range(count + 1)):
        samples, spans = [], []
        for speech, (start, end) in zip(recordings, pairwise(starts), strict=True):
            if start < last and first < end:
                part = speech.segment(max(first, start) - start, min(last, end) - start)
                samples.append(part.samples)
                spans.append(Span(speech.name, part.channel, part.start, part.end))
        joined = samples[0] if len(samples) == 1 else np.concatenate(samples)
        utterances.append(Utterance(joined, tuple(spans)))
    return utterances


def enrolment_utterances(recordings: Iterable[Speech]) -> list[Utterance]:
    """One for each recording, cutting long ones and joining those too short to stand alone.

    There are always two or more, so that a speaker's variance can be estimated.
    """
    groups: list[list[Speech]] = []
    short: list[Speech] = []
    for speech in recordings:
        if len(speech.hops) >= _SHORTEST_HOPS:
            groups.append([speech])
            continue
        short.append(speech)
        if sum(len(each.hops) for each in short) >= _SHORTEST_HOPS:
            groups.append(short)
            short = []
    *earlier, last = groups or [[]]
    at_least = 1 if earlier else 2
    return [part for group in [*earlier, last + short] for part in cut(group, at_least=at_least)]
