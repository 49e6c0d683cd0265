"""One reply: generated, held, played, and kept only as far as it was delivered."""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.core.step import Step
from stayline.core.turns.turn_detection import Overlap
from stayline.protocol.events import ReplyText
from stayline.protocol.prompt import ToolCall
from stayline.protocol.views import ReplyOutcome
from stayline.text.words import WORD

# Providers have shorter deadlines of their own. This one also covers a caller who has left, or
# whose playback reports have stopped.
STALL_MS = 30_000
_GRACE_MS = 5_000  # For a fallback to answer, after a provider's own deadline.
SLOW_MS_PER_CHARACTER = 80

_MOST_UNSTORED = 100  # Replies, in the seconds for which an owner goes on without the store.
_REACTION_MS = 200  # A sound that begins sooner than this is no response to the reply.
_ANSWER_EARLY_MS, _ANSWER_LATE_MS = 1_000, 1_500  # Around the end of a question.

Outlet = Literal["audio", "text", "nobody"]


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
class Reply:
    """Until `commit`, a reply is a draft: it gathers facts, and makes no sound or record."""

    id: int
    by_model: bool
    voiced: bool
    started_at_ms: int
    progress_at_ms: int
    reports: int
    filler: bool = False
    spare_id: int | None = None  # For a filler to go before it.
    milestones: dict[inputs.Milestone, int] = field(default_factory=dict)
    continues: bool = False
    is_a_part: bool = False  # The model had not finished the text that it continues.
    orphaned: bool = False  # An earlier owner made it, so there is no audio to play.
    clauses: list[Clause] = field(default_factory=list)
    written: int = 0  # How many of those are in the journal.
    written_growing: Clause | None = None
    written_whole: bool = False
    fresh: list[Clause] = field(default_factory=list)  # Not yet announced.
    unheard: deque[Clause] = field(default_factory=deque)
    growing: Clause | None = None  # Its length is a guess until all of its audio has been made.
    said: str = ""
    audio_ms: int = 0
    heard_ms: int = 0
    generated: bool = False
    unfinished: bool = False
    asked: list[ToolCall] = field(default_factory=list)
    question_ends_ms: list[int] = field(default_factory=list)
    calls: tuple[ToolCall, ...] = ()
    error: inputs.Failure | None = None
    yielding: bool = False  # The user is making a sound that may turn out to be words.
    playing: bool = False
    committed: bool = False
    provider_ms: int = STALL_MS  # The longest that a provider may take.

    @property
    def deadline_ms(self) -> int | None:
        return None if self.yielding else self.progress_at_ms + self.stall_ms

    @property
    def stall_ms(self) -> int:
        return STALL_MS if self.generated or self.heard_ms < self.audio_ms else self.provider_ms

    @property
    def delivered(self) -> bool:
        waiting = self.fresh or self.unheard or (self.voiced and self.heard_ms < self.audio_ms)
        return self.generated and not waiting

    @property
    def sounding(self) -> bool:
        return self.voiced and ("output" in self.milestones or self.orphaned)

    @property
    def overlap(self) -> Overlap:
        """What a user who began now would be speaking over."""
        if not self.sounding or (self.heard_ms < _REACTION_MS and not self.continues):
            return "none"
        since = (self.heard_ms - end_ms for end_ms in self.question_ends_ms)
        return (
            "question"
            if any(-_ANSWER_EARLY_MS <= ms <= _ANSWER_LATE_MS for ms in since)
            else "speech"
        )

    def learn(self, fact: inputs.ReplyFact, now_ms: int) -> None:
        match fact:
            case inputs.Played():
                if not self.committed or fact.played_ms <= self.heard_ms:
                    return
                self.heard_ms = fact.played_ms
            case inputs.ReplyProgressed():
                self.milestones.setdefault(fact.milestone, now_ms)
            case inputs.ClauseBegan() if not self.growing:
                end_ms = self.audio_ms + len(fact.text) * SLOW_MS_PER_CHARACTER
                self.growing = Clause(fact.text, self.audio_ms, end_ms, fact.word_ends_ms)
                self.fresh.append(self.growing)
            case inputs.ClauseReady():
                clause = Clause(fact.text, self.audio_ms, fact.end_ms, fact.word_ends_ms)
                self.unheard.append(clause)
                self.clauses.append(clause)
                self.fresh += [] if self.growing else [clause]
                self.growing, self.audio_ms = None, fact.end_ms
                if fact.text.rstrip().endswith(("?", "？", "؟")):
                    self.question_ends_ms.append(fact.end_ms)
            case inputs.ToolAsked():
                self.asked.append(fact.call)
            case inputs.ReplyGenerated():
                self.generated, self.calls, self.error = True, fact.calls, fact.error
                self.unfinished = fact.unfinished
                self.audio_ms = max(self.audio_ms, fact.audio_ms)
        self.progress_at_ms = now_ms

    def commit(self, step: Step, turn: int) -> None:
        self.committed, self.progress_at_ms = True, step.now_ms
        started = (self.id, turn, self.by_model, self.filler, self.reports, self.continues)
        step.record(records.ReplyStarted(*started))

    def deliver(self, step: Step, outlet: Outlet) -> None:
        """Brings playback in line with who is listening, and records what has reached them."""
        play = self.voiced and outlet == "audio" and not self.yielding
        if play != self.playing:
            self.playing, self.progress_at_ms = play, step.now_ms
            step.do(effects.Play(self.id, self.heard_ms) if play else effects.Pause(self.id))
        if outlet == "text":
            self.voiced = False
        flowing = play or not (self.voiced or self.yielding or outlet == "nobody")
        if flowing and self.fresh:
            for clause in self.fresh:
                text = ReplyText(reply=self.id, text=clause.text, start_ms=clause.start_ms)
                step.do(effects.Emit(text))
            self.fresh.clear()
        while self.unheard and (
            self.unheard[0].end_ms <= self.heard_ms if self.voiced else flowing
        ):
            if not self.voiced:
                self.milestones.setdefault("output", step.now_ms)
            self._say(step, self.unheard.popleft().text)

    def end(self, step: Step, outcome: ReplyOutcome) -> None:
        for clause in filter(None, (*self.unheard, self.growing)):
            self._say(step, clause.heard_by(self.heard_ms))
        step.used["audio_out_ms"] += self.heard_ms
        began_at_ms = self.milestones.get("output")
        step.record(records.ReplyEnded(self.id, outcome, self.said.strip(), began_at_ms))
        step.do(effects.EndReply(self.id, outcome == "cut", self.heard_ms, self.said.strip()))

    def discard(self, step: Step) -> None:
        step.do(effects.EndReply(self.id, cut=True))

    def _say(self, step: Step, text: str) -> None:
        if text:
            self.said += text
            step.record(records.AgentSaid(self.id, text))


