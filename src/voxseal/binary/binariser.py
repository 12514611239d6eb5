"""The rules by which vectors become bits, each with a secret that makes its bits its own."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from voxseal.arrays import Floats
from voxseal.binary.allocation import MultiBitAllocation, single_bit_allocation
from voxseal.binary.encodings import EqualProbability, PlainBinary, Ternary, Thermometer
from voxseal.binary.projection import RandomProjection, ReliableProjection
from voxseal.binary.randomness import PUBLIC_SEED, random_bits, random_permutation
from voxseal.binary.template import Template
from voxseal.errors import ModelError, SettingError

_MOST_BITS = 1 << 20


class Binariser(Protocol):
    def reference(self, vectors: Floats) -> Template:
        """The template of a speaker, from enrolment vectors of shape (samples, dimension)."""

    def probe(self, vector: Floats) -> Template:
        """The bits of one vector of shape (dimension,). A probe's mask is never used."""


class Shuffled:
    """Reorder and negate the coefficients before a binariser that treats each one alike."""

    def __init__(self, binariser: Binariser, dimension: int, seed: bytes) -> None:
        self.binariser = binariser
        self._order = random_permutation(seed, dimension)
        # The signs come from the part of the key stream that the order did not use.
        flips = random_bits(seed, 65 * dimension)[64 * dimension :]
        self._signs: Floats = 1 - 2 * flips.astype("float32")

    def reference(self, vectors: Floats) -> Template:
        return self.binariser.reference(vectors[:, self._order] * self._signs)

    def probe(self, vector: Floats) -> Template:
        return self.binariser.probe(vector[self._order] * self._signs)

    def restore(self, vector: Floats) -> Floats:
        """Undo the order and the signs."""
        return (vector * self._signs)[np.argsort(self._order)]


def _projection(
    dimension: int, seed: bytes, *, bits: int = 2048, v: float = 1, damping: Any = ()
) -> Binariser:
    if bits > _MOST_BITS:
        raise SettingError(f"bits must be at most {_MOST_BITS:,}, not {bits}.")
    projection = RandomProjection(dimension, bits=bits, seed=seed, nuisance=damping)
    return projection if v == 1 else ReliableProjection(projection, v=v)


def _shuffled(build: Callable[..., Binariser]) -> Callable[..., Binariser]:
    return lambda dimension, seed, **settings: Shuffled(build(**settings), dimension, seed)


BINARISERS: dict[str, Callable[..., Binariser]] = {
    "projection": _projection,
    "sba": _shuffled(single_bit_allocation),
    "mba": _shuffled(MultiBitAllocation),
    "binary": _shuffled(PlainBinary),
    "thermometer": _shuffled(Thermometer),
    "ternary": _shuffled(Ternary),
    "equal-probability": _shuffled(EqualProbability),
}


def keyed_binariser(
    settings: Mapping[str, Any], dimension: int, seed: bytes = PUBLIC_SEED
) -> Binariser:
    """Build the binariser that a calibration names, such as `{"name": "mba", "k": 2}`."""
    options = dict(settings)
    name = options.pop("name", None)
    if not isinstance(name, str) or name not in BINARISERS:
        raise ModelError(
            f"This version of voxseal has no binariser called {name!r}. Upgrade voxseal."
        )
    try:
        return BINARISERS[name](dimension, seed, **options)
    except (SettingError, TypeError) as error:
        raise ModelError(f"The binariser {name} cannot be built: {error}") from error
