"""The caller: it comes and goes, speaks, and plays what it is sent."""

from functools import partial

from stayline.core import effects, inputs
from stayline.protocol import commands
from stayline.testing._sim.core.generation import Generator
from stayline.testing._sim.core.responder import Responder
from stayline.testing._sim.core.worker import Action, Part, Worker

_PAUSE_MS = 64
_CHUNK_MS = 100


class Microphone(Part):
    """The caller's speech, as the VAD and the endpointer report it."""

    def __init__(self, worker: Worker, responder: Responder) -> None:
        self._responder = responder
        super().__init__(worker)

    def reset(self) -> None:
        self._sound: int | None = None  # Which one is being made.
        self._paused_at_ms: int | None = None
        self._ending: int | None = None  # Which wait for silence is in force.
        self.on = False

    def actions(self) -> dict[Action, float]:
        return {self._speak: 14, self._burst: 1}

    def perform(self, effect: effects.Effect) -> None:
        if isinstance(effect, effects.AwaitSilence):
            self._await_silence(effect.silence_ms)
        elif isinstance(effect, effects.CloseResponder):
            self._sound = self._paused_at_ms = self._ending = None

    def switch_off(self) -> None:
        if self._sound:
            self._responder.hear_pause()
        self.reset()

    def _may_speak(self) -> bool:
        return self.on and not self._sound and self._worker.state.status == "running"

    def _speak(self) -> None:
        worker = self._worker
        if not self._may_speak():
            return
        self._sound = sound = next(worker.ids)
        self._paused_at_ms = self._ending = None
        word = "" if worker.chance(0.3, fault=False) else f"word{sound}"
        worker.feed(inputs.SpeechStarted())
        if self._sound:
            if word:
                worker.trace(f"The caller says {word}")
                self._checks.words.spoken(word)
            self._responder.hear(word)
        length_ms = self._random.randint(100, 4_000 if worker.chance(0.2) else 1_500)
        worker.later(length_ms, partial(self._fall_silent, sound, length_ms))

    def _burst(self) -> None:
        """A sound too faint for the VAD, which may yet be a word."""
        quiet = self._may_speak() and self._paused_at_ms is None
        if quiet and self._responder.serving == "cascade":
            self._sound = sound = next(self._worker.ids)
            self._worker.feed(inputs.SpeechStarted(below_vad=True))
            self._fall_silent(sound, 0)

    def _fall_silent(self, sound: int, voiced_ms: int) -> None:
        worker = self._worker
        if sound != self._sound:
            return
        self._sound, self._paused_at_ms = None, worker.now_ms - _PAUSE_MS
        self._await_silence(worker.state.agent.turn.longest_ms)
        self._responder.hear_pause()
        murmur = bool(voiced_ms) and not self._responder.holds_words
        worker.feed(inputs.SpeechPaused(_PAUSE_MS, worker.now_ms, voiced_ms, murmur))
        if worker.chance(0.3):  # The longer gaps outlast the turn, and make a false start of it.
            worker.later(self._random.choice((150, 600, 1_200)), self._speak)

    def _await_silence(self, silence_ms: int) -> None:
        if self._paused_at_ms is not None:
            self._ending = next(self._worker.ids)
            left_ms = max(self._paused_at_ms + silence_ms - self._worker.now_ms, 0)
            self._worker.later(left_ms, partial(self._end_turn, self._ending))

    def _end_turn(self, ending: int) -> None:
        if ending == self._ending:
            self._paused_at_ms = self._ending = None
            self._worker.feed(inputs.SpeechEnded(self._worker.now_ms))


class Caller(Part):
    def __init__(self, worker: Worker, microphone: Microphone, generator: Generator) -> None:
        self._microphone, self._generator = microphone, generator
        self._position: commands.Playback | None = None  # Its own, so it outlives a crash.
        super().__init__(worker)

    def reset(self) -> None:
        self._present = False
        self._playing: effects.Play | None = None

    def actions(self) -> dict[Action, float]:
        return {self._leave: 1, self.join: 1 if self._present else 15}

    def perform(self, effect: effects.Effect) -> None:
        if isinstance(effect, effects.Play):
            self._playing = effect
            self._worker.later(_CHUNK_MS, partial(self._play, effect, effect.from_ms))
        elif isinstance(effect, effects.Pause | effects.EndReply) and self._playing:
            self._playing = None if self._playing.reply == effect.reply else self._playing

    def join(self, *, hears: bool = False) -> None:
        worker = self._worker
        self._leave()
        hears = hears or not worker.chance(0.15)
        self._present, self._microphone.on = True, hears
        position = self._position if worker.chance(0.8, fault=False) else None
        if position:
            self._confirm(position)
        worker.feed(inputs.CallerJoined(hears, "instance", position))

    def _leave(self) -> None:
        if self._present:
            self._present = False
            self._microphone.switch_off()
            self._worker.feed(inputs.CallerLeft(dropped=self._worker.chance(0.3)))

    def _play(self, asked: effects.Play, from_ms: int) -> None:
        if asked is not self._playing:
            return
        reply = asked.reply
        to_ms = min(from_ms + _CHUNK_MS, self._generator.audio_ms.get(reply, 0))
        self._worker.later(_CHUNK_MS, partial(self._play, asked, to_ms))
        if to_ms > from_ms:
            self._position = commands.Playback(reply=reply, played_ms=to_ms)
            self._confirm(self._position)
            if from_ms <= asked.from_ms:
                self._worker.feed(inputs.ReplyProgressed(reply, "output"))
            self._worker.feed(inputs.Played(reply, to_ms))

    def _confirm(self, position: commands.Playback) -> None:
        confirmed_ms = self._checks.replies.confirmed_ms
        confirmed_ms[position.reply] = max(confirmed_ms[position.reply], position.played_ms)
