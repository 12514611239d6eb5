"""A whole lock on open files: its header, then its content, encrypted a chunk at a time.

The content is the STREAM construction (Hoang, Reyhanitabar, Rogaway and Vizár, 2015) on
AES-256-GCM. A chunk's nonce is its number and whether it is the last, so that chunks cannot be
reordered, dropped or added. The last is the one that is not full, and may be empty.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, count
from typing import BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from voxseal.cpu import Progress
from voxseal.errors import DamagedError, FileError
from voxseal.files import atomic_write
from voxseal.lock.binding import SecondSecret, find_secret, recovery_code_of, secret_of
from voxseal.lock.header import Header, UnlockError, read_header, write_header
from voxseal.lock.streams import Place, Reader, file_path, send, spool
from voxseal.protect.keys import derive
from voxseal.recognition.embeddings import Probe

CHUNK_BYTES = 1 << 20
_TAG_BYTES = 16

Tick = Callable[[], None]
"""Called after each chunk."""


def write_lock(
    header: Header, secret: bytes, content: Reader, out: BinaryIO, tick: Tick = lambda: None
) -> int:
    """Return the size of the content."""
    cipher, size = _cipher(secret, write_header(header, out)), 0
    for nonce, chunk in _chunks(content, CHUNK_BYTES):
        out.write(cipher.encrypt(nonce, chunk, None))
        size += len(chunk)
        tick()
    return size


def prove_lock(
    file: BinaryIO, probe: Probe, second: SecondSecret, tick: Tick = lambda: None
) -> str:
    """Open what was written as its owner will, to the last byte. Return its recovery code."""
    file.seek(0)
    try:
        locked = LockedFile(Reader(file, "the new lock"))
        code = recovery_code_of(find_secret(locked.header, probe, second))
        locked.check(secret_of(code), tick)
    except (UnlockError, DamagedError) as error:
        raise FileError("The new lock did not open when read back, so it was not kept.") from error
    return code


class LockedFile:
    """A lock whose header has been read. It is decrypted once, since a pipe cannot be reread."""

    def __init__(self, file: Reader) -> None:
        self._file = file
        self.header, self._digest = read_header(file, file.name)

    def check(self, secret: bytes, tick: Tick = lambda: None) -> None:
        """Raise `UnlockError` unless `secret` is right and the header and content are whole."""
        for _ in self._content(secret, tick):
            pass

    def decrypt(
        self, secret: bytes, out: Place, *, overwrite: bool, progress: Progress | None
    ) -> None:
        path = file_path(out)
        tick = ticker(progress, self._file, passes=1 if path else 2)
        if path:
            rest = self._content(secret, tick)
            first = next(rest)  # A wrong recovery code shows here, before anything is created.
            with atomic_write(path, overwrite=overwrite, private=True) as plain:
                plain.writelines(chain([first], rest))
            return
        # What a stream has taken cannot be recalled, so a first pass proves that all is whole.
        with ExitStack() as stack:
            if self._file.size is None:
                copy = stack.enter_context(spool())
                copy.writelines(blocks(self._file))
                copy.seek(0)
                self._file = Reader(copy, self._file.name)
            start = self._file.file.tell()
            self.check(secret, tick)
            self._file.file.seek(start)
            send(self._content(secret, tick), out)

    def _content(self, secret: bytes, tick: Tick) -> Iterator[bytes]:
        """It is known to be whole only once the iterator ends without error."""
        cipher = _cipher(secret, self._digest)
        for nonce, chunk in _chunks(self._file, CHUNK_BYTES + _TAG_BYTES):
            try:
                yield cipher.decrypt(nonce, chunk, None)
            except InvalidTag:
                raise UnlockError from None
            tick()


def blocks(file: Reader | BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def ticker(progress: Progress | None, file: Reader, *, passes: int) -> Tick:
    """A function to call after each chunk. A pipe has no size, so its total grows."""
    total = passes * ((file.size or 0) // CHUNK_BYTES + 1)
    counter = count(1)

    def tick() -> None:
        done = next(counter)
        if progress and max(done, total) > passes:  # One chunk is not worth reporting.
            progress(done, max(done, total))

    return tick


def _cipher(secret: bytes, digest: bytes) -> AESGCM:
    return AESGCM(derive(secret, "lock/content", salt=digest))


def _chunks(file: Reader, size: int) -> Iterator[tuple[bytes, bytes]]:
    for number in count():
        chunk = file.read(size)
        last = len(chunk) < size
        yield number.to_bytes(11) + bytes([last]), chunk
        if last:
            return
