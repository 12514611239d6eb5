"""What is sealed for one user, and its bytes."""

import struct
import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np

from voxseal.errors import SettingError, shown
from voxseal.recognition.embeddings import Band
from voxseal.recognition.matcher import MAX_TEMPLATES, Profile, Reference
from voxseal.recognition.threshold import BINS, ImpostorScores

MAX_NAME_CHARACTERS = 1000

# A record is this head, the template slots and the summary of each band, and the name.
# The head: a template's bits, the name's bytes, whether a mask doubles each template, the number
# of templates in each band, and the generation less one. Format 1 has zeros in place of that.
_HEAD = struct.Struct("<IH?2B3xI")
_SUMMARY = np.dtype([("cohesion", "<f8"), ("comparisons", "<u4"), ("counts", "<u2", BINS)])
_NAME_BLOCK = 256


def normal_name(name: str) -> str:
    """The form under which `name` is stored: Unicode NFC."""
    if not isinstance(name, str) or not name:
        raise SettingError(f"A user's name must be text that is not empty, not {shown(name)}.")
    if len(name) > MAX_NAME_CHARACTERS:
        raise SettingError(
            f"A user's name may have {MAX_NAME_CHARACTERS} characters; this has {len(name)}."
        )
    try:
        name.encode()
    except UnicodeEncodeError as error:
        raise SettingError(f"The user's name {name!r} is not valid Unicode text.") from error
    return unicodedata.normalize("NFC", name)


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    generation: int
    profile: Profile

    def to_bytes(self) -> bytes:
        """Padded, so that the length tells nothing of the name, the bands or the additions."""
        name, length = self.name.encode(), len(self.profile[min(self.profile)].templates[0])
        held = [self.profile[band].templates if band in self.profile else () for band in Band]
        summaries = np.zeros(len(Band), dtype=_SUMMARY)
        for band, reference in self.profile.items():
            impostors = reference.impostors
            summaries[band] = reference.cohesion, impostors.comparisons, impostors.counts
        head = _HEAD.pack(8 * length, len(name), False, *map(len, held), self.generation - 1)
        slots = [b"".join(templates).ljust(MAX_TEMPLATES * length, b"\0") for templates in held]
        return b"".join([head, *slots, summaries.tobytes(), name, bytes(-len(name) % _NAME_BLOCK)])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        held = [_templates(data, band) for band in Band]
        slots = len(Band) * MAX_TEMPLATES * len(max(held)[0])
        summaries = np.frombuffer(data, _SUMMARY, len(Band), _HEAD.size + slots).tolist()
        profile = {
            band: Reference(held[band], cohesion, ImpostorScores(counts.astype(np.int64), compared))
            for band, (cohesion, compared, counts) in zip(Band, summaries, strict=True)
            if held[band]
        }
        return cls(name_in(data), generation_in(data), profile)


# Single fields, for a pass over all users.


def name_in(data: bytes) -> str:
    length: int = _HEAD.unpack_from(data)[1]
    return data[-(length + -length % _NAME_BLOCK) :][:length].decode()


def generation_in(data: bytes) -> int:
    return int(_HEAD.unpack_from(data)[-1] + 1)


def templates_in(data: bytes) -> tuple[bytes, ...]:
    """Those of the widest band."""
    return _templates(data, Band.WIDE) or _templates(data, Band.NARROW)


def _templates(data: bytes, band: Band) -> tuple[bytes, ...]:
    bits, _, masked, *counts, _ = _HEAD.unpack_from(data)
    length = -(-bits // 64) * 8 * (1 + masked)
    start = _HEAD.size + band * MAX_TEMPLATES * length
    return tuple(
        [data[at : at + length] for at in range(start, start + counts[band] * length, length)]
    )
