"""Whisper for CTranslate2: ready-made, or converted from safetensors to int8."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stayline.protocol.errors import ProviderError
from stayline.providers._vendors.local.checkpoint import (
    Weights,
    checkpoint_files,
    read_json,
    vocabulary,
)
from stayline.providers._vendors.local.runtimes import import_runtime
from stayline.providers._vendors.local.store import Choice, Format


class WhisperFormat(Format):
    modules = ("ctranslate2", "tokenizers")

    def choose(self, name: str, files: Sequence[str], named: str | None) -> Choice:
        if named is None or "/" not in named:
            words = [file for file in files if file in ("vocabulary.json", "vocabulary.txt")]
            if words and {"model.bin", "config.json"} <= set(files):
                return Choice(["model.bin", "config.json", words[0]], ready_made=True)
            if checkpoint := checkpoint_files(files, ["generation_config.json"]):
                return Choice(checkpoint, ready_made=False)
        raise ProviderError(
            f"'{name}' holds no Whisper model. It needs config.json with either model.safetensors "
            "and tokenizer.json, or CTranslate2's model.bin and vocabulary."
        )

    def check(self, name: str, folder: Path) -> None:
        if (kind := read_json(folder / "config.json").get("model_type")) != "whisper":
            raise ProviderError(
                f"'{name}' is a {kind} model. Name a Whisper model, such as 'openai/whisper-base', "
                "or Moonshine in ONNX files, such as 'onnx-community/moonshine-base-ONNX'."
            )

    def convert(self, source: Path, target: Path) -> None:
        config, weights = read_json(source / "config.json"), Weights(source)
        spec = import_runtime("ctranslate2.specs").WhisperSpec(
            config["encoder_layers"],
            config["encoder_attention_heads"],
            config["decoder_layers"],
            config["decoder_attention_heads"],
        )
        for name in ("conv1", "conv2"):
            _linear(getattr(spec.encoder, name), weights, f"model.encoder.{name}")
        _stack(spec.encoder, weights, "model.encoder")
        _stack(spec.decoder, weights, "model.decoder")
        embeddings = weights["model.decoder.embed_tokens.weight"]
        spec.decoder.embeddings.weight = embeddings
        untied = "proj_out.weight" in weights
        spec.decoder.projection.weight = weights["proj_out.weight"] if untied else embeddings

        # Older tokenizers leave out the timestamps that end the vocabulary.
        tokens = vocabulary(read_json(source / "tokenizer.json"))
        spec.register_vocabulary(
            [tokens.get(n, f"<|{(n - len(tokens)) * 0.02:.2f}|>") for n in range(len(embeddings))]
        )
        generation = config | read_json(source / "generation_config.json")
        spec.config.suppress_ids = generation.get("suppress_tokens") or []
        spec.config.suppress_ids_begin = generation.get("begin_suppress_tokens") or []
        spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
        spec.validate()
        spec.optimize(quantization="int8")
        spec.save(str(target))


def _stack(spec: Any, weights: Weights, prefix: str) -> None:
    spec.position_encodings.encodings = weights[f"{prefix}.embed_positions.weight"]
    _norm(spec.layer_norm, weights, f"{prefix}.layer_norm")
    for number, layer in enumerate(spec.layer):
        at = f"{prefix}.layers.{number}"
        _attention(layer.self_attention, weights, f"{at}.self_attn", ["qkv"])
        if f"{at}.encoder_attn.q_proj.weight" in weights:
            _attention(layer.attention, weights, f"{at}.encoder_attn", ["q", "kv"])
        _norm(layer.ffn.layer_norm, weights, f"{at}.final_layer_norm")
        _linear(layer.ffn.linear_0, weights, f"{at}.fc1")
        _linear(layer.ffn.linear_1, weights, f"{at}.fc2")


def _attention(spec: Any, weights: Weights, prefix: str, fused: list[str]) -> None:
    _norm(spec.layer_norm, weights, f"{prefix}_layer_norm")
    for linear, parts in zip(spec.linear, fused, strict=False):
        _linear(linear, weights, *(f"{prefix}.{part}_proj" for part in parts))
    _linear(spec.linear[-1], weights, f"{prefix}.out_proj")


def _linear(spec: Any, weights: Weights, *names: str) -> None:
    """Joins the named layers into one. Whisper's key projections have no bias."""
    matrices = [weights[f"{name}.weight"] for name in names]
    spec.weight = np.concatenate(matrices)
    spec.bias = np.concatenate(
        [
            weights[f"{name}.bias"] if f"{name}.bias" in weights else np.zeros(len(matrix), "f4")
            for name, matrix in zip(names, matrices, strict=True)
        ]
    )


def _norm(spec: Any, weights: Weights, name: str) -> None:
    spec.gamma, spec.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]
