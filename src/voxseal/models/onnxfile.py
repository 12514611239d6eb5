"""Checking and correcting an ONNX file before onnxruntime sees it."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnx
from onnx.external_data_helper import uses_external_data

from voxseal.errors import ModelError
from voxseal.models.rewrite.layers import add_pooling_outputs, read_camplus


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
