"""Neural speaker models: the ONNX exports of 3D-Speaker and WeSpeaker.

`prepare` writes CAM++ again in 8-bit integers. Its outcome is kept, so that it is paid for once
and every process agrees.
"""

import hashlib
import json
import logging
import os
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np

from voxseal.arrays import Floats
from voxseal.audio.runtime import runtime, runtime_version
from voxseal.errors import FileError, ModelError, SettingError
from voxseal.files import PathLike, atomic_write
from voxseal.models.base import fingerprint_of, reference_signal
from voxseal.models.calibration import Calibration
from voxseal.models.hub import models_folder
from voxseal.models.network.extractor import Extractor

_FORMS = ("int8", "plain", "float")
# Instructions that multiply bytes faster than floats, in NumPy's names. X86_V3 includes AVX2.
_BYTE_INSTRUCTIONS = {"AVX2", "X86_V3", "ASIMDDP"}
_SAME_VECTOR_COSINE = 0.99999
_MAX_BYTES = 2**31  # Protocol Buffers cannot hold more.
_RECENT_RUNTIME = (1, 29)  # Earlier versions pool wrongly, and have no Max or Min of bytes.
_RECIPE = 3  # Raise it whenever this package would prepare something different.

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkModel:
    """A `SpeakerModel`. Its fingerprint is that of the plain graph, whatever its `form`."""

    name: str
    dimension: int
    fingerprint: Floats = field(repr=False)
    extractor: Extractor = field(repr=False)
    form: str = "plain"
    prior: Calibration | None = None

    def embed(self, speech: Floats) -> Floats:
        with self._naming_failures():
            return self.extractor.embed(speech)

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            raise ModelError(f"The model {self.name} cannot embed this speech: {error}.") from error


class CamPlusModel(NetworkModel):
    """CAM++ pools last, so one pass gives a vector for any stretch of a clip."""

    def embed_parts(self, samples: Floats, parts: Sequence[tuple[int, int]]) -> Floats:
        """See `SpeakerModel`. Each vector is coloured a little by the rest of the clip."""
        with self._naming_failures():
            return self.extractor.embed_parts(samples, parts)


class Prepared(NamedTuple):
    """What the cache knows of a network. `copy` is empty if the plain graph is to be used."""

    dimension: int
    fingerprint: Floats
    has_parts: bool
    copy: bytes


def load_network(path: PathLike, *, name: str, form: str | None = None) -> NetworkModel:
    """Load an ONNX file, or its 8-bit copy if it has one.

    `form` is `int8` for the copy, and `plain` or `float` for the file's own graph. By default it
    follows VOXSEAL_NETWORK, and without that the processor's features.
    """
    form = form or os.environ.get("VOXSEAL_NETWORK") or default_form()
    if form not in _FORMS:
        raise SettingError(f"VOXSEAL_NETWORK must be one of {', '.join(_FORMS)}, not {form!r}.")
    if form == "int8" and runtime_version() < _RECENT_RUNTIME:
        _log.warning("The int8 copy needs onnxruntime %d.%d, so plain is used.", *_RECENT_RUNTIME)
        form = "plain"
    with _model_file(Path(path)) as file:
        digest = hashlib.file_digest(file, "sha256").digest()
        place = _cache_path(digest) if form == "int8" else None
        prepared = _read_prepared(place) if place else None
        if prepared and prepared.copy:
            return _copied_model(prepared, name)
        file.seek(0)
        graph = file.read()
        # Hashed again, since what was prepared is for other bytes if the file has just changed.
        unchanged = hashlib.sha256(graph).digest() == digest
        # A prepared file has passed the check, and a recent runtime needs no correction.
        as_it_is = prepared and unchanged and not prepared.has_parts
        if not (as_it_is and runtime_version() >= _RECENT_RUNTIME):
            from voxseal.models.network.onnxfile import checked_graph  # onnx is slow to import.

            graph = checked_graph(graph)
        model = _plain_model(graph, name)
        if place and not prepared and unchanged:
            prepared = _prepare_once(place, graph, model)
        return _copied_model(prepared, name) if prepared and prepared.copy else model


