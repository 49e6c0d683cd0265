"""A reply's clauses, and how far the caller has heard them."""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field

from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.core.journal.state import OpenTurn
from stayline.core.step import Step
from stayline.protocol.events import ReplyText
from stayline.text.words import WORD

SLOW_MS_PER_CHARACTER = 80


@dataclass(frozen=True, slots=True)
class Clause:
    text: str
    start_ms: int
    end_ms: int
    word_ends_ms: tuple[int, ...] = ()

    def heard_by(self, heard_ms: int) -> str:
        """The whole words spoken by then: by the voice's timings, or else at an even pace."""
        if heard_ms <= self.start_ms or heard_ms >= self.end_ms:
            return self.text if heard_ms > self.start_ms else ""
        if ends := self.word_ends_ms:
            # The voice may count words differently, as when it spells out a price.
            words = WORD.findall(self.text)
            return "".join(words[: len(words) * bisect_right(ends, heard_ms) // len(ends)])
        share = (heard_ms - self.start_ms) / max(1, self.end_ms - self.start_ms)
        reach = share * len(self.text.rstrip())
        return "".join(word[0] for word in WORD.finditer(self.text) if word.end() <= reach)


@dataclass(slots=True)
class Playback:
    """Only what has reached the caller is recorded as said."""

    reply: int
    clauses: list[Clause] = field(default_factory=list)
    growing: Clause | None = None  # Its length is a guess until all of its audio has been made.
    unannounced: list[Clause] = field(default_factory=list)
    unheard: deque[Clause] = field(default_factory=deque)
    question_ends_ms: list[int] = field(default_factory=list)
    said: str = ""
    audio_ms: int = 0
    heard_ms: int = 0
    playing: bool = False  # What the playout was last told.

    @classmethod
    def from_checkpoint(cls, reply: int, turn: OpenTurn) -> "Playback":
        said = turn.speaking.content[turn.said_before :]
        unheard: deque[Clause] = deque()
        skip = len(said)
        for text, start_ms, end_ms, word_ends_ms in turn.clauses:
            if 0 < skip < len(text):  # Part of it is in the history already.
                start_ms += (end_ms - start_ms) * skip // len(text)
            if text[skip:]:
                ends_ms = () if skip else tuple(word_ends_ms)
                unheard.append(Clause(text[skip:], start_ms, end_ms, ends_ms))
            skip = max(skip - len(text), 0)
        return cls(reply, unheard=unheard, said=said, heard_ms=turn.heard_ms)

    @property
    def has_audio_left(self) -> bool:
        return self.heard_ms < self.audio_ms

    @property
    def all_words_heard(self) -> bool:
        return all(clause.heard_by(self.heard_ms) == clause.text for clause in self.unheard)

    def begin_clause(self, fact: inputs.ClauseBegan) -> None:
        if not self.growing:
            end_ms = self.audio_ms + len(fact.text) * SLOW_MS_PER_CHARACTER
            self.growing = Clause(fact.text, self.audio_ms, end_ms, fact.word_ends_ms)
            self.unannounced.append(self.growing)

    def add_clause(self, fact: inputs.ClauseReady) -> None:
        clause = Clause(fact.text, self.audio_ms, fact.end_ms, fact.word_ends_ms)
        self.unheard.append(clause)
        self.clauses.append(clause)
        self.unannounced += [] if self.growing else [clause]
        self.growing, self.audio_ms = None, fact.end_ms
        if fact.text.rstrip().endswith(("?", "？", "؟")):
            self.question_ends_ms.append(fact.end_ms)

    def end_audio(self, at_ms: int) -> None:
        self.audio_ms = at_ms

    def played_to(self, played_ms: int) -> None:
        self.heard_ms = played_ms

    def play(self, step: Step, *, on: bool) -> None:
        self.playing = on
        step.do(effects.Play(self.reply, self.heard_ms) if on else effects.Pause(self.reply))

    def announce(self, step: Step) -> None:
        for clause in self.unannounced:
            text = ReplyText(reply=self.reply, text=clause.text, start_ms=clause.start_ms)
            step.do(effects.Emit(text))
        self.unannounced.clear()

    def record_heard(self, step: Step) -> None:
        while self.unheard and self.unheard[0].end_ms <= self.heard_ms:
            self._record(step, self.unheard.popleft().text)

    def record_all(self, step: Step) -> None:
        """Text reaches the caller as soon as it is sent."""
        while self.unheard:
            self._record(step, self.unheard.popleft().text)

    def record_last_words(self, step: Step) -> None:
        for clause in filter(None, (*self.unheard, self.growing)):
            self._record(step, clause.heard_by(self.heard_ms))

    def _record(self, step: Step, text: str) -> None:
        if text:
            self.said += text
            step.record(records.AgentSaid(self.reply, text))
