"""Gives the vendor's nameless turns names, and decides when it is safe to send. No I/O.

Any `clientContent` interrupts the model, and any `toolResponse` sets it talking.
"""

import json
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from stayline.audio.pcm import Audio, WholeSamples
from stayline.protocol.prompt import ChatMessage, ToolCall
from stayline.providers._interfaces import realtime as model
from stayline.providers._vendors.gemini.live import messages
from stayline.providers._vendors.gemini.live.attribution import Attribution
from stayline.providers._vendors.gemini.live.wire import Content, ServerMessage

Events = Iterator[model.RealtimeEvent]
_STILL_RUNNING = "Still running. The result will follow as a message. Do not call again."


@dataclass(slots=True)
class _Response:
    name: str
    script: str | None = None
    cut: bool = False
    ended: bool = False
    has_words: bool = False
    whole: WholeSamples = field(default_factory=WholeSamples)
    results: Sequence[ChatMessage] = ()  # Those that asked for it.


class Dialogue:
    def __init__(self, resumable: bool) -> None:
        self._resumable = resumable  # Some models issue handles that nobody asked for.
        self.unseen_image: messages.Json | None = None  # Only a spoken turn sees a video frame.
        self.attribution = Attribution()
        self.unanswered = False  # A turn closed in silence, though a response is owed.
        self._wanted: list[_Response] = []  # Not sent yet.
        self._asked: _Response | None = None  # Sent, and not begun.
        self._turn: _Response | None = None  # Begun, and the vendor has not closed its turn.
        self._held: list[ChatMessage] = []
        self._calls: dict[str, ToolCall] = {}  # The model waits for these.
        self._about_to_answer = False  # It has heard the user. More would cut its answer off.
        self._early_words = ""
        self._closed_because = ""
        self._numbers = count(1)

    def tell(self, new_messages: Sequence[ChatMessage]) -> None:
        self._held += new_messages

    def respond(self, name: str, script: str | None) -> None:
        self._wanted.append(_Response(name, script))

    def cut(self, name: str) -> None:
        self._wanted = [wanted for wanted in self._wanted if wanted.name != name]
        for response in (self._asked, self._turn):
            if response and response.name == name:
                response.cut = True

    def due(self) -> messages.Json | None:
        """The message that can be sent now, if any."""
        turn = self._turn
        if self._asked or (turn and not (turn.cut or (turn.ended and self._wanted))):
            return None
        if self._wanted:
            self._asked, self._early_words = self._wanted.pop(0), ""
            return self._request(self._asked)
        if self._calls or self._about_to_answer or not self._held:
            return None
        held, self._held = self._held, []
        return messages.user_turn([messages.as_text(each) for each in held], complete=False)

    def receive(self, message: ServerMessage) -> Events:
        if usage := message.usage_metadata:
            read = usage.prompt_token_count + usage.tool_use_prompt_token_count
            yield model.TokensUsed(read, usage.response_token_count + usage.thoughts_token_count)
        if cancellation := message.tool_call_cancellation:
            yield from self._cancel(cancellation.ids)
        if message.server_content:
            yield from self._content(message.server_content)
        if message.tool_call and (asked := message.tool_call.function_calls):
            calls = [
                ToolCall(call.name, json.dumps(call.args or {}, ensure_ascii=False), call.id)
                for call in asked
            ]
            yield from self._call(calls)
        update = message.session_resumption_update
        # A handle from the middle of a response would resume without the rest of it.
        busy = self._asked or self._calls or (self._turn and not self._turn.ended)
        if self._resumable and update and update.resumable and update.new_handle and not busy:
            yield model.HandleIssued(update.new_handle)
        if message.go_away:
            yield model.ExpiryAnnounced(max(0, float(message.go_away.time_left[:-1])))

    def give_up(self) -> Events:
        """Ends the response that is `unanswered`."""
        why = f" ({self._closed_because[:80]})" if self._closed_because else ""
        yield from self._withdraw(error=f"it ended its turn without a reply{why}")

    def _request(self, response: _Response) -> messages.Json:
        held, calls, self._held, self._calls = self._held, self._calls, [], {}
        results = {m.answers.ref: m for m in held if m.answers and m.answers.ref in calls}
        texts = [messages.as_text(each) for each in held if each not in results.values()]
        if response.script is not None:
            texts.append(messages.RECITE + response.script)
        if not calls:
            image = None
            if response.script is None:
                image, self.unseen_image = self.unseen_image, None
            return messages.user_turn(texts or ["[Go on.]"], image, complete=True)
        # Most models say nothing while a call is open, so each gets some answer.
        response.results = list(results.values())
        outputs = [
            (call, results[ref].content if ref in results else _STILL_RUNNING)
            for ref, call in calls.items()
        ]
        return messages.results(outputs, texts)

    def _cancel(self, ids: Sequence[str]) -> Events:
        self._calls = {ref: call for ref, call in self._calls.items() if ref not in ids}
        sent = self._asked.results if self._asked else ()
        if lost := [each for each in sent if each.answers and each.answers.ref in ids]:
            self._held[:0] = lost  # They crossed the cancellation, and go again as text.
            yield from self._withdraw()

    def _content(self, content: Content) -> Events:
        if content.interrupted:
            self.attribution.turn_ended(interrupted=True)
            if not self._turn:
                yield from self._withdraw()
                self._turn = _Response("", ended=True)  # Its `turnComplete` is still to come.
            yield from self._end(interrupted=True)
        if words := content.input_transcription.text:
            if not self.attribution.answered:
                self._early_words, self._about_to_answer, self.unseen_image = "", True, None
                if self._asked and self._asked.cut:  # What comes next answers the user.
                    yield from self._withdraw()
            yield model.UserWords(words, self.attribution.answered)
        self._early_words += content.output_transcription.text
        for part in content.model_turn.parts:
            if part.inline_data and (audio := part.inline_data.audio()):
                turn = yield from self._begin()
                if (pcm := turn.whole.feed(audio.pcm)) and not (turn.cut or turn.ended):
                    yield model.ResponsePart(turn.name, Audio(pcm, audio.sample_rate))
        if content.generation_complete and self._early_words and not self._turn:
            yield from self._begin()
            yield from self._words()
            yield from self._end(soundless=True)
        yield from self._words()
        # `turnComplete` waits for the audio to play, so it is awaited only if words are missing.
        if content.generation_complete and self._turn and self._turn.has_words:
            yield from self._end()
        if content.turn_complete:
            goes_on = content.interaction_status == "IN_PROGRESS"  # It reasons in the background.
            self.unanswered = bool(self._asked and not self._turn and not goes_on)
            self._closed_because = content.turn_complete_reason
            yield from self._end()
            self.attribution.turn_ended()
            self._turn, self._early_words = None, ""

    def _words(self) -> Events:
        """Words wait for their turn's audio, or its end: they may be left over from the last."""
        if (turn := self._turn) and self._early_words:
            words, self._early_words, turn.has_words = self._early_words, "", True
            if not (turn.cut or turn.ended):
                yield model.ResponsePart(turn.name, words)

    def _call(self, calls: Sequence[ToolCall]) -> Events:
        if self._turn and self._turn.ended and not (self._turn.cut or self._asked):
            self._turn = None  # A call can come after `generationComplete`.
        turn = yield from self._begin()
        yield from self._words()
        if self._asked:  # Our request is on its way, and will cancel these.
            return
        for call in calls:
            self._calls[call.ref] = call
            if turn.cut:
                self._held.append(ChatMessage("tool", "Not run: interrupted.", answers=call))
            else:
                yield model.ResponsePart(turn.name, call)
        yield from self._end()
        self.attribution.turn_ended()
        self._turn = None

    def _begin(self) -> Generator[model.RealtimeEvent, None, _Response]:
        if not self._turn:
            self._about_to_answer = False
            self._turn, self._asked, self.unanswered = self._asked, None, False
        if not self._turn:
            self._turn = _Response(f"gemini_{next(self._numbers)}")
            self.attribution.answer_began()
            yield model.ResponseBegan(self._turn.name)
        return self._turn

    def _end(self, *, interrupted: bool = False, soundless: bool = False) -> Events:
        if (turn := self._turn) and not turn.ended:
            turn.ended = True
            yield model.ResponseEnded(turn.name, interrupted, soundless=soundless)

    def _withdraw(self, error: str | None = None) -> Events:
        asked, self._asked, self.unanswered = self._asked, None, False
        if asked:
            yield model.ResponseEnded(asked.name, interrupted=not error, error=error)
