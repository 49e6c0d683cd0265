"""What carries the caller's voice to the engine."""

from dataclasses import dataclass

from bench.turns import sounds
from bench.turns.sounds import RATE, Samples
from stayline.audio.convert import convert
from stayline.audio.pcm import Audio
from stayline.protocol.specs import AudioFormat


@dataclass(frozen=True)
class Line:
    name: str
    format: AudioFormat
    snr_db: int = 60  # For synthetic speech. A recording brings its own noise.

    @property
    def linear(self) -> AudioFormat:
        return AudioFormat(sample_rate=self.format.sample_rate)

    def carry(self, samples: Samples, level_db: float | None = None) -> Samples:
        """In the line's band and at its rate."""
        rate = self.format.sample_rate
        if rate != RATE:
            samples = sounds.telephone_band(samples)
        if level_db is not None:
            samples = sounds.at_level(samples, level_db)
        return Audio.from_floats(samples, RATE).resampled(rate).floats()

    def encode(self, carried: Samples) -> bytes:
        pcm = Audio.from_floats(carried, self.format.sample_rate).pcm
        return convert(pcm, self.linear, self.format)

    def decode(self, data: bytes) -> Audio:
        return Audio(convert(data, self.format, self.linear), self.format.sample_rate)

    def deliver(self, samples: Samples) -> Audio:
        """As the engine would hear them."""
        return self.decode(self.encode(self.carry(samples)))


CLEAN = Line("clean", AudioFormat())
PHONE = Line("phone", AudioFormat(encoding="mulaw", sample_rate=8_000))
NOISY = Line("noisy", PHONE.format, 15)
