"""An ONNX graph of 3D-Speaker or WeSpeaker, joined to the features that it expects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from voxseal.arrays import Floats, Integers, unit_length
from voxseal.audio.energy import HOP
from voxseal.audio.filterbank import FRAME, Window, log_mel
from voxseal.audio.recording import RATE
from voxseal.audio.runtime import open_session
from voxseal.errors import ModelError, SettingError
from voxseal.models.network.session import TwoCoreSession

POOLING_OUTPUTS = ("voxseal.frames", "voxseal.last_layer")
"""What is added to a CAM++ graph: the tensor that it pools, with shape (1, frames, channels), and
the layer after the pooling, with shape (2 * channels + 1, dimension) and the bias as last row."""

_BANDS = 80
_POOLED_HOP = 2 * HOP

# Family -> the scale of its samples, and its window.
_FRONT_ENDS: dict[str, tuple[int, Window]] = {
    "3d-speaker": (1, "povey"),
    "wespeaker": (32_768, "hamming"),
}
_FAMILY_OF_INPUT = {"x": "3d-speaker", "feature": "3d-speaker", "feats": "wespeaker"}
_OUTPUTS = ("embedding", "embs")


@dataclass(frozen=True, eq=False)
class Extractor:
    session: Any
    family: str
    source: str
    result: str | None
    """None for the 8-bit copy, which ends before the pooling."""

    @classmethod
    def open(cls, data: bytes, *, is_copy: bool = False) -> Self:
        """Load a graph. A `ModelError` says what is wrong with it, as a clause."""
        try:
            session = TwoCoreSession(data) if is_copy else open_session(data)
        except Exception as error:  # onnxruntime's errors have no other base in common.
            raise ModelError(f"onnxruntime cannot load it ({_reason(error)})") from error
        inputs = session.get_inputs()
        if len(inputs) != 1 or not _takes_filterbanks(inputs[0].shape):
            found = ", ".join(f"{item.name} {item.shape}" for item in inputs) or "nothing"
            raise ModelError(f"it must take one input [batch, frames, {_BANDS}], not {found}")
        result = next((item.name for item in session.get_outputs() if item.name in _OUTPUTS), None)
        if not (result or is_copy):
            raise ModelError(f"it has no output named {' or '.join(_OUTPUTS)}")
        family = _family(session.get_modelmeta().custom_metadata_map, inputs[0].name)
        return cls(session, family, inputs[0].name, result)

    def features(self, speech: Floats) -> Floats:
        """Shape (1, frames, 80)."""
        scale, window = _FRONT_ENDS[self.family]
        energies = log_mel(speech * np.float32(scale), bands=_BANDS, window=window)
        return np.asarray(energies - energies.mean(axis=0))[None]

    def embed(self, speech: Floats) -> Floats:
        if self.result is None:
            return np.asarray(self.embed_parts(speech, [(0, len(speech))])[0])
        (vectors,) = self._run(speech, [self.result])
        if np.ndim(vectors) != 2 or len(vectors) != 1:
            raise ModelError(f"it must give one vector a clip, not shape {np.shape(vectors)}")
        return _checked(vectors[0])

    def embed_parts(self, samples: Floats, parts: Sequence[tuple[int, int]]) -> Floats:
        """The last layer of each part's mean and deviation, for a graph with `POOLING_OUTPUTS`."""
        bounds = np.array(parts, dtype=np.int64).reshape(len(parts), 2)
        for start, stop in parts:
            if not 0 <= start < stop <= len(samples):
                raise SettingError(
                    f"A part must be a stretch of the {len(samples)} samples, not {start}-{stop}."
                )
        ((frames,),) = self._run(samples, POOLING_OUTPUTS[:1])
        # A part has the frames whose middles lie in it, and at least the two of a deviation.
        first, last = -((FRAME // 2 - bounds.T) // _POOLED_HOP)
        first = first.clip(0, max(len(frames) - 2, 0))
        statistics = _pooled(frames, first, last.clip(first + 2, len(frames)))
        return _checked(statistics @ self._last_layer[:-1] + self._last_layer[-1])

    @cached_property
    def _last_layer(self) -> Floats:
        return self._run(np.zeros(4 * FRAME, dtype=np.float32), POOLING_OUTPUTS[1:])[0]

    def _run(self, speech: Floats, outputs: Sequence[str]) -> list[Floats]:
        features = self.features(speech)
        try:
            return list(self.session.run(outputs, {self.source: features}))
        except Exception as error:
            raise ModelError(f"it fails when run ({_reason(error)})") from error


def _pooled(frames: Floats, first: Integers, last: Integers) -> Floats:
    """The mean and deviation of each run of frames, side by side. Shape (runs, 2 * channels)."""
    pooled = np.empty((len(first), 2, frames.shape[1]), np.float32)
    for at, (start, stop) in enumerate(zip(first.tolist(), last.tolist(), strict=True)):
        run, (mean, squares) = frames[start:stop], pooled[at]
        np.matmul(np.full(len(run), 1 / len(run), np.float32), run, out=mean)
        centred = run - mean
        np.einsum("ij,ij->j", centred, centred, out=squares)
    pooled[:, 1] = np.sqrt(pooled[:, 1] / np.maximum(last - first - 1, 1)[:, None])
    return pooled.reshape(len(first), 2 * frames.shape[1])


def _checked(vectors: Floats) -> Floats:
    if not (np.isfinite(vectors).all() and vectors.any(axis=-1).all()):
        raise ModelError("it gives a vector that is zero or not a number")
    return unit_length(vectors)


def _takes_filterbanks(shape: list[int | str | None]) -> bool:
    fixed = [size if isinstance(size, int) else None for size in shape]
    return fixed[1:] in ([None, _BANDS], [None, None])


def _family(metadata: dict[str, str], source: str) -> str:
    family = metadata.get("framework", "").lower() or _FAMILY_OF_INPUT.get(source)
    if family is None:
        raise ModelError(f"its input is named {source!r}, not {' or '.join(_FAMILY_OF_INPUT)}")
    if family not in _FRONT_ENDS:
        raise ModelError(f"it was made for {family!r}")
    if metadata.get("sample_rate", str(RATE)) != str(RATE):
        raise ModelError(f"it takes audio at {metadata['sample_rate']} Hz, not {RATE} Hz")
    return family


def _reason(error: Exception) -> str:
    return str(error).rpartition(" : ")[2].strip().rstrip(".")[:200]
