"""ONNX Runtime, and the models that the build puts in this folder."""

import os
from pathlib import Path
from typing import Any

from stayline.protocol.errors import Unavailable


def import_onnxruntime() -> Any:
    """Imports ONNX Runtime with its telemetry, which is on by default, turned off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def packaged_model(name: str) -> Any:
    """A session that runs on its caller's thread, and no other."""
    if not (path := Path(__file__).with_name(name)).exists():
        raise Unavailable(f"{path} is missing. It is added at build time: install Stayline again.")
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for each size of batch.
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
