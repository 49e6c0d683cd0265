"""A speech-to-speech model, behind the engine's way of keeping it connected."""

from functools import partial
from typing import get_args

from stayline.core import effects, inputs, usable_handle
from stayline.protocol.views import RestartReason
from stayline.testing._sim.core.generation import Generator
from stayline.testing._sim.core.worker import Action, Part, Worker

PROVIDER = "realtime"
OPENED = inputs.ResponderOpened([{"provider": PROVIDER}], server_vad=True)
_HANDLE_S = 30


class RealtimeModel(Part):
    def __init__(self, worker: Worker, generator: Generator) -> None:
        self._generator = generator
        super().__init__(worker)

    def reset(self) -> None:
        self.connection: int | None = None
        self.backlog: list[str] = []  # Words that it has yet to answer. A new one hears them again.
        self._transcribed = 0  # How many of those it has sent.
        self._late: list[str] = []  # Words that it is answering, and has not sent.
        self._responses: list[int] = []
        self._speaking = False

    def perform(self, effect: effects.Effect) -> None:
        if isinstance(effect, effects.EndReply) and effect.reply in self._responses:
            self._responses.remove(effect.reply)
        elif isinstance(effect, effects.ForgetSpeech):
            self.backlog, self._transcribed = self.backlog[self._transcribed :], 0

    def respond(self, reply: int, script: str) -> None:
        self._responses.append(reply)
        self._generator.start(reply, script, streams_clauses=False)
        self._later(self._random.choice((500, 4_000)), self._issue_handle)

    def hear(self, word: str) -> None:
        self.backlog += filter(None, [word])
        self._speaking = True
        if self._worker.chance(0.5, fault=False):
            self._later(50, self._notice_barge_in)

    def hear_pause(self) -> None:
        self._speaking = False
        self._later(300, self._answer)

    def connect(self) -> None:
        self.connection, self._transcribed = next(self._worker.ids), 0
        if self.backlog:
            self._later(100, self._answer)

    def retire(self) -> None:
        """It finishes what it is saying, and hears no more."""
        self._send_late_words()
        self.connection, self._responses = None, []

    def disconnect(self) -> str | None:
        """Returns a handle, if there is one to trust."""
        worker, responses, late = self._worker, self._responses, self._late
        self.connection, self._responses, self._late = None, [], []
        if handle := usable_handle(worker.state, PROVIDER, _HANDLE_S, worker.now_ms):
            self._checks.connection.resuming(handle, worker.journal + worker.unstored)
        reason = self._random.choice(get_args(RestartReason))
        worker.feed(inputs.ConnectionLost(PROVIDER, reason, None))
        if late and responses:
            self.backlog[:0] = late
            for reply in responses:
                self._generator.unfinished.discard(reply)
                worker.feed(inputs.ReplyWithdrawn(reply))
            return None
        self._checks.words.excuse(late)  # They were answered, and only their transcript is lost.
        for reply in responses:
            self._generator.break_off(reply)
        return handle

    def _answer(self) -> None:
        worker = self._worker
        if self._speaking or not (self.backlog or worker.chance(0.2)):
            return
        self._send_late_words()
        order = self._random.choice(("words first", "reply first", "reply first", "no reply"))
        words = self.backlog[self._transcribed :]
        if order != "reply first" and words:
            self._transcribed = len(self.backlog)
            worker.feed(inputs.ModelTranscript(" ".join(words) + " ", answered=False))
        if order != "no reply" and self.connection:
            self._late = words if order == "reply first" else []
            self.backlog, self._transcribed = [], 0
            worker.feed(inputs.ReplyOffered())
            self._later(self._random.randint(1, 600), self._send_late_words)

    def _send_late_words(self) -> None:
        if words := self._late:
            self._late = []
            self._worker.feed(inputs.ModelTranscript(" ".join(words) + " ", answered=True))

    def _notice_barge_in(self) -> None:
        for reply in [each for each in self._responses if each in self._generator.unfinished]:
            self._worker.feed(inputs.ReplyWithdrawn(reply, for_good=False))
            self._generator.break_off(reply)

    def _issue_handle(self) -> None:
        if self._generator.unfinished.isdisjoint(self._responses):
            self._worker.feed(inputs.HandleIssued(PROVIDER, f"handle{next(self._worker.ids)}"))

    def _later(self, delay_ms: int, action: Action) -> None:
        """It is lost with the connection."""
        if self.connection:
            self._worker.later(delay_ms, partial(self._if_connected, self.connection, action))

    def _if_connected(self, connection: int, action: Action) -> None:
        if connection == self.connection:
            action()
