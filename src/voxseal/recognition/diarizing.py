"""Who speaks when in a recording, a few minutes of speech at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np

from voxseal.arrays import Flags, Integers
from voxseal.audio.channels import speech_blocks
from voxseal.audio.energy import HOP
from voxseal.audio.long import LongRecording
from voxseal.audio.recording import RATE, Source
from voxseal.audio.speech import Speech, seconds
from voxseal.cpu import Progress, parallel_map, single_threaded, thread_count
from voxseal.errors import SettingError, shown
from voxseal.models.catalog import DEFAULT_MODEL, ModelSpec, load_model, require_calibration
from voxseal.recognition.segments import Utterance, cut, thinned
from voxseal.recognition.turns import Turn, Turns, labelled, turns_of
from voxseal.recognition.voices.likeness import VoiceStatistics
from voxseal.recognition.voices.separator import Separator

MOST_SPEAKERS = 20
"""That can be asked for. More may be found."""

_KEPT_HOPS = 6000
_EDGE_HOPS = 20
_SURVEY_PERCENT = 15


def diarize(
    audio: Source | LongRecording,
    *,
    model: ModelSpec = DEFAULT_MODEL,
    speakers: int | None = None,
    channel: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Turns:
    """Find who speaks when, with no store. `VoiceStore.diarize` also names enrolled users.

    Args:
        audio: A recording of up to four hours.
        model: The speaker model, as `load_model` takes it. It must be calibrated.
        speakers: How many people speak, if you know. Too little speech gives fewer.
        channel: The one channel to use, counting from 1. By default, each that has its own speech.
        threads: The most cores to use. By default, all.
        progress: Called with the steps done and their total.

    Returns:
        The turns in order of time, or none if nobody speaks.

    Raises:
        AudioError: The recording cannot be read, or is too long.
        ModelError: The model cannot be loaded, or has no calibration.

    Example:
        >>> for turn in diarize("call.wav"):
        ...     print(turn.start, turn.end, turn.speaker)
    """
    loaded = load_model(model)
    separator = Separator(loaded, require_calibration(loaded), thread_count(threads))
    return find_turns(audio, separator, speakers, channel, progress)


@dataclass(eq=False)
class _Diarised:
    voice: VoiceStatistics
    turns: list[Turn]
    hops: int
    """How much they have said."""

    excerpt: Utterance = field(repr=False)
    separated: bool = True

    def absorb(self, other: "_Diarised") -> None:
        self.turns += other.turns
        self.voice += other.voice
        total = self.hops + other.hops
        both = [thinned(each.excerpt, _KEPT_HOPS * each.hops // total) for each in (self, other)]
        joined = Utterance.joined(both)
        self.hops, self.excerpt = total, joined.only(np.argsort(joined.hops))


@single_threaded()
def find_turns(
    audio: Source | LongRecording,
    separator: Separator,
    speakers: int | None,
    channel: int | None,
    progress: Progress | None,
) -> Turns:
    """`diarize`, with the model that a store or the caller has loaded."""
    if speakers is not None and not (
        isinstance(speakers, Integral) and 1 <= speakers <= MOST_SPEAKERS
    ):
        raise SettingError(f"speakers must be 1 to {MOST_SPEAKERS}, not {shown(speakers)}.")
    recording = audio if isinstance(audio, LongRecording) else LongRecording(audio)
    report = _Percent(progress)
    duration, blocks = speech_blocks(
        recording, channel, lambda at: report(_SURVEY_PERCENT * at / max(recording.seconds, 1))
    )
    # Any one channel may hold all the speakers, since the others may hold none.
    at_least = speakers or 1
    found: dict[int, list[_Diarised]] = {}
    for number, speech in enumerate(blocks):
        heard = []
        utterances = cut(Utterance.of(speech, number))
        for each in parallel_map(separator.hear, utterances, threads=separator.threads):
            heard.append(each)
            share = each.utterance.hops[-1] * HOP / RATE / duration
            report(_SURVEY_PERCENT + (99 - _SURVEY_PERCENT) * share)
        separation = separator.separate(heard, at_least=at_least)
        new = _speakers(speech, separation.labels, separation.voices)
        if earlier := found.get(speech.channel):
            new = _linked([*earlier, *new], separator, at_least)
        found[speech.channel] = new
    if speakers:
        _merge_down(list(found.values()), separator, speakers)
    report(100)
    return _result([each for own in found.values() for each in own], recording.name, duration)


class _Percent:
    """Per cent that only rise, though channels take turns."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress, self._done = progress, 0

    def __call__(self, percent: float) -> None:
        if self._progress and (done := min(100, int(percent))) > self._done:
            self._progress(done, 100)
            self._done = done


def _speakers(
    speech: Speech, labels: Integers, voices: Sequence[VoiceStatistics]
) -> list[_Diarised]:
    turns, whole = turns_of(speech.hops, labels, speech.channel), Utterance.of(speech)
    inner, speakers = _away_from_changes(speech.hops, labels), []
    for number, voice in enumerate(voices):
        own = labels == number
        clear = own & inner if 2 * (own & inner).sum() > own.sum() else own
        its = [turn for turn in turns if turn.speaker == str(number)]
        speakers.append(
            _Diarised(voice, its, int(own.sum()), thinned(whole.only(clear), _KEPT_HOPS))
        )
    return speakers


def _away_from_changes(hops: Integers, labels: Integers) -> Flags:
    """The edge between two voices is known only to about a cell."""
    inner = np.ones(len(hops), dtype=bool)
    for at in np.flatnonzero(np.diff(labels)).tolist():
        inner[max(0, at + 1 - _EDGE_HOPS) : at + 1 + _EDGE_HOPS] = False
    return inner


def _linked(speakers: list[_Diarised], separator: Separator, at_least: int) -> list[_Diarised]:
    _, person = separator.likeness.linked([each.voice for each in speakers], at_least)
    people: dict[int, _Diarised] = {}
    for speaker, number in zip(speakers, person.tolist(), strict=True):
        if people.setdefault(number, speaker) is not speaker:
            people[number].absorb(speaker)
    return list(people.values())


def _merge_down(channels: list[list[_Diarised]], separator: Separator, count: int) -> None:
    """Merge the most alike until `count` are left, or one on each channel."""
    while sum(map(len, channels)) > max(count, len(channels)):
        margins = [separator.likeness.margins([each.voice for each in own]) for own in channels]
        best = int(np.argmax([each.max() for each in margins]))
        own = channels[best]
        kept, gone = sorted(divmod(int(margins[best].argmax()), len(own)))
        own[kept].separated &= own[gone].separated and margins[best].max() >= 0
        own[kept].absorb(own.pop(gone))


def _result(speakers: list[_Diarised], name: str, duration: float) -> Turns:
    turns, labels = labelled(
        replace(turn, speaker=str(number))
        for number, each in enumerate(speakers)
        for turn in each.turns
    )
    speech = {}
    for number, each in enumerate(speakers):
        label, excerpt = labels[str(number)], each.excerpt
        speech[label] = Speech(
            samples=excerpt.samples,
            hops=excerpt.hops,
            channel=each.turns[0].channel,
            name=f"{name} (speaker {label})",
            duration=seconds(excerpt.samples),
            separated=each.separated,
        ).only(np.ones(len(excerpt.hops), dtype=bool))
    return Turns(turns, name, duration, speech)
