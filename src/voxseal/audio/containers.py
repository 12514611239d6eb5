"""From a file's bytes to decoded frames, with FFmpeg."""

import io
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer

from voxseal.audio.headers import SIGNATURE, file_starts, hiding_tag_length, with_true_length
from voxseal.audio.recording import MAX_SECONDS, check_duration, check_format
from voxseal.errors import AudioError, Remedy

# Only containers that hold their own media. Playlists (HLS, concat, DASH) are left out, and no
# protocol is allowed, so a file cannot make FFmpeg open another file or a URL.
_OPTIONS = {
    "format_whitelist": (
        "wav,w64,aiff,au,caf,nistsphere,flac,wv,mp3,aac,ac3,amr,ogg,"
        "mov,matroska,avi,asf,flv,mpeg,mpegts"
    ),
    "protocol_whitelist": "none",
}
# Before PyAV 19 a tag that is not UTF-8 is an error by default. Since then the option is gone.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
_LONGEST_PACKET_SECONDS = 1.0


def file_frames(data: bytes, name: str, *, limited: bool = True) -> Iterator[av.AudioFrame]:
    """All the sound in a file. Its rate and layout may change from one frame to the next.

    With `limited`, a file whose packets pass the limit on length is refused before decoding.
    """
    data = data[hiding_tag_length(data) :]
    for start, end in pairwise([*file_starts(data, name), len(data)]):
        part = with_true_length(data[start:end])
        try:
            container = open_container(file := io.BytesIO(part))
        except (av.FFmpegError, OSError, ValueError):
            if start and end == len(data):
                return  # The recording was cut off within its last header.
            raise _unreadable(part, name) from None
        with container:
            if limited and (container.duration or np.inf) > MAX_SECONDS * av.time_base:
                _check_packet_durations(part, name)
            yield from track_frames(container, file, name)


def _unreadable(data: bytes, name: str) -> AudioError:
    if data.startswith(b"RIFX"):
        return AudioError(
            f"{name} is a big-endian WAV that cannot be read. Save it as a usual WAV."
        )
    if SIGNATURE.match(data):
        return AudioError(f"{name} is cut off or damaged, so it cannot be decoded. Save it again.")
    return AudioError(
        f"{name} is not audio that can be decoded. "
        "Use a recording such as WAV, FLAC, MP3, Ogg, m4a or WebM.",
        Remedy.NAME_ENCODING,
    )


def open_container(file: BinaryIO) -> InputContainer:
    """The one way in which FFmpeg is given a file."""
    # FFmpeg would search 32 packets of a WAV for another codec, which takes longer than decoding.
    options = _OPTIONS | ({"max_probe_packets": "2"} if _magic(file) == b"RIFF" else {})
    container: InputContainer = av.open(file, "r", container_options=options, **_ANY_TAGS)
    return container


def sound_track(container: InputContainer, name: str) -> av.AudioStream:
    """The track that a player would choose."""
    if not (tracks := container.streams.audio):
        raise AudioError(f"{name} has no sound track.")
    track = max(tracks, key=lambda track: track.disposition.default in track.disposition)
    if track.codec_context is None:
        raise AudioError(f"{name} uses an unsupported codec. Save it as WAV or FLAC.")
    return track


def track_frames(container: InputContainer, file: BinaryIO, name: str) -> Iterator[av.AudioFrame]:
    """Decode from where `container` stands.

    A packet that will not decode becomes silence, so that what follows keeps its time. Such
    packets are tags, damage, and what a telephone sends while nobody speaks.
    """
    track = sound_track(container, name)
    decoder, gap = _decoder(track, file), 0.0
    for packet in _packets(container, track, file, name):
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            gap += min(_seconds(packet), _LONGEST_PACKET_SECONDS)
            continue
        for frame in frames:
            if gap:
                check_format(name, rate=frame.sample_rate, channels=1)
                yield from _silence(round(gap * frame.sample_rate), frame.sample_rate)
                gap = 0.0
            yield frame


def _magic(file: BinaryIO) -> bytes:
    position = file.tell()
    file.seek(0)
    start = file.read(4)
    file.seek(position)
    return start


def _decoder(track: av.AudioStream, file: BinaryIO) -> av.AudioCodecContext:
    decoder = track.codec_context
    if _magic(file) == b"RIFX" and decoder.name.endswith("le"):  # FFmpeg overlooks the byte order.
        swapped: Any = av.CodecContext.create(decoder.name.removesuffix("le") + "be", "r")
        swapped.sample_rate, swapped.layout = decoder.sample_rate, decoder.layout
        decoder = swapped
    decoder.thread_count = 1
    return decoder


def _packets(
    container: InputContainer, track: av.AudioStream, file: BinaryIO, name: str
) -> Iterator[Any]:
    try:
        yield from container.demux(track)
    except (av.FFmpegError, OSError, ValueError) as error:
        if file.read(1):  # Otherwise it was only cut off, as recordings often are.
            raise AudioError(
                f"{name} is damaged midway, and the rest cannot be read. Save it again."
            ) from error


def _seconds(packet: Any) -> float:
    return float((packet.duration or 0) * (packet.time_base or 0))


def _silence(samples: int, rate: int) -> Iterator[av.AudioFrame]:
    for left in range(samples, 0, -rate):
        zeros = np.zeros((1, min(left, rate)), dtype=np.float32)
        frame = av.AudioFrame.from_ndarray(zeros, format="flt", layout="mono")
        frame.sample_rate = rate
        yield frame


def _check_packet_durations(data: bytes, name: str) -> None:
    """Refuse a long file without decoding it. Its header alone may be wrong or silent."""
    with open_container(file := io.BytesIO(data)) as container:
        track = sound_track(container, name)
        tick, ticks = float(track.time_base or 0), 0
        for packet in _packets(container, track, file, name):
            ticks += packet.duration or 0
            check_duration(name, ticks * tick)
