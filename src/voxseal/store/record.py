"""What is sealed for one user, and its bytes."""

import struct
import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np

from voxseal.arrays import Words
from voxseal.binary.template import Template
from voxseal.errors import SettingError, shown
from voxseal.recognition.analysed import Band
from voxseal.recognition.matcher import MAX_TEMPLATES, Profile, Reference, widest
from voxseal.recognition.population import BINS, Population

MAX_NAME_CHARACTERS = 1000

# A record is this head, the template slots and the summary of each band, and the name.
# The head: the bits in a template, the name's bytes, whether there are masks, templates per band.
_HEAD = struct.Struct("<IH?2B7x")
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
    profile: Profile

    @property
    def templates(self) -> tuple[Template, ...]:
        return widest(self.profile).templates

    def to_bytes(self) -> bytes:
        """Padded, so that the length tells nothing of the name, the bands or the additions."""
        first, name = self.templates[0], self.name.encode()
        masked = first.mask is not None
        slots = np.zeros((len(Band), MAX_TEMPLATES, 1 + masked, len(first.bits)), dtype=np.uint64)
        summaries = np.zeros(len(Band), dtype=_SUMMARY)
        used = [0] * len(Band)
        for band, reference in self.profile.items():
            used[band], population = len(reference.templates), reference.population
            summaries[band] = reference.cohesion, population.comparisons, population.counts
            for slot, template in zip(slots[band], reference.templates, strict=False):
                slot[:] = template.bits if template.mask is None else [template.bits, template.mask]
        head = _HEAD.pack(first.size, len(name), masked, *used)
        padding = bytes(-len(name) % _NAME_BLOCK)
        return b"".join([head, slots.tobytes(), summaries.tobytes(), name, padding])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        size, slots, used = _slots(data)
        summaries = np.frombuffer(data, _SUMMARY, len(Band), _HEAD.size + slots.nbytes)
        profile = {
            band: Reference(
                _templates(slots[band], used[band], size),
                cohesion,
                Population(counts.astype(np.int64), comparisons),
            )
            for band, (cohesion, comparisons, counts) in zip(Band, summaries.tolist(), strict=True)
            if used[band]
        }
        return cls(name_in(data), profile)


def name_in(data: bytes) -> str:
    """`Record.name` alone, for a pass over all users."""
    length: int = _HEAD.unpack_from(data)[1]
    return data[-(length + -length % _NAME_BLOCK) :][:length].decode()


def templates_in(data: bytes) -> tuple[Template, ...]:
    """`Record.templates` alone, for a pass over all users."""
    size, slots, used = _slots(data)
    band = 0 if used[0] else 1
    return _templates(slots[band], used[band], size)


def _slots(data: bytes) -> tuple[int, Words, list[int]]:
    size, _, masked, *used = _HEAD.unpack_from(data)
    shape = len(used), MAX_TEMPLATES, 1 + masked, -(-size // 64)
    return size, np.ndarray(shape, np.uint64, data, _HEAD.size), used


def _templates(slots: Words, count: int, size: int) -> tuple[Template, ...]:
    masked = slots.shape[1] > 1
    return tuple(
        [Template(slots[at, 0], size, slots[at, 1] if masked else None) for at in range(count)]
    )
