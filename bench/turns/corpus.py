"""The clips that are scored, made from the scripts and a seed, and kept in the user's cache.

In a script, {day} is filled in at random, and <function> is a pause of that kind.
"""

import hashlib
import json
import re
import tomllib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.turns import sounds
from bench.turns.cache import CACHE
from bench.turns.sounds import RATE, Samples
from bench.turns.voice import Voice

SPLITS = ("tune", "test")
PAUSES = {
    "function": "after a function word",
    "hesitation": "after a hesitation",
    "list": "inside a number or a list",
    "content": "after a content word",
    "sentence": "between two sentences",
}
LISTENING = ("Mm-hmm.", "Uh-huh.", "Yeah.", "Okay.", "Right.")

_VERSION = 1  # Raise it when the same script would give other audio.
_TAKES, _COUGHS = 3, 15  # For each voice.
_SLOTS = {
    "d": "zero one two three four five six seven eight nine",
    "count": "two three four five six",
    "day": "Monday Tuesday Wednesday Thursday Friday",
    "city": "Boston Denver Chicago Seattle Dallas Portland Atlanta",
    "item": "printer laptop jacket blender camera mattress",
    "food": "salad burger sandwich pizza muffin",
    "name": "Sarah_Miller David_Chen Maria_Lopez James_Walker",
}


@dataclass(frozen=True)
class Pause:
    kind: str
    start_ms: int
    end_ms: int


@dataclass(frozen=True)
class Clip:
    """It starts and ends on an audible sample."""

    group: str  # utterance, interruption, word, listening, cough or reply.
    kind: str
    voice: str
    text: str
    samples: Samples = field(repr=False)
    pauses: tuple[Pause, ...] = ()

    @property
    def duration_ms(self) -> int:
        return len(self.samples) * 1000 // RATE


def script(split: str) -> dict:
    return tomllib.loads((Path(__file__).with_name("scripts") / f"{split}.toml").read_text())


def clips(split: str, voice: str) -> list[Clip]:
    lines = script(split)
    digest = hashlib.sha256(json.dumps([_VERSION, _SLOTS, lines]).encode()).hexdigest()[:12]
    path = CACHE / f"{voice}-{digest}.npz"
    if not path.exists():
        _save(list(_make(lines, voice)), path)
    with np.load(path) as stored:
        return [
            Clip(*labels, stored[f"arr_{number}"], tuple(Pause(*pause) for pause in pauses))
            for number, (*labels, pauses) in enumerate(json.loads(str(stored["labels"])))
        ]


def _save(made: list[Clip], path: Path) -> None:
    labels = [
        [c.group, c.kind, c.voice, c.text, [[p.kind, p.start_ms, p.end_ms] for p in c.pauses]]
        for c in made
    ]
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial.npz")
    np.savez(partial, *(clip.samples for clip in made), labels=json.dumps(labels))
    partial.replace(path)


def _make(lines: dict, name: str) -> Iterator[Clip]:
    seed = zlib.crc32(name.encode())
    voice, random = Voice(name, seed), np.random.default_rng(seed)

    def spoken(group: str, kind: str, pattern: str) -> Clip:
        text = re.sub(r"{(\w+)}", lambda slot: random.choice(_SLOTS[slot[1]].split()), pattern)
        text = text.replace("_", " ")
        return Clip(group, kind, name, text, *speak(voice, text, random))

    for ending, patterns in lines["utterances"].items():
        yield from (spoken("utterance", ending, pattern) for pattern in patterns)
    yield from (spoken("interruption", "interruption", line) for line in lines["interruptions"])
    yield from (spoken("listening", line[:-1].lower(), line) for line in LISTENING * _TAKES)
    yield from (Clip("cough", "cough", name, "", sounds.cough(random)) for _ in range(_COUGHS))
    for reply in lines["replies"]:
        said = [voice.say([sentence], 1)[0] for sentence in re.split(r"(?<=\.) ", reply)]
        samples = np.concatenate([part for each in said for part in (each, sounds.silence(250))])
        yield Clip("reply", "reply", name, reply, sounds.trimmed(samples))
    yield from (spoken("word", "word", line) for line in lines["words"])


def speak(
    voice: Voice, text: str, random: np.random.Generator
) -> tuple[Samples, tuple[Pause, ...]]:
    """Each sentence is made whole, so that a pause inside it does not sound like its end."""
    pace = random.uniform(0.95, 1.15)
    first, *rest = (
        part
        for sentence in text.split(" <sentence> ")
        for part in voice.say(re.split(r" <\w+> ", sentence), pace)
    )
    samples, pauses = first, []
    for kind, part in zip(re.findall(r"<(\w+)>", text), rest, strict=True):
        start_ms, length_ms = len(samples) * 1000 // RATE, pause_ms(random)
        pauses.append(Pause(kind, start_ms, start_ms + length_ms))
        samples = np.concatenate([samples, sounds.silence(length_ms), part])
    return samples, tuple(pauses)


def pause_ms(random: np.random.Generator) -> int:
    """Log-normal, as pauses in talk are, and the same for every kind."""
    while not 250 <= (length_ms := round(random.lognormal(np.log(620), 0.55))) <= 1_500:
        pass
    return length_ms
