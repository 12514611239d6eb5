"""Writing an ONNX graph whose tensors have their channels last, and may be rounded to bytes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

from voxseal.arrays import Floats
from voxseal.models.network.onnxfile import Conv, Norm

TOP = 255
ONE = np.float32(1)
FLOAT = onnx.TensorProto.FLOAT

_CONTRIB = "com.microsoft"
_CONTRIB_OPERATORS = ("FusedGemm", "MatMulIntegerToFloat", "QLinearAdd", "QLinearConv")
_MOST_EXAMPLES = 4_000

_LIMIT = 127
_DAMPING = 0.2
_COLUMNS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Grid:
    """Byte q of channel c stands for `base[c] + step[c] * (q - zero)`.

    The runtime knows only `zero`, which is also what it pads with. The rest goes into weights.
    """

    step: Floats
    base: Floats
    zero: int = 0

    @classmethod
    def of(cls, step: Floats, zero: int = 0) -> "Grid":
        return cls(step, np.zeros_like(step), zero)

    def __getitem__(self, channels: Any) -> "Grid":
        return replace(self, step=self.step[channels], base=self.base[channels])


@dataclass(frozen=True, eq=False)
class Coded:
    """A tensor of bytes in the graph."""

    name: str
    grid: Grid


class Graph:
    """`seen` holds values that the plain graph's tensors took on some speech, channels last."""

    def __init__(self, seen: Mapping[str, Floats]) -> None:
        self.seen = seen
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[bytes, onnx.TensorProto] = {}

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, whose inputs are names or constants, and return its output's name."""
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        output = f"n{len(self._nodes)}"
        domain = _CONTRIB if operator in _CONTRIB_OPERATORS else None
        self._nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        tensor = numpy_helper.from_array(array.astype("f4") if array.dtype.kind == "f" else array)
        key = tensor.SerializeToString()
        tensor.name = f"c{len(self._constants)}"
        return self._constants.setdefault(key, tensor).name

    def model(self, source: str, metadata: dict[str, str]) -> onnx.ModelProto:
        """The graph, with no outputs yet."""
        graph = helper.make_graph(
            self._nodes,
            "camplus",
            [helper.make_tensor_value_info(source, FLOAT, [1, "frames", "bands"])],
            [],
            list(self._constants.values()),
        )
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=8)
        helper.set_model_props(model, metadata)
        return model

    def conv(self, x: Coded, conv: Conv, grid: Grid, examples: Floats | None = None) -> Coded:
        """Convolve onto `grid`. A grid that starts at zero also does the work of a ReLU.

        `examples` are values of `x`, if it is not a tensor that was seen.
        """
        inputs = _patches(self.seen[conv.source] if examples is None else examples, conv)
        weight = np.moveaxis(conv.weight, 1, -1)
        taps = weight[0, ..., 0].size
        matrix = weight.reshape(len(weight), -1)
        step, base = np.tile(x.grid.step, taps), np.tile(x.grid.base, taps)
        whole, scales = round_weights(matrix * step, inputs / step)
        # The bias takes up the two grids' bases, and what rounding does to the mean output.
        mean = inputs.mean(axis=0)
        bias = (conv.bias + matrix @ mean - grid.base) / scales - whole @ ((mean - base) / step)
        name = self.add(
            "QLinearConv",
            *(x.name, ONE, np.uint8(x.grid.zero)),
            np.moveaxis(whole.reshape(weight.shape), -1, 1).astype(np.int8),
            *(scales / grid.step, np.int8(0), ONE, np.uint8(grid.zero)),
            np.rint(bias).clip(-(2**30), 2**30).astype(np.int32),
            channels_last=1,
            strides=conv.strides,
            dilations=conv.dilations,
            pads=conv.pads * 2,
        )
        return Coded(name, grid)

    def rectify(self, x: Coded, norm: Norm, examples: Floats) -> tuple[Coded, Floats]:
        """A batch normalisation and ReLU, of `x` and of `examples` of it.

        On bytes that is only a new grid and a bound for each channel.
        """
        examples = np.maximum(examples[:, : len(norm.gain)] * norm.gain + norm.offset, 0)
        step, base = norm.gain * x.grid.step, norm.gain * x.grid.base + norm.offset
        bound = np.rint(-base / step).clip(0, TOP)
        name = self.add("Max", x.name, np.where(step > 0, bound, 0).astype(np.uint8))
        if (step < 0).any():
            name = self.add("Min", name, np.where(step < 0, bound, TOP).astype(np.uint8))
        # The bound is a whole number, so it stands for nearly zero. Centre the error.
        error = (examples == 0).mean(axis=0, dtype=np.float32) * (base + step * bound)
        return Coded(name, Grid(step, base - error)), examples


def _patches(tensor: Floats, conv: Conv) -> Floats:
    """Examples of what `conv` multiplies its weights by. Shape (examples, taps * channels)."""
    padded = np.pad(tensor, [*((pad, pad) for pad in conv.pads), (0, 0)])
    shape = [2 * pad + 1 for pad in conv.pads]
    windows = sliding_window_view(padded, (*shape, tensor.shape[-1]))
    taps: Any = (..., *(slice(None, None, gap) for gap in conv.dilations), slice(None))
    places = np.arange(0, tensor[..., 0].size, 1 + tensor[..., 0].size // _MOST_EXAMPLES)
    chosen = windows[taps][np.unravel_index(places, tensor.shape[:-1])]
    return np.asarray(chosen.reshape(len(places), -1))


def round_weights(weights: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """Whole numbers and a scale for each row, which together act on `inputs` as `weights` do.

    `weights` has shape (outputs, columns) and `inputs` (examples, columns), with an even number
    of columns. Without VNNI, x86 adds the products of columns 2k and 2k + 1 in 16 bits and
    saturates, so those two weights never sum to more than 127, which makes that exact.
    """
    peaks = np.maximum(np.abs(weights[:, ::2] + weights[:, 1::2]).max(1), np.abs(weights).max(1))
    scales = np.maximum(peaks, 1e-20) / _LIMIT
    ideal = np.ascontiguousarray((weights / scales[:, None]).T)
    centred = inputs - inputs.mean(axis=0)
    parts = [slice(at, at + _COLUMNS_AT_ONCE) for at in range(0, len(ideal), _COLUMNS_AT_ONCE)]
    return np.concatenate([_round(ideal[part], centred[:, part]) for part in parts]).T, scales


def _round(ideal: Floats, inputs: Floats) -> Floats:
    """Round one input's weights at a time, making up for the errors so far, as GPTQ does.

    An error on an earlier input is best cancelled in proportion to its regression on the later
    ones, which is what a Cholesky factor of the covariance in reverse order holds.
    """
    covariance = (inputs.T @ inputs).astype(np.float64)
    variances = covariance.diagonal()
    covariance += np.diag(_DAMPING * (variances + 0.1 * variances.mean()) + 1e-12)
    factor = np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]
    feedback = np.ascontiguousarray((factor / factor.diagonal()).T, dtype=np.float32)
    whole, errors = np.empty_like(ideal), np.empty_like(ideal)
    for at, wanted in enumerate(ideal):
        value = np.rint(wanted + feedback[at, :at] @ errors[:at])
        if at % 2:
            value = (value + whole[at - 1]).clip(-_LIMIT, _LIMIT) - whole[at - 1]
        whole[at] = value.clip(-_LIMIT, _LIMIT)
        errors[at] = wanted - whole[at]
    return whole
