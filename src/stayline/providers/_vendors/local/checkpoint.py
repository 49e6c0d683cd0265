"""Reading a Transformers checkpoint with numpy alone."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stayline.protocol.errors import ProviderError

_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def checkpoint_files(files: Sequence[str], optional: Sequence[str]) -> list[str]:
    """The files that a conversion reads, or none if these are not a safetensors checkpoint."""
    weights = list(filter(_WEIGHTS.fullmatch, files))
    if not weights or not {"config.json", "tokenizer.json"} <= set(files):
        return []
    return ["config.json", "tokenizer.json", *(f for f in optional if f in files), *weights]


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object, which is empty if there is no such file."""
    try:
        data = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise ProviderError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise ProviderError(f"{path} does not hold a JSON object.")
    return data


def vocabulary(tokenizer: dict[str, Any]) -> dict[int, str]:
    """Each token by its id, from the contents of tokenizer.json."""
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    return tokens | {added["id"]: added["content"] for added in tokenizer["added_tokens"]}


class Weights:
    """A folder's tensors, each read from disk when it is asked for.

    The format: https://github.com/huggingface/safetensors#format
    """

    def __init__(self, folder: Path) -> None:
        self._places: dict[str, tuple[Path, int, dict[str, Any]]] = {}
        for path in sorted(folder.iterdir()):
            if _WEIGHTS.fullmatch(path.name):
                self._index(path)

    def _index(self, path: Path) -> None:
        with path.open("rb") as stream:
            header_bytes = int.from_bytes(stream.read(8), "little")
            if header_bytes > path.stat().st_size:
                raise ValueError(f"{path.name} is not a safetensors file")
            for name, tensor in json.loads(stream.read(header_bytes)).items():
                self._places[name] = (path, 8 + header_bytes, tensor)

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        path, data_start, tensor = self._places[name]
        start, end = tensor["data_offsets"]
        dtype = np.dtype(_DTYPES[tensor["dtype"]])
        values = np.fromfile(
            path, dtype, (end - start) // dtype.itemsize, offset=data_start + start
        )
        if tensor["dtype"] == "BF16":  # The top half of a float32.
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(tensor["shape"])
