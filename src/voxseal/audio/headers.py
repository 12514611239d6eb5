"""Headers that would make FFmpeg lose sound: a length that is too short, and files in a row."""

import re
from itertools import islice, pairwise
from mmap import mmap
from struct import Struct
from typing import NamedTuple

from voxseal.errors import AudioLimitError

SIGNATURE = re.compile(
    rb"RIF[FX]....WAVE|RF64|BW64|riff\.|FORM....AIF|caff\0|\.snd\0|NIST_1A|fLaC|OggS\0|#!AMR"
    rb"|ID3[\2-\4]\0|\x1a\x45\xdf\xa3|\0\0\0.ftyp",
    re.DOTALL,
)
"""How files start that cannot be mistaken for raw samples."""


class _Chunks(NamedTuple):
    first: int
    head: Struct
    """A chunk's name and size."""

    sound: bytes
    alignment: int
    uncounted: int = 8
    """The bytes of the head that a chunk's size leaves out."""


_CHUNKED = {
    b"RIFF": _Chunks(12, Struct("<4sI"), b"data", 2),
    b"RIFX": _Chunks(12, Struct(">4sI"), b"data", 2),
    b"RF64": _Chunks(12, Struct("<4sI"), b"data", 2),
    b"BW64": _Chunks(12, Struct("<4sI"), b"data", 2),
    b"FORM": _Chunks(12, Struct(">4sI"), b"SSND", 2),
    b"caff": _Chunks(8, Struct(">4sQ"), b"data", 1, uncounted=12),
    b"riff": _Chunks(40, Struct("<16sQ"), b"data", 8, uncounted=0),
}
_LONG_SIZE, _LONG_SIZE_AT = Struct("<Q"), 28  # Where RF64 keeps the size of its sound.
_LARGEST_SIZE = 0xFFFFFFFF
_MOST_CHUNKS = 1_000
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_TAG = re.compile(rb"\0?(TAG|ID3|APETAGEX)")

# Each pattern, and how close together its matches lie within one file. An Ogg file starts with
# a small page for each of its tracks.
_FILE_STARTS = {
    re.compile(rb"RIFF....WAVE", re.DOTALL): 0,
    re.compile(rb"RIFX....WAVE", re.DOTALL): 0,
    re.compile(rb"RF64....WAVE", re.DOTALL): 0,
    re.compile(rb"FORM....AIF[FC]", re.DOTALL): 0,
    re.compile(rb"riff\.\x91\xcf\x11"): 0,
    re.compile(rb"caff\0\x01\0\0desc"): 0,
    re.compile(rb"fLaC[\0\x80]\0\0\x22"): 0,
    re.compile(rb"OggS\0\x02\0{8}"): 128,
}
_MOST_FILES = 10_000


def file_starts(data: bytes | mmap, name: str) -> list[int]:
    """Where each file starts, if `data` is several in a row, as some recorders send them."""
    if data[4:8] == b"ftyp":
        return _mp4_starts(data)
    for pattern, near in _FILE_STARTS.items():
        if pattern.match(data):
            starts = [match.start() for match in islice(pattern.finditer(data), _MOST_FILES + 1)]
            if len(starts) > _MOST_FILES:
                raise AudioLimitError(f"{name} joins more than the limit of {_MOST_FILES:,} files.")
            return [0, *(start for last, start in pairwise(starts) if start - last > near)]
    return [0]


def _mp4_starts(data: bytes | mmap) -> list[int]:
    """By the outermost boxes, since a picture within the file may begin as the file does."""
    starts, at = [], 0
    for _ in range(_MOST_FILES):
        if data[at + 4 : at + 8] == b"ftyp":
            starts.append(at)
        if (size := int.from_bytes(data[at : at + 4])) < 8:  # The last box, or one over 4 GB.
            break
        at += size
    return starts


def hiding_tag_length(data: bytes | mmap) -> int:
    """Of an ID3 tag in front of a WAV or the like, where it hides the header. Otherwise zero."""
    end = 10 + sum(byte << 7 * place for place, byte in enumerate(data[9:5:-1]))
    return end if data[:3] == b"ID3" and data[end : end + 4] in _CHUNKED else 0


def with_true_length(data: bytes) -> bytes:
    """A streamed file's header is written before its length is known, and is often never mended."""
    if not (corrections := length_corrections(data)):
        return data
    start = bytearray(data[: max(at + len(field) for at, field in corrections.items())])
    for at, field in corrections.items():
        start[at : at + len(field)] = field
    return b"".join([start, memoryview(data)[len(start) :]])


def length_corrections(data: bytes | mmap) -> dict[int, bytes]:
    """If sound goes on past its stated end, the fields of the header to replace, by their place."""
    magic = data[:4]
    if magic == b".snd":  # FFmpeg reads to the end whatever the size, unless it is zero.
        return {8: b"\xff" * 4} if data[8:12] == bytes(4) else {}
    if not (chunks := _CHUNKED.get(magic)):
        return {}
    if not (found := _sound_chunk(data, chunks)):
        return {}
    at, name, size = found
    head, uncounted = chunks.head, chunks.uncounted
    if long_size := data[12:16] == b"ds64" and at >= _LONG_SIZE_AT + _LONG_SIZE.size:
        [size] = _LONG_SIZE.unpack_from(data, _LONG_SIZE_AT)
    end = at + uncounted + size
    # FFmpeg copes with an impossible size, except in W64.
    unknown = magic == b"riff" and not at + head.size <= end <= len(data)
    ends = (_starts_chunk(data, chunks, each) for each in (end, end + -end % chunks.alignment))
    if not unknown and (any(ends) or _TAG.match(data, end)):
        return {}
    true_size = min(len(data) - at - uncounted, _LARGEST_SIZE)
    if long_size:
        return {_LONG_SIZE_AT: _LONG_SIZE.pack(true_size)}
    whole = head.pack(data[:16], min(len(data) - uncounted, _LARGEST_SIZE))
    return {at: head.pack(name, true_size)} | ({} if magic == b"caff" else {0: whole})


def _sound_chunk(data: bytes | mmap, chunks: _Chunks) -> tuple[int, bytes, int] | None:
    """Its place, its name and its stated size."""
    at = chunks.first
    for _ in range(_MOST_CHUNKS):
        if at + chunks.head.size > len(data):
            break
        name, size = chunks.head.unpack_from(data, at)
        if name.startswith(chunks.sound):
            return at, name, size
        at += chunks.uncounted + size
        at += -at % chunks.alignment
    return None


def _starts_chunk(data: bytes | mmap, chunks: _Chunks, at: int) -> bool:
    """Whether a chunk starts there, or the file ends."""
    if at + chunks.head.size > len(data):
        return True
    name, size = chunks.head.unpack_from(data, at)
    return bool(_CHUNK_NAME.match(name)) and at + chunks.uncounted + size <= len(data)
