"""A locked file's content, encrypted a chunk at a time.

This is the STREAM construction (Hoang, Reyhanitabar, Rogaway and Vizár, 2015) on AES-256-GCM.
A chunk's nonce is its number and whether it is the last, so that chunks cannot be reordered,
dropped or added. The last is the one that is not full, and may be empty.
"""

from collections.abc import Iterator
from itertools import count

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from voxseal.lock.header import Readable, UnlockError
from voxseal.protect.keys import derive

CHUNK_BYTES = 1 << 20
TAG_BYTES = 16


def encrypt(file: Readable, secret: bytes, digest: bytes) -> Iterator[bytes]:
    """Yield the rest of `file`, encrypted for the header with this `digest`."""
    cipher = _cipher(secret, digest)
    for nonce, chunk in _chunks(file, CHUNK_BYTES):
        yield cipher.encrypt(nonce, chunk, None)


def decrypt(file: Readable, secret: bytes, digest: bytes) -> Iterator[bytes]:
    """Yield the content. It is known to be whole only once the iterator ends without error."""
    cipher = _cipher(secret, digest)
    for nonce, chunk in _chunks(file, CHUNK_BYTES + TAG_BYTES):
        try:
            yield cipher.decrypt(nonce, chunk, None)
        except InvalidTag:
            raise UnlockError from None


def _cipher(secret: bytes, digest: bytes) -> AESGCM:
    return AESGCM(derive(secret, "lock/content", salt=digest))


def _chunks(file: Readable, size: int) -> Iterator[tuple[bytes, bytes]]:
    for number in count():
        chunk = file.read(size)
        last = len(chunk) < size
        yield number.to_bytes(11) + bytes([last]), chunk
        if last:
            return
