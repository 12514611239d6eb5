"""Headers that would make FFmpeg lose sound: a length that is too short, and files in a row."""

import re
from itertools import islice, pairwise
from mmap import mmap
from struct import Struct
from typing import NamedTuple

from voxseal.errors import AudioLimitError

SIGNATURE = re.compile(
    rb"RIF[FX]....WAVE|RF64|riff\.|FORM....AIF|caff\0|\.snd\0|NIST_1A|fLaC|OggS\0|#!AMR"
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
    counts_head: bool = False


_CHUNKED = {
    b"RIFF": _Chunks(12, Struct("<4sI"), b"data", 2),
    b"RIFX": _Chunks(12, Struct(">4sI"), b"data", 2),
    b"FORM": _Chunks(12, Struct(">4sI"), b"SSND", 2),
    b"caff": _Chunks(8, Struct(">4sQ"), b"data", 1),
    b"riff": _Chunks(40, Struct("<16sQ"), b"data", 8, counts_head=True),
}
_MOST_CHUNKS = 1_000
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_TAG = re.compile(rb"\0?(TAG|ID3|APETAGEX)")

# Each pattern, and how close together its matches lie within one file. An Ogg file starts with
# a small page for each of its tracks.
_FILE_STARTS = {
    re.compile(rb"RIFF....WAVE", re.DOTALL): 0,
    re.compile(rb"fLaC[\0\x80]\0\0\x22"): 0,
    re.compile(rb"OggS\0\x02\0{8}"): 128,
}
_MOST_FILES = 10_000


def file_starts(data: bytes | mmap, name: str) -> list[int]:
    """Where each file starts, if `data` is several in a row, as some recorders send them."""
    for pattern, near in _FILE_STARTS.items():
        if pattern.match(data):
            starts = [match.start() for match in islice(pattern.finditer(data), _MOST_FILES + 1)]
            if len(starts) > _MOST_FILES:
                raise AudioLimitError(f"{name} joins more than the limit of {_MOST_FILES:,} files.")
            return [0, *(start for last, start in pairwise(starts) if start - last > near)]
    return [0]


def with_true_length(data: bytes) -> bytes:
    """A streamed file's header is written before its length is known, and is often never mended."""
    if not (found := understated_length(data)):
        return data
    at, head = found
    return b"".join([data[:at], head, memoryview(data)[at + len(head) :]])


def understated_length(data: bytes | mmap) -> tuple[int, bytes] | None:
    """If sound goes on past its chunk's end, where that chunk's head is and what it should be."""
    if not (chunks := _CHUNKED.get(data[:4])):
        return None
    at, head = chunks.first, chunks.head
    uncounted = 0 if chunks.counts_head else head.size

    def starts_chunk(at: int) -> bool:
        if at + head.size > len(data):
            return True
        name, size = head.unpack_from(data, at)
        return bool(_CHUNK_NAME.match(name)) and at + uncounted + size <= len(data)

    for _ in range(_MOST_CHUNKS):
        if at + head.size > len(data):
            break
        name, size = head.unpack_from(data, at)
        end = at + uncounted + size
        following = end + -end % chunks.alignment
        if name.startswith(chunks.sound):
            if starts_chunk(following) or starts_chunk(end) or _TAG.match(data, end):
                break
            return at, head.pack(name, min(len(data) - at - uncounted, 0xFFFFFFFF))
        at = following
    return None