def default_form() -> str:
    """`int8` if this processor and runtime are fast on bytes, and otherwise `plain`."""
    extensions = np.show_config("dicts")["SIMD Extensions"]
    present = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    suits = present & _BYTE_INSTRUCTIONS and runtime_version() >= _RECENT_RUNTIME
    return "int8" if suits else "plain"


@contextmanager
def _model_file(path: Path) -> Iterator[BufferedReader]:
    """Open `path`, and name it in any complaint about what it holds."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size < _MAX_BYTES:
            raise ModelError("it must be a file, not empty and under 2 GB")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise ModelError(f"Cannot read the model {path}: {error.strerror}.") from error
    except ModelError as error:
        raise ModelError(
            f"{path} cannot be used as a 3D-Speaker or WeSpeaker ONNX model: {error}."
        ) from error


def _plain_model(data: bytes, name: str) -> NetworkModel:
    extractor = Extractor.open(data)
    vector = extractor.embed(signal := reference_signal())
    kind = NetworkModel
    # Other networks lack the outputs, or have the layers of CAM++ and join them in another way.
    with suppress(ModelError, ValueError):
        if extractor.embed_parts(signal, [(0, len(signal))])[0] @ vector > _SAME_VECTOR_COSINE:
            kind = CamPlusModel
    return kind(
        name=name, dimension=len(vector), fingerprint=fingerprint_of(vector), extractor=extractor
    )


def _copied_model(prepared: Prepared, name: str) -> NetworkModel:
    return CamPlusModel(
        name=name,
        dimension=prepared.dimension,
        fingerprint=prepared.fingerprint,
        extractor=Extractor.open(prepared.copy, is_copy=True),
        form="int8",
    )


def _cache_path(model_digest: bytes) -> Path | None:
    """The place for a file's contents and this runtime, if there is one."""
    setting = repr((_RECIPE, runtime().__version__)).encode()
    with suppress(FileError):  # The user has no cache folder.
        return models_folder() / f"{hashlib.sha256(model_digest + setting).hexdigest()[:32]}.int8"
    return None


def _read_prepared(path: Path) -> Prepared | None:
    """The file is a CRC-32, a line of JSON and the copy. None if it is unreadable or damaged."""
    with suppress(OSError), path.open("rb") as file:
        checksum, line = file.read(4), file.readline()
        copy = file.read(path.stat().st_size)  # With a size, it is read in one piece.
        if checksum == _checksum(line, copy):
            dimension, fingerprint, has_parts = json.loads(line)
            return Prepared(dimension, np.array(fingerprint, dtype=np.float32), has_parts, copy)
    return None


def _prepare_once(path: Path, graph: bytes, model: NetworkModel) -> Prepared | None:
    """Another process may be first, and then wins. Where nothing can be kept, nothing is made."""
    try:
        if path.exists() and _read_prepared(path) is None:
            path.unlink()
        with atomic_write(path) as file:
            from voxseal.models.network.prepare import prepare

            copy = prepare(graph, model.extractor) or b""
            facts = [model.dimension, model.fingerprint.tolist(), isinstance(model, CamPlusModel)]
            line = json.dumps(facts).encode() + b"\n"
            file.writelines([_checksum(line, copy), line, copy])
    except (FileError, OSError):
        pass
    except Exception as error:  # noqa: BLE001
        # The graph may join the layers of CAM++ in another way. But memory may also have run
        # short, so the failure is not kept.
        _log.warning("The model runs in floats, since its 8-bit copy failed: %r", error)
    return _read_prepared(path)


def _checksum(line: bytes, copy: bytes) -> bytes:
    return zlib.crc32(copy, zlib.crc32(line)).to_bytes(4)
