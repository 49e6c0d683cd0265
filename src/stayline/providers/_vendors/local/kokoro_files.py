"""Kokoro's files: one model, and a small file for each voice."""

import re
from collections.abc import Sequence
from pathlib import Path

from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.providers._vendors.local.store import Choice, Format

MODEL = "onnx-community/Kokoro-82M-v1.0-ONNX"

# A voice's first letter gives its accent. Japanese (j) and Chinese (z) need other phonemisers.
ESPEAK_VOICES = {"a": "en-us", "b": "en", "e": "es", "f": "fr", "h": "hi", "i": "it", "p": "pt-br"}
_DEFAULTS = {
    "en-gb": "bf_emma",
    "en": "af_heart",
    "es": "ef_dora",
    "fr": "ff_siwis",
    "hi": "hf_alpha",
    "it": "if_sara",
    "pt": "pf_dora",
}
_NAME = re.compile(r"[a-z][fm]_\w+")


def voice_for(language: str) -> str | None:
    return _DEFAULTS.get(language.lower()) or _DEFAULTS.get(base_language(language))


def voice_file(voice: str) -> str | None:
    """Spells out where a voice is, if the name is that of a Kokoro voice or of its file."""
    if _NAME.fullmatch(voice):
        return f"{MODEL}/voices/{voice}.bin"
    return voice if voice.endswith(".bin") else None


class ModelFormat(Format):
    modules = ("piper",)  # For its espeak-ng.
    subfolders = ("onnx",)

    def choose(self, name: str, files: Sequence[str], named: str | None) -> Choice:
        models = [file for file in files if file.endswith(".onnx") and named in (None, file)]
        # With several to choose from, the one with full weights has the shortest name.
        if models and "tokenizer.json" in files:
            return Choice([min(models, key=len), "tokenizer.json"], ready_made=True)
        raise ProviderError(
            f"'{name}' holds no Kokoro model. It needs tokenizer.json, and a .onnx file beside it "
            "or in onnx/."
        )


class VoiceFormat(Format):
    modules = ("piper",)

    def choose(self, name: str, files: Sequence[str], named: str | None) -> Choice:
        voice = named or next((file for file in files if file.endswith(".bin")), "")
        stem = Path(voice).stem
        if not _NAME.fullmatch(stem) or stem[0] not in ESPEAK_VOICES:
            raise ProviderError(
                f"The Kokoro voice '{stem or name}' cannot be used. Its name must begin as af_ or "
                "am_ does, with a for American English, b British, e Spanish, f French, h Hindi, "
                "i Italian or p Portuguese."
            )
        return Choice([voice], ready_made=True)

    def alternatives(self, files: Sequence[str]) -> str:
        voices = [Path(file).stem for file in files if file.endswith(".bin")]
        usable = [voice for voice in voices if voice[0] in ESPEAK_VOICES]
        if usable:
            return f"Its voices are {', '.join(usable)}."
        return "It lists no voices. Set `voice` to the path of a voice's .bin file."
