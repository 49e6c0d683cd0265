"""Language models for llama.cpp: ready-made GGUF, or converted from safetensors."""

import re
from collections.abc import Sequence
from pathlib import Path

from stayline.protocol.errors import ProviderError
from stayline.providers._vendors.local.checkpoint import checkpoint_files
from stayline.providers._vendors.local.store import Choice, Format, only_one

_OPTIONAL = ("tokenizer_config.json", "chat_template.jinja")
_PREFERRED = ("q4_k_m", "q8_0")
_SHARD = re.compile(r"-\d{5}-of-\d{5}\.gguf$")


class GgufFormat(Format):
    modules = ("xllamacpp", "gguf")

    def choose(self, name: str, files: Sequence[str], named: str | None) -> Choice:
        models: dict[str, list[str]] = {}  # A large model is split over several files.
        for file in files:
            if file.lower().endswith(".gguf") and not Path(file).name.startswith("mmproj"):
                models.setdefault(_SHARD.sub("", file), []).append(file)
        if named and (shards := models.get(_SHARD.sub("", named))):
            return Choice(shards, ready_made=True)
        if models and not named:
            firsts = [shards[0] for shards in models.values()]
            preferred = ([f for f in firsts if kind in f.lower()] for kind in _PREFERRED)
            first = only_one(name, next(filter(None, preferred), firsts))
            return Choice(models[_SHARD.sub("", first)], ready_made=True)
        checkpoint = checkpoint_files(files, _OPTIONAL)
        if checkpoint and named in (None, *checkpoint):
            return Choice(checkpoint, ready_made=False)
        raise ProviderError(
            f"'{name}' holds no language model. It needs a .gguf file, or model.safetensors with "
            "config.json and tokenizer.json."
        )

    def check(self, name: str, folder: Path) -> None:
        from stayline.providers._vendors.local.gguf_convert import obstacle

        if reason := obstacle(folder):
            raise ProviderError(
                f"Cannot convert '{name}': {reason}. Use a GGUF of a chat model instead, "
                "named as 'owner/repo/file.gguf' or by its path."
            )

    def convert(self, source: Path, target: Path) -> None:
        from stayline.providers._vendors.local.gguf_convert import convert

        convert(source, target / "model.gguf")
