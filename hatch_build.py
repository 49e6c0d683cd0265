"""Puts Silero's voice detector into the package at build time.

The makers' wheel depends on PyTorch, which we do not need, so it cannot be a dependency. We take
the model and its licence out of that wheel, from whichever index pip is set up to use.
"""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

VERSION = "6.3"
WHEEL_SHA256 = "4ac390372ab796e13051684f3f61bb87e2ee49ed947626285f4d55a19e6a3b90"
MODEL_SHA256 = "f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31"


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class SileroHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        model = Path(self.root, "src/stayline/audio/silero_vad.onnx")
        if model.exists() and sha256(model) == MODEL_SHA256:
            return
        with tempfile.TemporaryDirectory() as folder:
            download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder]
            subprocess.run(
                [sys.executable, "-m", "pip", *download, f"silero-vad=={VERSION}"], check=True
            )
            (wheel,) = Path(folder).glob("*.whl")
            if sha256(wheel) != WHEEL_SHA256:
                raise RuntimeError(f"{wheel.name} does not have the SHA-256 {WHEEL_SHA256}")
            with zipfile.ZipFile(wheel) as archive:
                licence = archive.read(f"silero_vad-{VERSION}.dist-info/licenses/LICENSE")
                model.with_suffix(".LICENSE").write_bytes(licence)
                model.write_bytes(archive.read("silero_vad/data/silero_vad.onnx"))
