"""Recordings of one person, analysed and checked for enrolment."""

from collections.abc import Iterable, Iterator

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.channels import find_speech
from voxseal.audio.degrade import narrow
from voxseal.audio.recording import Source, source_name
from voxseal.audio.repeats import Repeats
from voxseal.audio.speech import Speech, seconds
from voxseal.cpu import Progress, parallel_map, single_threaded
from voxseal.errors import SpeechError
from voxseal.models.base import SpeakerModel
from voxseal.models.prior import Prior
from voxseal.recognition.analysed import Analysed, Band, band_of
from voxseal.recognition.consistency import require_one_voice
from voxseal.recognition.pieces import Piece, enrolment_pieces

MIN_ENROLMENT_SECONDS = 3.0
GOOD_ENROLMENT_SECONDS = 15.0


class Voice(Analysed):
    """One person's recordings, to be enrolled. There are at least two vectors."""


@single_threaded()
def analyse_voice(
    model: SpeakerModel,
    sources: Source | Iterable[Source | Speech],
    *,
    channel: int | None = None,
    threads: int | None = 1,
    progress: Progress | None = None,
    prior: Prior | None = None,
    both_bands: bool = True,
) -> Voice:
    """Embed one or more recordings, refusing noise, too little speech and a mix of people.

    The last check needs a `prior`, by default the model's own. `both_bands` lets wideband
    speech meet probes from a telephone, at twice the cost.
    """
    listed = _as_list(sources)
    names = [source_name(source, f"Recording {n}") for n, source in enumerate(listed, 1)]

    def clips() -> Iterator[Piece]:
        repeats = Repeats()
        total = 0.0
        for done, (source, name) in enumerate(zip(listed, names, strict=True), 1):
            speech = find_speech(source, channel=channel, name=name)
            if repeats.is_new(speech):  # A repeated clip adds no speech, and would hide variance.
                total += seconds(speech.samples)
                yield Piece(speech.samples, (name,))
            if progress:
                progress(done, len(listed))
        _require_enough(total, names)

    def embed(piece: Piece) -> tuple[Floats, Floats, Band, float, tuple[str, ...]]:
        band = band_of(piece.speech)
        vector = model.embed(piece.speech if band is Band.WIDE else narrow(piece.speech))
        narrowed = model.embed(narrow(piece.speech)) if both_bands and band is Band.WIDE else vector
        return vector, narrowed, band, seconds(piece.speech), piece.sources

    embedded = parallel_map(embed, enrolment_pieces(clips()), threads=threads)
    vectors, narrowed, bands, durations, origins = zip(*embedded, strict=True)
    wide = bands.count(Band.WIDE)
    # Judged by the narrowed pieces if bands are mixed, or the band would pass for a second voice.
    alike = np.array(narrowed if wide < len(bands) else vectors)
    if 2 * wide < len(bands):
        voice = Voice(alike, sum(durations), model.fingerprint, Band.NARROW)
    else:
        other = np.array(narrowed) if both_bands else None
        voice = Voice(np.array(vectors), sum(durations), model.fingerprint, Band.WIDE, other)
    if prior := prior or model.prior:
        require_one_voice(alike, origins, prior)
    return voice


def _as_list(sources: Source | Iterable[Source | Speech]) -> list[Source | Speech]:
    one = isinstance(sources, str | bytes | bytearray | memoryview | np.ndarray)
    if one or hasattr(sources, "read") or not isinstance(sources, Iterable):
        return [sources]  # type: ignore[list-item]
    return list(sources)  # type: ignore[arg-type]


def _require_enough(found: float, names: list[str]) -> None:
    if not names:
        raise SpeechError("Enrolment needs at least one recording.")
    if found < MIN_ENROLMENT_SECONDS:
        found = int(found * 10) / 10
        raise SpeechError(
            f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} {found} s of speech; "
            f"enrolment needs at least {MIN_ENROLMENT_SECONDS} s. "
            f"Record {MIN_ENROLMENT_SECONDS - found:.1f} s more, or better a few sentences."
        )
