"""Neural speaker models: the ONNX exports of 3D-Speaker and WeSpeaker."""

import hashlib
import logging
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path

from voxseal.arrays import Floats
from voxseal.audio.runtime import runtime_version
from voxseal.errors import ModelError, SettingError
from voxseal.files import PathLike
from voxseal.models.base import fingerprint_of, reference_signal
from voxseal.models.calibration import Calibration
from voxseal.models.extractor import Extractor
from voxseal.models.rewrite.cache import Entry, create_entry, entry_path, read_entry

_FORMS = ("float", "int8", "plain")
_SAME_VECTOR_COSINE = 0.99999
_MAX_BYTES = 2**31  # Protocol Buffers cannot hold more.
_RECENT_RUNTIME = (1, 29)  # Earlier versions pool wrongly, and have no Max or Min of bytes.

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


def load_network(path: PathLike, *, name: str, form: str | None = None) -> NetworkModel:
    """Load an ONNX file, or a copy of it in another `form` if that agrees with it and is faster.

    `form` is `float`, `int8`, or `plain` for no copy. By default it follows VOXSEAL_NETWORK.
    """
    form = form or os.environ.get("VOXSEAL_NETWORK") or "float"
    if form not in _FORMS:
        raise SettingError(f"VOXSEAL_NETWORK must be one of {', '.join(_FORMS)}, not {form!r}.")
    if form == "int8" and runtime_version() < _RECENT_RUNTIME:
        _log.warning("The int8 copy needs onnxruntime %d.%d, so float is used.", *_RECENT_RUNTIME)
        form = "float"
    with _model_file(Path(path)) as file:
        digest = hashlib.file_digest(file, "sha256").digest()
        place = None if form == "plain" else entry_path(digest, form)
        entry = read_entry(place) if place else None
        if entry and entry.graph:
            return _copied_model(entry, name, form)
        file.seek(0)
        graph = file.read()
        # Hashed again, since an entry is for other bytes if the file has just changed.
        unchanged = hashlib.sha256(graph).digest() == digest
        # A file with an entry has passed the check, and a recent runtime needs no correction.
        as_it_is = entry and unchanged and not entry.has_parts
        if not (as_it_is and runtime_version() >= _RECENT_RUNTIME):
            from voxseal.models.onnxfile import checked_graph  # onnx is slow to import.

            graph = checked_graph(graph)
        model = _plain_model(graph, name)
        if place and not entry and unchanged:
            entry = create_entry(place, lambda: _prepared(graph, model, form))
        return _copied_model(entry, name, form) if entry and entry.graph else model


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


def _prepared(data: bytes, model: NetworkModel, form: str) -> Entry:
    from voxseal.models.rewrite.prepare import prepare

    copy = prepare(data, model.extractor, form) or b""
    return Entry(model.dimension, model.fingerprint, isinstance(model, CamPlusModel), copy)


def _copied_model(entry: Entry, name: str, form: str) -> NetworkModel:
    return CamPlusModel(
        name=name,
        dimension=entry.dimension,
        fingerprint=entry.fingerprint,
        extractor=Extractor.open(entry.graph, optimise=form == "float"),
        form=form,
    )
