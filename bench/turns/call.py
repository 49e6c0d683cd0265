"""One call to the real engine and voice detector, on virtual time."""

import asyncio
import math
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field

import looptime
import numpy as np

from bench.turns import sounds
from bench.turns.corpus import Clip
from bench.turns.sounds import RATE, SPEECH_DB, Samples
from stayline.audio import silero
from stayline.audio.convert import convert
from stayline.audio.pcm import Audio
from stayline.config.settings import Config
from stayline.engine.engine import Engine
from stayline.protocol import commands
from stayline.protocol.specs import AudioFormat, SessionSpec
from stayline.protocol.turns import TurnSettings
from stayline.providers import Listen, Speak
from stayline.sdk._channel.embedded import EmbeddedChannel
from stayline.store.database import Database
from stayline.store.sqlite import SqliteStore
from stayline.testing import ScriptedSpeak, ScriptedThink, SimulatedCaller

FRAME_MS = 20
_OFFSET_MS = 10  # Frames fall between the engine's ticks, so that no run turns on a tie.
_stages: dict[str, object] = {}


@dataclass(frozen=True)
class Line:
    name: str
    format: AudioFormat
    snr_db: int

    def carry(self, samples: Samples, level_db: float) -> Samples:
        rate = self.format.sample_rate
        if rate != RATE:
            samples = sounds.telephone_band(samples)
        return Audio.from_floats(sounds.at_level(samples, level_db), RATE).resampled(rate).floats()


CLEAN = Line("clean", AudioFormat(), 60)
NOISY = Line("noisy", AudioFormat(encoding="mulaw", sample_rate=8_000), 15)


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

    @property
    def end_ms(self) -> int:
        return self.start_ms + (self.sound.duration_ms if self.sound else 0)


@dataclass
class Record:
    """What happened. Times count from the microphone's first sample."""

    turns_ms: list[int] = field(default_factory=list)  # When each of the caller's was committed.
    reply_cut_ms: int | None = None
    playing: list[bool] = field(default_factory=lambda: [False])  # The speaker, frame by frame.
    transcripts: list[tuple[int, str]] = field(default_factory=list)

    @property
    def now_ms(self) -> int:
        return (len(self.playing) - 1) * FRAME_MS


def play(scene: Scene, listen: Listen, settings: TurnSettings) -> Record:
    silero.load()
    with asyncio.Runner(loop_factory=lambda: looptime.new_event_loop(noop_cycles=0)) as runner:
        return runner.run(_call(scene, listen, settings))


def stage(role: str) -> object:
    """The engine makes its providers by name."""
    return _stages[role]


async def _call(scene: Scene, listen: Listen, settings: TurnSettings) -> Record:
    record, database = Record(), Database(None)
    engine = Engine(Config(), SqliteStore(database), b"a secret for benchmarks only")
    channel = EmbeddedChannel(engine)
    _stages.update(
        listen=_Noted(listen, record),
        think=ScriptedThink(default="Let me look into that for you."),
        speak=_Recital(scene.reply) if scene.reply else ScriptedSpeak(),
    )
    agent = {role: {"provider": f"{__name__}:stage", "role": role} for role in _stages}
    session = await channel.create(SessionSpec(agent=agent | {"turn": settings}))
    await channel.execute(session.id, commands.Start())
    async with _Caller(channel, session.id, scene, record) as caller:
        if scene.reply:
            await channel.execute(session.id, commands.Say(text=scene.reply.text))
        await caller.until(lambda: record.now_ms >= scene.end_ms)
        earlier = len(caller.seen("turn.started")) if scene.sound else math.inf
        await caller.until(
            lambda: record.now_ms >= scene.length_ms or len(caller.seen("turn.started")) > earlier
        )
        await asyncio.sleep(2 * FRAME_MS / 1000)  # For the speaker to fall quiet.
        events = await channel.events(session.id, 0)
    await engine.close(stop_sessions=False)
    database.close()

    zero_ms = next(e.at_ms for e in events if e.type == "caller.joined") + _OFFSET_MS
    for event in events:
        if event.type in ("error", "warning"):
            raise RuntimeError(f"The call went wrong, so it cannot be scored: {event.message}")
        if event.type == "turn.started" and event.cause == "voice":
            record.turns_ms.append(event.at_ms - zero_ms)
        elif event.type == "turn.ended" and event.turn == 1 and event.outcome == "interrupted":
            record.reply_cut_ms = event.at_ms - zero_ms
    return record


class _Noted(Listen):
    def __init__(self, listen: Listen, record: Record) -> None:
        self._listen, self._record = listen, record

    async def transcribe(self, audio: Audio, language: str) -> str:
        text = await self._listen.transcribe(audio, language)
        self._record.transcripts.append((self._record.now_ms, text))
        return text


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
        line, random = scene.line, np.random.default_rng(scene.seed)
        self._record, self._rate = record, line.format.sample_rate
        self._linear = AudioFormat(sample_rate=self._rate)
        level_db = SPEECH_DB + random.uniform(-4, 4) * bool(scene.sound)
        noise = sounds.pink_noise((scene.length_ms + 1_000) * RATE // 1000, random)
        self._room = line.carry(noise, level_db - line.snr_db)
        if scene.sound:
            self._mix(line.carry(scene.sound.samples, level_db), scene.start_ms)
        self._echo = None
        if scene.reverberation_s is not None:
            self._echo = sounds.echo_path(self._rate, scene.reverberation_s, random)
        self._pick_up(0)

    async def _run_devices(self) -> None:
        await asyncio.sleep(_OFFSET_MS / 1000)
        await super()._run_devices()

    def _play(self, duration_ms: int) -> None:
        before, now_ms = len(self._played), len(self._record.playing) * FRAME_MS
        super()._play(duration_ms)
        played = bytes(self._played[before:])
        self._record.playing.append(bool(played))
        if played and self._echo is not None:
            speaker = Audio(convert(played, self._format, self._linear), self._rate).floats()
            self._mix(np.convolve(speaker, self._echo), now_ms)
        self._pick_up(now_ms)

    def _mix(self, samples: Samples, at_ms: int) -> None:
        span = self._room[at_ms * self._rate // 1000 :][: len(samples)]
        span += samples[: len(span)]

    def _pick_up(self, at_ms: int) -> None:
        frame = self._room[at_ms * self._rate // 1000 :][: FRAME_MS * self._rate // 1000]
        pcm = Audio.from_floats(frame, self._rate).pcm
        self._to_say += convert(pcm, self._linear, self._format)
