"""Converts a dense Llama or Granite checkpoint to GGUF. Needs the `local` extra."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from stayline.providers._vendors.local.checkpoint import Weights, read_json, vocabulary

Json = dict[str, Any]
Tensor = NDArray[np.float32]

# Granite 4 calls itself a hybrid even when every layer is plain attention.
_ARCHITECTURES = {"llama": "llama", "granite": "granite", "granitemoehybrid": "granite"}
_Q8, _Q4 = gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0
_LARGE_WIDTH = 2_048  # That of models from about a billion parameters. Four bits ruin smaller ones.
_LLAMA_3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def obstacle(folder: Path) -> str | None:
    """Why this checkpoint cannot be converted, if it cannot. Reads no weights."""
    config = read_json(folder / "config.json")
    if (kind := config.get("model_type")) not in _ARCHITECTURES:
        return f"its architecture is {kind}, and only Llama and Granite are converted"
    if config.get("num_local_experts") or "mamba" in config.get("layer_types", ()):
        return "it has Mamba or mixture-of-experts layers"
    if config.get("attention_bias") or config.get("mlp_bias") or "quantization_config" in config:
        return "its layers have biases or are already quantised"
    rope = _rope(config)
    if config.get("position_embedding_type", "rope") != "rope" or (
        rope.get("rope_type", rope.get("type")) not in (None, "default", "llama3")
    ):
        return "its position encoding is not supported"
    if _pre_tokenizer(read_json(folder / "tokenizer.json")) is None:
        return "its tokenizer is not supported"
    if not _chat_template(folder):
        return "it has no chat template"
    return None


def convert(source: Path, target: Path) -> None:
    config = read_json(source / "config.json")
    config.setdefault("num_key_value_heads", config["num_attention_heads"])
    if not config.get("head_dim"):
        config["head_dim"] = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(target, _ARCHITECTURES[config["model_type"]])
    try:
        large = config["hidden_size"] >= _LARGE_WIDTH
        writer.add_file_type(gguf.LlamaFileType["MOSTLY_Q4_0" if large else "MOSTLY_Q8_0"])
        _add_shape(writer, config)
        _add_tokenizer(writer, source, config["vocab_size"])
        for name, tensor in _tensors(Weights(source), config):
            kind = _Q4 if large and name.startswith("blk.") else _Q8
            if tensor.ndim == 2 and tensor.shape[1] % gguf.GGML_QUANT_SIZES[kind][0] == 0:
                writer.add_tensor(f"{name}.weight", gguf.quantize(tensor, kind), raw_dtype=kind)
            else:
                writer.add_tensor(f"{name}.weight", tensor)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _rope(config: Json) -> Json:
    settings = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10_000), **settings}


def _add_shape(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(
        config.get("shared_intermediate_size") or config["intermediate_size"]
    )
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_rope_dimension_count(config["head_dim"])
    writer.add_rope_freq_base(_rope(config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if config["model_type"] != "llama":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _pre_tokenizer(tokenizer: Json) -> str | None:
    """llama.cpp's name for the way that text is split before byte-level BPE."""
    splitter = tokenizer.get("pre_tokenizer") or {}
    match splitter.get("pretokenizers", [splitter]):
        case [{"type": "ByteLevel"}]:
            return "gpt-2"
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]:
            return "smollm"
        case [{"pattern": {"Regex": split}}, {"type": "ByteLevel"}] if split == _LLAMA_3_SPLIT:
            return "llama-bpe" if tokenizer["model"].get("ignore_merges") else "dbrx"
    return None


def _chat_template(folder: Path) -> str:
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text("utf-8")
    template = read_json(folder / "tokenizer_config.json").get("chat_template")
    return template if isinstance(template, str) else ""


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    settings = read_json(folder / "tokenizer_config.json")
    tokens = vocabulary(tokenizer)
    kinds = dict.fromkeys(tokens, gguf.TokenType.NORMAL) | {
        added["id"]: gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        for added in tokenizer["added_tokens"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(str(_pre_tokenizer(tokenizer)))
    writer.add_token_list([tokens.get(n, f"[PAD{n}]") for n in range(size)])
    writer.add_token_types([kinds.get(n, gguf.TokenType.UNUSED) for n in range(size)])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    ids = {token: number for number, token in tokens.items()}
    for key, add in ("bos_token", writer.add_bos_token_id), ("eos_token", writer.add_eos_token_id):
        if token := settings.get(key):
            add(ids[token if isinstance(token, str) else token["content"]])
    prepends = "SpecialToken" in json.dumps(tokenizer.get("post_processor"))
    writer.add_add_bos_token(bool(settings.get("add_bos_token", prepends)))
    writer.add_chat_template(_chat_template(folder))


def _tensors(weights: Weights, config: Json) -> Iterator[tuple[str, Tensor]]:
    yield "token_embd", weights["model.embed_tokens.weight"]
    yield "output_norm", weights["model.norm.weight"]
    if "lm_head.weight" in weights:
        yield "output", weights["lm_head.weight"]
    if (rope := _rope(config)).get("rope_type") == "llama3":
        yield "rope_freqs", _llama_3_stretch(rope, config["head_dim"])
    for number in range(config["num_hidden_layers"]):
        for name, tensor in _layer(weights, f"model.layers.{number}", config["head_dim"]):
            yield f"blk.{number}.{name}", tensor


def _layer(weights: Weights, at: str, head_size: int) -> Iterator[tuple[str, Tensor]]:
    yield "attn_norm", weights[f"{at}.input_layernorm.weight"]
    yield "attn_q", _interleaved(weights[f"{at}.self_attn.q_proj.weight"], head_size)
    yield "attn_k", _interleaved(weights[f"{at}.self_attn.k_proj.weight"], head_size)
    yield "attn_v", weights[f"{at}.self_attn.v_proj.weight"]
    yield "attn_output", weights[f"{at}.self_attn.o_proj.weight"]
    yield "ffn_norm", weights[f"{at}.post_attention_layernorm.weight"]
    if (fused := f"{at}.shared_mlp.input_linear.weight") in weights:
        yield from zip(("ffn_gate", "ffn_up"), np.split(weights[fused], 2), strict=True)
        yield "ffn_down", weights[f"{at}.shared_mlp.output_linear.weight"]
    else:
        for part in ("gate", "up", "down"):
            yield f"ffn_{part}", weights[f"{at}.mlp.{part}_proj.weight"]


def _interleaved(matrix: Tensor, head_size: int) -> Tensor:
    """Transformers rotates a head's first half against its second; llama.cpp, neighbours."""
    halves = matrix.reshape(-1, 2, head_size // 2, matrix.shape[1])
    return halves.swapaxes(1, 2).reshape(matrix.shape)


def _llama_3_stretch(rope: Json, head_size: int) -> Tensor:
    """How much each rotary frequency is slowed: not at all if high, by `factor` if low."""
    wavelengths = 2 * np.pi * rope["rope_theta"] ** (np.arange(0, head_size, 2) / head_size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = ((turns - low) / (high - low)).clip(0, 1)
    return np.asarray(1 / ((1 - kept) / rope["factor"] + kept), np.float32)
