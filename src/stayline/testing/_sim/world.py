"""All that surrounds the core, played by a seeded random generator on a clock of its own."""

import heapq
from collections.abc import Callable
from functools import partial
from itertools import count
from random import Random
from typing import Any

from stayline.core import effects, inputs
from stayline.core.conversation import Conversation
from stayline.core.journal import records
from stayline.core.journal.fold import apply
from stayline.core.journal.state import State
from stayline.core.tools import approvals
from stayline.protocol import commands
from stayline.protocol.errors import NotFound, WrongState
from stayline.protocol.prompt import ToolCall
from stayline.testing._sim.promises import Promises

_FAULTS_MS = 120_000
_CALM_MS = 900_000
_WORD_MS = 200
_TOOLS = [
    {"name": "book", "executor": "worker"},
    {"name": "look", "timeout": 5},
    {"name": "pay", "executor": "worker", "approval": True},
]
_DONE_ALREADY = {
    "pause": ("paused",),
    "resume": ("starting", "running"),
    "hang_up": ("stopping", "stopped"),
}
_TURNS = [
    *[{}] * 4,
    {"interrupt_on": "any_sound"},
    {"interrupt_on": "keywords", "keywords": ["stop"]},
    {"interrupt_on": "nothing"},
]


def _spec(random: Random) -> dict[str, Any]:
    agent = {
        "greeting": "hello there",
        "goodbye": random.choice(("", "bye for now")),
        "tools": _TOOLS,
        "approval_timeout": 20,
        "turn": random.choice(_TURNS),
        "filler": random.choice((None, {"after_ms": 800, "repeat_ms": 3_000})),
        "reminder": random.choice((None, {"after": 3}, {"after": 3, "prompt": "ask again"})),
    }
    return {"idle_timeout": 0, "reconnect_timeout": 0, "agent": agent}


