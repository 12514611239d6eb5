"""A whole lock, header and content, on open files."""

from collections.abc import Callable
from typing import BinaryIO

from voxseal.errors import DamagedError, FileError
from voxseal.lock.binding import SecondSecret, find_secret, recovery_code_of, secret_of
from voxseal.lock.content import TAG_BYTES, decrypt, encrypt
from voxseal.lock.header import Header, Readable, UnlockError, read_header, write_header
from voxseal.recognition.embeddings import Probe

Tick = Callable[[], None]
"""Called after each chunk."""


def write_lock(
    header: Header, secret: bytes, content: Readable, out: BinaryIO, tick: Tick = lambda: None
) -> int:
    """Return the size of the content."""
    size = 0
    for chunk in encrypt(content, secret, write_header(header, out)):
        out.write(chunk)
        size += len(chunk) - TAG_BYTES
        tick()
    return size


def prove_lock(
    file: BinaryIO, probe: Probe, second: SecondSecret, tick: Tick = lambda: None
) -> str:
    """Open what was written as its owner will, to the last byte. Return its recovery code."""
    try:
        header, digest = read_header(file, "The new lock")
        code = recovery_code_of(find_secret(header, probe, second))
        for _ in decrypt(file, secret_of(code), digest):
            tick()
    except (UnlockError, DamagedError) as error:
        raise FileError("The new lock did not open when read back, so it was not kept.") from error
    return code
