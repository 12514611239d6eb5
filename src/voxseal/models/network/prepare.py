"""Making a copy of a network, and finding out whether it may stand in for it.

The 8-bit grids are set, and each copy is checked, on the demo's synthetic voices. No user's
audio is involved, so nothing about a user reaches the cache.
"""

import logging
import time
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
from voxseal.models.network.floats import write_floats
from voxseal.models.network.graph import Graph
from voxseal.models.network.integers import observed_tensors, write_integers
from voxseal.models.network.onnxfile import CamPlus, add_pooling_outputs, read_camplus

_LEAST_COSINE = {"float": 0.99999, "int8": 0.995}
_LEAST_GAIN = 1.05
_EXAMPLE_SECONDS = 2.5
# The network pools over 2 s at a time: these end inside, at the end of, and just past a segment.
_CHECKED_SECONDS = (1.5, 2.015, 2.1, 3.2, 4.7)

_log = logging.getLogger(__name__)


def prepare(data: bytes, plain: Extractor, form: str) -> bytes | None:
    """The `float` or `int8` copy of the graph `data`, if one agrees with it and is faster."""
    model = onnx.load_from_string(data)
    network = read_camplus(model.graph)
    if network is None:
        return None
    _log.warning("Preparing the model for this processor. This takes a few seconds, once.")
    unseen = np.concatenate(_demo_speech("*-probe-1.opus"))
    try:
        with single_threaded(), np.errstate(all="ignore"):
            if form == "float":
                pooled = write_floats(graph := Graph({}), network, plain.source)
            else:
                graph = Graph(_observe(model, network, plain, _examples()))
                pooled = write_integers(graph, network, plain.source)
        written = graph.model(plain.source, plain.result, {"framework": plain.family})
        add_pooling_outputs(written.graph, network, pooled)
        copy: bytes = written.SerializeToString()
        opened = Extractor.open(copy, optimise=form == "float")
        return copy if _is_better(opened, plain, unseen, _LEAST_COSINE[form]) else None
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001
        # A graph can have the layers of CAM++ and join them in any other way.
        _log.debug("The network has no %s copy.", form, exc_info=True)
        return None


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


def _is_better(copy: Extractor, plain: Extractor, speech: Floats, least_cosine: float) -> bool:
    cosines, gains = [], []
    for index, seconds in enumerate(_CHECKED_SECONDS):
        clip = np.roll(speech, -2 * index * RATE)[: round(seconds * RATE)]
        (theirs, slow), (ours, quick) = _timed(plain, clip), _timed(copy, clip)
        cosines.append(float(theirs @ ours))
        gains.append(slow / quick)
    _log.debug("The copy has cosines %s and speed gains %s.", cosines, gains)
    return min(cosines) >= least_cosine and float(np.median(gains)) >= _LEAST_GAIN


def _timed(extractor: Extractor, speech: Floats) -> tuple[Floats, float]:
    # This thread's time, which other work on the machine hardly changes. Windows counts it in
    # steps of 16 ms, so it can be zero.
    start = time.thread_time()
    return extractor.embed(speech), max(time.thread_time() - start, 1e-6)
