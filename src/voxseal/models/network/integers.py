"""CAM++ up to its pooling, written again on bytes with the channels last.

Beyond the rounding, it computes what the plain graph does.
"""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from voxseal.arrays import Floats
from voxseal.models.network.graph import FLOAT, ONE, TOP, Coded, Graph, Grid, round_weights
from voxseal.models.network.onnxfile import CamPlus, Conv, DenseBlock, DenseLayer

_SEGMENT = 100  # Frames that share one context mask.
_MIDDLE = 128
_FEATURE_STEP = 16 / _MIDDLE
_FEATURE_COPIES = 4

# Room beyond the values seen. Rounding errors average out over time, but clipping does not.
_HEAD_ROOM, _BOTTLENECK_ROOM, _LOCAL_ROOM, _DENSE_ROOM = 1.25, 3.5, 2.0, 1.3
_DEVIATIONS = 7  # Around the mean in training, where a normalisation has recorded it.
_DEEPEST_TERM = 128  # Below this many steps, the ReLU after a sum gives zero anyway.
_OPEN_MASK = 0.15  # How far a mask that was always seen shut is expected to open.
_FLOOR = 0.5  # The least range of a channel, as a share of the mean range.


def observed_tensors(network: CamPlus) -> tuple[set[str], set[str]]:
    """The plain graph's tensors that `write_integers` must see in full, and at their extremes."""
    layers = [layer for block in network.blocks for layer in block.layers]
    convs = [network.stem, network.reduce, network.delay, *(layer.local for layer in layers)]
    for residual in network.residuals:
        convs += filter(None, (residual.first, residual.second, residual.shortcut))
    in_full = {conv.source for conv in convs} | {block.norm.source for block in network.blocks}
    return in_full, {conv.result for conv in [*convs, *(layer.bottleneck for layer in layers)]}


def write_integers(graph: Graph, network: CamPlus, features: str) -> str:
    """Add the nodes that turn `features` into the tensor that is pooled, and name that."""
    first, *others = network.blocks
    grids = [_dense_grid(graph, first, rectified=len(network.delay.bias))]
    grids += [_dense_grid(graph, block) for block in others]
    x = _delay(graph, _head(graph, network, features), network.delay, grids[0])
    frames = graph.add("Gather", graph.add("Shape", x.name), 1)
    context = _segments_of(graph, frames)
    for block, grid, onward in zip_longest(network.blocks, grids, grids[1:]):
        joined = graph.seen[block.norm.source]
        for layer in block.layers:
            x = _dense_layer(graph, x, layer, grid, joined, context)
        x, examples = graph.rectify(x, block.norm, joined)
        if onward:
            x = graph.conv(x, block.transit, onward[: len(block.transit.bias)], examples)
    return graph.add("Relu", _last_transit(graph, x, network.blocks[-1].transit, examples, frames))


def _last_transit(graph: Graph, x: Coded, conv: Conv, examples: Floats, frames: str) -> str:
    """A pointwise convolution whose mean over the clip is that of its unrounded weights.

    The embedding is more sensitive to these weights than to all others together, since pooling
    comes next, and it does not average out an error that every frame shares.
    """
    weight, bias = _on_grid(conv, x.grid)
    whole, scales = round_weights(weight, examples / x.grid.step)
    product = graph.add("MatMulIntegerToFloat", x.name, whole.T.astype(np.int8), ONE, scales)
    ones = graph.add("Expand", np.ones((1, 1), np.uint8), graph.add("Unsqueeze", frames, [0]))
    total = graph.add("Cast", graph.add("MatMulInteger", ones, x.name), to=FLOAT)
    mean = graph.add("Div", graph.add("Flatten", total), graph.add("Cast", frames, to=FLOAT))
    lost = graph.add("Gemm", mean, (weight - whole * scales[:, None]).T, bias)
    return graph.add("Add", product, lost)


def _on_grid(conv: Conv, grid: Grid) -> tuple[Floats, Floats]:
    """The weights and bias of a pointwise convolution, for inputs that are places on `grid`."""
    weight = conv.weight[:, :, 0]
    return weight * grid.step, conv.bias + weight @ grid.base


