"""The one way in which voxseal starts onnxruntime."""

import os
from typing import Any


def runtime() -> Any:
    """The onnxruntime module, with its telemetry off."""
    # Without this, loading it stores a device identifier and starts a thread that uploads events.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows' event tracing ignores the variable.
    return onnxruntime


def runtime_version() -> tuple[int, ...]:
    """Its major and minor version."""
    return tuple(map(int, runtime().__version__.split(".")[:2]))


def open_session(model: bytes, *, optimise: bool = True, threads: int = 1) -> Any:
    """Load an ONNX graph to run on whichever thread calls it, and `threads` - 1 of its own."""
    onnxruntime = runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # It would keep a plan for every length of input.
    options.add_session_config_entry("session.load_model_format", "ONNX")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )
