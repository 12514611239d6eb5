"""Running a model to find the voices in some speech."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxseal.arrays import Doubles, Floats, Integers, unit_length
from voxseal.audio.energy import HOP, hop_power
from voxseal.audio.recording import RATE
from voxseal.audio.speech import seconds
from voxseal.cpu import map_all, single_threaded
from voxseal.models.base import SpeakerModel
from voxseal.models.calibration import Calibration
from voxseal.models.catalog import find_separation
from voxseal.recognition.segments import Utterance, cut, thinned
from voxseal.recognition.voices.clustering import SHORTEST_SECONDS, Cells, Clustering, level_of
from voxseal.recognition.voices.likeness import Likeness, VoiceStatistics

MOST_SEGMENTS = 200
"""Clustered at once, which bounds its memory. That is more than a probe can have."""

# In hops: with windows from one pass, with a run of the model for each, and for a noisy model.
_FINE_CELL, _COARSE_CELL, _NOISY_CELL = 20, 80, 160
_PAUSE_HOPS, _WHOLE_TURN_HOPS = 8, 100
_STRETCH_HOPS, _LEAST_BESIDE_HOPS = 160, 40
_CONFIRMING_HOPS, _FEW_GROUPS = 1400, 6


class Heard(NamedTuple):
    """An utterance after one pass of the model."""

    utterance: Utterance
    vector: Floats
    """As `embed` gives it."""

    windows: Floats
    """Like `vector`, around each cell. Shape (cells, dimension)."""

    sizes: Integers
    """The hops in each cell."""


@dataclass(frozen=True, eq=False)
class Separation:
    """Who speaks in each hop of some utterances in a row."""

    labels: Integers
    """Places in `voices`."""

    levels: Doubles
    """Of each hop's cell."""

    voices: list[VoiceStatistics]


