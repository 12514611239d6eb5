"""Polynomials over a prime field, for the vault and for password hardening. `galois` computes."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from voxseal.arrays import Integers
from voxseal.binary.randomness import random_below
from voxseal.errors import SettingError

ORDER = 65521
"""The largest prime whose elements fit in two bytes."""

Polynomial: TypeAlias = Any
Elements: TypeAlias = Any
"""A `galois.Poly` and a `galois.FieldArray`."""

_PAIRINGS = 5


@cache
def library() -> Any:
    try:
        import galois
    except ImportError as error:
        raise SettingError(
            "The vault and password hardening need galois: pip install 'voxseal[research]'."
        ) from error
    return galois


@cache
def field() -> Any:
    """Its first use compiles for a few seconds."""
    return library().GF(ORDER)


def elements(values: ArrayLike) -> Elements:
    return field()(np.asarray(values, dtype=np.int64))


def polynomial(coefficients: ArrayLike) -> Polynomial:
    """The highest power comes first."""
    return library().Poly(elements(coefficients))


def random_elements(seed: bytes, count: int) -> Integers:
    return random_below(seed, count, ORDER)


def to_bytes(values: ArrayLike) -> bytes:
    return np.asarray(values).astype(">u2").tobytes()


def from_bytes(data: bytes) -> Integers:
    return np.frombuffer(data, ">u2").astype(np.int64) % ORDER


def evaluate(coefficients: ArrayLike, points: ArrayLike) -> Elements:
    """As one product of matrices, which is many times faster than calling a `galois.Poly`."""
    values = elements(coefficients)
    return elements(points)[:, None] ** np.arange(len(values))[::-1] @ values


def with_roots(roots: Integers) -> Polynomial:
    """The product of (x - root). `galois.Poly.Roots` takes 0.1 s for a vault's 512."""
    padded = np.pad(roots, (0, -len(roots) % (1 << _PAIRINGS)))
    factors = elements(np.column_stack([np.ones_like(padded), -padded % ORDER]))
    for _ in range(_PAIRINGS):
        # All pairs at once: each one's outer product, summed along its antidiagonals.
        outer = factors[::2, :, None] * factors[1::2, None, :]
        factors = outer.reshape(len(outer), -1) @ _antidiagonals(factors.shape[1])
    products = list(factors)
    while len(products) > 1:
        products = [*products[2:], np.convolve(*products[:2])]
    # Each root of zero that was added as padding multiplied the product by x.
    return polynomial(products[0][: len(roots) + 1])


@cache
def _antidiagonals(size: int) -> Elements:
    powers = np.add.outer(np.arange(size), np.arange(size)).ravel()
    return elements(np.eye(2 * size - 1)[powers])


def error_locator(received: Polynomial, places: Polynomial, redundancy: int) -> Polynomial:
    """The shortest recurrence of the first terms of the series `received / places` in 1/x.

    Those terms are the syndromes of a Reed-Solomon code. If at most `redundancy / 2` of the values
    of `received` at the roots of `places` are wrong, the result has just those roots.
    """
    shifted = polynomial(np.pad(np.asarray((received % places).coeffs), (0, redundancy)))
    syndromes = (shifted // places).coefficients(redundancy)
    if not np.asarray(syndromes).any():
        return polynomial([1])
    return library().berlekamp_massey(syndromes)


def decode(received: Polynomial, places: Polynomial, length: int) -> Polynomial | None:
    """Reed-Solomon decoding, by Berlekamp and Massey's algorithm.

    Returns:
        The polynomial of `length` coefficients that equals `received` at all but
        (n - length) / 2 of the n roots of `places`, or None if there is none.
    """
    redundancy = places.degree - length
    locator = error_locator(received, places, redundancy) if redundancy else polynomial([1])
    right, remainder = divmod(places, locator)
    if 2 * locator.degree > redundancy or remainder != 0:
        return None
    found = received % right
    return found if found.degree < length else None
