"""Samples with no header, as telephone services and sound cards deliver them."""

from functools import cache

import numpy as np

from voxseal.errors import SettingError

_COMPANDED = {"mulaw": "u1", "alaw": "u1"}
_TYPES = _COMPANDED | {"s16le": "<i2", "s16be": ">i2", "s32le": "<i4", "f32le": "<f4", "u8": "u1"}
_ALIASES = {"ulaw": "mulaw", "pcm": "s16le", "pcm16": "s16le"}


def encoding_named(name: str) -> str:
    """The encoding that `name` means. FFmpeg's names, such as `pcm_alaw`, work too."""
    word = name.lower().removeprefix("pcm_") if isinstance(name, str) else ""
    if (word := _ALIASES.get(word, word)) not in _TYPES:
        raise SettingError(f"The encoding of raw samples must be one of {', '.join(_TYPES)}.")
    return word


def sample_bytes(encoding: str) -> int:
    return np.dtype(_TYPES[encoding]).itemsize


def raw_samples(data: bytes | bytearray | memoryview, encoding: str, channels: int) -> np.ndarray:
    """Interleaved samples as numbers, without a last frame that is cut off. (channels, frames)."""
    encoding = encoding_named(encoding)
    frames = memoryview(data).nbytes // (sample_bytes(encoding) * channels)
    values = np.frombuffer(data, _TYPES[encoding], frames * channels).reshape(frames, channels).T
    return _expansion(encoding)[values] if encoding in _COMPANDED else values


@cache
def _expansion(law: str) -> np.ndarray:
    """The 16-bit value of each byte, by ITU-T G.711."""
    codes = np.arange(256) ^ (0xFF if law == "mulaw" else 0xD5)
    negative, segment, step = codes >> 7, codes >> 4 & 7, codes & 15
    if law == "mulaw":
        sizes = ((2 * step + 33 << segment) - 33) * 4
    else:
        sizes = np.where(segment, 2 * step + 33 << segment, 4 * step + 2) * 4
    return np.asarray(np.where(negative, -sizes, sizes), dtype=np.int16)
