"""Drives the core by its one entry point, with no loop, clock or provider."""

from itertools import count

from stayline.core import effects, inputs
from stayline.core.conversation import Conversation
from stayline.core.journal import records
from stayline.core.journal.fold import apply
from stayline.core.journal.state import State
from stayline.protocol import commands

WORD_MS = 200


class Driver:
    """A running session with a caller, unless `started` is false."""

    def __init__(self, *, server_vad=False, started=True, session=None, **agent):
        self.now_ms, self.effects, self._ids = 1_000, [], count(1)
        self.journal = [(records.SessionCreated({"agent": agent, **(session or {})}), 0)]
        self.opened = inputs.ResponderOpened([{"provider": "scripted"}], server_vad)
        self._fold()
        if started:
            self.command(commands.Start)
            self.feed(self.opened, inputs.CallerJoined(hears=True))

    def feed(self, *facts):
        """Returns the effects of these alone."""
        made = []
        for fact in facts:
            step = self.core.handle(fact, self.now_ms)
            self.journal += [(record, self.now_ms) for record in step.records]
            made += [effect for effect in step.effects if not isinstance(effect, effects.Emit)]
        self.effects += made
        return made

    def command(self, kind, **fields):
        return self.feed(kind(id=f"c{next(self._ids)}", **fields))

    def wait(self, duration_ms):
        until_ms = self.now_ms + duration_ms
        while (due_ms := self.core.deadline_ms) is not None and due_ms <= until_ms:
            self.now_ms = max(self.now_ms, due_ms)
            self.feed(inputs.Tick())
        self.now_ms = until_ms

    def crash(self):
        """Another owner takes the session up from its journal."""
        self._fold()
        self.feed(inputs.Recovered(epoch=1), self.opened)

    def last(self, kind):
        found = (*self.effects, *(record for record, _ in self.journal))
        return next(each for each in reversed(found) if isinstance(each, kind))

    def count(self, kind):
        found = (*self.effects, *(record for record, _ in self.journal))
        return sum(isinstance(each, kind) for each in found)

    @property
    def history(self):
        return [(e.role, e.content.strip()) for e in self.core.state.history if e.content]

    def pause_after(self, text, *, started=False):
        """The user speaks and pauses, and `text` is recognised."""
        if not started:
            self.feed(inputs.SpeechStarted())
        self.wait(400)
        self.feed(inputs.SpeechPaused(64, voiced_ms=336))
        return self.feed(inputs.Transcribed(self.last(effects.Transcribe).attempt, text))

    def say(self, text, *, started=False):
        self.pause_after(text, started=started)
        self.wait(400)
        return self.feed(inputs.SpeechEnded())

    def write(self, text="", *calls, whole=True):
        """The latest reply is generated. Returns its number."""
        reply = self.last(effects.StartReply | effects.AdoptReply).reply
        end_ms = WORD_MS * len(text.split())
        if text:
            self.feed(inputs.ClauseReady(reply, text, end_ms))
        if whole:
            self.feed(inputs.ReplyGenerated(reply, end_ms, calls))
        return reply

    def play(self, reply, words):
        self.wait(WORD_MS * words)
        self.feed(inputs.ReplyProgressed(reply, "output"), inputs.Played(reply, WORD_MS * words))

    def _fold(self):
        state = State("ses_test")
        for record, at_ms in self.journal:
            apply(state, record, at_ms)
        self.core = Conversation(state)
