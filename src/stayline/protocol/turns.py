"""How an agent takes turns: when it answers, what interrupts it, and how it fills a silence."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from stayline.protocol.base import Input
from stayline.protocol.fields import Name, Seconds, Text, on_or_off

Milliseconds = Annotated[int, Field(ge=100, le=10_000)]


class TurnSettings(Input):
    """How the user's turns begin and end."""

    silence_ms: Milliseconds = Field(
        default=500, description="Silence that ends a turn, when its words give no clue."
    )
    adaptive: bool = Field(default=True, description="If false, `silence_ms` ends every turn.")
    smart_turn: bool = Field(
        default=True, description="Judge by the sound of the voice too, where words leave doubt."
    )
    min_silence_ms: Milliseconds | None = Field(
        default=None, description="After a finished sentence. By default, 0.8 of `silence_ms`."
    )
    max_silence_ms: Milliseconds | None = Field(
        default=None, description="In mid-sentence. By default, `silence_ms` and 1,500 more."
    )
    push_to_talk: bool = Field(default=False, description="Only `end_turn` ends a turn.")
    min_speech_ms: int = Field(default=96, ge=32, le=1_000, description="Speech that starts one.")
    threshold: float = Field(
        default=0.5, gt=0, lt=1, description="The score that counts as speech."
    )
    interrupt_on: Literal["words", "any_sound", "keywords", "nothing"] = Field(
        default="words", description="`words` leaves out listening noises, such as mm-hmm."
    )
    keywords: list[Name] = Field(default_factory=list, max_length=128)
    overlap: Literal["answer_later", "ignore"] = Field(
        default="answer_later", description="What becomes of words that may not interrupt."
    )

    @model_validator(mode="after")
    def _keywords_go_with_their_mode(self) -> Self:
        if bool(self.keywords) != (self.interrupt_on == "keywords"):
            raise ValueError('keywords and interrupt_on = "keywords" go together. Give both')
        if (self.min_silence_ms or 0) > (self.max_silence_ms or 10_000):
            raise ValueError("min_silence_ms is above max_silence_ms. Swap them")
        return self

    @property
    def shortest_ms(self) -> int:
        """The least silence that can end a turn."""
        if not self.adaptive:
            return self.silence_ms
        default_ms = max(self.silence_ms * 4 // 5, min(self.silence_ms, 300))
        return min(self.min_silence_ms or default_ms, self.longest_ms)

    @property
    def longest_ms(self) -> int:
        """The silence that ends any turn."""
        if not self.adaptive:
            return self.silence_ms
        return self.max_silence_ms or max(self.silence_ms + 1_500, self.min_silence_ms or 0)


def turn_over(top: TurnSettings, base: TurnSettings) -> TurnSettings:
    """`base`, with whatever `top` sets."""
    changes = top.model_dump(exclude_unset=True)
    if "interrupt_on" in changes:
        changes["keywords"] = top.keywords
    return base.model_copy(update=changes)


class Filler(Input):
    """A few words while the caller waits for a model or a tool. The model never sees them."""

    after_ms: int = Field(default=1_500, ge=100, le=60_000)
    repeat_ms: int = Field(default=10_000, ge=1_000, le=600_000, description="In a long wait.")
    phrases: list[Text] = Field(
        default_factory=list, max_length=100, description="By default, built-in ones."
    )
    order: Literal["in_turn", "shuffled"] = "in_turn"


class Reminder(Input):
    """What the agent does when the caller stays silent: says a phrase, or prompts its model."""

    after: Seconds = Field(default=10, description="Seconds since either of them made a sound.")
    say: Text | None = Field(default=None, description="By default, a built-in phrase.")
    prompt: Text | None = None
    times: int | None = Field(default=2, ge=0, description="In a row. None is without end.")
    hang_up: bool = Field(default=False, description="If the last one goes unanswered too.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.say and self.prompt:
            raise ValueError("give say or prompt, and not both")
        if self.hang_up and self.times is None:
            raise ValueError("hang_up needs a number of times")
        return self


FillerOption = Annotated[Filler | None, BeforeValidator(on_or_off)]
ReminderOption = Annotated[Reminder | None, BeforeValidator(on_or_off)]