@dataclass(slots=True)
class Replies:
    """Starts replies, and gives each a number of its own."""

    last_id: int
    outlet: Outlet = "text"
    can_overlap: bool = True  # The responder can make a second reply while it is making one.

    def new(self, step: Step, *, by_model: bool, number: int | None = None) -> Reply:
        """Clients rely on numbers that rise, so one is set aside where a filler may come first."""
        state, now_ms = step.state, step.now_ms
        spare = by_model and state.agent.filler and self.outlet == "audio" and self.can_overlap
        if number is None:
            self.last_id = number = self.last_id + (2 if spare else 1)
        reports = state.reported + len(state.unreported)
        reply = Reply(number, by_model, self.outlet != "text", now_ms, now_ms, reports)
        reply.spare_id = number - 1 if spare else None
        agent = state.agent
        for spec in (*agent.think, *agent.speak, *agent.model):  # One may ask for longer.
            allowed_ms = round((spec.timeout or 0) * 1000) + _GRACE_MS
            reply.provider_ms = max(reply.provider_ms, allowed_ms)
        return reply

    def skip_unstored(self, epoch: int) -> None:
        """A caller may have heard replies that an earlier owner did not live to store.

        If one's number were used again, the caller's reports of it would count for the new reply.
        Owners who stored none all see the same `last_id`, so the epoch sets them apart.
        """
        self.last_id = max(self.last_id + _MOST_UNSTORED, epoch * 10 * _MOST_UNSTORED)
