"""Puts Silero's voice detector into the package at build time.

The makers' wheel depends on PyTorch, which we do not need, so it cannot be a dependency. We take
the model and its licence out of that wheel, from whichever index pip is set up to use.

ONNX Runtime runs a convolution once for each stream in a batch. We rewrite each as one matrix
product over the whole batch, which gives the same scores in a third of the time.
"""

import copy
import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from onnx import numpy_helper
from onnx.helper import make_node

VERSION = "6.3"
WHEEL_SHA256 = "4ac390372ab796e13051684f3f61bb87e2ee49ed947626285f4d55a19e6a3b90"
MODEL_SHA256 = "f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31"


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def fetch(model: Path) -> None:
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


def as_product(
    conv: onnx.NodeProto, length: int, graph: onnx.GraphProto
) -> tuple[list[onnx.NodeProto], int]:
    """The nodes that replace a 1-D convolution over `length` steps, and its output's length."""
    source, out = conv.input[0], conv.output[0]
    stored = [next(t for t in graph.initializer if t.name == name) for name in conv.input[1:]]
    weight, *bias = map(numpy_helper.to_array, stored)
    for tensor in stored:
        graph.initializer.remove(tensor)
    settings = {attribute.name: attribute.ints for attribute in conv.attribute}
    (outputs, inputs, width), pad, stride = (
        weight.shape,
        settings["pads"][0],
        settings["strides"][0],
    )
    steps = (length + 2 * pad - width) // stride + 1

    def constant(name: str, value: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), f"{out}/{name}"))
        return f"{out}/{name}"

    if inputs == 1:  # The Fourier transform, whose frames are each two neighbouring strides.
        axis, strides = constant("axis", [1]), f"{out}/strides"
        halves = [f"{out}/half{start}" for start in (0, 1)]
        return [
            make_node("Reshape", [source, constant("shape", [-1, steps + 1, stride])], [strides]),
            *(
                make_node(
                    "Slice",
                    [strides, constant(f"from{n}", [n]), constant(f"to{n}", [n + steps]), axis],
                    [half],
                )
                for n, half in enumerate(halves)
            ),
            make_node("Concat", halves, [f"{out}/frames"], axis=2),
            make_node("MatMul", [f"{out}/frames", constant("basis", weight[:, 0].T)], [f"{out}/t"]),
            make_node("Transpose", [f"{out}/t"], [out], perm=[0, 2, 1]),
        ], steps

    # The rest span at most four steps, so each fits in one dense matrix.
    dense = np.zeros((inputs, length + 2 * pad, outputs, steps), np.float32)
    for step in range(steps):
        dense[:, step * stride : step * stride + width, :, step] = weight.transpose(1, 2, 0)
    matrix = constant("matrix", dense[:, pad : pad + length].reshape(inputs * length, -1))
    offsets = constant("bias", np.repeat(bias[0], steps))
    return [
        make_node("Flatten", [source], [f"{out}/flat"]),
        make_node("Gemm", [f"{out}/flat", matrix, offsets], [f"{out}/product"]),
        make_node("Reshape", [f"{out}/product", constant("shape", [-1, outputs, steps])], [out]),
    ], steps


def for_batches(model: onnx.ModelProto) -> onnx.ModelProto:
    (by_rate,) = (node for node in model.graph.node if node.op_type == "If")
    for branch in by_rate.attribute:
        graph, nodes = branch.g, []
        length = 640 if branch.name == "then_branch" else 320  # A padded window: 16 or 8 kHz.
        for node in graph.node:
            replacement = [copy.deepcopy(node)]
            if node.op_type == "Conv":
                replacement, length = as_product(node, length, graph)
            nodes += replacement
        del graph.node[:]
        graph.node.extend(nodes)
    return model


class SileroHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        model = Path(self.root, "src/stayline/audio/silero_vad.onnx")
        if not model.exists() or sha256(model) != MODEL_SHA256:
            fetch(model)
        onnx.save(for_batches(onnx.load(model)), model.with_suffix(".batched.onnx"))
