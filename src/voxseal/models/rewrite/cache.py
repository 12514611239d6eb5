"""Keeping the outcome of `prepare`, so that it is paid for once and every process agrees.

An entry is a CRC-32, a line of JSON with the plain graph's fingerprint, and the copy's graph.
That is empty if the plain one is to be used.
"""

import hashlib
import json
import platform
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.runtime import runtime
from voxseal.errors import FileError
from voxseal.files import atomic_write
from voxseal.models.hub import models_folder

_RECIPE = 2  # Raise it whenever this package would make a different entry.


class Entry(NamedTuple):
    dimension: int
    fingerprint: Floats
    has_parts: bool
    graph: bytes


def entry_path(model_digest: bytes, form: str) -> Path | None:
    """Where the entry is for a file's contents, this runtime and this kind of processor.

    None if the user has no cache folder.
    """
    try:
        folder = models_folder()
    except FileError:
        return None
    processor = platform.machine(), np.show_config("dicts").get("SIMD Extensions")
    setting = repr((_RECIPE, runtime().__version__, processor)).encode()
    return folder / f"{hashlib.sha256(model_digest + setting).hexdigest()[:32]}.{form}"


def read_entry(path: Path) -> Entry | None:
    """None if the entry is missing, unreadable or damaged."""
    try:
        with path.open("rb") as file:
            checksum, line, graph = file.read(4), file.readline(), file.read()
    except OSError:
        return None
    if checksum != _checksum(line, graph):
        return None
    dimension, fingerprint, has_parts = json.loads(line)
    return Entry(dimension, np.array(fingerprint, dtype=np.float32), has_parts, graph)


def create_entry(path: Path, make: Callable[[], Entry]) -> Entry | None:
    """Keep `make()`, unless another process is first. Where nothing can be kept, it is not made."""
    with suppress(FileError, OSError):
        if path.exists() and read_entry(path) is None:
            path.unlink()
        with atomic_write(path) as file:
            entry = make()
            facts = [entry.dimension, entry.fingerprint.tolist(), entry.has_parts]
            line = json.dumps(facts).encode() + b"\n"
            file.writelines([_checksum(line, entry.graph), line, entry.graph])
    return read_entry(path)


def _checksum(line: bytes, graph: bytes) -> bytes:
    return zlib.crc32(graph, zlib.crc32(line)).to_bytes(4)
