"""Piper voices: their files, and a loaded one."""

import re
from collections.abc import Sequence
from pathlib import Path

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.providers._interfaces.stages import WordEnd
from stayline.providers._vendors.local.checkpoint import read_json
from stayline.providers._vendors.local.onnx_model import OnnxModel
from stayline.providers._vendors.local.runtimes import import_runtime
from stayline.providers._vendors.local.store import Choice, Format, only_one
from stayline.providers._vendors.local.synthesis import leading_silence, without_commands
from stayline.providers._vendors.local.worker import Job


def hub_name(voice: str) -> str:
    """Spells out where one of Piper's own voices is. Any other name is left as it is."""
    if match := re.fullmatch(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)", voice):
        locale, language, speaker, quality = match.groups()
        return f"rhasspy/piper-voices/{language}/{locale}/{speaker}/{quality}/{voice}.onnx"
    return voice


class PiperFormat(Format):
    modules = ("piper",)
    short_names = "Piper's voices look like 'en_US-john-medium', and Kokoro's like 'af_heart'."

    def choose(self, name: str, files: Sequence[str], named: str | None) -> Choice:
        present = set(files)
        candidates = [named] if named else files
        voices = [f for f in candidates if f.endswith(".onnx") and f"{f}.json" in present]
        if not voices:
            raise ProviderError(
                f"'{name}' holds no Piper voice. It needs NAME.onnx with NAME.onnx.json beside it."
            )
        voice = only_one(name, voices)
        return Choice([voice, f"{voice}.json"], ready_made=True)


class PiperVoice:
    def __init__(self, path: Path, threads: int) -> None:
        self._model = OnnxModel(path, threads)  # First, or Piper leaves the telemetry on.
        self._piper = import_runtime("piper")
        config = read_json(Path(f"{path}.json"))
        # Piper's other phonemisers download data of their own when first used.
        if (phonemes := config.get("phoneme_type", "espeak")) not in ("espeak", "text"):
            raise ProviderError(
                f"{path.name} needs {phonemes} phonemes. Choose a voice that uses espeak-ng's."
            )
        self.language = base_language(
            config.get("language", {}).get("code") or config["espeak"]["voice"]
        )
        self._voice = self._piper.PiperVoice(
            session=self._model, config=self._piper.PiperConfig.from_dict(config)
        )
        self.speak("Hello.", 1, Job.unheard())  # The first run must not be a caller's.

    def speak(self, text: str, speed: float, job: Job[Audio | WordEnd]) -> None:
        """Emits the audio of each sentence."""
        self._model.serve(job)
        text = without_commands(text)
        pace = self._piper.SynthesisConfig(length_scale=self._voice.config.length_scale / speed)
        for number, chunk in enumerate(self._voice.synthesize(text, pace)):
            samples = chunk.audio_float_array
            if number == 0:
                samples = samples[leading_silence(samples, chunk.sample_rate) :]
            job.emit(Audio.from_floats(samples, chunk.sample_rate))
