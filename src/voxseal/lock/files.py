"""Locking and unlocking files. No input is ever changed, and output is whole or absent."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, count
from typing import Any

from voxseal.audio.recording import Source
from voxseal.cpu import Progress
from voxseal.errors import FileError, ModelError
from voxseal.files import atomic_write
from voxseal.lock.binding import Enrolment, SecondSecret, bind, find_secret, secret_of
from voxseal.lock.container import Tick, prove_lock, write_lock
from voxseal.lock.content import CHUNK_BYTES, decrypt
from voxseal.lock.header import Readable, read_header
from voxseal.lock.streams import Place, Reader, check_output, file_path, reading, send, spool
from voxseal.models.catalog import BUNDLED, DEFAULT_MODEL, ModelSpec
from voxseal.protect.keys import Key
from voxseal.protect.passwords import PasswordCost
from voxseal.recognition.embeddings import Probe


def lock_file(
    source: Place,
    audio: Enrolment,
    out: Place,
    *,
    password: str | None = None,
    key: Key | None = None,
    model: ModelSpec = DEFAULT_MODEL,
    cost: PasswordCost | None = None,
    channel: int | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> str:
    """Encrypt `source` into `out`, for the voice in `audio` together with a password or a key.

    Return the recovery code, which opens the file by itself and is kept nowhere else. `out` is
    written only after the lock has been read back and opened. Each of `source` and `out` is a
    path or a binary stream. A password needs 12 characters or more.
    """
    second = SecondSecret(password, key)
    recordings: list[Any] = [audio]
    if isinstance(audio, Iterable) and not _is_one_recording(audio):
        audio = recordings = list(audio)
    with reading(source) as content:
        check_output(out, inputs_of(source, recordings, key, model), overwrite=overwrite)
        header, secret, probe = bind(
            audio, second, model=model, cost=cost, channel=channel, threads=threads
        )
        tick, path = _ticker(progress, content, passes=2), file_path(out)
        with atomic_write(path, overwrite=overwrite) if path else spool() as file:
            if not write_lock(header, secret, content, file, tick) and content.size != 0:
                raise FileError(
                    f"Nothing came from {content.name}, so nothing was locked. "
                    "Check the program that writes to it."
                )
            file.seek(0)
            code = prove_lock(file, probe, second, tick)
            if not path:
                file.seek(0)
                send(_blocks(file), out)
    return code


def unlock_file(
    source: Place,
    audio: Source | Probe,
    out: Place,
    *,
    password: str | None = None,
    key: Key | None = None,
    model: ModelSpec | None = None,
    channel: int | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Decrypt `source` into `out`, or raise `UnlockError`. `model` locates one that has moved.

    Each of `source` and `out` is a path or a binary stream. `out` is written only after all of
    the content has proved to be whole.
    """
    second = SecondSecret(password, key)
    with reading(source) as file:
        locked = LockedFile(file)
        inputs = inputs_of(source, [audio], key, model, locked.header.model.name)
        check_output(out, inputs, overwrite=overwrite)
        secret = find_secret(
            locked.header, audio, second, model=model, channel=channel, threads=threads
        )
        locked.decrypt(secret, out, overwrite=overwrite, progress=progress)


def recover_file(
    source: Place,
    recovery_code: str,
    out: Place,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> None:
    """Like `unlock_file`, with no voice, password or model."""
    with reading(source) as file:
        locked = LockedFile(file)
        inputs = inputs_of(source, [], None, locked.header.model.name)
        check_output(out, inputs, overwrite=overwrite)
        locked.decrypt(secret_of(recovery_code), out, overwrite=overwrite, progress=progress)


class LockedFile:
    """A lock whose header has been read. It is decrypted once, since a pipe cannot be reread."""

    def __init__(self, file: Reader) -> None:
        self._file = file
        self.header, self._digest = read_header(file, file.name)

    def decrypt(
        self, secret: bytes, out: Place, *, overwrite: bool, progress: Progress | None
    ) -> None:
        path = file_path(out)
        tick = _ticker(progress, self._file, passes=1 if path else 2)

        def chunks(file: Readable) -> Iterator[bytes]:
            for chunk in decrypt(file, secret, self._digest):
                yield chunk
                tick()

        if path:
            rest = chunks(self._file)
            first = next(rest)  # A wrong recovery code shows here, before anything is created.
            with atomic_write(path, overwrite=overwrite, private=True) as plain:
                plain.writelines(chain([first], rest))
            return
        # What a stream has taken cannot be recalled, so a first pass proves that all is whole.
        with ExitStack() as stack:
            file, start = self._file.file, 0
            if self._file.size is None:
                file = stack.enter_context(spool())
                file.writelines(_blocks(self._file))
            else:
                start = file.tell()
            file.seek(start)
            for _ in chunks(file):
                pass
            file.seek(start)
            send(chunks(file), out)


def inputs_of(
    source: Place, recordings: Iterable[object], key: Key | None, *models: ModelSpec | None
) -> Iterator[object]:
    """Everything that is needed to make or open a lock, and so may never be its output."""
    yield from (source, *recordings, key and key.path)
    for model in models:
        name = model if isinstance(model, str | os.PathLike) else getattr(model, "name", None)
        if name == DEFAULT_MODEL:
            from voxseal.models.hub import campplus_path

            with suppress(ModelError):
                yield campplus_path(download=False)
        else:
            yield BUNDLED / f"{name}.voxmodel" if name in ("gmm", "paper") else name


def _is_one_recording(audio: object) -> bool:
    one = isinstance(audio, str | bytes | bytearray | memoryview)
    return one or hasattr(audio, "read") or hasattr(audio, "__array__")


def _blocks(file: Readable) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


def _ticker(progress: Progress | None, file: Reader, *, passes: int) -> Tick:
    """A function to call after each chunk. A pipe has no size, so its total grows."""
    total = passes * ((file.size or 0) // CHUNK_BYTES + 1)
    counter = count(1)

    def tick() -> None:
        done = next(counter)
        if progress and max(done, total) > passes:  # One chunk is not worth reporting.
            progress(done, max(done, total))

    return tick
