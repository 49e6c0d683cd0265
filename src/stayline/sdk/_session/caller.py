"""`run`: joins a session as its caller, between some inputs and some outputs."""

import asyncio
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal

from stayline.audio.convert import Converter
from stayline.audio.pcm import Audio
from stayline.protocol import commands, events
from stayline.protocol.errors import InvalidRequest, Unavailable, WrongState
from stayline.protocol.specs import AudioFormat
from stayline.sdk._agent.hooks import invoke
from stayline.sdk._channel import Inbox
from stayline.sdk._session.activity import Activity
from stayline.sdk._session.event_dispatch import is_news
from stayline.sdk._session.lifecycle import SessionLifecycle

_MICROPHONE, _SPEAKER = AudioFormat(), AudioFormat(sample_rate=24_000)


@dataclass(frozen=True, slots=True)
class AgentAudio:
    """The agent's voice, up to 300 ms early. On `AudioClear`, drop what has not played."""

    audio: Audio
    reply: int
    offset_ms: int
    type: Literal["audio"] = "audio"


@dataclass(frozen=True, slots=True)
class AwaitAnswer:
    """From an input: give nothing more until the agent has answered."""


Item = Audio | str | AwaitAnswer
Input = AsyncIterable[Item] | Callable[[], Awaitable[Item | None]]
Output = Callable[[Any], Awaitable[object]]
SendText = Callable[[str], Awaitable[object]]


class LocalCaller:
    def __init__(self, inputs: Sequence[Input], outputs: Sequence[Output]) -> None:
        self._inputs, self._outputs = _checked("input", inputs), _checked("output", outputs)
        self._ends = list({id(end): end for end in (*self._inputs, *self._outputs)}.values())
        self.text_only = bool(self._ends) and all(map(_is_text, self._ends))

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as exits:
            for end in self._ends:
                if isinstance(end, AbstractAsyncContextManager):
                    await exits.enter_async_context(end)
            yield

    async def join(self, session: SessionLifecycle, think: SendText, after: int) -> None:
        await _Call(session, think, self._outputs).hold(self._inputs, after)


def _checked(kind: str, ends: Any) -> list[Any]:
    if not isinstance(ends, Iterable):
        raise InvalidRequest(f"{kind}s must be a list.")
    for end in (ends := list(ends)):
        if isinstance(end, type) or inspect.isasyncgenfunction(end):
            raise InvalidRequest(f"Call {end.__name__}, and give its result as the {kind}.")
        if not callable(end) and not (kind == "input" and isinstance(end, AsyncIterable)):
            raise InvalidRequest(f"{end!r} is not an {kind}. See stayline.io.")
    return list(ends)


def _is_text(end: object) -> bool:
    return bool(getattr(end, "text_only", False))


class _Call:
    def __init__(
        self, session: SessionLifecycle, think: SendText, outputs: Sequence[Output]
    ) -> None:
        self._session, self._think = session, think
        self._outputs = [(output, Inbox()) for output in outputs]
        self._activity, self._changed = Activity(), asyncio.Event()
        self._unanswered_audio = False
        self._unacknowledged: set[str | None] = set()

    async def hold(self, inputs: Sequence[Input], after: int) -> None:
        session, inbox = self._session, Inbox()
        self._activity.last_seq = after
        info = await session.get_info()
        hears = not all(_is_text(output) for output, _ in self._outputs)
        hello = commands.Hello(
            audio_in=_MICROPHONE, audio_out=_SPEAKER if hears else None, after=after
        )
        self._link = await session.backend.call(
            lambda channel: channel.connect(info.id, hello, inbox)
        )
        tasks: list[asyncio.Task[None]] = []
        try:
            self._text_only = (await inbox.ready()).text_only
            feeders = [asyncio.create_task(self._feed(*output)) for output in self._outputs]
            tasks = [*feeders, asyncio.create_task(self._read(inbox))]
            if inputs:
                tasks.append(asyncio.create_task(self._speak_all(inputs)))
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            for _, waiting in self._outputs:
                waiting.close()
            await asyncio.gather(*feeders)
        finally:
            self._link.close()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self, inbox: Inbox) -> None:
        async for item in inbox:
            if isinstance(item, events.Closed) and item.reason != "moved":
                return
            if isinstance(item, events.Ack | events.Rejected):
                self._unacknowledged.discard(item.id)
            self._activity.notice(item)
            self._changed.set()
            for _, waiting in self._outputs if is_news(item) else ():
                waiting.send_event(item)
        raise Unavailable("The connection to the session was lost. Run again with its session_id.")

    async def _feed(self, output: Output, waiting: Inbox) -> None:
        """Each output has its own task, so a slow one holds up no other."""
        async for item in waiting:
            event: object = item
            if isinstance(item, events.AudioChunk):
                event = AgentAudio(
                    Audio(item.data, _SPEAKER.sample_rate), item.reply, item.offset_ms
                )
            await invoke(output, event, threaded=False)

    async def _speak_all(self, inputs: Sequence[Input]) -> None:
        tasks = [asyncio.create_task(self._speak(source)) for source in inputs]
        try:
            await asyncio.gather(*tasks)
        except WrongState:
            if (await self._session.get_info()).status == "paused":
                raise
            await asyncio.Event().wait()  # The agent has hung up, so the reader will end the run.
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await self._answered()

    async def _speak(self, source: Input) -> None:
        converter: Converter | None = None
        if not getattr(source, "live", False):
            await self._answered()  # The greeting comes first.
        async for item in _items(source):
            if isinstance(item, Audio):
                if self._text_only:
                    raise InvalidRequest("This session is text_only, so it takes no audio input.")
                if not converter or converter.source.sample_rate != item.sample_rate:
                    converter = Converter(AudioFormat(sample_rate=item.sample_rate), _MICROPHONE)
                self._link.send(converter.feed(item.pcm))
                self._unanswered_audio = True
                await asyncio.sleep(0)
                continue
            if isinstance(item, str) and item.strip():
                await self._think(item)
            elif not isinstance(item, str | AwaitAnswer):
                raise InvalidRequest(f"An input gave {type(item).__name__}. Give Audio or text.")
            if isinstance(item, AwaitAnswer) or not getattr(source, "live", False):
                await self._answered()

    async def _answered(self) -> None:
        if self._unanswered_audio:
            self._unanswered_audio = False
            self._link.send(end := commands.EndTurn())
            self._unacknowledged.add(end.id)
        # Events reach this connection apart from the session's, so first catch up with those.
        last_seq = (await self._session.get_info()).last_seq
        while (
            self._unacknowledged or self._activity.last_seq < last_seq or not self._activity.at_rest
        ):
            self._changed.clear()
            await self._changed.wait()


async def _items(source: Input) -> AsyncIterator[Item]:
    if isinstance(source, AsyncIterable):
        async for item in source:
            yield item
    else:
        while True:
            if not inspect.isawaitable(pending := source()):
                raise InvalidRequest(f"The input {source!r} must be an async function.")
            if (given := await pending) is None:
                return
            yield given
