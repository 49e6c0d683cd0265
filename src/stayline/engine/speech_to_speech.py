"""A speech-to-speech model as a responder."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import cast

from stayline.audio.pcm import Audio
from stayline.core import effects, inputs
from stayline.engine.playout import Playout
from stayline.engine.responder import Responder
from stayline.engine.stage import blame, well_formed
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.protocol.specs import Role
from stayline.providers import _realtime as model
from stayline.providers._catalog import Choice


@dataclass(slots=True)
class _Response:
    reply: int
    voiced: bool
    text: str = ""  # Words whose audio has not been seen yet.
    placed_ms: int = 0  # The audio up to here has its words.
    audio_ms: int = 0
    calls: list[ToolCall] = field(default_factory=list)


class SpeechToSpeech(Responder):
    self_starting = True

    def __init__(
        self,
        choices: dict[Role, list[Choice]],
        playout: Playout,
        feed: Callable[[inputs.Input], None],
    ) -> None:
        super().__init__(choices, playout, feed)
        self._choice = choices["model"][0]
        self._model = cast(model.Realtime, self._choice.provider)
        self._responses: dict[str, _Response] = {}
        self._offered = ""

    @property
    def busy(self) -> bool:
        return bool(self._responses)

    async def open(self, prompt: Prompt) -> inputs.ResponderOpened:
        opened = await super().open(prompt)
        self._tasks.spawn(self._follow())
        return opened

    def hear(self, audio: Audio) -> None:
        self._model.hear(audio)

    def start_reply(self, effect: effects.StartReply) -> None:
        name = f"reply_{effect.reply}"
        self._responses[name] = _Response(effect.reply, effect.voiced)
        self._model.tell(effect.news)
        self._model.respond(name, effect.source if isinstance(effect.source, str) else None)

    def adopt_reply(self, effect: effects.AdoptReply) -> None:
        self._responses[self._offered] = _Response(effect.reply, effect.voiced)
        self._model.tell(effect.news)

    def end_reply(self, effect: effects.EndReply) -> None:
        for name in [
            n for n, response in self._responses.items() if response.reply == effect.reply
        ]:
            del self._responses[name]
            if effect.cut:
                self._model.cut(name, effect.heard_ms)
                if not self._model.trims_context:
                    note = f'[The user heard only this much of your reply: "{effect.heard_text}"]'
                    self._model.tell([ChatMessage("user", note)])

    async def _follow(self) -> None:
        try:
            async with aclosing(self._model.events()) as events:
                async for event in events:
                    self._translate(event)
            raise ProviderError("it closed the connection")
        except Exception as error:
            self._feed(inputs.ResponderFailed(inputs.Failure(blame(self._choice, error), "model")))

    def _translate(self, event: model.RealtimeEvent) -> None:
        if isinstance(event, model.UserWords):
            self._feed(inputs.Overheard(well_formed(event.text), event.answered))
        elif isinstance(event, model.ResponseBegan):
            self._offered = event.response
            self._feed(inputs.ReplyOffered())
        elif not (response := self._responses.get(event.response)):
            return  # Cancelled, and the model has not noticed yet.
        elif isinstance(event, model.ResponsePart):
            self._add(response, event.part)
        elif event.interrupted:
            self._feed(inputs.ReplyWithdrawn(response.reply))
        else:
            response.audio_ms = self._playout.end_clause(response.reply)
            self._place_words(response)
            calls = tuple(response.calls)
            failure = inputs.Failure(event.error, "model") if event.error else None
            self._feed(inputs.ReplyGenerated(response.reply, response.audio_ms, calls, failure))

    def _add(self, response: _Response, part: Audio | str | ToolCall) -> None:
        if isinstance(part, ToolCall):
            response.calls.append(part)
        elif isinstance(part, str):
            response.text += well_formed(part)
        elif response.voiced:
            self._feed(inputs.ReplyProgressed(response.reply, "audio"))
            response.audio_ms = self._playout.add(response.reply, part)
        if response.audio_ms > response.placed_ms or not response.voiced:
            self._place_words(response)

    def _place_words(self, response: _Response) -> None:
        """Words and audio come apart, in either order. Words belong to the audio that has none."""
        if text := response.text:
            response.text, response.placed_ms = "", response.audio_ms
            self._feed(inputs.ClauseReady(response.reply, text, response.audio_ms))
