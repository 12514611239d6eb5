"""The one path from recordings to vectors, for the store, the lock, the service and the bench."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.bandwidth import is_cut_off, wideband_share
from voxseal.audio.channels import find_speech
from voxseal.audio.decode import load
from voxseal.audio.degrade import narrow
from voxseal.audio.recording import RATE, Source, source_name
from voxseal.audio.repeats import Repeats
from voxseal.audio.speech import Speech, seconds
from voxseal.cpu import Progress, map_all, parallel_map, single_threaded, stage
from voxseal.errors import SpeechError
from voxseal.models.base import SpeakerModel
from voxseal.models.calibration import Calibration
from voxseal.recognition.consistency import require_one_voice
from voxseal.recognition.embeddings import Band, Probe, Voice
from voxseal.recognition.segments import Utterance, cut, enrolment_utterances

Recordings: TypeAlias = Source | Speech | Iterable[Source | Speech]

MIN_PROBE_SECONDS = 0.8
MIN_ENROLMENT_SECONDS = 3.0
_MOST_PROBE_SEGMENTS = 8


@dataclass(frozen=True)
class Embedder:
    """A model, the rule for bands, and the most threads that one call may use.

    Speech is embedded in each band that it will be compared `against`, or in its own where that
    is narrower. Each further band costs as much again.
    """

    model: SpeakerModel
    threads: int | None = 1
    calibration: Calibration | None = None
    """What judges whether an enrolment is one person. By default the model's own."""

    as_recorded: bool = False
    """Embed as the paper does: all of the speech, in one band, and with no check of the voice."""

    @single_threaded()
    def probe(
        self,
        recording: Source | Speech,
        *,
        channel: int | None = None,
        against: Collection[Band] = (Band.WIDE,),
    ) -> Probe:
        """Embed one recording. Of a long one, a few segments spread over it are used."""
        speech = find_speech(recording, channel=channel)
        found = seconds(speech.samples)
        if found < MIN_PROBE_SECONDS:
            raise SpeechError(
                f"{speech.name} has {int(found * 10) / 10} s of speech; "
                f"verification needs at least {MIN_PROBE_SECONDS} s. Record a full sentence."
            )
        chosen = every = cut([speech])
        if len(every) > _MOST_PROBE_SEGMENTS and not self.as_recorded:
            places = np.linspace(0, len(every) - 1, _MOST_PROBE_SEGMENTS).round().astype(int)
            chosen = [every[at] for at in places]
        bands = self._bands(self._band_of(speech.samples), against)
        vectors, narrowed = self._embed(
            [(each, band) for band in bands for each in chosen], len(bands)
        )
        spans = tuple(each.spans for each in chosen)
        return Probe(vectors, found, self.model.fingerprint, bands[0], narrowed, spans)

    @single_threaded()
    def voice(
        self,
        recordings: Recordings,
        *,
        channel: int | None = None,
        against: Collection[Band] = tuple(Band),
        progress: Progress | None = None,
    ) -> Voice:
        """Embed one person's recordings, refusing noise, too little speech and a mix of people."""
        speech = read_each(
            recordings, channel=channel, threads=self.threads, progress=stage(progress, 0, 2)
        )
        repeats = Repeats()  # A repeated recording adds no speech, and would hide variance.
        distinct = [each for each in speech if repeats.is_new(each)]
        found = sum(seconds(each.samples) for each in distinct)
        least = MIN_PROBE_SECONDS if self.as_recorded else MIN_ENROLMENT_SECONDS
        _require_enough(found, least, [each.name for each in speech])
        utterances = enrolment_utterances(distinct)
        own = [self._band_of(each.samples) for each in utterances]
        usual = Band.NARROW if 2 * own.count(Band.WIDE) < len(own) else Band.WIDE
        bands = self._bands(usual, against)
        # Nothing makes a narrowband segment wide, so it stands in both bands as it is.
        wanted = [
            (each, max(band, its))
            for band in bands
            for each, its in zip(utterances, own, strict=True)
        ]
        vectors, narrowed = self._embed(wanted, len(bands), stage(progress, 1, 2))
        spans = tuple(each.spans for each in utterances)
        if not self.as_recorded and (calibration := self.calibration or self.model.prior):
            # If bands are mixed, judge the narrowed vectors, or a band would pass for a voice.
            alike = narrowed if narrowed is not None and Band.NARROW in own else vectors
            require_one_voice(alike, spans, calibration)
        return Voice(vectors, found, self.model.fingerprint, bands[0], narrowed, spans)

    @single_threaded()
    def parts(self, samples: Floats, parts: Sequence[tuple[int, int]]) -> Floats:
        """A vector for each stretch (start, stop) of a segment's samples. Shape (parts, dimension).

        A model that has `embed_parts` gives them from one pass. Others embed each by itself.
        """
        if one_pass := getattr(self.model, "embed_parts", None):
            return np.asarray(one_pass(samples, parts))
        return np.array(
            map_all(
                self.model.embed, [samples[slice(*part)] for part in parts], threads=self.threads
            )
        )

    def _band_of(self, samples: Floats) -> Band:
        """Judged on the middle two seconds, which is enough and keeps it cheap."""
        start = max(0, len(samples) // 2 - RATE)
        middle = samples[start : start + 2 * RATE]
        wide = self.as_recorded or (not is_cut_off(middle) and wideband_share(middle) >= 0.5)
        return Band.WIDE if wide else Band.NARROW

    def _bands(self, own: Band, against: Collection[Band]) -> list[Band]:
        return [own] if self.as_recorded else sorted({max(own, band) for band in against})

    def _embed(
        self, wanted: list[tuple[Utterance, Band]], bands: int, progress: Progress | None = None
    ) -> tuple[Floats, Floats | None]:
        """The vectors of `wanted`, in the first band and in any second. None is computed twice."""
        jobs = {(id(utterance), band): (utterance.samples, band) for utterance, band in wanted}

        def embed(job: tuple[Floats, Band]) -> Floats:
            return self.model.embed(narrow(job[0]) if job[1] is Band.NARROW else job[0])

        done = dict(
            zip(
                jobs,
                map_all(embed, list(jobs.values()), threads=self.threads, progress=progress),
                strict=True,
            )
        )
        first, *rest = np.split(np.array([done[id(each), band] for each, band in wanted]), bands)
        return first, rest[0] if rest else None


def read_each(
    recordings: Recordings,
    *,
    channel: int | None = None,
    threads: int | None = 1,
    progress: Progress | None = None,
) -> list[Speech]:
    """Find the speech in each recording, for one or more calls of `Embedder.voice`."""
    sources, found = listed(recordings), []

    def loaded() -> Iterator[tuple[Source | Speech, str]]:
        # On this thread, since Ctrl-C cannot end another thread's wait for a pipe.
        for number, source in enumerate(sources, 1):
            name = source_name(source, f"Recording {number}")
            yield source if isinstance(source, Speech) else load(source, name), name

    def find(job: tuple[Source | Speech, str]) -> Speech:
        return find_speech(job[0], channel=channel, name=job[1])

    for speech in parallel_map(find, loaded(), threads=threads if sources[1:] else 1):
        found.append(speech)
        if progress:
            progress(len(found), len(sources))
    return found


def listed(recordings: Recordings) -> list[Source | Speech]:
    """One recording or several, as a list."""
    one = isinstance(recordings, str | bytes | bytearray | memoryview | np.ndarray)
    if one or hasattr(recordings, "read") or not isinstance(recordings, Iterable):
        return [recordings]  # type: ignore[list-item]
    return list(recordings)  # type: ignore[arg-type]


def _require_enough(found: float, least: float, names: list[str]) -> None:
    if not names:
        raise SpeechError("Enrolment needs at least one recording.")
    if found < least:
        found = int(found * 10) / 10
        raise SpeechError(
            f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} {found} s of speech; "
            f"enrolment needs at least {least} s. "
            f"Record {least - found:.1f} s more, or better a few sentences."
        )
