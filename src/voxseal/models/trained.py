"""A model that voxseal trained itself (features, a UBM's statistics, a vector), and its file.

The file is a signature, a format number, a checksum, then safetensors. It holds only arrays and
JSON, so loading it runs no code. Nothing in it is compressed, so memory is bounded by the file's
size and the limits below.
"""

import hashlib
import json
import struct
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from voxseal.arrays import Floats, unit_length
from voxseal.audio.bandwidth import wideband_share
from voxseal.audio.cepstra import FrontEnd
from voxseal.cpu import single_threaded
from voxseal.errors import ModelError, SettingError
from voxseal.models.base import fingerprint_of, reference_signal
from voxseal.models.calibration import Calibration
from voxseal.models.ivector import IVectors
from voxseal.models.mixture import Mixture, Statistics, adapt
from voxseal.models.supervector import Supervectors
from voxseal.models.whitening import Whitening

_CUSTOMARY_RELEVANCE = 16.0

FORMAT = 1
MAX_BYTES = 64_000_000
MAX_COMPONENTS = 1024
MAX_RANK = 400

_SIGNATURE = b"voxseal model\n"
_HEADER = struct.Struct(f"<{len(_SIGNATURE)}sH32s")
_MAX_STEPS = 4
_ABOVE_ONE = ("disagreement", "settled_users")
_MAX_DIMENSION = 1 << 18
_MAX_SETTINGS_BYTES = 1 << 16

Arrays: TypeAlias = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, kw_only=True)
class Branch:
    """One front end and UBM, with the steps that make a unit vector of its statistics."""

    front_end: FrontEnd
    extractor: Supervectors | IVectors
    back_end: tuple[Whitening, ...] = ()
    weight: float = 1.0
    """Its share of a cosine, relative to the other branches."""

    wideband: bool = False
    """Whether it falls silent on narrowband speech, where it would describe only noise."""

    def __post_init__(self) -> None:
        if (
            self.extractor.ubm.means.shape[1] != self.front_end.dimension
            or any(len(step.mean) != self.extractor.dimension for step in self.back_end)
            or not 1e-3 <= self.weight <= 1e3
        ):
            raise SettingError(
                "A branch needs a front end, UBM and back end of matching sizes, and a weight "
                "from 0.001 to 1,000."
            )

    def statistics(self, speech: Floats) -> Statistics:
        return self.extractor.ubm.statistics(self.front_end.features(speech))

    def embed(self, speech: Floats) -> Floats:
        vector = unit_length(self.extractor.extract(self.statistics(speech)))
        for step in self.back_end:
            vector = step(vector)
        return vector


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedModel:
    """Its vector is those of its branches, joined. The paper's model has one branch."""

    name: str
    branches: tuple[Branch, ...]
    prior: Calibration | None = None
    speaker_digests: frozenset[int] = field(default=frozenset(), repr=False)

    def __post_init__(self) -> None:
        if all(branch.wideband for branch in self.branches):
            raise SettingError("A model needs a branch that works on narrowband speech too.")

    @property
    def dimension(self) -> int:
        return sum(branch.extractor.dimension for branch in self.branches)

    @cached_property
    def fingerprint(self) -> Floats:
        return fingerprint_of(self.embed(reference_signal()))

    @cached_property
    def archive(self) -> bytes:
        """The content of this model's file. Large matrices are rounded to 8 bits a value."""
        arrays: Arrays = {"speakers": np.array(sorted(self.speaker_digests), dtype=np.uint64)}
        branches = [_dump_branch(each, arrays, f"{at}.") for at, each in enumerate(self.branches)]
        settings = {"branches": branches, "prior": self.prior and self.prior.to_dict()}
        arrays["settings"] = np.frombuffer(json.dumps(settings, sort_keys=True).encode(), np.uint8)
        return _pack(arrays)

    def embed(self, speech: Floats) -> Floats:
        with single_threaded():
            gated = any(branch.wideband for branch in self.branches)
            share = wideband_share(speech) if gated else 1
            parts = [
                branch.embed(speech) * (branch.weight * (share if branch.wideband else 1)) ** 0.5
                for branch in self.branches
            ]
            return unit_length(np.concatenate(parts))

    def trained_on(self, speaker: str) -> bool:
        """Whether the training corpus had a speaker with this label."""
        return speaker_digest(speaker) in self.speaker_digests

    # The GMM-UBM baseline, which uses the first branch.

    @property
    def front_end(self) -> FrontEnd:
        return self.branches[0].front_end

    @property
    def ubm(self) -> Mixture:
        return self.branches[0].extractor.ubm

    def adapt(self, clips: Iterable[Floats]) -> Mixture:
        """One speaker's mixture from clips of speech, for `log_likelihood_ratios`."""
        branch = self.branches[0]
        relevance = getattr(branch.extractor, "relevance", _CUSTOMARY_RELEVANCE)
        return adapt(self.ubm, reduce(add, map(branch.statistics, clips)), relevance=relevance)