class Separator:
    """The one way in which voices are told apart: in a probe, a meeting or a live call."""

    def __init__(
        self, model: SpeakerModel, calibration: Calibration, threads: int | None = 1
    ) -> None:
        self.model, self.threads = model, threads
        self.whiten, own = find_separation(model) or (unit_length, calibration.own_cosine)
        self._one_pass = getattr(model, "embed_parts", None)
        clear = calibration.own_cosine >= calibration.clear_cosine
        self.likeness = Likeness(own, math.pi * calibration.spread, calibration.one_voice)
        self._cell = _FINE_CELL if self._one_pass else _COARSE_CELL if clear else _NOISY_CELL
        self._reach = 1 if self._one_pass else 0
        self.shortest = max(SHORTEST_SECONDS, 2 * self._cell * HOP / RATE)
        """The least speech in which it can find a voice."""

    @single_threaded()
    def hear(self, utterance: Utterance) -> Heard:
        count = max(1, round(len(utterance.hops) / self._cell))
        edges = np.arange(count + 1) * len(utterance.hops) // count
        ends = np.pad(edges, self._reach, "edge").tolist()
        parts = [
            (a * HOP, b * HOP) for a, b in zip(ends, ends[2 * self._reach + 1 :], strict=False)
        ]
        samples = utterance.samples
        if self._one_pass:
            vectors = self._one_pass(samples, [(0, len(samples)), *parts])
        else:
            vectors = np.array([self.model.embed(samples[a:b]) for a, b in [(0, None), *parts]])
        return Heard(utterance, vectors[0], vectors[1:], np.diff(edges))

    def separate(self, heard: Sequence[Heard], *, at_least: int = 1) -> Separation:
        """Find the voices, merging none once only `at_least` are left."""
        count = -(-len(heard) // MOST_SEGMENTS)
        ends = [at * len(heard) // count for at in range(count + 1)]
        blocks = [self._separated(heard[first:last], at_least) for first, last in pairwise(ends)]
        if count == 1:
            return blocks[0]
        voices, person = self.likeness.linked([v for each in blocks for v in each.voices], at_least)
        firsts = np.cumsum([0, *(len(each.voices) for each in blocks)])
        labels = [person[first + each.labels] for first, each in zip(firsts, blocks, strict=False)]
        levels = np.concatenate([each.levels for each in blocks])
        return Separation(np.concatenate(labels), levels, voices)

    def _separated(self, heard: Sequence[Heard], at_least: int) -> Separation:
        speech = Utterance.joined([each.utterance for each in heard])
        cells, sizes = self.cells(heard), np.concatenate([each.sizes for each in heard])
        levels = np.repeat(cells.levels, sizes)
        typical = self.likeness.reliability((2 * cells.reach + 1) * cells.seconds)
        clustering = Clustering(cells, typical)
        labels = clustering.groups(at_least)
        hops = np.repeat(labels, sizes)
        if labels.any():
            found = self._confirmed(speech, hops)
        else:
            found = [self.statistics((h.vector for h in heard), (h.utterance for h in heard))]
        voices, person = self.likeness.linked(_placed(found, speech, hops, levels), at_least)
        merged = person[labels]
        if (refined := clustering.refined(merged)).max() == merged.max():
            merged = refined
        return Separation(np.repeat(merged, sizes), levels, voices)

    def stretches(self, heard: Sequence[Heard]) -> Floats | None:
        """A vector for every second and a half, unless that is all there is or says too little."""
        windows = np.concatenate([each.windows for each in heard])
        width = _STRETCH_HOPS // self._cell - 2 * self._reach
        if width < 2 or len(windows) * self._cell < _STRETCH_HOPS + _LEAST_BESIDE_HOPS:
            return None
        views = sliding_window_view(windows, width, axis=0)
        # Counted back from the end, and then the start, so that both ends are in one.
        starts = np.union1d([0], np.arange(len(views) - 1, 0, -1 - self._reach))
        return unit_length(views[starts].sum(axis=2))

    def cells(self, heard: Sequence[Heard]) -> Cells:
        sizes = np.concatenate([each.sizes for each in heard])
        starts = np.cumsum(sizes) - sizes
        hops = np.concatenate([each.utterance.hops for each in heard])
        power = np.concatenate([hop_power(each.utterance.samples) for each in heard])
        # Between the middles of two cells. A step back in time is another recording.
        middles = starts + sizes // 2
        skipped = np.diff(hops[middles] - middles, prepend=hops[0])
        return Cells(
            vectors=self.whiten(np.concatenate([each.windows for each in heard])),
            passes=np.repeat(np.arange(len(heard)), [len(each.sizes) for each in heard]),
            after_pause=(skipped >= _PAUSE_HOPS) | (skipped < 0),
            levels=10 * np.log10(np.maximum.reduceat(power, starts).astype(float) + 1e-20),
            seconds=self._cell * HOP / RATE,
            reach=self._reach,
            shortest=self.shortest,
        )

    def statistics(self, vectors: Iterable[Floats], clips: Iterable[Utterance]) -> VoiceStatistics:
        """Of `clips` that are taken to be one voice, from the model's vector for each."""
        lengths = [seconds(clip.samples) for clip in clips]
        return self.likeness.statistics(self.whiten(np.array(list(vectors))), lengths)

    def _confirmed(self, speech: Utterance, labels: Integers) -> list[VoiceStatistics]:
        """Embed each group by itself, since in a shared pass two voices colour each other."""
        groups = [speech.only(labels == at) for at in range(labels.max() + 1)]
        hops = _CONFIRMING_HOPS if len(groups) <= _FEW_GROUPS else _CONFIRMING_HOPS // 2
        clips = [cut(thinned(group, hops)) for group in groups]
        samples = [clip.samples for own in clips for clip in own]
        vectors = iter(map_all(self.model.embed, samples, threads=self.threads))
        return [self.statistics(islice(vectors, len(own)), own) for own in clips]


def _placed(
    voices: list[VoiceStatistics], speech: Utterance, labels: Integers, levels: Doubles
) -> list[VoiceStatistics]:
    """With the level, the recordings and the changes of speaker of each one's hops."""
    changes = np.flatnonzero(np.diff(labels))
    # Groups that flicker from one to the other are kinds of sound, not people.
    whole = np.diff(changes, prepend=-1, append=len(labels) - 1) >= _WHOLE_TURN_HOPS
    changes = changes[whole[:-1] & whole[1:] & (np.diff(speech.recordings)[changes] == 0)]
    places = speech.recordings[changes] << 32 | speech.hops[changes]
    return [
        replace(
            voice,
            level=level_of(levels[labels == at]),
            recordings=frozenset(np.unique(speech.recordings[labels == at]).tolist()),
            changes=frozenset(
                places[(labels[changes] == at) | (labels[changes + 1] == at)].tolist()
            ),
        )
        for at, voice in enumerate(voices)
    ]
