"""Making the 8-bit copy of a network, and finding out whether it may stand in for it.

Its grids are set, and it is checked, on the demo's synthetic voices. No user's
audio is involved, so nothing about a user reaches the cache.
"""

import logging
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnx

from voxseal.arrays import Floats
from voxseal.audio.channels import read_speech
from voxseal.audio.degrade import add_noise, telephone
from voxseal.audio.recording import RATE
from voxseal.audio.runtime import open_session
from voxseal.cpu import single_threaded
from voxseal.models.network.extractor import Extractor
from voxseal.models.network.graph import Graph
from voxseal.models.network.integers import observed_tensors, write_integers
from voxseal.models.network.onnxfile import CamPlus, add_pooling_outputs, read_camplus

_LEAST_MEAN_COSINE = 0.995  # This finds other wiring. Rounding alone leaves about 0.999.
_EXAMPLE_SECONDS = 2.5
# The network pools over 2 s at a time: these end inside, at the end of, and just past a segment.
_CHECKED_SECONDS = (1.5, 2.015, 2.1, 3.2, 4.7)

_log = logging.getLogger(__name__)


def prepare(data: bytes, plain: Extractor) -> bytes | None:
    """The 8-bit copy of the graph `data`, if it is a CAM++ and the copy agrees with it."""
    model = onnx.load_from_string(data)
    network = read_camplus(model.graph)
    if network is None:
        return None
    _log.warning("Preparing the model. This takes a few seconds, once.")
    with single_threaded(), np.errstate(all="ignore"):
        graph = Graph(_observe(model, network, plain, _examples()))
        pooled = write_integers(graph, network, plain.source)
    written = graph.model(plain.source, {"framework": plain.family})
    add_pooling_outputs(written.graph, network, pooled)
    copy: bytes = written.SerializeToString()
    unseen = np.concatenate(_demo_speech("*-probe-1.opus"))
    return copy if _agrees(Extractor.open(copy, is_copy=True), plain, unseen) else None


def _demo_speech(pattern: str) -> list[Floats]:
    folder = Path(str(files("voxseal.audio") / "demo_clips"))
    return [read_speech(path) for path in sorted(folder.glob(pattern))]


def _examples() -> list[Floats]:
    """Each voice as it is, over a telephone and in noise."""
    clips = [clip[: int(_EXAMPLE_SECONDS * RATE)] for clip in _demo_speech("*-enroll-*.opus")]
    noisy = [add_noise(clip, snr_db=15, seed=seed) for seed, clip in enumerate(clips[2::3])]
    return [*clips[::3], *map(telephone, clips[1::3]), *noisy]


def _observe(
    model: onnx.ModelProto, network: CamPlus, plain: Extractor, examples: list[Floats]
) -> dict[str, Floats]:
    """Tensors' values for all the examples in a row, with time first and channels last."""
    in_full, extremes = observed_tensors(network)
    seen: dict[str, list[Floats]] = {name: [] for name in sorted(in_full | extremes)}
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, seen))
    session = open_session(model.SerializeToString())
    for clip in examples:
        tensors = session.run(list(seen), {plain.source: plain.features(clip)})
        for name, (tensor,) in zip(seen, tensors, strict=True):
            rows = tensor.reshape(len(tensor), -1)
            kept = tensor.T if name in in_full else [rows.min(axis=1), rows.max(axis=1)]
            seen[name].append(np.array(kept, order="C"))
    return {name: np.concatenate(seen.pop(name)) for name in list(seen)}


def _agrees(copy: Extractor, plain: Extractor, speech: Floats) -> bool:
    cosines = []
    for index, seconds in enumerate(_CHECKED_SECONDS):
        clip = np.roll(speech, -2 * index * RATE)[: round(seconds * RATE)]
        cosines.append(float(plain.embed(clip) @ copy.embed(clip)))
    _log.debug("The copy has cosines %s.", cosines)
    return bool(np.mean(cosines) >= _LEAST_MEAN_COSINE)
