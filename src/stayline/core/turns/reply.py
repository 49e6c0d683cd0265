"""One reply: drafted, committed, delivered, and kept only as far as the caller heard it."""

from dataclasses import dataclass, field
from typing import Literal

from stayline.core import effects, inputs
from stayline.core.journal import records
from stayline.core.step import Step
from stayline.core.turns import turn_detection
from stayline.core.turns.playback import Playback
from stayline.core.turns.reply_checkpoint import Checkpoint
from stayline.protocol.prompt import ToolCall
from stayline.protocol.views import ReplyOutcome

Phase = Literal["draft", "delivering", "paused", "orphaned", "orphan_paused", "ended"]
"""A draft gathers facts, and makes no sound or record. A reply is paused while the user makes a
sound that may turn out to be words. An orphan is an earlier owner's: it has text, and no audio."""

Trigger = Literal["commit", "discard", "pause", "resume", "end"]

TRANSITIONS: dict[tuple[Phase, Trigger], Phase] = {
    ("draft", "commit"): "delivering",
    ("draft", "discard"): "ended",
    ("delivering", "pause"): "paused",
    ("delivering", "end"): "ended",
    ("paused", "resume"): "delivering",
    ("paused", "end"): "ended",
    ("orphaned", "pause"): "orphan_paused",
    ("orphaned", "end"): "ended",
    ("orphan_paused", "resume"): "orphaned",
    ("orphan_paused", "end"): "ended",
}

Kind = Literal["model", "script", "filler", "rest", "fragment"]
"""The `rest` of an orphan is said anew. It is a `fragment` if its model had not finished."""

Outlet = Literal["audio", "text", "nobody"]

# Providers have shorter deadlines of their own. This one also covers a caller who has left, or
# whose playback reports have stopped.
STALL_MS = 30_000