def _head(graph: Graph, network: CamPlus, features: str) -> Coded:
    """The 2-D residual network. Shape (1, frames, bands, channels)."""
    x = _stem(graph, features, network.stem)
    followers = [*(residual.first for residual in network.residuals[1:]), network.reduce]
    sums = [_positive(graph, conv.source, _HEAD_ROOM).step for conv in followers]
    for index, residual in enumerate(network.residuals):
        # A sum's terms need proportional grids, so one with no shortcut keeps its input's grid.
        profile = np.max(sums[index : index + 2], axis=0) if residual.shortcut else x.grid.step
        y = graph.conv(x, residual.first, _positive(graph, residual.first.result, _HEAD_ROOM))
        terms = _term(graph, y, residual.second, profile)
        if residual.shortcut:
            terms += _term(graph, x, residual.shortcut, profile)
        else:
            terms += (x.name, ONE, np.uint8(0))
        x = Coded(graph.add("QLinearAdd", *terms, ONE, np.uint8(0)), Grid.of(profile))
    return graph.conv(x, network.reduce, _positive(graph, network.reduce.result, _HEAD_ROOM))


def _stem(graph: Graph, features: str, conv: Conv) -> Coded:
    """One byte is too coarse for a feature, so several copies are each rounded differently."""
    offsets = ((np.arange(_FEATURE_COPIES) + 0.5) / _FEATURE_COPIES - 0.5) * _FEATURE_STEP
    copies = graph.add("Add", graph.add("Unsqueeze", features, [1]), offsets[:, None, None])
    rounded = graph.add("QuantizeLinear", copies, _FEATURE_STEP, np.uint8(_MIDDLE))
    grid = Grid.of(np.full(_FEATURE_COPIES, _FEATURE_STEP, dtype=np.float32), _MIDDLE)
    x = Coded(graph.add("Transpose", rounded, perm=[0, 2, 3, 1]), grid)
    examples = graph.seen[conv.source].repeat(_FEATURE_COPIES, axis=-1)
    weight = (conv.weight / np.float32(_FEATURE_COPIES)).repeat(_FEATURE_COPIES, axis=1)
    shared = replace(conv, weight=weight)
    return graph.conv(x, shared, _positive(graph, conv.result, _HEAD_ROOM), examples)


def _term(graph: Graph, x: Coded, conv: Conv, profile: Floats) -> tuple[object, ...]:
    """A convolution as a term of `QLinearAdd`: its name, its step in the sum's, and its zero."""
    low, high = (ends / profile for ends in _range(graph, conv.result))
    below, above = float(np.clip(-low.min(), 0, _DEEPEST_TERM)), float(max(high.max(), 1))
    ratio = (below + above) / TOP
    y = graph.conv(x, conv, Grid.of(profile * ratio, round(below / ratio)))
    return y.name, ratio, np.uint8(y.grid.zero)


def _delay(graph: Graph, x: Coded, conv: Conv, grid: Grid) -> Coded:
    """Join bands and channels, and halve the frame rate. Shape (1, frames, channels)."""
    order = np.arange(conv.weight.shape[1]).reshape(len(x.grid.step), -1).T  # Band by band.
    joined = Coded(
        graph.add("Reshape", x.name, [0, 0, -1]), Grid.of(np.tile(x.grid.step, len(order)))
    )
    examples = graph.seen[conv.source][:, order.ravel()]
    reordered = replace(conv, weight=conv.weight[:, order.ravel()])
    return graph.conv(joined, reordered, grid[: len(conv.bias)], examples)


