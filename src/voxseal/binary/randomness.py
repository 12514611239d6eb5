"""Seeded randomness that is the same on every machine and library version.

It comes from the ChaCha20 key stream, because NumPy's generators promise no such thing.
"""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from voxseal.arrays import Flags, Integers

PUBLIC_SEED = bytes(32)
"""For experiments, where nothing is secret."""


def random_bytes(seed: bytes, count: int) -> bytes:
    """The first `count` bytes for a 32-byte `seed`. Give each purpose its own seed."""
    return Cipher(algorithms.ChaCha20(seed, bytes(16)), mode=None).encryptor().update(bytes(count))


def random_bits(seed: bytes, count: int) -> Flags:
    stream = np.frombuffer(random_bytes(seed, -(-count // 8)), dtype=np.uint8)
    return np.unpackbits(stream, count=count).view(bool)


def random_below(seed: bytes, count: int, modulus: int, *, skip: int = 0) -> Integers:
    """`count` numbers after the first `skip`. Their bias is under `modulus` / 2^64."""
    words = np.frombuffer(random_bytes(seed, 8 * (skip + count)), "<u8")
    return np.asarray(words[skip:] % modulus, np.int64)


def random_permutation(seed: bytes, count: int) -> Integers:
    ranks = np.frombuffer(random_bytes(seed, 8 * count), dtype="<u8")
    return np.argsort(ranks, kind="stable").astype(np.int64)
