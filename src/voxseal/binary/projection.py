"""The signs of seeded orthogonal random projections.

The share of signs in which two vectors differ estimates the angle between them, over pi.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from voxseal.arrays import Floats, Words, unit_length
from voxseal.binary.allocation import check_share, largest_share
from voxseal.binary.randomness import PUBLIC_SEED, random_bits
from voxseal.binary.template import Template, pack
from voxseal.errors import SettingError

_ROUNDS = 3
_VALUES_AT_ONCE = 1 << 15  # Few enough to stay in the processor's cache.
_NUISANCE_DIRECTIONS = 8
_NUISANCE_FLOOR = 3.0  # In mean energies. A direction with much less than this keeps its length.


class RandomProjection:
    """Project onto `bits` directions, in blocks that are each exactly orthogonal.

    A block is three rounds of random sign flips and a Walsh-Hadamard transform. No matrix is
    factorised or stored, so a seed gives the same directions everywhere, and the cost stays low
    for supervectors with many thousands of coefficients. `nuisance` is from `learn_nuisance`.
    """

    def __init__(
        self,
        dimension: int,
        *,
        bits: int = 2048,
        seed: bytes = PUBLIC_SEED,
        nuisance: ArrayLike = (),
    ) -> None:
        if bits < 1 or dimension < 1:
            raise SettingError(f"bits and dimension must be positive, not {bits} and {dimension}.")
        self.dimension, self.bits = dimension, bits
        self._nuisance = np.array(nuisance, dtype=np.float32).reshape(-1, dimension)
        width = 1 << (dimension - 1).bit_length()
        blocks = -(-bits // width)
        flips = random_bits(seed, _ROUNDS * blocks * width).reshape(_ROUNDS, blocks, width)
        self._signs = np.where(flips, -1, 1).astype(np.float32)

    def project(self, vector: Floats) -> Floats:
        """The values behind the bits, with a mean square near one. Shape (bits,)."""
        return np.asarray(self._project_rows(vector[None])[0])

    def _project_rows(self, vectors: Floats) -> Floats:
        if (shape := vectors.shape[1:]) != (self.dimension,):
            raise SettingError(f"Expected {self.dimension} coefficients, not shape {shape}.")
        _, blocks, width = self._signs.shape
        values = np.zeros((len(vectors), blocks, width), dtype=np.float32)
        compensated = vectors - vectors @ self._nuisance.T @ self._nuisance
        values[..., : self.dimension] = unit_length(compensated)[:, None] * width**0.5
        for signs in self._signs:
            values = _walsh_hadamard(values * signs)
        return values.reshape(len(vectors), -1)[:, : self.bits]

    def back_project(self, values: Floats) -> Floats:
        """The unit vector that best explains `values`: what a thief can rebuild with the seed."""
        return self.uncompensated(self.transposed(values))

    def uncompensated(self, vector: Floats) -> Floats:
        """The unit vector that points like `vector` once the nuisance is taken out of it."""
        kept = 1 - np.square(self._nuisance).sum(axis=1)
        return unit_length(vector + self._nuisance @ vector / kept @ self._nuisance)

    def transposed(self, values: Floats) -> Floats:
        """The sum of the directions, weighted by `values`. Shape (dimension,)."""
        _, blocks, width = self._signs.shape
        rows = np.zeros((blocks, width), dtype=np.float32)
        rows.ravel()[: self.bits] = values
        for signs in self._signs[::-1]:
            rows = _walsh_hadamard(rows) * signs
        return np.asarray(rows.sum(axis=0)[: self.dimension])

    def reference(self, vectors: Floats) -> Template:
        return self.probe(vectors.mean(axis=0))

    def probe(self, vector: Floats) -> Template:
        return Template.from_bits(self.project(vector) > 0)

    def probe_words(self, vectors: Floats) -> Words:
        """The packed bits of `probe` for each row, in fewer steps."""
        rows = max(1, _VALUES_AT_ONCE // self._signs[0].size)
        parts = (self._project_rows(vectors[at : at + rows]) for at in range(0, len(vectors), rows))
        return np.array([pack(signs) for part in parts for signs in part > 0])


class ReliableProjection:
    """Compare only the share `v` of a reference's projections that lie furthest from zero."""

    def __init__(self, projection: RandomProjection, *, v: float) -> None:
        check_share(v)
        self.projection, self._v = projection, v

    def reference(self, vectors: Floats) -> Template:
        values = self.projection.project(vectors.mean(axis=0))
        return Template.from_bits(values > 0, largest_share(np.abs(values), self._v))

    def probe(self, vector: Floats) -> Template:
        return self.projection.probe(vector)


def learn_nuisance(vectors: Floats) -> Floats:
    """The directions for a soft nuisance attribute projection: the few that all vectors share.

    They describe the channel more than the speaker. Telephone audio, for one, moves everybody the
    same way. The rows are orthogonal, and each one's squared length is the share to remove.
    """
    _, singular, directions = np.linalg.svd(vectors, full_matrices=False)
    energy = np.square(singular[:_NUISANCE_DIRECTIONS]) / np.square(singular).mean()
    removed = 1 - np.sqrt(_NUISANCE_FLOOR / (_NUISANCE_FLOOR + energy))
    return np.asarray(directions[: len(removed)] * np.sqrt(removed)[:, None], dtype=np.float32)


def _walsh_hadamard(rows: Floats) -> Floats:
    """The orthonormal transform of each row, as the Kronecker product of two small ones."""
    order = rows.shape[-1].bit_length() - 1
    left, right = _hadamard(order // 2), _hadamard(order - order // 2)
    halfway = left @ rows.reshape(-1, len(left), len(right))
    return (halfway.reshape(-1, len(right)) @ right).reshape(rows.shape)


@cache
def _hadamard(order: int) -> Floats:
    index = np.arange(1 << order)
    odd = np.bitwise_count(index[:, None] & index) & 1
    return np.asarray(np.where(odd, -1, 1) / len(index) ** 0.5, dtype=np.float32)
