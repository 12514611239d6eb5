"""CAM++ written again in floating point, computing the same with less work.

Channels come last, so that most layers are one matrix product with weights packed in advance.
"""

from dataclasses import replace

import numpy as np

from voxseal.models.network.graph import FLOAT, Graph, Grid
from voxseal.models.network.onnxfile import CamPlus, Conv, DenseLayer, Norm

_SEGMENT = 100  # Frames that share one context mask.


def write_floats(graph: Graph, network: CamPlus, features: str) -> str:
    """Add the nodes that turn `features` into the embedding, and name the tensor that is pooled."""
    x = graph.add("Relu", _conv(graph, _head(graph, network, features), network.delay))
    x = graph.add("Transpose", x, perm=[0, 2, 1])
    frames = graph.add("Gather", graph.add("Shape", x), 1)
    segment_of, pooling = segments_of(graph, frames)
    for block in network.blocks:
        for layer in block.layers:
            hidden = graph.add("Relu", _after_norm(graph, x, layer.norm, layer.bottleneck))
            mask = context_mask(graph, hidden, layer, pooling)
            mask = graph.add("Gather", mask, segment_of, axis=1)
            local = graph.add("Mul", _over_time(graph, hidden, layer.local, frames), mask)
            x = graph.add("Concat", x, local, axis=2)
        x = _after_norm(graph, x, block.norm, block.transit)
    return pool(graph, x, frames, network.output)


def _head(graph: Graph, network: CamPlus, features: str) -> str:
    """The 2-D residual network. Shape (1, channels * bands, frames)."""
    x = graph.add("Unsqueeze", graph.add("Transpose", features, perm=[0, 2, 1]), [1])
    x = graph.add("Relu", _conv(graph, x, network.stem))
    for residual in network.residuals:
        y = _conv(graph, graph.add("Relu", _conv(graph, x, residual.first)), residual.second)
        shortcut = _conv(graph, x, residual.shortcut) if residual.shortcut else x
        x = graph.add("Relu", graph.add("Add", y, shortcut))
    x = graph.add("Relu", _conv(graph, x, network.reduce))
    return graph.add("Reshape", x, [1, network.delay.weight.shape[1], -1])


def _conv(graph: Graph, x: str, conv: Conv) -> str:
    """A convolution with channels first and time last, as in the plain graph."""
    return graph.add(
        "Conv",
        x,
        conv.weight.swapaxes(2, -1),
        conv.bias,
        strides=conv.strides[::-1],
        dilations=conv.dilations[::-1],
        pads=2 * conv.pads[::-1],
    )


def _after_norm(graph: Graph, x: str, norm: Norm, conv: Conv) -> str:
    """`conv` of relu(gain * x + offset), which is max(gain * x, -offset) + offset."""
    shifted = replace(conv, bias=conv.bias + conv.weight[:, :, 0] @ norm.offset)
    return affine(graph, graph.add("Max", graph.add("Mul", x, norm.gain), -norm.offset), shifted)


def _over_time(graph: Graph, x: str, conv: Conv, frames: str) -> str:
    """A convolution as the product of each frame's neighbours, side by side, with one matrix."""
    [pad], [gap], taps = conv.pads, conv.dilations, conv.weight.shape[2]
    positions = graph.add("Unsqueeze", graph.add("Range", 0, frames, 1), [1])
    neighbours = graph.add("Add", positions, np.arange(taps) * gap)
    gathered = graph.add("Gather", graph.add("Pad", x, [0, pad, 0] * 2), neighbours, axis=1)
    flat = replace(conv, weight=conv.weight.swapaxes(1, 2).reshape(len(conv.bias), -1, 1))
    return affine(graph, graph.add("Reshape", gathered, [0, 0, -1]), flat)


def segments_of(graph: Graph, frames: str) -> tuple[str, str]:
    """Each frame's segment, and the matrix that adds each segment's mean to the overall mean."""
    segment_of = graph.add("Div", graph.add("Range", 0, frames, 1), _SEGMENT)
    segments = graph.add("Div", graph.add("Range", 0, frames, _SEGMENT), _SEGMENT)
    inside = graph.add("Equal", graph.add("Unsqueeze", segments, [1]), segment_of)
    inside = graph.add("Cast", inside, to=FLOAT)
    means = graph.add("Div", inside, graph.add("ReduceSum", inside, [1]))
    overall = graph.add("Reciprocal", graph.add("Cast", frames, to=FLOAT))
    return segment_of, graph.add("Add", means, overall)


def context_mask(
    graph: Graph, hidden: str, layer: DenseLayer, pooling: str, grid: Grid | None = None
) -> str:
    """One mask for each segment. The plain graph works it out again for every frame."""
    squeezed = affine(graph, graph.add("MatMul", pooling, hidden), layer.squeeze, grid)
    return graph.add("Sigmoid", affine(graph, graph.add("Relu", squeezed), layer.excite))


def affine(graph: Graph, floats: str, conv: Conv, grid: Grid | None = None) -> str:
    """A pointwise convolution in floating point, of values or of places on a grid."""
    weight, bias = conv.weight[:, :, 0], conv.bias
    if grid:
        weight, bias = weight * grid.step, bias + weight @ grid.base
    return graph.add("Add", graph.add("MatMul", floats, weight.T), bias)


def pool(graph: Graph, x: str, frames: str, output: Conv) -> str:
    """Add the `output` layer of the mean and deviation of relu(x), and return relu(x)."""
    x = graph.add("Relu", x)
    mean = graph.add("ReduceMean", x, axes=[1])
    centred = graph.add("Sub", x, mean)
    squares = graph.add("ReduceSum", graph.add("Mul", centred, centred), [1])
    variance = graph.add("Div", squares, graph.add("Cast", graph.add("Sub", frames, 1), to=FLOAT))
    statistics = graph.add("Concat", mean, graph.add("Sqrt", variance), axis=2)
    affine(graph, graph.add("Flatten", statistics), output)
    return x
