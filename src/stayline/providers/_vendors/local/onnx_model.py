"""An ONNX model on the CPU, whose runs stop when their job is cancelled."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from stayline.audio.onnx_models import import_onnxruntime
from stayline.providers._vendors.local.worker import Job

_sessions: "WeakValueDictionary[tuple[Path, int, str | None], Any]" = WeakValueDictionary()


class OnnxModel:
    """Each is for one thread. Those made from the same file share its weights."""

    def __init__(self, path: Path, threads: int, also_output: str | None = None) -> None:
        key = (path, threads, also_output)
        self._session = _sessions[key] = _sessions.get(key) or _load(*key)
        self.input_shapes = {each.name: each.shape for each in self._session.get_inputs()}
        self._options: Any = None

    def serve(self, job: Job[Any]) -> None:
        """From now on, a run raises if this job has been cancelled."""
        options = self._options = import_onnxruntime().RunOptions()
        options.log_severity_level = 4  # A stopped run is logged as an error.
        job.on_cancel = lambda: setattr(options, "terminate", True)
        if job.cancelled:
            job.on_cancel()

    def run(self, outputs: list[str] | None, inputs: Mapping[str, Any]) -> list[Any]:
        return list(self._session.run(outputs, inputs, self._options))


def _load(path: Path, threads: int, also_output: str | None) -> Any:
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Otherwise some 8-bit weights are turned back into floats on every run, not once.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    model = path.read_bytes() + _as_output(also_output) if also_output else str(path)
    session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])
    session._model_bytes = None  # Kept only for a change of provider, and as large as the model.
    return session


def _as_output(name: str) -> bytes:
    """`graph { output { name } }`. Protobuf merges a message into the one that it is added to."""
    message = name.encode()
    for field in (1, 12, 7):
        message = bytes([field << 3 | 2, len(message)]) + message
    return message
