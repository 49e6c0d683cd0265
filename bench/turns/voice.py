"""A Piper voice that can stop in mid-sentence, as a speaker does who means to go on."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import soxr

from bench.turns.sounds import RATE, Samples, faded, lips_closed, trimmed
from stayline.audio.onnx_models import import_onnxruntime
from stayline.providers._vendors.local.checkpoint import read_json
from stayline.providers._vendors.local.piper_voice import PiperFormat, hub_name
from stayline.providers._vendors.local.store import ModelFiles, cache_folder

# As text, these would be spelled out. Each is phonemes, and how far they are drawn out.
_HUMS = {"Mm-hmm.": ("mˈm hˈm.", 1.1), "Uh-huh.": ("ˈʌ hˈʌ.", 1.0)}
_LAST_SYLLABLE = 3  # Phonemes.
_BEFORE_PAUSE, _HESITATION = 1.4, 2.0  # How far people draw that syllable out.


class Voice:
    """The same calls in the same order give the same audio."""

    def __init__(self, name: str, seed: int) -> None:
        runtime = import_onnxruntime()
        import onnx
        import piper

        files = ModelFiles(hub_name(name), PiperFormat(), cache_folder())
        files.fetch()
        path = files.path()
        model = onnx.load(path)
        # The model rounds up a length for each phoneme. Take a factor for it, and give it out.
        at, rounding = next((i, n) for i, n in enumerate(model.graph.node) if n.op_type == "Ceil")
        stretch = onnx.helper.make_node("Mul", [rounding.input[0], "stretch"], ["stretched"])
        rounding.input[0] = "stretched"
        model.graph.output.append(onnx.ValueInfoProto(name=rounding.output[0]))
        model.graph.node.insert(at, stretch)
        model.graph.input.append(
            onnx.helper.make_tensor_value_info("stretch", onnx.TensorProto.FLOAT, [None])
        )
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        runtime.set_seed(seed)
        self._session = runtime.InferenceSession(model.SerializeToString(), options)
        self._config = piper.PiperConfig.from_dict(read_json(path.with_suffix(".onnx.json")))
        self._piper = piper.PiperVoice(session=self._session, config=self._config)

    def say(self, parts: Sequence[str], pace: float) -> list[Samples]:
        """Says the parts as one sentence, and cuts it between them."""
        phonemes: list[str] = []
        stretch: list[float] = []
        cuts = []
        for number, part in enumerate(parts):
            if number:
                drawn = _HESITATION if _hesitates(parts[number - 1]) else _BEFORE_PAUSE
                sounded = [at for at, phoneme in enumerate(phonemes) if phoneme.isalpha()]
                for at in sounded[-_LAST_SYLLABLE:]:
                    stretch[at] = drawn
                cuts.append(len(phonemes))
                phonemes.append(" ")
                stretch.append(1)
            sounds, drawn = _HUMS.get(part) or (self._phonemes(part), 1)
            phonemes += sounds
            stretch += [drawn] * len(sounds)
        samples, ends = self._run(phonemes, stretch, pace)
        if parts[0] == "Mm-hmm.":  # The voices were trained on books, and slip a vowel in.
            samples = lips_closed(samples)
        edges = [0, *((ends[at - 1] + ends[at]) // 2 for at in cuts), len(samples)]
        return [faded(trimmed(samples[start:end])) for start, end in pairwise(edges)]

    def _phonemes(self, text: str) -> str:
        return " ".join("".join(sentence) for sentence in self._piper.phonemize(text)).strip()

    def _run(self, phonemes: list[str], stretch: list[float], pace: float):
        """The audio, and the sample at which each phoneme ends."""
        config, ids = self._config, self._piper.phonemes_to_ids(phonemes)
        # The ids are a start mark and the phonemes, each with a blank after it, and an end mark.
        factors = np.append(np.repeat([1, *stretch], 2), 1)
        scales = [config.noise_scale, config.length_scale / pace, config.noise_w_scale]
        audio, lengths = self._session.run(
            None,
            {
                "input": np.array([ids], np.int64),
                "input_lengths": np.array([len(ids)], np.int64),
                "scales": np.array(scales, np.float32),
                "stretch": factors.astype(np.float32),
            },
        )
        ends = np.cumsum(lengths.ravel())[3::2] * config.hop_length * RATE / config.sample_rate
        return soxr.resample(audio.ravel(), config.sample_rate, RATE), ends.astype(int)


def _hesitates(text: str) -> bool:
    return text.lower().split()[-1] in ("um,", "uh,")
