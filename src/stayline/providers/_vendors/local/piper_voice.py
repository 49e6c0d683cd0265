"""Piper voices: their files, and a loaded one."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stayline.audio.onnx_models import import_onnxruntime
from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.fields import base_language
from stayline.providers._vendors.local.checkpoint import read_json
from stayline.providers._vendors.local.runtimes import import_runtime
from stayline.providers._vendors.local.store import Choice, Format, only_one
from stayline.providers._vendors.local.worker import Job

_AUDIBLE = 0.02  # Piper scales each sentence so that its peak is 1.
_LEAD_IN_MS = 15  # Keeps the soft start of an "f" or an "h".


def hub_name(voice: str) -> str:
    """Spells out where one of Piper's own voices is. Any other name is left as it is."""
    if match := re.fullmatch(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)", voice):
        locale, language, speaker, quality = match.groups()
        return f"rhasspy/piper-voices/{language}/{locale}/{speaker}/{quality}/{voice}.onnx"
    return voice


class PiperFormat(Format):
    modules = ("piper",)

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


class _StoppableSession:
    """Piper passes no run options to its session, and those are how a run is stopped."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self.options: Any = None

    def run(self, outputs: Any, inputs: Any) -> Any:
        return self._session.run(outputs, inputs, self.options)


class Voice:
    def __init__(self, path: Path, threads: int) -> None:
        self._runtime = import_onnxruntime()  # Before Piper imports it with telemetry on.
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
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = _StoppableSession(
            self._runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        )
        self._voice = self._piper.PiperVoice(
            session=self._session, config=self._piper.PiperConfig.from_dict(config)
        )
        self.speak("Hello.", 1, Job.unheard())  # The first run must not be a caller's.

    def speak(self, text: str, speed: float, job: Job[Audio]) -> None:
        """Emits the audio of each sentence."""
        options = self._session.options = self._runtime.RunOptions()
        options.log_severity_level = 4  # A stopped run is logged as an error.
        job.on_cancel = lambda: setattr(options, "terminate", True)
        if job.cancelled:
            return
        # Piper reads [[this]] as raw phonemes, and espeak-ng takes control characters as commands.
        text = re.sub(r"[\[\]\x00-\x1f\ud800-\udfff]", " ", text)
        pace = self._piper.SynthesisConfig(length_scale=self._voice.config.length_scale / speed)
        for number, chunk in enumerate(self._voice.synthesize(text, pace)):
            samples = chunk.audio_float_array
            if number == 0:
                samples = _from_first_sound(samples, chunk.sample_rate)
            job.emit(Audio.from_floats(samples, chunk.sample_rate))


def _from_first_sound(samples: NDArray[np.float32], sample_rate: int) -> NDArray[np.float32]:
    first = int(np.argmax(np.abs(samples) > _AUDIBLE))
    return samples[max(0, first - sample_rate * _LEAD_IN_MS // 1000) :]