@dataclass(slots=True)
class Reply:
    playback: Playback
    kind: Kind
    voiced: bool
    started_at_ms: int
    progress_at_ms: int
    reports: int = 0  # How many of the session's tool results its model was given.
    provider_ms: int = STALL_MS  # The longest that a provider may take.
    filler_id: int | None = None  # Set aside for a filler to go before it.
    phase: Phase = "draft"
    milestones: dict[inputs.Milestone, int] = field(default_factory=dict)
    generated: inputs.ReplyGenerated | None = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    early_calls: tuple[ToolCall, ...] = ()  # Announced before the reply was all generated.
    calls: tuple[ToolCall, ...] = ()  # Not yet started.

    @classmethod
    def orphan(cls, step: Step, number: int) -> "Reply":
        turn = step.state.open_turn
        return cls(
            Playback.from_checkpoint(number, turn),
            "filler" if turn.speaking.filler else "model" if turn.by_model else "script",
            voiced=True,
            started_at_ms=step.now_ms,
            progress_at_ms=step.now_ms,
            phase="orphaned",
            generated=inputs.ReplyGenerated(number),
            checkpoint=Checkpoint(whole=turn.written_whole),
        )

    @property
    def id(self) -> int:
        return self.playback.reply

    @property
    def paused(self) -> bool:
        return self.phase in ("paused", "orphan_paused")

    @property
    def orphaned(self) -> bool:
        return self.phase in ("orphaned", "orphan_paused")

    @property
    def continues(self) -> bool:
        return self.kind in ("rest", "fragment")

    @property
    def has_begun(self) -> bool:
        """There is something to deliver."""
        return bool(self.playback.unannounced or self.generated)

    @property
    def sounding(self) -> bool:
        return self.voiced and ("output" in self.milestones or self.orphaned)

    @property
    def delivered(self) -> bool:
        playback = self.playback
        left = playback.unannounced or playback.unheard or (self.voiced and playback.has_audio_left)
        return self.generated is not None and not left

    @property
    def broke_off(self) -> bool:
        ending = self.generated
        return self.kind == "fragment" or bool(ending and (ending.error or ending.unfinished))

    @property
    def deadline_ms(self) -> int | None:
        return None if self.paused else self.progress_at_ms + self._stall_ms

    @property
    def overlap(self) -> turn_detection.Overlap:
        """What a user who began now would be speaking over."""
        if not self.sounding:
            return "none"
        playback = self.playback
        return turn_detection.overlap(
            playback.heard_ms, playback.question_ends_ms, continues=self.continues
        )

    def learn(self, fact: inputs.ReplyFact, now_ms: int) -> None:
        playback = self.playback
        match fact:
            case inputs.Played():
                if self.phase == "draft" or fact.played_ms <= playback.heard_ms:
                    return
                playback.played_to(fact.played_ms)
            case inputs.ReplyProgressed():
                self.milestones.setdefault(fact.milestone, now_ms)
            case inputs.ClauseBegan():
                playback.begin_clause(fact)
            case inputs.ClauseReady():
                playback.add_clause(fact)
            case inputs.ToolAsked():
                self.early_calls += (fact.call,)
            case inputs.ReplyGenerated():
                self.generated, self.calls = fact, fact.calls
                playback.end_audio(max(playback.audio_ms, fact.audio_ms))
        self.progress_at_ms = now_ms

    def commit(self, step: Step) -> None:
        self.phase, self.progress_at_ms = TRANSITIONS[self.phase, "commit"], step.now_ms
        started = records.ReplyStarted(
            reply=self.id,
            turn=step.state.open_turn.start.turn,
            by_model=self.kind == "model",
            filler=self.kind == "filler",
            reports=self.reports,
            continues=self.continues,
        )
        step.record(started)

    def discard(self, step: Step) -> None:
        self.phase = TRANSITIONS[self.phase, "discard"]
        step.do(effects.EndReply(self.id, cut=True))

    def pause(self) -> None:
        self.phase = TRANSITIONS.get((self.phase, "pause"), self.phase)

    def resume(self, now_ms: int) -> None:
        self.phase = TRANSITIONS.get((self.phase, "resume"), self.phase)
        self.progress_at_ms = now_ms

    def excuse(self, now_ms: int) -> None:
        """It is waiting for the user, which is no stall."""
        self.progress_at_ms = now_ms

    def stall(self) -> None:
        """Its providers have gone quiet, so it fails where it has got to."""
        error = inputs.Failure(
            f"The reply made no progress for {self._stall_ms // 1000} s.", "think"
        )
        self.generated = inputs.ReplyGenerated(self.id, error=error)
        self.playback.end_audio(self.playback.heard_ms)

    def use_filler_id(self) -> None:
        self.filler_id = None

    def take_early_calls(self) -> tuple[ToolCall, ...]:
        taken, self.early_calls = self.early_calls, ()
        return taken

    def take_calls(self) -> tuple[ToolCall, ...]:
        taken, self.calls = self.calls, ()
        return taken

    def deliver(self, step: Step, outlet: Outlet) -> None:
        """Brings playback in line with who is listening, and records what has reached them."""
        playback, going = self.playback, self.phase == "delivering"
        play = going and self.voiced and outlet == "audio"
        if play != playback.playing:
            self.progress_at_ms = step.now_ms
            playback.play(step, on=play)
        if outlet == "text":
            self.voiced = False
        as_text = going and not self.voiced and outlet != "nobody"
        if playback.unannounced and (play or as_text):
            playback.announce(step)
        if self.voiced:
            playback.record_heard(step)
        elif as_text and playback.unheard:
            self.milestones.setdefault("output", step.now_ms)
            playback.record_all(step)

    def write_ahead(self, step: Step, *, handing_over: bool = False) -> None:
        generated = self.generated is not None
        if self.orphaned or self.kind == "filler" or not self.voiced:
            return
        if self.continues and not generated:  # Its whole text is there, if not yet its timing.
            return
        whole = generated and not (self.calls or self.broke_off)
        self.checkpoint.write_ahead(
            step, self.playback, generated=generated, whole=whole, handing_over=handing_over
        )

    def end(self, step: Step, outcome: ReplyOutcome) -> None:
        self.phase, playback = TRANSITIONS[self.phase, "end"], self.playback
        playback.record_last_words(step)
        said = playback.said.strip()
        step.count("audio_out_ms", playback.heard_ms)
        step.record(records.ReplyEnded(self.id, outcome, said, self.milestones.get("output")))
        step.do(effects.EndReply(self.id, outcome == "cut", playback.heard_ms, said))

    @property
    def _stall_ms(self) -> int:
        return STALL_MS if self.generated or self.playback.has_audio_left else self.provider_ms