def _dense_layer(
    graph: Graph, x: Coded, layer: DenseLayer, grid: Grid, joined: Floats, context: tuple[str, str]
) -> Coded:
    """`x` with the layer's output joined on. `grid` and `joined` are those of the whole block."""
    segment_of, pooling = context
    rectified, examples = graph.rectify(x, layer.norm, joined)
    hidden_grid = _positive(graph, layer.bottleneck.result, _BOTTLENECK_ROOM)
    hidden = graph.conv(rectified, layer.bottleneck, hidden_grid, examples)
    peaks = np.abs(_range(graph, layer.local.result)).max(axis=0)
    step = _floored(peaks) * _LOCAL_ROOM / _MIDDLE
    local = graph.conv(hidden, layer.local, Grid.of(step, _MIDDLE))
    width = len(x.grid.step)
    added = grid[width : width + len(step)]
    masks = graph.add("Mul", _context_masks(graph, hidden, layer, pooling), step / added.step)
    y = graph.add("DequantizeLinear", local.name, ONE, np.uint8(_MIDDLE))
    y = graph.add("Mul", y, graph.add("Gather", masks, segment_of))
    y = graph.add("QuantizeLinear", graph.add("Sub", y, added.base / added.step), ONE, np.uint8(0))
    return Coded(graph.add("Concat", x.name, y, axis=2), grid[: width + len(step)])


def _segments_of(graph: Graph, frames: str) -> tuple[str, str]:
    """Each frame's segment, and the matrix that adds each segment's mean to the overall mean."""
    segment_of = graph.add("Div", graph.add("Range", 0, frames, 1), _SEGMENT)
    segments = graph.add("Div", graph.add("Range", 0, frames, _SEGMENT), _SEGMENT)
    inside = graph.add("Equal", graph.add("Unsqueeze", segments, [1]), segment_of)
    inside = graph.add("Cast", inside, to=FLOAT)
    means = graph.add("Div", inside, graph.add("ReduceSum", inside, [1]))
    overall = graph.add("Reciprocal", graph.add("Cast", frames, to=FLOAT))
    return segment_of, graph.add("Add", means, overall)


def _context_masks(graph: Graph, hidden: Coded, layer: DenseLayer, pooling: str) -> str:
    """Shape (segments, channels). The plain graph works a mask out again for every frame."""
    context = graph.add("MatMul", pooling, graph.add("Cast", hidden.name, to=FLOAT))
    weight, bias = _on_grid(layer.squeeze, hidden.grid)
    y = graph.add("Flatten", context, axis=2)
    y = graph.add("FusedGemm", y, weight.T, bias, activation="Relu")
    excite = layer.excite
    return graph.add("FusedGemm", y, excite.weight[:, :, 0].T, excite.bias, activation="Sigmoid")


def _dense_grid(graph: Graph, block: DenseBlock, *, rectified: int = 0) -> Grid:
    """One grid for all of a block's channels, so that joining them copies only bytes.

    The first `rectified` channels come out of a ReLU.
    """
    low, high = _range(graph, block.norm.source)
    spread = _DEVIATIONS * block.norm.deviation
    low, high = (
        np.minimum(low, block.norm.mean - spread),
        np.maximum(high, block.norm.mean + spread),
    )
    room = (_DENSE_ROOM - 1) / 2 * (high - low)
    low, high = low - room, high + room
    for layer in block.layers:
        # A mask that is nearly always shut makes for a small range with rare large values.
        opened = _OPEN_MASK * np.abs(_range(graph, layer.local.result)).max(axis=0)
        added = slice(len(layer.norm.gain), len(layer.norm.gain) + len(opened))
        high[added] = np.maximum(high[added], np.minimum(opened, 2 * high[added]))
    # Values that every ReLU in the block turns into zero need no codes.
    cut = high - block.norm.deviation
    for norm in (*(layer.norm for layer in block.layers), block.norm):
        own = np.where(norm.gain > 0, -norm.offset / norm.gain, -np.inf)
        cut[: len(own)] = np.minimum(cut[: len(own)], own)
    low = np.maximum(low, cut)
    low[:rectified] = 0
    return Grid((high - low) / TOP, low)


def _positive(graph: Graph, name: str, room: float) -> Grid:
    """A grid from zero up to `room` times the most that each channel was seen to reach."""
    return Grid.of(_floored(_range(graph, name)[1]) * room / TOP)


def _floored(peaks: Floats) -> Floats:
    """A channel that the examples left quiet may not be so for another voice."""
    return np.asarray(np.maximum(peaks, _FLOOR * np.abs(peaks).mean()))


def _range(graph: Graph, name: str) -> tuple[Floats, Floats]:
    values = graph.seen[name].reshape(-1, graph.seen[name].shape[-1])
    return values.min(axis=0), values.max(axis=0)
