"""A speech-to-speech model as a responder, whose connection may be replaced at any moment."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace

from stayline.audio.pcm import Audio
from stayline.core import (
    State,
    call_signature,
    effects,
    inputs,
    next_prompt,
    nudge_for,
    running_turn_calls,
    spanning_calls,
    usable_handle,
)
from stayline.engine.base.clock import SteadyClock, loop_time_s
from stayline.engine.media.playout import Playout
from stayline.engine.pipeline.fallback import StageFailed, well_formed
from stayline.engine.pipeline.realtime.audio_backlog import AudioBacklog
from stayline.engine.pipeline.realtime.late_transcript import LateTranscript
from stayline.engine.pipeline.realtime.reconnect import Reconnector, Restart
from stayline.engine.pipeline.realtime.tool_calls import ModelToolCalls
from stayline.engine.pipeline.responder import Responder
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.protocol.views import RestartRoute
from stayline.providers._interfaces import realtime as model
from stayline.providers._registry.catalog import ProviderEntry
from stayline.text.cards import may_go_on
from stayline.text.output.filter import OutputFilter

_CONTEXT_CHARS = 250
_FAILURES_IN_A_ROW = 2
_UNHEARD = ChatMessage("user", "[The user heard none of your last reply. Say it aloud.]")


@dataclass(slots=True)
class _Response:
    reply: int
    voiced: bool
    output: OutputFilter
    text: str = ""  # Words whose audio has not been seen yet.
    placed: str = ""  # The last of the words that have their audio.
    placed_ms: int = 0  # The audio up to here has its words.
    audio_ms: int = 0
    calls: list[ToolCall] = field(default_factory=list)
    repeated_a_call: bool = False
    ended: bool = False


class SpeechToSpeech(Responder):
    server_vad = True

    def __init__(
        self,
        entries: list[ProviderEntry],
        playout: Playout,
        feed: Callable[[inputs.Input], None],
        *,
        state: State,
        clock: SteadyClock,
        between_turns: Callable[[], bool],
        on_lost: Callable[[list[Audio]], None],
        fall_back: Callable[[StageFailed, list[Audio]], Awaitable[None]],
    ) -> None:
        super().__init__({"model": entries}, playout, feed)
        self._state, self._clock = state, clock
        self._between_turns, self._fall_back = between_turns, fall_back
        self._on_lost = on_lost  # Is given the finished speech that has had no answer.
        self._reconnector = Reconnector(entries, self)
        self._connection: model.RealtimeConnection | None = None
        self._responses: dict[str, _Response] = {}
        self._queued: list[effects.StartReply] = []  # Asked for while there was no connection.
        self._untold: dict[int, Sequence[ChatMessage]] = {}  # News of replies that ended meanwhile.
        self._orphans: set[int] = set()  # Still playing, though their connection has gone.
        self._backlog, self._calls = AudioBacklog(), ModelToolCalls()
        self._late_transcript = LateTranscript(feed)
        self._image: tuple[bytes, str] | None = None
        self._offered, self._failures, self._heard_from_at = "", 0, 0.0
        self._handle: tuple[ProviderEntry, str | None] | None = None

    async def open(self, prompt: Prompt) -> inputs.ResponderOpened:
        self._setup = prompt
        if self._state.status == "starting":  # On an update it would bring the old back.
            self._keep_handle()
        await self._reconnector.connect()
        if self._reconnector.problem:
            self._feed(inputs.Warned("provider_failed", self._reconnector.problem, "model"))
        self._reconnecting = self._tasks.spawn(self._keep_connected())
        return self._opened()

    async def close(self) -> None:
        self._late_transcript.flush()
        await super().close()
        await self._reconnector.close()

    # What the pipeline asks

    @property
    def busy(self) -> bool:
        return bool(self._responses or self._queued)

    def retire(self) -> None:
        super().retire()
        if not self._connection and asyncio.current_task() is not self._reconnecting:
            self._reconnecting.cancel()
            self._hand_back()

    def hear(self, audio: Audio, speaking: bool) -> None:
        before = self._backlog.ignored_since
        self._backlog.add(audio, speaking, loop_time_s(), connected=bool(self._connection))
        if self._backlog.ignored_since != before:
            self._reconnector.stir()
        if self._connection:
            self._connection.hear(audio)

    @property
    def unanswered_audio(self) -> Iterable[Audio]:
        return self._backlog

    def catch_up(self, speech: Iterable[Audio]) -> None:
        for audio in speech:
            self.hear(audio, speaking=True)
        self._backlog.noticed()

    def see(self, image: bytes, media_type: str) -> None:
        self._image = (image, media_type)
        if self._connection:
            self._connection.see(image, media_type)

    def start_reply(self, effect: effects.StartReply) -> None:
        if not self._connection:
            self._queued.append(effect)
            return
        name, self._heard_from_at = f"reply_{effect.reply}", loop_time_s()
        self._responses[name] = self._response_to(effect)
        self._connection.tell(self._calls.addressed(effect.new_messages))
        self._connection.respond(name, effect.source if isinstance(effect.source, str) else None)
        self._reconnector.stir()

    def adopt_reply(self, effect: effects.AdoptReply) -> None:
        assert self._connection
        self._responses[self._offered] = self._response_to(effect)
        self._connection.tell(self._calls.addressed(effect.new_messages))
        self._reconnector.stir()

    def end_reply(self, effect: effects.EndReply) -> None:
        for dropped in [queued for queued in self._queued if queued.reply == effect.reply]:
            self._queued.remove(dropped)
            self._tell(effect.reply, dropped.new_messages)
        if effect.reply in self._orphans:
            self._orphans.remove(effect.reply)
            note = f'[The user heard this of your last reply: "{effect.heard_text}"]'
            self._tell(effect.reply, [ChatMessage("user", note)])
        name = next((n for n, r in self._responses.items() if r.reply == effect.reply), None)
        if name is None or not self._connection:
            return
        response = self._responses.pop(name)
        if not self._responses:
            self._backlog.transcribed(answered=True)  # Answering it again would now be worse.
        if effect.heard_text and not effect.cut and not response.calls:
            self._calls.spoken()
        state = self._state
        taken = {call_signature(call.request) for call in running_turn_calls(state)}
        taken |= {call_signature(m.answers) for m in state.unreported if m.answers}
        notes = self._calls.not_run(c for c in response.calls if call_signature(c) not in taken)
        if effect.cut:
            self._connection.cut(name, effect.heard_ms)
            if not self._reconnector.profile.trims_context and (
                response.audio_ms or response.placed_ms
            ):
                note = f'[The user heard only this much of your reply: "{effect.heard_text}"]'
                notes.append(ChatMessage("user", note))
        if notes:
            self._connection.tell(notes)

    # What the reconnector asks

    @property
    def at_rest(self) -> bool:
        return self._between_turns() and not (self._responses or self._backlog.speaking)

    @property
    def waiting_since(self) -> float | None:
        if any(not response.ended for response in self._responses.values()):
            return self._heard_from_at
        return self._backlog.ignored_since

    def context(self, entry: ProviderEntry) -> tuple[Prompt, str | None]:
        state = self._state
        # What is queued now is in this history. What is queued later is news.
        self._seeded = {*self._untold, *(effect.reply for effect in self._queued)}
        nudge = nudge_for(state) if any(isinstance(e.source, Prompt) for e in self._queued) else ()
        prompt = replace(self._setup, messages=next_prompt(state, nudge).messages)
        kept, self._handle = self._handle, None  # A handle gets one try.
        return prompt, kept[1] if kept and kept[0] is entry else None

    def connected(self, connection: model.RealtimeConnection, route: RestartRoute) -> None:
        self._connection, self._failures = connection, 0
        self._calls.reconnected(spanning_calls(self._state))
        if self._image and route == "history":
            connection.see(*self._image)
        seeded = self._seeded if route == "history" else set()
        untold, self._untold = self._untold, {}
        for reply in sorted(untold.keys() - seeded):
            self._tell(reply, untold[reply])
        for audio in self._backlog:
            connection.hear(audio)
        self._backlog.noticed()
        queued, self._queued = self._queued, []
        for effect in queued:
            self.start_reply(replace(effect, new_messages=()) if effect.reply in seeded else effect)

    def disconnected(self, down: inputs.ConnectionLost) -> None:
        self._connection, responses, self._responses = None, self._responses, {}
        if down.reason not in ("stalled", "failures") and all(r.ended for r in responses.values()):
            self._keep_handle()
        if not self.retired:
            self._feed(down)
        heard_again = not self.retired and self._backlog.take_back()
        self._handle = None if heard_again else self._handle
        self._orphans |= {response.reply for response in responses.values() if response.audio_ms}
        for response in responses.values():
            if heard_again:
                self._feed(inputs.ReplyWithdrawn(response.reply))
            elif not response.ended:
                response.calls.clear()
                self._finish(response, unfinished=True)
        self._on_lost(self._backlog.finished_speech)

    def receive(self, event: model.RealtimeEvent) -> None:
        if isinstance(event, model.TokensUsed):
            self._feed(inputs.Used(asdict(event)))
            return
        late_words = isinstance(event, model.UserWords) and event.answered
        if self.retired and not (
            late_words or isinstance(event, model.ResponsePart | model.ResponseEnded)
        ):
            return
        if isinstance(event, model.HandleIssued):
            self._feed(
                inputs.HandleIssued(self._reconnector.entries[0].info.provider, event.handle)
            )
            return
        self._heard_from_at = loop_time_s()
        self._backlog.noticed()
        if isinstance(event, model.UserWords):
            self._backlog.transcribed(answered=event.answered)
            if event.answered and event.text:
                self._late_transcript.add(well_formed(event.text))
            else:
                self._late_transcript.flush()
                self._feed(inputs.ModelTranscript(well_formed(event.text), event.answered))
        elif isinstance(event, model.ResponseBegan):
            self._late_transcript.flush()
            self._offered = event.response
            self._backlog.answered()
            self._feed(inputs.ReplyOffered())
        elif isinstance(event, model.ExpiryAnnounced):
            pass
        elif not (response := self._responses.get(event.response)) or response.ended:
            pass  # Cancelled, and the model has not noticed yet.
        elif isinstance(event, model.ResponsePart):
            self._add(response, event.part)
        elif event.interrupted:
            response.ended, response.audio_ms = True, self._playout.end_clause(response.reply)
            self._feed(inputs.ReplyWithdrawn(response.reply, for_good=False))
            self._feed(inputs.ReplyGenerated(response.reply, response.audio_ms, unfinished=True))
        elif event.error or (event.soundless and response.voiced):
            self._failures += 1
            if self._failures >= _FAILURES_IN_A_ROW:
                raise Restart("failures", ProviderError(event.error or "its reply had no audio"))
            if event.soundless:
                self._tell(response.reply, [_UNHEARD])
            self._finish(response, unfinished=True)
        else:
            self._failures = 0
            self._reconnector.worked()
            self._finish(response, unfinished=response.repeated_a_call and not response.calls)

    async def _keep_connected(self) -> None:
        try:
            while True:
                await self._reconnector.serve()
                if self.retired:
                    break
                route = await self._reconnector.connect()
                provider = self._reconnector.entries[0].info.provider
                self._feed(
                    inputs.ConnectionRestored(
                        provider, route, self._opened(), self._reconnector.problem
                    )
                )
        except StageFailed as error:
            await self._fall_back(error, self._backlog.finished_speech)
        self._hand_back()

    def _tell(self, reply: int, new_messages: Sequence[ChatMessage]) -> None:
        if self._connection:
            self._connection.tell(self._calls.addressed(new_messages))
        else:
            self._untold[reply] = new_messages

    def _hand_back(self) -> None:
        """The core asks for these replies again, of whatever serves the call now."""
        queued, self._queued = self._queued, []
        for effect in queued:
            self._feed(inputs.ReplyGenerated(effect.reply, unfinished=True))

    def _keep_handle(self) -> None:
        """Judged now: what is asked during the gap is news to the model, and spoils no handle."""
        entry = self._reconnector.entries[0]
        lifetime_s, provider = self._reconnector.profile.handle_s, entry.info.provider
        self._handle = (
            entry,
            usable_handle(self._state, provider, lifetime_s, self._clock.now_ms()),
        )

    def _opened(self) -> inputs.ResponderOpened:
        return inputs.ResponderOpened(
            [c.info.model_dump() for c in self._reconnector.entries], True
        )

    def _response_to(self, effect: effects.StartReply | effects.AdoptReply) -> _Response:
        """A call that it has said aloud was heard, so only one in a text is held back."""
        offered = () if effect.voiced else self._setup.tools
        output = OutputFilter({tool.name: tool.parameters for tool in offered}, voiced=False)
        return _Response(effect.reply, effect.voiced, output)

    def _add(self, response: _Response, part: Audio | str | ToolCall) -> None:
        if isinstance(part, ToolCall):
            if self._calls.is_new(part):
                response.calls.append(part)
                self._feed(inputs.ToolAsked(response.reply, part))
            else:
                response.repeated_a_call = True
        elif isinstance(part, str):
            response.text += response.output.feed(well_formed(part))
        elif response.voiced:
            self._feed(inputs.ReplyProgressed(response.reply, "audio"))
            response.audio_ms = self._playout.add(response.reply, part)
        if response.audio_ms > response.placed_ms or not response.voiced:
            self._place_words(response)

    def _finish(self, response: _Response, *, unfinished: bool) -> None:
        response.ended, response.audio_ms = True, self._playout.end_clause(response.reply)
        if not unfinished:  # Otherwise these words never got their audio.
            response.text += response.output.finish()
            self._place_words(response)
        self._feed(
            inputs.ReplyGenerated(
                response.reply, response.audio_ms, tuple(response.calls), unfinished=unfinished
            )
        )

    def _place_words(self, response: _Response) -> None:
        """Words and audio come apart, in either order. Words belong to the audio that has none."""
        text = response.text
        # A card's number is kept in one piece, or it could not be masked.
        if text and (response.ended or not may_go_on(response.placed + text)):
            response.text, response.placed_ms = "", response.audio_ms
            response.placed = (response.placed + text)[-_CONTEXT_CHARS:]
            self._feed(inputs.ClauseReady(response.reply, text, response.audio_ms))
