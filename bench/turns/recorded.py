"""A folder of real turns: one audio file for each, and a `manifest.jsonl` with a line for each.

    {"id": "a1", "audio": "test/a1.flac", "split": "test", "source": "census", "kind": "phone",
     "text": "four one two", "start_ms": 300, "end_ms": 2100, "pauses": [[900, 1250]]}

`start_ms` and `end_ms` bound the speech, and `pauses` are the silences inside it. `text` may be
null. `slots` may list phrases that a transcript should have, and `question` is what was asked.
"""

import hashlib
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.turns import sounds
from bench.turns.sounds import RATE, Samples
from stayline.audio.files import read_audio

_QUESTIONS = {
    "spelling": "Could you spell that for me?",
    "phone": "What is your phone number?",
    "postcode": "What is your zip code?",
    "street-number": "What is your house number?",
    "date": "What is your date of birth?",
    "order": "What would you like to order?",
}


@dataclass(frozen=True)
class Turn:
    id: str
    path: Path
    source: str
    kind: str
    text: str | None
    slots: tuple[str, ...]
    question: str | None
    start_ms: int
    end_ms: int
    pauses: tuple[tuple[int, int], ...]

    @property
    def seed(self) -> int:
        return zlib.crc32(self.id.encode())

    def samples(self, tail_ms: int) -> Samples:
        """At 16 kHz, up to `tail_ms` after the speech. If the file ends first, its room goes on."""
        recording = read_audio(self.path).resampled(RATE).floats()
        length = (self.end_ms + tail_ms) * RATE // 1000
        if len(recording) >= length:
            return recording[:length]
        random = np.random.default_rng(self.seed)
        return np.append(recording, sounds.room_noise(recording, length - len(recording), random))


def read(folder: Path, split: str) -> list[Turn]:
    """In a shuffled order that is always the same, so that the first few are a fair sample."""
    lines = (folder / "manifest.jsonl").read_text("utf-8-sig").splitlines()
    turns = [
        Turn(
            row["id"],
            folder / row["audio"],
            row["source"],
            row["kind"],
            row.get("text"),
            tuple(row.get("slots", ())),
            row.get("question", _QUESTIONS.get(row["kind"])),
            row["start_ms"],
            row["end_ms"],
            tuple(map(tuple, row["pauses"])),
        )
        for row in map(json.loads, filter(str.strip, lines))
        if row["split"] == split
    ]
    return sorted(turns, key=lambda turn: hashlib.sha256(turn.id.encode()).digest())
