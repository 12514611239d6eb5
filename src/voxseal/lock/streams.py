"""Where a lock's bytes come from and go to: files, pipes and open streams."""

import io
import os
import select
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, TypeAlias

from voxseal.errors import FileError
from voxseal.files import PathLike, expand_home

Place: TypeAlias = PathLike | BinaryIO
"""The path of a file or a pipe, or an open binary stream, which is left open."""


def name_of(place: Place) -> str:
    name = os.fspath(place) if isinstance(place, str | os.PathLike) else getattr(place, "name", "")
    return name if name and isinstance(name, str) else "the stream"


def status_of(place: object) -> os.stat_result | None:
    """The file behind a path or an open stream. None if there is none, as for bytes or `Audio`."""
    try:
        if isinstance(place, str | os.PathLike):
            return expand_home(place).stat()
        return os.fstat(place.fileno())  # type: ignore[attr-defined]
    except (AttributeError, OSError, ValueError):
        return None


def same_file(first: object, second: object) -> bool:
    one, other = status_of(first), status_of(second)
    return bool(one and other and one.st_ino and os.path.samestat(one, other))


def file_path(out: Place) -> PathLike | None:
    """`out` if it names a file that can be staged. None for a stream, which cannot be recalled."""
    return out if isinstance(out, str | os.PathLike) and not expand_home(out).is_fifo() else None


def check_source(source: Place) -> None:
    if not isinstance(source, str | os.PathLike):
        _require_binary(source, "read")
    elif expand_home(source).is_dir():
        raise FileError(f"{source} is a folder. Pack it into one file first.")
    elif not expand_home(source).exists():
        raise FileError(f"{source} does not exist.")


def check_output(out: Place, inputs: Iterable[object], *, overwrite: bool) -> None:
    """Refuse an output that would destroy something, under whichever name it is given."""
    if not isinstance(out, str | os.PathLike):
        _require_binary(out, "write")
    if (status := status_of(out)) is None:
        return
    name, regular = name_of(out), stat.S_ISREG(status.st_mode)
    # A terminal or a socket may well be both an input and the output.
    if (regular or stat.S_ISFIFO(status.st_mode)) and any(same_file(out, each) for each in inputs):
        raise FileError(f"{name} is an input, which is never replaced. Choose another name.")
    if file_path(out) and not regular:
        raise FileError(f"{name} is a folder or a device. Give the name of a file to write.")
    if file_path(out) and not overwrite:
        raise FileError(f"{name} already exists. Choose another name, or replace it with --force.")


def _require_binary(stream: object, method: str) -> None:
    if isinstance(stream, io.TextIOBase) or not hasattr(stream, method):
        raise FileError(
            f"Cannot {method} a {type(stream).__name__} object. "
            "Give a path, or a stream that is open in binary mode."
        )


class Reader:
    """Returns fewer bytes than asked for only at the end, which a pipe does not promise."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.file, self.name = file, name
        status = status_of(file)
        self.size = status.st_size if status and stat.S_ISREG(status.st_mode) else None

    def read(self, size: int, /) -> bytes:
        blocks = []
        with _explained(f"Cannot read {self.name}"):
            while size and (block := self.file.read(size)) != b"":
                if block is None:  # Not the end: another program made the pipe non-blocking.
                    select.select([self.file], [], [])
                    continue
                blocks.append(block)
                size -= len(block)
        return b"".join(blocks)


@contextmanager
def reading(source: Place) -> Iterator[Reader]:
    check_source(source)
    with ExitStack() as stack:
        name = name_of(source)
        if isinstance(source, str | os.PathLike):
            with _explained(f"Cannot read {name}"):
                source = stack.enter_context(expand_home(source).open("rb"))
        yield Reader(source, name)


def send(chunks: Iterable[bytes], out: Place) -> None:
    """Write every byte to a pipe or an open stream."""
    with _explained(f"Cannot write to {name_of(out)}"), ExitStack() as stack:
        if isinstance(out, str | os.PathLike):
            out = stack.enter_context(expand_home(out).open("wb"))
        for chunk in chunks:
            if not isinstance(out, io.RawIOBase):
                out.write(chunk)
                continue
            while chunk:
                if (written := out.write(chunk)) is None:
                    select.select([], [out], [])
                chunk = chunk[written or 0 :]
        out.flush()


@contextmanager
def spool() -> Iterator[BinaryIO]:
    """A temporary file with no name. It is only ever given encrypted bytes."""
    remedy = " Set TMPDIR to a folder with room for it, or write to a file with --out."
    with (
        _explained("Cannot keep a temporary copy of the locked file", remedy),
        tempfile.TemporaryFile() as file,
    ):
        yield file


@contextmanager
def _explained(failure: str, remedy: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"{failure}: {error.strerror or error}.{remedy}") from error
