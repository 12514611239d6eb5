"""Live audio: turns as they settle, and names that looking again does not make less sure.

Each voice may be compared with the users several times as more of it is heard. The looks share
one false-match rate, half of what is left each time, so all of them together stay within it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from voxseal.audio.detector import Segment
from voxseal.audio.raw import encoding_named
from voxseal.audio.recording import MAX_CHANNELS, check_format
from voxseal.audio.speech import Speech, seconds
from voxseal.audio.stream import LiveChannel
from voxseal.errors import SettingError, shown
from voxseal.recognition.embedder import MIN_PROBE_SECONDS
from voxseal.recognition.segments import Utterance
from voxseal.recognition.turns import Turn, label_of, turns_of
from voxseal.recognition.voices.separator import Separator
from voxseal.recognition.voices.tracker import TrackedVoice, Tracker

_SHARE_OF_REST = 0.5
_GROWTH, _LATER_GROWTH = 1.7, 3.0
"""A voice gets another look when its speech has grown by this much, and later by the second."""

_LOOK_HOPS = 640


class Namer(Protocol):
    def name(self, speech: Speech, share: float, *, left: float) -> str | None:
        """The user, at `share` of the false-match rate. The voice has `left` of it, 1 at first."""

    def has(self, user: str) -> bool:
        """Whether they are still enrolled."""


@dataclass(eq=False)
class _Speaker:
    label: str
    user: str | None = None
    spoken: float = 0.0
    left: float = 1.0
    """The share of the false-match rate that its looks have not used."""

    next_look: float = MIN_PROBE_SECONDS
    latest: list[Utterance] = field(default_factory=list, repr=False)


class Listener:
    """Takes audio as it arrives. Get one from `listen`, and use it from one thread at a time.

    Long speech comes as consecutive turns of about a second and a half. A voice keeps its label,
    and its turns have a `user` from the moment it is recognised.
    """

    def __init__(self, separator: Separator, namer: Namer, rate: int, encoding: str | None) -> None:
        check_format("The stream", rate=rate, channels=1)
        self._rate, self._encoding = (
            int(rate),
            None if encoding is None else encoding_named(encoding),
        )
        self._separator, self._namer = separator, namer
        self._channels: dict[int, tuple[LiveChannel, Tracker]] | None = {}
        self._speakers: dict[TrackedVoice, _Speaker] = {}
        self._labels = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def push(self, samples: ArrayLike | bytes, *, channel: int = 1) -> list[Turn]:
        """Take more of one channel, in a block of any size.

        Args:
            samples: Floats at any level or integer PCM, or bytes if an `encoding` was named.
            channel: Counting from 1. Each channel has its own clock and its own speakers.

        Returns:
            The turns that have settled. Each is given once.
        """
        return self._follow(channel, self._channel(channel)[0].push(samples))

    def skip(self, seconds: float, *, channel: int = 1) -> list[Turn]:
        """Stand for audio that was lost, so that later turns keep their times."""
        if not (isinstance(seconds, Real) and 0 <= seconds <= 1e9):
            raise SettingError(f"The seconds to skip must be 0 or more, not {shown(seconds)}.")
        return self._follow(channel, self._channel(channel)[0].skip(float(seconds)))

    def finish(self) -> list[Turn]:
        """End the stream, and return the remaining turns."""
        turns = []
        for channel, (audio, _) in (self._channels or {}).items():
            turns += self._settle(channel, audio.finish(), math.inf)
        self._close()
        return sorted(turns, key=lambda turn: turn.start)

    def _close(self) -> None:
        self._channels, self._speakers = None, {}

    def _channel(self, number: int) -> tuple[LiveChannel, Tracker]:
        if self._channels is None:
            raise SettingError("This stream has ended. Call listen again for another.")
        if not (isinstance(number, Integral) and 1 <= number <= MAX_CHANNELS):
            raise SettingError(f"channel must be 1 to {MAX_CHANNELS}, not {shown(number)}.")
        if number not in self._channels:
            audio = LiveChannel(self._rate, self._encoding, number)
            self._channels[number] = audio, Tracker(self._separator)
        return self._channels[number]

    def _follow(self, channel: int, blocks: Iterable[list[Segment]]) -> list[Turn]:
        audio, _ = self._channel(channel)
        return [turn for each in blocks for turn in self._settle(channel, each, audio.settled)]

    def _settle(self, channel: int, segments: list[Segment], now: float) -> list[Turn]:
        _, tracker = self._channel(channel)
        turns = []
        for utterance, voice in tracker.push(segments, now):
            speaker = self._speaker(voice)
            self._hear(speaker, utterance, channel)
            for turn in turns_of(utterance.hops, np.zeros_like(utterance.hops), channel):
                turns.append(Turn(turn.start, turn.end, channel, speaker.label, speaker.user))
        return turns

    def _speaker(self, voice: TrackedVoice) -> _Speaker:
        if voice not in self._speakers:
            tracked = {each for _, own in (self._channels or {}).values() for each in own.voices}
            self._speakers = {key: each for key, each in self._speakers.items() if key in tracked}
            self._speakers[voice] = _Speaker(label_of(self._labels))
            self._labels += 1
        return self._speakers[voice]

    def _hear(self, speaker: _Speaker, utterance: Utterance, channel: int) -> None:
        if speaker.user is not None:
            if not self._namer.has(speaker.user):
                speaker.user, speaker.next_look = None, math.inf
            return
        speaker.spoken += seconds(utterance.samples)
        latest = Utterance.joined([*speaker.latest, utterance]).only(slice(-_LOOK_HOPS, None))
        speaker.latest = [latest]
        if speaker.spoken < speaker.next_look:
            return
        speech = Speech(
            samples=latest.samples,
            hops=latest.hops,
            channel=channel,
            name=f"Speaker {speaker.label}",
            duration=seconds(latest.samples),
            separated=True,
            unfinished=True,
        )
        share = _SHARE_OF_REST * speaker.left
        speaker.user = self._namer.name(speech, share, left=speaker.left)
        speaker.left -= share
        growth = _LATER_GROWTH if len(latest.hops) == _LOOK_HOPS else _GROWTH
        speaker.next_look = speaker.spoken * growth
        if speaker.user is not None:
            speaker.latest = []
