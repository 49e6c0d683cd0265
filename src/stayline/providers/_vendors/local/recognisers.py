"""Telling a Whisper model from a Moonshine one by its files, and loading either."""

from collections.abc import Sequence

from stayline.protocol.errors import ProviderError
from stayline.providers._vendors.local.moonshine import DECODER, ENCODER, Moonshine
from stayline.providers._vendors.local.store import Choice, ModelFiles, cache_folder
from stayline.providers._vendors.local.whisper import Whisper
from stayline.providers._vendors.local.whisper_format import WhisperFormat

MOONSHINE = "onnx-community/moonshine-base-ONNX"
WHISPER = "openai/whisper-base"

Recogniser = Moonshine | Whisper


class _EitherFormat(WhisperFormat):
    subfolders = ("onnx",)

    def choose(self, name: str, files: Sequence[str], named: str | None) -> Choice:
        try:
            return super().choose(name, files, named)
        except ProviderError as no_whisper:
            for folder in ("onnx/", ""):
                wanted = ["tokenizer.json", "config.json", folder + ENCODER, folder + DECODER]
                if set(wanted) <= set(files):
                    return Choice(wanted, ready_made=True)
            raise ProviderError(
                f"{no_whisper} A Moonshine model needs config.json, tokenizer.json, {ENCODER} "
                f"and {DECODER}."
            ) from None


_FORMAT = _EitherFormat()


def files_of(model: str) -> ModelFiles:
    return ModelFiles(model, _FORMAT, cache_folder())


def load(files: ModelFiles, threads: int, window_seconds: int | None = None) -> Recogniser:
    folder = (first := files.path()).parent
    if first.name == "model.bin":
        return Whisper(files.name, folder, threads, window_seconds)
    if window_seconds:
        raise ProviderError(
            f"`window_seconds` is for Whisper, and '{files.name}' has no window. Leave it out."
        )
    return Moonshine(files.name, folder, threads)
