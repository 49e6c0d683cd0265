"""The caller's audio on its way in. A frame only lands in a buffer; the tick does the rest."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from stayline.audio.convert import Converter
from stayline.audio.echo import EchoGate
from stayline.audio.endpointer import ENDED, PAUSE_WINDOWS, PAUSED, STARTED, Edge, Endpointer
from stayline.audio.murmur import is_murmur
from stayline.audio.pcm import Audio
from stayline.audio.silero import WINDOW_MS, VoiceStream
from stayline.audio.smart_turn import CONTEXT_MS
from stayline.core import inputs
from stayline.protocol.commands import Hello
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.specs import AudioFormat
from stayline.protocol.turns import TurnSettings

MAX_WAITING_MS = 60_000
_HAND_OVER_MS = 96
_PATIENCE_MS = 500  # A microphone that sends nothing for this long in mid-turn has gone quiet.

_LEAD_IN_MS = 600
Tap = Callable[[Audio, bool], None]
"""Takes every window, and whether the caller is speaking. It is for a speech-to-speech model."""


class AudioInput:
    def __init__(
        self,
        hello: Hello,
        heard_ms: int,
        settings: TurnSettings,
        feed: Callable[[inputs.Input], None],
        on_speech: Callable[[Audio], None],
        tap: Tap | None,
    ) -> None:
        """`heard_ms` of the caller's audio have been answered, and are skipped if sent again."""
        source, played = hello.audio_in, hello.audio_out
        assert source
        from_ms = heard_ms if hello.audio_from_ms is None else hello.audio_from_ms
        self._source, self._received = source, source.bytes_in(from_ms)
        self._skip = max(source.bytes_in(heard_ms) - self._received, 0)
        # Telephone audio is judged as it is: resampling would add delay and no information.
        self._format = AudioFormat(sample_rate=8_000 if source.sample_rate == 8_000 else 16_000)
        self.stream = VoiceStream(self._format.sample_rate)
        self._endpointer = Endpointer(settings)
        self._echo = EchoGate(self._format.sample_rate, played or source)
        self._converter = Converter(source, self._format)
        self._feed, self._on_speech, self._tap = feed, on_speech, tap
        self._growth = self._format.bytes_in(1_000) / source.bytes_in(1_000)
        self._limit = self._format.bytes_in(MAX_WAITING_MS)
        self._last_size = self._starved_ms = self._ran_dry_at_ms = 0
        self._utterance = bytearray()  # Its last seconds, for Smart Turn.
        self._over_agent = False  # As the utterance began.
        self._windows = 0  # Judged so far.
        self._ends: dict[int, asyncio.Event] = {}  # The windows after which the client ended turns.

    @property
    def received_ms(self) -> int:
        return self._source.ms_in(self._received)

    @property
    def position_ms(self) -> int:
        """How far it has judged, in all the audio that this caller has sent."""
        waiting_ms = self._format.ms_in(len(self.stream.buffer))
        return max(self.received_ms - waiting_ms, self._ran_dry_at_ms)

    @property
    def quiet_until_ms(self) -> int | None:
        """No speech that is yet to be noticed began before this."""
        return self.position_ms - _LEAD_IN_MS if self._endpointer.edge is ENDED else None

    def configure(self, settings: TurnSettings, tap: Tap | None) -> None:
        """For when the agent or its responder changes in mid-call."""
        self._endpointer.configure(settings)
        self._tap = tap

    def agent_sent(self, data: bytes) -> None:
        """This may come back as an echo."""
        self._echo.sent(data)

    def reset_vad(self) -> None:
        self.stream.forget()

    def hear(self, data: bytes) -> None:
        buffer, self._received = self.stream.buffer, self._received + len(data)
        if self._skip:
            data, self._skip = data[self._skip :], max(self._skip - len(data), 0)
        if len(buffer) + len(data) * self._growth > self._limit:
            raise InvalidRequest(
                f"Over {MAX_WAITING_MS // 1000} s of audio is waiting, so this chunk was dropped. "
                "Send audio at the pace at which it is spoken."
            )
        buffer += (pcm := self._converter.feed(data))
        self._last_size, self._starved_ms = len(pcm), 0

    def pass_over(self, data: bytes) -> None:
        """Audio that is not listened to still counts, as the caller's own positions count it."""
        self._received += len(data)
        self._skip = max(self._skip - len(data), 0)

    def step(self, score: float) -> bool:
        """Takes the detector's verdict on the next window. Returns whether another is waiting."""
        stream, endpointer, echo = self.stream, self._endpointer, self._echo
        window, before = stream.pop_window(), endpointer.edge
        if echo.is_echo(window, voiced=score >= endpointer.threshold):
            score = 0
            if before is not STARTED:  # Or the recogniser would hear the agent's words.
                window = bytearray(len(window))
        if self._tap:
            self._tap(Audio(bytes(window), self._format.sample_rate), before is not ENDED)
        power = None if self._tap or echo.agent_audible else stream.power
        if edge := endpointer.step(window, score, power):
            if before is ENDED:
                self._over_agent = echo.agent_audible
            if edge is PAUSED and before is ENDED:
                self._feed(inputs.SpeechStarted(below_vad=True))
            if edge is PAUSED:
                self._hand_over()
            elif edge is ENDED:
                stream.forget()
            self._feed(self._fact(edge))
        if endpointer.edge is STARTED and endpointer.waiting_ms >= _HAND_OVER_MS:
            self._hand_over()
        self._windows += 1
        if self._ends and (ended := self._ends.pop(self._windows, None)):
            ended.set()
            self._end()
        return len(stream.buffer) >= stream.needed

    def until_pause(self, silence_ms: int) -> Audio | None:
        """The utterance's last seconds, and this much of the pause that it is in, if any."""
        if self._endpointer.edge is not PAUSED:
            return None
        silence = self._endpointer.peek(silence_ms - PAUSE_WINDOWS * WINDOW_MS)
        return Audio(bytes(self._utterance) + silence, self._format.sample_rate)

    def await_silence(self, silence_ms: int) -> None:
        if self._endpointer.await_silence(silence_ms):
            self.stream.forget()
            self._end_utterance()

    async def end_turn(self, at_ms: int | None = None) -> None:
        """Ends the utterance once the audio up to here, or else all so far, has been judged."""
        stream = self.stream
        later = 0 if at_ms is None else self._format.bytes_in(max(self.received_ms - at_ms, 0))
        windows = (len(stream.buffer) - later - stream.needed) // stream.window + 1
        if windows <= 0:
            self._end()
            return
        ended = self._ends.setdefault(self._windows + windows, asyncio.Event())
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_WAITING_MS / 1000):
                await ended.wait()

    def tick(self, elapsed_ms: int) -> bool:
        """Returns whether a window is waiting to be scored."""
        if self._endpointer.edge is not ENDED:
            self._starve(elapsed_ms)
        return len(self.stream.buffer) >= self.stream.needed

    def _starve(self, elapsed_ms: int) -> None:
        """Time passed in mid-turn. If no audio came with it, silence is added, to end the turn."""
        self._starved_ms += elapsed_ms
        if self._starved_ms > _PATIENCE_MS + min(2_000, self._format.ms_in(self._last_size)):
            if len(self.stream.buffer) < self.stream.needed:
                self._ran_dry_at_ms = self.received_ms
            self.stream.buffer += bytes(self.stream.window * 2)

    def forget(self) -> None:
        """Its responder has closed. Speech that goes on from here is a new utterance."""
        self._tap = None
        self._forget_ends()
        self._endpointer.end()
        self._endpointer.take()
        self._utterance.clear()

    def close(self, *, keep_speech: bool) -> None:
        self._forget_ends()
        if keep_speech and self._endpointer.edge is STARTED:
            self._hand_over()

    def _forget_ends(self) -> None:
        while self._ends:
            self._ends.popitem()[1].set()

    def _end(self) -> None:
        if self._endpointer.edge is not ENDED:
            if self._tap:  # A model that finds the ends of turns itself goes only by silence.
                self._tap(
                    Audio(bytes(self._format.bytes_in(1_000)), self._format.sample_rate), False
                )
            self._end_utterance()

    def _end_utterance(self) -> None:
        if self._endpointer.edge is STARTED:
            self._hand_over()
        self._endpointer.end()
        self._feed(self._fact(ENDED))

    def _fact(self, edge: Edge) -> inputs.Input:
        if edge is STARTED:
            return inputs.SpeechStarted()
        voiced_ms = self._endpointer.take_voiced_ms()
        if edge is PAUSED:
            so_far = Audio(bytes(self._utterance), self._format.sample_rate)
            murmur = self._over_agent and is_murmur(so_far)
            silent_ms = PAUSE_WINDOWS * WINDOW_MS
            return inputs.SpeechPaused(silent_ms, self.position_ms, voiced_ms, murmur)
        self._utterance.clear()
        return inputs.SpeechEnded(self.position_ms, voiced_ms)

    def _hand_over(self) -> None:
        self._utterance += (pcm := self._endpointer.take())
        del self._utterance[: -self._format.bytes_in(CONTEXT_MS)]
        self._on_speech(Audio(pcm, self._format.sample_rate))