def speaker_digest(speaker: str) -> int:
    """Stands for a training speaker's label. It hides only labels that cannot be guessed."""
    return int.from_bytes(hashlib.sha256(speaker.encode(errors="surrogatepass")).digest()[:8])


def is_trained_model(head: bytes) -> bool:
    """Whether a file that starts with `head` claims to be a trained model."""
    return head.startswith(_SIGNATURE)


def without_speakers(archive: bytes) -> bytes:
    """The file of the same model, less the hashes of its training speakers' labels."""
    return _pack(load(archive[_HEADER.size :]) | {"speakers": np.empty(0, dtype=np.uint64)})


def _pack(arrays: Arrays) -> bytes:
    body = save({key: np.ascontiguousarray(array) for key, array in arrays.items()})
    return _HEADER.pack(_SIGNATURE, FORMAT, hashlib.sha256(body).digest()) + body


def load_trained(data: bytes, *, name: str) -> TrainedModel:
    """Check and load the bytes of a model's file. `name` stands for it in messages and stores."""
    if len(data) > MAX_BYTES:
        raise ModelError(f"The model {name} is larger than the limit of {MAX_BYTES:,} bytes.")
    if len(data) < _HEADER.size or not is_trained_model(data):
        raise ModelError(f"{name} is not a model made by `voxseal train`, or is cut short.")
    _, version, checksum = _HEADER.unpack_from(data)
    if version != FORMAT:
        raise ModelError(
            f"The model {name} has format {version}, and this voxseal reads format {FORMAT}. "
            "Upgrade voxseal."
        )
    body = data[_HEADER.size :]
    if hashlib.sha256(body).digest() != checksum:
        raise ModelError(f"The model {name} is damaged or cut short. Copy it again.")
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            return _load_model(load(body), name)
    except (SafetensorError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"The model {name} is not valid: {error}") from error
    except RecursionError as error:
        raise ModelError(f"The model {name} is not valid: its settings nest too deep.") from error


def _dump_branch(branch: Branch, arrays: Arrays, prefix: str) -> dict[str, Any]:
    extractor = branch.extractor
    arrays.update({prefix + key: array for key, array in asdict(extractor.ubm).items()})
    for at, step in enumerate(branch.back_end):
        arrays[f"{prefix}{at}.mean"] = step.mean
        arrays[f"{prefix}{at}.shrinkage"] = step.shrinkage
        arrays.update(_round(f"{prefix}{at}.directions", step.directions))
    supervectors = None
    if isinstance(extractor, IVectors):
        arrays.update(_round(f"{prefix}loadings", extractor.loadings))
    else:
        supervectors = {"relevance": extractor.relevance, "levelled": extractor.levelled}
    return {
        "front_end": asdict(branch.front_end),
        "supervectors": supervectors,
        "steps": len(branch.back_end),
        "weight": branch.weight,
        "wideband": branch.wideband,
    }


