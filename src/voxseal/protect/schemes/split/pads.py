"""Templates under one-time pads, whose seeds are wrapped for the key holder with HPKE."""

import hashlib
import secrets
import struct
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from numpy.typing import NDArray

from voxseal.arrays import Integers
from voxseal.binary.randomness import random_below
from voxseal.errors import DamagedError, WrongKeyError
from voxseal.protect.keys import KEY_BYTES, Key

MODULUS = 40_961
"""Of all the arithmetic: the least prime that gives BFV of degree 4,096 its slots."""

WRAPPED_BYTES = 88
PERSON_BYTES = _KEY_ID_BYTES = 8

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_HEAD = struct.Struct(f"<{WRAPPED_BYTES}s{PERSON_BYTES}s4xIII")


class Padded(NamedTuple):
    """Some numbers plus their pad, which begins at `start` in the stream of a wrapped seed."""

    seed: bytes
    start: int
    values: NDArray[np.uint16]
    weight: int


@dataclass(frozen=True, eq=False)
class EncryptedTemplate:
    """Without the key holder's key, `values` are uniform whatever the voice."""

    seed: bytes = field(repr=False)
    person: bytes
    """A random label that the names of one voice share, so that a cohort counts them once."""

    weight: int
    """How many bits count in a comparison."""

    size: int
    values: NDArray[np.uint16] = field(repr=False)
    """The `size` bits as 1, -1 or a masked 0, and then any sketch of them."""

    @classmethod
    def of(cls, signs: Integers, sketch: Integers, person: bytes, public_key: bytes) -> Self:
        seed, plain = secrets.token_bytes(KEY_BYTES), np.r_[signs, sketch]
        values = ((plain + pad(seed, 0, len(plain))) % MODULUS).astype(np.uint16)
        wrapped = wrap(seed, public_key, "seed")
        return cls(wrapped, person, int(np.count_nonzero(signs)), len(signs), values)

    @property
    def bits(self) -> Padded:
        return Padded(self.seed, 0, self.values[: self.size], self.weight)

    @property
    def sketch(self) -> Padded:
        """The bits themselves, for a model that has no sketch."""
        start = self.size if len(self.values) > self.size else 0
        return Padded(self.seed, start, self.values[start:].copy(), self.weight)

    def repadded(self, seed: bytes, change: bytes) -> Self:
        """With what `PrivateKeys.renew` gave."""
        values = (self.values.astype(np.int64) + np.frombuffer(change, "<u2")) % MODULUS
        return replace(self, seed=seed, values=values.astype(np.uint16))

    def to_bytes(self) -> bytes:
        """A whole number of 64-bit words, as a record keeps its templates."""
        head = _HEAD.pack(self.seed, self.person, self.weight, self.size, len(self.values))
        return head + self.values.astype("<u2").tobytes() + bytes(-2 * len(self.values) % 8)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        seed, person, weight, size, count = _HEAD.unpack_from(data)
        return cls(seed, person, weight, size, np.frombuffer(data, "<u2", count, _HEAD.size))


class PrivateKeys:
    """The key holder's. The first wraps new seeds, and any of them may unwrap."""

    def __init__(self, key: Key) -> None:
        derived = (each.derive("key holder wrapping") for each in key.split())
        private = map(X25519PrivateKey.from_private_bytes, derived)
        by_public = {each.public_key().public_bytes_raw(): each for each in private}
        self.public_key = next(iter(by_public))
        self._by_id = {key_id(public): each for public, each in by_public.items()}

    def unwrap(self, wrapped: bytes, purpose: str) -> bytes:
        if not (private := self._by_id.get(wrapped[:_KEY_ID_BYTES])):
            raise WrongKeyError("This was wrapped for a key that is not held.")
        try:
            return _SUITE.decrypt(wrapped[_KEY_ID_BYTES:], private, _info(purpose))
        except (InvalidTag, ValueError):
            raise DamagedError("A wrapped secret failed authentication.") from None

    def renew(self, wrapped: bytes, length: int) -> tuple[bytes, bytes]:
        """A fresh seed under the first key, and the new pad less the old, which is uniform too."""
        old, new = self.unwrap(wrapped, "seed"), secrets.token_bytes(KEY_BYTES)
        change = (pad(new, 0, length) - pad(old, 0, length)) % MODULUS
        return wrap(new, self.public_key, "seed"), change.astype("<u2").tobytes()


def wrap(secret: bytes, public_key: bytes, purpose: str) -> bytes:
    """32 bytes for the holder of `public_key` alone, by RFC 9180's base mode."""
    public = X25519PublicKey.from_public_bytes(public_key)
    return key_id(public_key) + _SUITE.encrypt(secret, public, _info(purpose))


def key_id(public_key: bytes) -> bytes:
    return hashlib.sha256(public_key).digest()[:_KEY_ID_BYTES]


def pad(seed: bytes, start: int, length: int) -> Integers:
    """Numbers below `MODULUS`. Each is from 64 bits of key stream, so its bias is under 2^-48."""
    return random_below(seed, length, MODULUS, skip=start)


def _info(purpose: str) -> bytes:
    return f"voxseal/1/key holder {purpose}".encode()
