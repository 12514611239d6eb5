"""Packed bits, and the masked fractional Hamming distance between them (Eq. 10)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from voxseal.arrays import Doubles, Flags, Words
from voxseal.errors import SettingError

_WORDS_PER_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Template:
    """`size` bits packed into 64-bit words. With a `mask`, only the bits that it sets count."""

    bits: Words = field(repr=False)
    size: int
    mask: Words | None = field(default=None, repr=False)

    @classmethod
    def from_bits(cls, bits: ArrayLike, mask: ArrayLike | None = None) -> Self:
        """Pack an array of truth values, and a mask of the same size."""
        flags = np.asarray(bits, dtype=bool).ravel()
        if mask is None:
            return cls(pack(flags), len(flags))
        relevant = np.asarray(mask, dtype=bool).ravel()
        if len(relevant) != len(flags) or not relevant.any():
            raise SettingError(
                f"A mask must have the template's {len(flags)} bits and set at least one; "
                f"this one has {len(relevant)} and sets {relevant.sum()}."
            )
        return cls(pack(flags), len(flags), pack(relevant))

    @property
    def weight(self) -> int:
        """The number of bits that count in a comparison."""
        return self.size if self.mask is None else int(np.bitwise_count(self.mask).sum())

    def to_bytes(self) -> bytes:
        """The bits, and then any mask."""
        return self.bits.tobytes() + (b"" if self.mask is None else self.mask.tobytes())

    def unpacked(self) -> tuple[Flags, Flags]:
        """The bits and the mask as truth values, each of shape (size,)."""
        mask = np.ones(self.size, bool) if self.mask is None else unpack(self.mask, self.size)
        return unpack(self.bits, self.size), mask


def pack(flags: Flags) -> Words:
    packed = np.zeros(-(-len(flags) // 64) * 8, dtype=np.uint8)
    packed[: -(-len(flags) // 8)] = np.packbits(flags)
    return packed.view(np.uint64)


def unpack(words: Words, size: int) -> Flags:
    return np.unpackbits(words.view(np.uint8), count=size).view(bool)


def stacked(templates: Sequence[bytes], size: int) -> tuple[Words, Words | None]:
    """The bits and any masks of what `Template.to_bytes` gave. Shape (N, words) for each."""
    rows = np.frombuffer(b"".join(templates), np.uint64).reshape(len(templates), -1, -(-size // 64))
    return rows[:, 0], rows[:, 1] if rows.shape[1] > 1 else None


def packed_distances(probes: Words, bits: Words, masks: Words | None, size: int) -> Doubles:
    """Eq. 10 for `probes` (P, words) against `bits` and `masks` (N, words). Shape (P, N)."""
    counts = np.empty((len(probes), len(bits)))
    step = max(1, _WORDS_PER_BLOCK // max(1, bits.size))
    for start in range(0, len(probes), step):
        differing = probes[start : start + step, None] ^ bits
        if masks is not None:
            differing &= masks
        counts[start : start + step] = np.bitwise_count(differing).sum(axis=2, dtype=np.uint32)
    return counts / (size if masks is None else np.bitwise_count(masks).sum(axis=1))


def distances(probes: Sequence[Template], references: Sequence[Template]) -> Doubles:
    """The share of each reference's relevant bits in which each probe differs. Shape (P, N)."""
    if not probes or not references:
        return np.zeros((len(probes), len(references)))
    size, *others = {template.size for template in (*probes, *references)}
    if others:
        raise SettingError(f"Templates of {size} and {others[0]} bits cannot be compared.")
    masks = None
    if any(reference.mask is not None for reference in references):
        everything = pack(np.ones(size, bool))
        masks = np.array([everything if each.mask is None else each.mask for each in references])
    return packed_distances(
        np.array([probe.bits for probe in probes]),
        np.array([reference.bits for reference in references]),
        masks,
        size,
    )


def scores(probes: Sequence[Template], references: Sequence[Template]) -> Doubles:
    """The share of bits that agree: 1 for the same bits, about 0.5 for unrelated ones."""
    return 1 - distances(probes, references)
