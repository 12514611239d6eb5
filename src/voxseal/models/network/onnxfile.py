"""Reading an ONNX file: checking it, and finding in it the layers of CAM++ (Wang et al., 2023).

Exports differ in their names and in how they handle shapes, so only the nodes that hold weights
are read. Layers of one kind depend on each other, which puts them in the same order in every
export. How they are wired is assumed: whoever uses the result must compare it with the graph.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.external_data_helper import uses_external_data

from voxseal.arrays import Floats
from voxseal.errors import ModelError
from voxseal.models.network.extractor import POOLING_OUTPUTS


@dataclass(frozen=True, eq=False)
class Norm:
    """A batch normalisation, as `gain * x + offset`, with the statistics of x in training."""

    gain: Floats
    offset: Floats
    mean: Floats
    deviation: Floats
    source: str


@dataclass(frozen=True, eq=False)
class Conv:
    """A convolution. `source` and `result` name its input and output in the graph."""

    weight: Floats
    """Shape (outputs, inputs, time) or (outputs, inputs, time, frequency)."""

    bias: Floats
    strides: list[int]
    dilations: list[int]
    source: str
    result: str

    @property
    def pads(self) -> list[int]:
        sizes = self.weight.shape[2:]
        return [size // 2 * gap for size, gap in zip(sizes, self.dilations, strict=True)]


@dataclass(frozen=True, eq=False)
class Residual:
    first: Conv
    second: Conv
    shortcut: Conv | None


@dataclass(frozen=True, eq=False)
class DenseLayer:
    norm: Norm
    bottleneck: Conv
    local: Conv
    squeeze: Conv
    excite: Conv


@dataclass(frozen=True, eq=False)
class DenseBlock:
    layers: list[DenseLayer]
    norm: Norm
    transit: Conv


@dataclass(frozen=True, eq=False)
class CamPlus:
    stem: Conv
    residuals: list[Residual]
    reduce: Conv
    delay: Conv
    blocks: list[DenseBlock]
    output: Conv


def checked_graph(data: bytes) -> bytes:
    """The graph `data`, in a form for which every supported onnxruntime computes the same.

    If it has the layers of CAM++, it gains the outputs that give vectors for parts of a clip.
    A `ModelError` says what is wrong with it, as a clause.
    """
    try:
        model = onnx.load_from_string(data)
    except Exception as error:  # The class is protobuf's, which only onnx depends on.
        raise ModelError("it is not an ONNX file, or it is damaged") from error
    for part in _parts(model):
        # onnxruntime would open whatever file such a tensor names.
        if isinstance(part, onnx.TensorProto) and uses_external_data(part):
            raise ModelError("its weights are in other files (external data). Save it as one file")
        if isinstance(part, onnx.NodeProto) and part.op_type == "AveragePool":
            _correct_pooling(part)
    if network := read_camplus(model.graph):
        add_pooling_outputs(model.graph, network)
    return bytes(model.SerializeToString())


def _parts(message: Any) -> Iterator[Any]:
    """`message` and every message in it: tensors also lie in attributes, branches and functions."""
    yield message
    if not isinstance(message, onnx.TensorProto):
        for field, value in message.ListFields():
            if field.message_type:
                for part in value if isinstance(value, Sequence) else [value]:
                    yield from _parts(part)


def _correct_pooling(node: onnx.NodeProto) -> None:
    """Do not count padding where there is none.

    With `ceil_mode` the last window can pass the end of the input. If `count_include_pad` is set,
    onnxruntime before 1.29 divides its sum by the whole window's size, and PyTorch does not.
    """
    settings = {attribute.name: attribute for attribute in node.attribute}
    padded = "pads" in settings and any(settings["pads"].ints)
    same = "auto_pad" in settings and settings["auto_pad"].s.startswith(b"SAME")
    if "count_include_pad" in settings and not (padded or same):
        settings["count_include_pad"].i = 0


def read_camplus(graph: onnx.GraphProto) -> CamPlus | None:
    """The layers of `graph`, or None if they are not those of a CAM++ of any width or depth."""
    try:
        return _arrange(*_weighted_nodes(graph))
    except (LookupError, ValueError):
        return None


def add_pooling_outputs(
    graph: onnx.GraphProto, network: CamPlus, pooled: str | None = None
) -> None:
    """Give `graph` the `POOLING_OUTPUTS`. A copy names its `pooled` tensor, with channels last."""
    frames, layer = POOLING_OUTPUTS
    if pooled:
        graph.node.append(helper.make_node("Identity", [pooled], [frames]))
    else:
        transit = network.blocks[-1].transit.result
        relus = (node for node in graph.node if node.op_type == "Relu" and transit in node.input)
        rectified = next((node.output[0] for node in relus), transit)
        graph.node.append(helper.make_node("Transpose", [rectified], [frames], perm=[0, 2, 1]))
    matrix = np.vstack([network.output.weight[:, :, 0].T, network.output.bias])
    graph.initializer.append(numpy_helper.from_array(matrix, layer))
    graph.output.extend(map(helper.make_empty_tensor_value_info, POOLING_OUTPUTS))


def _arrange(convs: list[Conv], norms: deque[Norm]) -> CamPlus | None:
    by_kernel: dict[tuple[int, ...], deque[Conv]] = defaultdict(deque)
    for conv in convs:
        by_kernel[conv.weight.shape[2:]].append(conv)
    planar, shortcuts = by_kernel[3, 3], by_kernel[1, 1]
    pointwise, local = by_kernel[(1,)], by_kernel[(3,)]
    stem, reduce = planar.popleft(), planar.pop()
    delay, output = by_kernel[(5,)].pop(), _fold(pointwise.pop(), norms.pop())
    residuals = []
    while planar:
        first, second = planar.popleft(), planar.popleft()
        shortcut = shortcuts.popleft() if max(first.strides) > 1 else None
        residuals.append(Residual(first, second, shortcut))
    blocks, layers = [], []
    while norms:
        norm, conv = norms.popleft(), pointwise.popleft()
        # Within a block each layer's output joins its input, so the next input is wider.
        if norms and len(norms[0].gain) > len(norm.gain):
            layers.append(
                DenseLayer(norm, conv, local.popleft(), pointwise.popleft(), pointwise.popleft())
            )
        else:
            blocks.append(DenseBlock(layers, norm, conv))
            layers = []
    if not blocks or any(by_kernel.values()):
        return None
    return CamPlus(stem, residuals, reduce, delay, blocks, output)


def _weighted_nodes(graph: onnx.GraphProto) -> tuple[list[Conv], deque[Norm]]:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    convs: list[Conv] = []
    norms: deque[Norm] = deque()
    for node in graph.node:
        settings: dict[str, Any] = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if node.op_type == "Constant" and "value" in settings:
            constants[node.output[0]] = numpy_helper.to_array(settings["value"])
        elif node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
        elif node.op_type == "Conv":
            weight, *given = (constants[name] for name in node.input[1:])
            bias = given[0] if given else np.zeros(len(weight), dtype=np.float32)
            ones = [1] * (weight.ndim - 2)
            strides, gaps = (settings.get(name, ones)[::-1] for name in ("strides", "dilations"))
            weight = weight.swapaxes(2, -1)
            convs.append(Conv(weight, bias, strides, gaps, node.input[0], node.output[0]))
        elif node.op_type == "BatchNormalization":
            scale, shift, mean, variance = (constants[name] for name in node.input[1:])
            deviation = np.sqrt(variance + settings.get("epsilon", 1e-5))
            gain = scale / deviation
            norms.append(Norm(gain, shift - gain * mean, mean, deviation, node.input[0]))
    return convs, norms


def _fold(conv: Conv, norm: Norm) -> Conv:
    weight = conv.weight * norm.gain[:, None, None]
    return replace(conv, weight=weight, bias=conv.bias * norm.gain + norm.offset)
