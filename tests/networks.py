"""Small ONNX speaker networks with random weights."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

# As PyTorch exports it.
_POOLING = {
    "kernel_shape": [100],
    "strides": [100],
    "pads": [0, 0],
    "ceil_mode": 1,
    "count_include_pad": 1,
}


class _Builder:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def __call__(self, operator, *inputs, **attributes):
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"k{len(self.constants)}"))
        return self.constants[-1].name

    def conv(self, x, inputs, outputs, *kernel, gap=1, **attributes):
        weight = self.random.normal(size=(outputs, inputs, *kernel))
        weight -= weight.reshape(outputs, -1).mean(axis=1).reshape(-1, *[1] * (weight.ndim - 1))
        weight *= (2 / weight[0].size) ** 0.5
        pads, gaps = [size // 2 * gap for size in kernel] * 2, [gap] * len(kernel)
        bias = self.random.normal(0, 0.1, outputs)
        return self("Conv", x, weight, bias, pads=pads, dilations=gaps, **attributes)

    def norm(self, x, width):
        gain = self.random.uniform(0.5, 1.5, width) * np.where(np.arange(width) % 7, 1, -1)
        shift, mean = self.random.normal(0, 0.3, (2, width))
        return self("BatchNormalization", x, gain, shift, mean, self.random.uniform(1, 4, width))

    def model(self, source, result, shape, metadata):
        self.nodes[-1].output[0] = result
        graph = helper.make_graph(
            self.nodes,
            "speaker",
            [helper.make_tensor_value_info(source, TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(result, TensorProto.FLOAT, None)],
            self.constants,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
        helper.set_model_props(model, metadata)
        return model


def spread_network(source="x", result="embedding", *, shape=("B", "T", 80), scale=1.0, **metadata):
    """Its vector is each band's mean square, which a test can work out from the features."""
    add = _Builder(0)
    add("Mul", add("ReduceMean", add("Mul", source, source), axes=[1], keepdims=0), scale)
    return add.model(source, result, shape, metadata)


def pooling_network(**changes):
    """Its vector is each band's mean square in the last window of CAM++'s pooling, plus one."""
    add = _Builder(0)
    squares = add("Transpose", add("Mul", "x", "x"), perm=[0, 2, 1])
    add("Add", add("Gather", add("AveragePool", squares, **_POOLING | changes), -1, axis=2), 1.0)
    return add.model("x", "embedding", ["B", "T", 80], {})


def small_camplus(seed=0, *, negated=False):
    """CAM++ with few, narrow layers, and with other shape plumbing than PyTorch's exporter's."""
    add = _Builder(seed)
    halve = {"strides": [2, 1]}
    x = add("Unsqueeze", add("Transpose", "x", perm=[0, 2, 1]), [1])
    x = add("Relu", add.conv(x, 1, 8, 3, 3))
    for strided in (True, False):
        shortcut = add.conv(x, 8, 8, 1, 1, **halve) if strided else x
        y = add("Relu", add.conv(x, 8, 8, 3, 3, **(halve if strided else {})))
        x = add("Relu", add("Add", add.conv(y, 8, 8, 3, 3), shortcut))
    x = add("Reshape", add("Relu", add.conv(x, 8, 8, 3, 3, **halve)), [0, 160, -1])
    x, width = add("Relu", add.conv(x, 160, 32, 5, strides=[2])), 32
    for gap in (1, 2):
        for _ in range(2):
            x, width = add("Concat", x, _masked_layer(add, x, width, gap), axis=1), width + 16
        x, width = add.conv(add("Relu", add.norm(x, width)), width, width // 2, 1), width // 2
    x = add("Relu", x)
    mean = add("ReduceMean", x, axes=[2])
    centred = add("Sub", x, mean)
    frames = add("Sub", add("Gather", add("Shape", x), 2), 1)
    squares = add("ReduceSum", add("Mul", centred, centred), [2])
    deviation = add("Sqrt", add("Div", squares, add("Cast", frames, to=TensorProto.FLOAT)))
    x = add("Flatten", add.conv(add("Concat", mean, deviation, axis=1), 2 * width, 24, 1))
    add("Neg" if negated else "Identity", add.norm(x, 24))
    return add.model("x", "embedding", ["B", "T", 80], {})


def _masked_layer(add, x, width, gap):
    hidden = add("Relu", add.conv(add("Relu", add.norm(x, width)), width, 32, 1))
    pooled = add("AveragePool", hidden, **_POOLING)
    frames = add("Gather", add("Shape", hidden), 2)
    segments = add("Gather", pooled, add("Div", add("Range", 0, frames, 1), 100), axis=2)
    context = add("Add", add("ReduceMean", hidden, axes=[2]), segments)
    mask = add("Sigmoid", add.conv(add("Relu", add.conv(context, 32, 16, 1)), 16, 16, 1))
    return add("Mul", add.conv(hidden, 32, 16, 3, gap=gap), mask)


def saved(model, path):
    path.write_bytes(model.SerializeToString())
    return path
