"""One call to the real engine and voice detector, on virtual time."""

import asyncio
import math
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from unittest.mock import patch

import looptime
import numpy as np

from bench.turns import models, sounds
from bench.turns.corpus import Clip
from bench.turns.lines import Line
from bench.turns.sounds import RATE, SPEECH_DB, Samples
from stayline.audio import silero
from stayline.audio.pcm import Audio
from stayline.config.settings import Config
from stayline.engine.build import WiredEngine
from stayline.engine.media.turn_scorer import TurnScorer
from stayline.protocol import commands
from stayline.protocol.specs import SessionSpec
from stayline.protocol.turns import TurnSettings
from stayline.providers import Listen, Speak
from stayline.sdk._channel.embedded import EmbeddedChannel
from stayline.store.database import Database
from stayline.store.sqlite import SqliteStore
from stayline.testing import ScriptedSpeak, ScriptedThink, SimulatedCaller

FRAME_MS = 20
OFFSET_MS = 10  # Frames fall between the engine's ticks, so that no run turns on a tie.
_stages: dict[str, object] = {}


@dataclass(frozen=True)
class Scene:
    """The caller makes a sound, or none, perhaps while the agent gives a long reply."""

    line: Line
    seed: int
    length_ms: int
    sound: Clip | None = None
    start_ms: int = 0
    reply: Clip | None = None
    reverberation_s: float | None = None  # With None, there is no echo.
    question: str | None = None  # The agent asks it first, too quickly to overlap the sound.
    recording: Samples | None = field(default=None, repr=False)  # The sound, in its own room.

    @property
    def end_ms(self) -> int:
        return self.start_ms + (self.sound.duration_ms if self.sound else 0)

    def microphone(self) -> Samples:
        """What it picks up apart from echo, at the line's rate."""
        line, random = self.line, np.random.default_rng(self.seed)
        if self.recording is not None:
            return line.carry(self.recording)
        level_db = SPEECH_DB + random.uniform(-4, 4) * bool(self.sound)
        noise = sounds.pink_noise((self.length_ms + 1_000) * RATE // 1000, random)
        room = line.carry(noise, level_db - line.snr_db)
        if self.sound:
            _mix(room, line.carry(self.sound.samples, level_db), self.start_ms, line)
        return room


@dataclass
class Record:
    """What happened. Times count from the microphone's first sample."""

    turns_ms: list[int] = field(default_factory=list)  # When each of the caller's was committed.
    not_caught: int = 0  # How many of those were answered with "I didn't catch that".
    reply_cut_ms: int | None = None
    playing: list[bool] = field(default_factory=lambda: [False])  # The speaker, frame by frame.
    transcripts: list[tuple[int, str]] = field(default_factory=list)
    recognised_ms: list[int] = field(default_factory=list)  # How much audio each request had.
    scores: list[tuple[int, float]] = field(default_factory=list)  # Smart Turn's, and when.

    @property
    def now_ms(self) -> int:
        return (len(self.playing) - 1) * FRAME_MS


def play(scene: Scene, listen: Listen, settings: TurnSettings, listen_ms: int = 0) -> Record:
    """Each recognition takes `listen_ms`."""
    silero.load()
    record = Record()

    async def score(_: TurnScorer, pcm: bytes, sample_rate: int = RATE) -> float:
        record.scores.append((record.now_ms, chance := models.smart_turn(Audio(pcm, sample_rate))))
        await asyncio.sleep(models.SMART_TURN_MS / 1000)
        return chance

    with (
        patch.multiple(TurnScorer, score=score, prepare=lambda _: None),
        asyncio.Runner(loop_factory=lambda: looptime.new_event_loop(noop_cycles=0)) as runner,
    ):
        runner.run(_call(scene, _Noted(listen, record, listen_ms), settings, record))
    return record


def stage(role: str) -> object:
    """The engine makes its providers by name."""
    return _stages[role]


async def _call(scene: Scene, listen: Listen, settings: TurnSettings, record: Record) -> None:
    database = Database(None)
    engine = WiredEngine(Config(), SqliteStore(database), b"a secret for benchmarks only")
    channel = EmbeddedChannel(engine)
    _stages.update(
        listen=listen,
        think=ScriptedThink(default="Let me look into that for you."),
        speak=_Recital(scene.reply) if scene.reply else _Voice(scene.question),
    )
    agent = {role: {"provider": f"{__name__}:stage", "role": role} for role in _stages}
    session = await channel.create(SessionSpec(agent=agent | {"turn": settings}))
    await channel.execute(session.id, commands.Start())
    async with _Caller(channel, session.id, scene, record) as caller:
        if opening := scene.reply.text if scene.reply else scene.question:
            await channel.execute(session.id, commands.Say(text=opening))
        await caller.until(lambda: record.now_ms >= scene.end_ms)
        earlier = caller.commits if scene.sound else math.inf
        await caller.until(lambda: record.now_ms >= scene.length_ms or caller.commits > earlier)
        await asyncio.sleep(2 * FRAME_MS / 1000)  # For the speaker to fall quiet.
        events = await channel.events(session.id, 0)
    await engine.close(stop_sessions=False)
    database.close()

    zero_ms = next(e.at_ms for e in events if e.type == "caller.joined") + OFFSET_MS
    said = {event.turn for event in events if event.type == "user.said"}
    for event in events:
        if event.type in ("error", "warning"):
            raise RuntimeError(f"The call went wrong, so it cannot be scored: {event.message}")
        # A caller who goes on after a cut-off stays in the same turn, with more words.
        not_caught = (
            event.type == "turn.started" and event.cause == "voice" and event.turn not in said
        )
        if event.type == "user.said" or not_caught:
            record.turns_ms.append(event.at_ms - zero_ms)
            record.not_caught += not_caught
        elif event.type == "turn.ended" and event.turn == 1 and event.outcome == "interrupted":
            record.reply_cut_ms = event.at_ms - zero_ms


class _Noted(Listen):
    def __init__(self, listen: Listen, record: Record, takes_ms: int) -> None:
        self._listen, self._record, self._takes_ms = listen, record, takes_ms

    async def transcribe(self, audio: Audio, language: str) -> str:
        self._record.recognised_ms.append(audio.duration_ms)
        await asyncio.sleep(self._takes_ms / 1000)
        text = await self._listen.transcribe(audio, language)
        self._record.transcripts.append((self._record.now_ms, text))
        return text


class _Voice(ScriptedSpeak):
    """The question takes next to no time, so a scene's audio is the same with it as without."""

    def __init__(self, question: str | None) -> None:
        super().__init__()
        self._question, self._quick = question or "", ScriptedSpeak(word_ms=10)

    def speak(self, text: str, language: str) -> AsyncGenerator[Audio, None]:
        return (self._quick if text.strip() in self._question else super()).speak(text, language)


class _Recital(Speak):
    """Gives each clause its share of a recording, wherever the engine splits the text."""

    def __init__(self, reply: Clip) -> None:
        self._samples = sounds.at_level(reply.samples, SPEECH_DB)
        self._per_word, self._at = len(reply.samples) // len(reply.text.split()), 0

    async def speak(self, text: str, language: str) -> AsyncGenerator[Audio, None]:
        share = self._at + np.arange(self._per_word * len(text.split()))
        self._at += len(share)
        yield Audio.from_floats(self._samples.take(share, mode="wrap"), RATE)


class _Caller(SimulatedCaller):
    """Its microphone picks up the scene's sound, the line's noise, and its own speaker."""

    def __init__(self, channel: EmbeddedChannel, session: str, scene: Scene, record: Record):
        super().__init__(channel, session, audio=scene.line.format)
        self._record, self._line, self._room = record, scene.line, scene.microphone()
        self._rate, self._echo = scene.line.format.sample_rate, None
        if scene.reverberation_s is not None:
            random = np.random.default_rng([scene.seed, 1])
            self._echo = sounds.echo_path(self._rate, scene.reverberation_s, random)
        self._pick_up(0)

    @property
    def commits(self) -> int:
        """It rises whenever the engine takes the caller to have finished."""
        return len(self.seen("turn.started")) + len(self.seen("user.said"))

    async def _run_devices(self) -> None:
        await asyncio.sleep(OFFSET_MS / 1000)
        await super()._run_devices()

    def _play(self, duration_ms: int) -> None:
        before, now_ms = len(self._played), len(self._record.playing) * FRAME_MS
        super()._play(duration_ms)
        played = bytes(self._played[before:])
        self._record.playing.append(bool(played))
        if played and self._echo is not None:
            speaker = self._line.decode(played).floats()
            _mix(self._room, np.convolve(speaker, self._echo), now_ms, self._line)
        self._pick_up(now_ms)

    def _pick_up(self, at_ms: int) -> None:
        frame = self._room[at_ms * self._rate // 1000 :][: FRAME_MS * self._rate // 1000]
        self._to_say += self._line.encode(frame)


def _mix(room: Samples, samples: Samples, at_ms: int, line: Line) -> None:
    span = room[at_ms * line.format.sample_rate // 1000 :][: len(samples)]
    span += samples[: len(span)]