def _load_model(arrays: Arrays, name: str) -> TrainedModel:
    _at_most("bytes of settings", arrays["settings"].nbytes, _MAX_SETTINGS_BYTES)
    settings = json.loads(arrays["settings"].tobytes())
    _at_most("branches", len(settings["branches"]), _MAX_STEPS)
    branches = [
        _load_branch(arrays, f"{at}.", each) for at, each in enumerate(settings["branches"])
    ]
    model = TrainedModel(
        name=name,
        branches=tuple(branches),
        prior=None if settings["prior"] is None else _load_calibration(settings["prior"]),
        speaker_digests=frozenset(_array(arrays, "speakers", np.uint64).tolist()),
    )
    _at_most("coefficients", model.dimension, _MAX_DIMENSION)
    return model


def _load_branch(arrays: Arrays, prefix: str, settings: Mapping[str, Any]) -> Branch:
    ubm = Mixture(*(_array(arrays, prefix + key) for key in ("weights", "means", "variances")))
    _at_most("components", len(ubm.weights), MAX_COMPONENTS)
    _at_most("as its largest precision", 1 / float(ubm.variances.min()), 10**12)
    _at_most("back-end steps", settings["steps"], _MAX_STEPS)
    extractor: Supervectors | IVectors
    if settings["supervectors"] is None:
        extractor = IVectors(ubm, _restore(arrays, f"{prefix}loadings"))
        _at_most("i-vector values", extractor.dimension, MAX_RANK)
    else:
        extractor = Supervectors(ubm, **settings["supervectors"])
    steps = (
        Whitening(
            _array(arrays, f"{prefix}{at}.mean"),
            _restore(arrays, f"{prefix}{at}.directions"),
            _array(arrays, f"{prefix}{at}.shrinkage"),
        )
        for at in range(settings["steps"])
    )
    return Branch(
        front_end=FrontEnd(**settings["front_end"]),
        extractor=extractor,
        back_end=tuple(steps),
        weight=settings["weight"],
        wideband=settings["wideband"],
    )


def _load_calibration(fields: Mapping[str, Any]) -> Calibration:
    calibration = Calibration(**fields)
    code = dict(calibration.code)
    figures = [value for key, value in fields.items() if key not in ("code", *_ABOVE_ONE)]
    if not (
        isinstance(calibration.code, dict)
        and isinstance(code.pop("name"), str)
        and all(0 <= value <= _MAX_DIMENSION for value in code.values())
        and all(-1 <= value <= 1 for value in figures)
        and all(1 < getattr(calibration, key) <= 1000 for key in _ABOVE_ONE)
        and calibration.spread > 0
    ):
        raise ValueError("its calibration is out of range.")
    return calibration


def _at_most(what: str, found: float, limit: int) -> None:
    if not found <= limit:
        raise ValueError(f"it has {found:,} {what}, and the limit is {limit:,}.")


def _array(arrays: Arrays, key: str, dtype: type = np.float32) -> np.ndarray:
    array = arrays[key]
    if array.dtype != dtype or (dtype is np.float32 and not (np.abs(array) <= 1e6).all()):
        raise ValueError(f"its array {key} has the wrong type, or values out of range.")
    return array


def _round(key: str, matrix: Floats) -> Arrays:
    """Each row as 8-bit shares of its peak. Rounding a restored matrix changes nothing."""
    peaks = np.maximum(np.abs(matrix).max(axis=-1, keepdims=True), np.float32(1e-30))
    return {key: np.round(matrix / peaks * 127).astype(np.int8), f"{key}.peaks": peaks}


def _restore(arrays: Arrays, key: str) -> Floats:
    matrix = _array(arrays, key, np.int8) / np.float32(127)
    matrix *= _array(arrays, f"{key}.peaks")
    return np.asarray(matrix)