class World:
    """The same seed gives the same run. A broken promise raises AssertionError."""

    def __init__(self, seed: int, trace: Callable[[str], None] | None = None) -> None:
        self.journal: list[tuple[records.Record, int]] = []
        self.state = State("ses_sim")
        self._seed, self._trace, self._random = seed, trace, Random(seed)
        self._server_vad = seed % 3 == 0
        self._promises = Promises()
        self._now_ms = self._owner = self._commit_at_ms = 0
        self._queue: list[tuple[int, int, int | None, Callable[[], object]]] = []
        self._ids = count(1)
        self._caller: bool | None = None  # Whether the caller hears; None if there is none.
        self._sent: list[inputs.ClientCommand] = []
        self._position: commands.Playback | None = None  # The caller's own, so it outlives a crash.
        self._open_reply = 0
        self._forget_process()

    def run(self) -> State:
        self.journal.append((records.SessionCreated(_spec(self._random)), 0))
        self._recover()
        self._command(commands.Start(id="start"))
        self._later(100, self._join, survives=True)
        self._later(500, self._act, survives=True)
        self._later(_FAULTS_MS + 10_000, partial(self._join, hears=True), survives=True)
        self._later(_FAULTS_MS + 50_000, self._go_on, survives=True)
        try:
            while self._step():
                self._promises.check_time(self.state, self._now_ms)
            self._promises.check_settled(self.state)
            self._promises.check_stored([record for record, _ in self.journal])
            assert self._fold() == self.state, "3: the journal does not give the state back"
        except AssertionError as error:
            error.add_note(f"Replay it: python -m stayline.testing._sim core {self._seed}")
            raise
        return self.state

    # Time and the store

    def _step(self) -> bool:
        next_ms = self._queue[0][0] if self._queue else _CALM_MS
        if (deadline_ms := self._core.deadline_ms) is not None and deadline_ms < next_ms:
            self._now_ms = max(self._now_ms, deadline_ms)
            self._feed(inputs.Tick())
            assert self._core.deadline_ms != deadline_ms, "a deadline passed and nothing happened"
        elif self._queue:
            self._now_ms, _, owner, action = heapq.heappop(self._queue)
            if owner in (None, self._owner):
                action()
        return next_ms < _CALM_MS or deadline_ms is not None

    def _later(self, delay_ms: int, action: Callable[[], object], survives: bool = False) -> None:
        owner = None if survives else self._owner
        heapq.heappush(self._queue, (self._now_ms + delay_ms, next(self._ids), owner, action))

    def _tell_later(self, delay_ms: int, fact: inputs.Input) -> None:
        self._later(delay_ms, partial(self._feed, fact))

    def _when_stored(self, action: Callable[[], object]) -> None:
        self._later(max(0, self._commit_at_ms - self._now_ms), action)

    def _chance(self, share: float, *, fault: bool = True) -> bool:
        return self._random.random() < share and (not fault or self._now_ms < _FAULTS_MS)

    def _feed(self, event: inputs.Input) -> None:
        step = self._core.handle(event, self._now_ms)
        if self._trace:
            self._trace("\n\t  ".join(map(str, (f"{self._now_ms}\t{event}", *step.records))))
        if self._caller is False:
            self._promises.sent_as_text(self._open_reply)
        playable = {self._open_reply}
        for record in step.records:
            self._promises.check_record(record)
            self._promises.sign_of_life(self._now_ms)
            if isinstance(record, records.ReplyStarted):
                playable.add(record.reply)
                if self._caller is False:
                    self._promises.sent_as_text(record.reply)
        self._open_reply = (self.state.turn and self.state.turn.open_reply) or 0
        if step.records:
            soonest_ms = self._now_ms + self._random.choice((1, 5, 40, 400))
            self._commit_at_ms = max(self._commit_at_ms, soonest_ms)
            stored = [(records.decode(*records.encode(r)), self._now_ms) for r in step.records]
            self._unstored += stored
            self._when_stored(partial(self._commit, len(stored)))
        for effect in step.effects:
            self._promises.check_effect(effect, playable)
            self._perform(effect)

    def _commit(self, count: int) -> None:
        self.journal += self._unstored[:count]
        del self._unstored[:count]

    def _fold(self) -> State:
        state = State(self.state.id)
        for record, at_ms in self.journal:
            apply(state, record, at_ms)
        return state

    def _forget_process(self) -> None:
        self._unstored: list[tuple[records.Record, int]] = []
        self._words: list[str] = []
        self._asked: effects.Transcribe | None = None
        self._speaking = False
        self._open_reply = 0
        self._playback = 0
        self._audio_ms: dict[int, int] = {}
        self._core: Conversation = Conversation(self.state)

    def _recover(self) -> None:
        self._promises.check_stored([record for record, _ in self.journal])
        self.state, self._caller = self._fold(), None
        self._owner += 1
        self._forget_process()
        self._promises.new_owner(self.state, self._now_ms)
        if self._position and self._position.reply > self.state.last_reply:
            self._position = None
        stored = {w for entry in self.state.history for w in entry.content.split()}
        self._promises.user_words &= stored  # Speech is not acknowledged until it is a turn.
        self._feed(inputs.Recovered())
        if self.state.status == "idle" and self._owner > 1:
            self._command(commands.Start(id="start"))

    def _hand_over(self) -> None:
        self._feed(inputs.HandingOver())
        self.journal += self._unstored
        self._recover()

    # People

    def _act(self) -> None:
        name, text = f"cmd{next(self._ids)}", f"text{next(self._ids)} please"
        keep_quiet = self._chance(0.2)
        priority = self._random.choice(("INTERRUPT", "APPEND", "IGNORE"))
        say = {"id": name, "text": text, "priority": priority, "interruptable": not keep_quiet}
        when = self._random.choice(("interrupt", "append", "ignore", "inject"))
        think = {"id": name, "text": text, "on_listening": when, "interruptable": not keep_quiet}
        choices: dict[Callable[[], object], float] = {
            self._speak: 12,
            self._burst: 1,
            partial(self._approve, name): 2,
            partial(self._break_off, name): 0.4,
            self._go_on: 0 if self.state.status == "running" else 30,
            partial(self._command, commands.Say.model_validate(say)): 2,
            partial(self._command, commands.Think.model_validate(think)): 2,
            partial(self._command, commands.Interrupt(id=name)): 1,
            lambda: self._command(self._random.choice(self._sent)): 1,
            self._leave: 1,
            self._join: 3,
            self._recover: 1,
            self._hand_over: 0.5,
        }
        self._random.choices(list(choices), list(choices.values()))[0]()
        if self._now_ms < _FAULTS_MS:
            self._later(self._random.choice((10, 300, 1_000, 2_500, 6_000)), self._act, True)

    def _command(self, command: inputs.ClientCommand) -> None:
        self._sent.append(command)
        changes_nothing = self.state.status in _DONE_ALREADY.get(command.type, ()) or (
            command.type == "hang_up" and self.state.hang_up
        )
        try:
            self._feed(command)
        except (NotFound, WrongState):
            return
        if not changes_nothing:
            self._when_stored(partial(self._promises.acknowledged.add, command.id))

    def _approve(self, name: str) -> None:
        for call in approvals.waiting_calls(self.state)[:1]:
            approved = self._chance(0.7)
            self._command(commands.Approve(id=name, call_id=call.request.id, approved=approved))

    def _break_off(self, name: str) -> None:
        self._command(commands.Pause(id=name) if self._chance(0.5) else commands.HangUp(id=name))

    def _go_on(self) -> None:
        again = commands.Resume if self.state.status == "paused" else commands.Start
        self._command(again(id=f"cmd{next(self._ids)}"))

    def _join(self, hears: bool = False) -> None:
        self._leave()
        self._caller = hears or not self._chance(0.15)
        position = self._position if self._chance(0.8, fault=False) else None
        if position:
            self._promises.confirm(position.reply, position.played_ms)
        self._feed(inputs.CallerJoined(self._caller, playback=position))

    def _leave(self) -> None:
        if self._caller is not None:
            self._caller = None
            self._feed(inputs.CallerLeft())

    def _speak(self) -> None:
        if not self._caller or self._speaking or self.state.status != "running":
            return
        self._speaking = True
        word = "" if self._chance(0.3, fault=False) else f"word{next(self._ids)}"
        self._words += filter(None, [word])
        self._feed(inputs.SpeechStarted())
        length_ms = self._random.randint(100, 4_000 if self._chance(0.2) else 1_500)
        self._later(length_ms, partial(self._fall_silent, word))

    def _burst(self) -> None:
        """A sound too faint for the detector, which may yet be a word."""
        if self._caller and not (self._speaking or self._server_vad):
            self._speaking = True
            self._feed(inputs.SpeechStarted(below_vad=True))
            self._fall_silent("")

    def _fall_silent(self, word: str) -> None:
        self._feed(inputs.SpeechPaused(64, murmur=not self._words))
        self._later(150, self._finish_speaking)
        if self._server_vad and word:
            if self._chance(0.8, fault=False):
                self._tell_later(300, inputs.ReplyOffered())
                self._tell_later(
                    self._random.randint(301, 900), inputs.ModelTranscript(f"{word} ", True)
                )
            else:
                self._tell_later(100, inputs.ModelTranscript(f"{word} ", answered=False))
            if self._counts():
                self._promises.user_words.add(word)

    def _counts(self) -> bool:
        return self.state.status == "running" and not self.state.hang_up

    def _finish_speaking(self) -> None:
        self._speaking = False
        if self._chance(0.2) and self._caller:
            self._speak()
        else:
            self._feed(inputs.SpeechEnded())

    # Models, the speaker and tools

    def _perform(self, effect: effects.Effect) -> None:
        match effect:
            case effects.OpenResponder():
                self._tell_later(20, inputs.ResponderOpened([], self._server_vad))
            case effects.CloseResponder():
                self._tell_later(20, inputs.ResponderClosed())
            case effects.CancelTranscription():
                self._asked = None
            case effects.Transcribe() if not self._chance(0.03):
                self._asked = effect
                self._later(self._random.choice((0, 80, 700)), partial(self._recognise, effect))
            case effects.ForgetSpeech():
                self._words, self._asked = [], None
            case effects.StartReply():
                self._generate(
                    effect.reply, effect.source if isinstance(effect.source, str) else ""
                )
            case effects.AdoptReply():
                self._generate(effect.reply, "")
            case effects.Play():
                self._playback += 1
                self._later(100, partial(self._play, self._playback, effect.reply, effect.from_ms))
            case effects.Pause():
                self._playback += 1
            case effects.RunTool():
                self._when_stored(partial(self._run_tool, effect))

    def _recognise(self, asked: effects.Transcribe) -> None:
        if self._chance(0.05):
            self._feed(
                inputs.Transcribed(asked.attempt, "", inputs.Failure("the recogniser failed"))
            )
            return
        if asked is self._asked and self._counts():
            self._promises.user_words.update(self._words)
        self._feed(inputs.Transcribed(asked.attempt, " ".join(self._words)))

    def _generate(self, reply: int, script: str) -> None:
        """Like a real vendor, it goes on sending after it has been cancelled."""
        random, at_ms = self._random, self._random.choice((0, 200, 1_500))
        words = script.split() or [
            f"w{next(self._ids)}" for _ in range(random.choice((0, 2, 9, 20)))
        ]
        for start in range(0, len(words), 4):
            self._later(at_ms, partial(self._write, reply, words[start : start + 4]))
            at_ms += random.choice((0, 100, 1_200))
            if self._chance(0.02):
                return  # It stalls for good.
        wants_tools = not script and self._chance(0.4)
        names = random.choices(
            ("book", "look", "pay", "none"), (5, 5, 2, 1), k=random.randint(1, 2)
        )
        calls = [ToolCall(name, f'{{"n": {random.randint(1, 3)}}}') for name in names]
        error = inputs.Failure("the model failed") if self._chance(0.05) else None
        asked = tuple(calls) if wants_tools and not error else ()
        self._tell_later(at_ms, inputs.ReplyGenerated(reply, len(words) * _WORD_MS, asked, error))

    def _write(self, reply: int, words: list[str]) -> None:
        for word in words:
            self._audio_ms[reply] = self._audio_ms.get(reply, 0) + _WORD_MS
            self._promises.written[reply].append((word, self._audio_ms[reply]))
        self._feed(inputs.ClauseReady(reply, " ".join(words) + " ", self._audio_ms[reply]))

    def _play(self, playback: int, reply: int, at_ms: int) -> None:
        if playback != self._playback or reply != self._open_reply:
            return
        at_ms = min(at_ms + 100, self._audio_ms.get(reply, 0))
        self._later(100, partial(self._play, playback, reply, at_ms))
        if at_ms > self._promises.confirmed_ms[reply]:
            self._promises.confirm(reply, at_ms)
            self._position = commands.Playback(reply=reply, played_ms=at_ms)
            self._promises.sign_of_life(self._now_ms)
            self._feed(inputs.ReplyProgressed(reply, "output"))
            self._feed(inputs.Played(reply, at_ms))

    def _run_tool(self, call: effects.RunTool) -> None:
        self._promises.tool_runs[call.call_id] += 1
        if not self._chance(0.05):
            takes_ms = self._random.choice((0, 100, 3_000, 8_000))
            self._later(takes_ms, partial(self._return, call), survives=call.executor != "worker")

    def _return(self, call: effects.RunTool) -> None:
        result = f"result of {call.call_id}"
        self._feed(inputs.ToolReturned(call.call_id, "ok", result))
        self._when_stored(partial(self._promises.real_results.__setitem__, call.call_id, result))
