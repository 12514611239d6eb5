"""Releasing a stable 256-bit key. Its record is a locked file with no content."""

from collections.abc import Callable
from dataclasses import dataclass, field
from io import BytesIO

from voxseal.audio.recording import Source
from voxseal.lock.binding import Enrolment, SecondSecret, bind, find_secret, secret_of
from voxseal.lock.container import prove_lock, write_lock
from voxseal.lock.content import decrypt
from voxseal.lock.header import Header, read_header
from voxseal.models.catalog import DEFAULT_MODEL, ModelSpec
from voxseal.protect.keys import Key, derive
from voxseal.protect.passwords import PasswordCost
from voxseal.recognition.embeddings import Probe

_PURPOSE = "lock/released"


@dataclass(frozen=True)
class BoundKey:
    key: bytes = field(repr=False)
    """32 random bytes. Use them, and do not store them."""

    record: bytes = field(repr=False)
    """What to store. It holds no template."""

    recovery_code: str = field(repr=False)
    """Gives the key from the record by itself."""


def bind_key(
    audio: Enrolment,
    *,
    password: str | None = None,
    key: Key | None = None,
    model: ModelSpec = DEFAULT_MODEL,
    cost: PasswordCost | None = None,
    channel: int | None = None,
    threads: int | None = None,
) -> BoundKey:
    """Make a new key that the voice in `audio` releases, together with a password or a key."""
    second = SecondSecret(password, key)
    header, secret, probe = bind(
        audio, second, model=model, cost=cost, channel=channel, threads=threads
    )
    record = BytesIO()
    write_lock(header, secret, BytesIO(), record)
    record.seek(0)
    return BoundKey(derive(secret, _PURPOSE), record.getvalue(), prove_lock(record, probe, second))


def release_key(
    record: bytes,
    audio: Source | Probe,
    *,
    password: str | None = None,
    key: Key | None = None,
    model: ModelSpec | None = None,
    channel: int | None = None,
    threads: int | None = None,
) -> bytes:
    """The key that `bind_key` made, exactly, or `UnlockError`."""
    second = SecondSecret(password, key)

    def find(header: Header) -> bytes:
        return find_secret(header, audio, second, model=model, channel=channel, threads=threads)

    return _released(record, find)


def recover_key(record: bytes, recovery_code: str) -> bytes:
    """Like `release_key`, with no voice, password or model."""
    return _released(record, lambda _: secret_of(recovery_code))


def _released(record: bytes, find: Callable[[Header], bytes]) -> bytes:
    file = BytesIO(record)
    header, digest = read_header(file, "The record")
    secret = find(header)
    # The content's tag is what tells a wrong recovery code, or a changed header, from the right.
    for _ in decrypt(file, secret, digest):
        pass
    return derive(secret, _PURPOSE)
