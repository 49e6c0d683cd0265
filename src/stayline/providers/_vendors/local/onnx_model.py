"""An ONNX model on the CPU, whose runs stop when their job is cancelled."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stayline.audio.onnx_models import import_onnxruntime
from stayline.providers._vendors.local.worker import Job


class OnnxModel:
    def __init__(self, path: Path, threads: int) -> None:
        self._runtime = import_onnxruntime()
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Otherwise some 8-bit weights are turned back into floats on every run, not once.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        self._session = self._runtime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        self.input_shapes = {each.name: each.shape for each in self._session.get_inputs()}
        self._options: Any = None

    def serve(self, job: Job[Any]) -> None:
        """From now on, a run raises if this job has been cancelled."""
        options = self._options = self._runtime.RunOptions()
        options.log_severity_level = 4  # A stopped run is logged as an error.
        job.on_cancel = lambda: setattr(options, "terminate", True)
        if job.cancelled:
            job.on_cancel()

    def run(self, outputs: list[str] | None, inputs: Mapping[str, Any]) -> list[Any]:
        return list(self._session.run(outputs, inputs, self._options))
