"""Searching many templates in memory.

An exact search runs at the speed of memory, so a large index reads less: it ranks everything on
the first eighth of the bits (512 at least), and scores only a shortlist in full.
"""

from collections.abc import Sequence

import numpy as np

from voxseal.arrays import Integers, Words
from voxseal.binary.template import packed_distances, stacked

_EXACT_ROWS = 20_000
_SHORTLIST = 2_000
_PREFIX_WORDS = 8
_GROWTH = 1.2
_WORDS_PER_BLOCK = 1 << 18


class TemplateIndex:
    """Templates of `size` bits under integer labels. A label may have several. Not thread-safe."""

    def __init__(self, size: int, *, expected: int = 0) -> None:
        self._size, self._expected, self._count = size, expected, 0
        # Labels, the bits' prefix, the rest of the bits and any masks: each contiguous.
        self._columns: list[np.ndarray] = []

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns)

    def add(self, labels: Sequence[int], templates: Sequence[bytes]) -> None:
        if not templates:
            return
        bits, masks = stacked(templates, self._size)
        new = [
            np.array(labels, dtype=np.int64),
            *np.hsplit(bits, [max(_PREFIX_WORDS, bits.shape[1] // 8)]),
        ]
        if masks is not None:
            new.append(masks)
        end = self._count + len(templates)
        if not self._columns:
            self._columns = [column[:0] for column in new]
        if end > len(self._columns[0]):
            self._resize(self._expected if end <= self._expected else int(end * _GROWTH))
        for column, values in zip(self._columns, new, strict=True):
            column[self._count : end] = values
        self._count = end

    def remove(self, labels: Sequence[int]) -> None:
        if not labels or not self._count:
            return
        for row in np.flatnonzero(np.isin(self._columns[0][: self._count], labels))[::-1]:
            self._count -= 1
            for column in self._columns:
                column[row] = column[self._count]
                column[self._count] = 0
        if len(self._columns[0]) > _GROWTH**2 * self._count:
            self._expected = 0
            self._resize(int(self._count * _GROWTH))

    def nearest(self, probes: Words, count: int) -> list[int]:
        """The labels of the `count` templates with the least mean distance to `probes`."""
        if not self._count:
            return []
        masked = len(self._columns) > 3
        exact = masked or self._count <= max(_EXACT_ROWS, 10 * count)
        best = self._best_of_all(probes, count) if exact else self._best_of_shortlist(probes, count)
        return list(dict.fromkeys(self._columns[0][best].tolist()))

    def _best_of_all(self, probes: Words, count: int) -> Integers:
        step, distances = max(1, _WORDS_PER_BLOCK // probes.shape[1]), []
        for at in range(0, self._count, step):
            prefix, rest, *masks = (
                each[: self._count][at : at + step] for each in self._columns[1:]
            )
            bits, mask = np.hstack([prefix, rest]), masks[0] if masks else None
            distances.append(packed_distances(probes, bits, mask, self._size).mean(axis=0))
        return np.argsort(np.concatenate(distances), kind="stable")[:count]

    def _best_of_shortlist(self, probes: Words, count: int) -> Integers:
        # Imported here because loading numba takes longer than searching a small index.
        from voxseal.binary.shortlist import shortlist

        prefix, rest = (column[: self._count] for column in self._columns[1:])
        rows = shortlist(probes[:, : prefix.shape[1]].copy(), prefix, max(_SHORTLIST, 4 * count))
        bits = np.hstack([prefix.take(rows, axis=0), rest.take(rows, axis=0)])
        return np.asarray(rows[shortlist(np.ascontiguousarray(probes), bits, count)])

    def _resize(self, capacity: int) -> None:
        for position, column in enumerate(self._columns):
            resized = np.zeros((capacity, *column.shape[1:]), dtype=column.dtype)
            resized[: self._count] = column[: self._count]
            self._columns[position] = resized
