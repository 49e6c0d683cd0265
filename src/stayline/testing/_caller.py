"""A caller with a microphone and a speaker that run in real time, and no hardware."""

import asyncio
import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import count
from typing import Any, Self, TypeVar

from stayline.audio.convert import convert
from stayline.audio.pcm import Audio
from stayline.protocol import commands, events
from stayline.protocol.errors import InvalidRequest, Unavailable, error_from
from stayline.protocol.specs import AudioFormat
from stayline.sdk._channel import Channel, Inbox
from stayline.sdk._channel.blocking import twin_of
from stayline.sdk._channel.loop_thread import Backend, SameLoop, backend_of
from stayline.sdk._channel.remote import RemoteChannel
from stayline.sdk._session.session import AsyncAgentSession
from stayline.sdk._session.sync import AgentSession
from stayline.testing._sounds import babble

T = TypeVar("T")
_FRAME_MS = 20
_REPORT_MS = 100


class SimulatedCaller:
    """Joins a session as its caller: an SDK session, or a URL, id and token. Use `async with`.

    `events` holds all that the server sent. `heard` is the audio that has played so far: what was
    cleared before its time is not in it. With `audio=None` the caller talks by text.
    """

    def __init__(
        self,
        server: str | AgentSession | AsyncAgentSession | Channel,
        session_id: str | None = None,
        token: str | None = None,
        *,
        audio: AudioFormat | None = AudioFormat(),  # noqa: B008 (it is immutable)
        tools: Mapping[str, Callable[..., Any]] | None = None,
        reports_playback: bool = True,
    ) -> None:
        self.events: list[events.Event] = []
        self.latencies_ms: list[int] = []
        """For each input that was answered aloud: from its end to the first audio."""
        self._server, self._session_id, self._token = server, session_id, token
        self._format, self._tools = audio or AudioFormat(), dict(tools or {})
        for name, function in self._tools.items():
            if inspect.iscoroutinefunction(function):
                raise InvalidRequest(f"The caller's tool {name} is async. Give a plain function.")
        self._hello = commands.Hello(
            audio_in=audio,
            audio_out=audio,
            reports_playback=reports_playback,
            tools=list(self._tools),
        )
        self._exits = AsyncExitStack()
        self._changed = asyncio.Event()
        self._by_type: defaultdict[str, list[events.Event]] = defaultdict(list)
        self._taken: dict[str, int] = {}
        self._closed = self._has_microphone = False
        self._to_say = bytearray()
        self._to_play: deque[events.AudioChunk] = deque()
        self._played = bytearray()
        self._position: commands.Playback | None = None  # Not yet reported.
        self._input_ended_at: float | None = None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            backend, session_id = await self._reach(exits)
            if not session_id:
                raise InvalidRequest("Start the session first, or give its id.")
            inbox = Inbox()
            self._link = await backend.call(lambda c: c.connect(session_id, self._hello, inbox))
            exits.callback(self._link.close)
            ready = await inbox.ready()
            self._note(ready)
            tasks = [asyncio.create_task(self._read(inbox))]
            self._has_microphone = bool(self._hello.audio_in) and not ready.text_only
            if self._has_microphone:
                tasks.append(asyncio.create_task(self._run_devices()))
            exits.push_async_callback(_cancel, tasks)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._report()
        await self._exits.aclose()

    @property
    def heard(self) -> Audio:
        rate = self._format.sample_rate
        return Audio(
            convert(bytes(self._played), self._format, AudioFormat(sample_rate=rate)), rate
        )

    async def say(self, audio: Audio | None = None) -> None:
        """Speaks into the microphone, and returns when done. The default is a second of babble."""
        if not self._has_microphone:
            raise InvalidRequest("This caller has joined with no microphone. Use type(text).")
        audio = (audio or babble()).resampled(self._format.sample_rate)
        source = AudioFormat(sample_rate=audio.sample_rate)
        self._to_say += convert(audio.pcm, source, self._format)
        await self.until(lambda: not self._to_say, timeout=None)

    async def type(self, text: str) -> None:
        """Sends text, and returns once the server has stored it."""
        self._input_ended_at = asyncio.get_running_loop().time()
        await self._send(commands.Think(text=text))

    async def start_turn(self) -> None:
        """Presses to talk, which stops the agent."""
        await self._send(commands.StartTurn())

    async def end_turn(self) -> None:
        """Ends the turn without waiting for silence. Returns once the server has heard it all."""
        await self._send(commands.EndTurn())

    async def _send(self, command: commands.Command) -> None:
        self._link.send(command)
        answer = await self.until(
            lambda: next((e for e in self.events if getattr(e, "id", None) == command.id), None)
        )
        if isinstance(answer, events.Rejected):
            raise error_from(answer.code, answer.message)

    async def next(self, event_type: str, timeout: float | None = 60) -> Any:
        """The first event of this type that has not been returned yet."""
        index = self._taken.get(event_type, 0)
        found = await self.until(lambda: self._by_type[event_type][index : index + 1], timeout)
        self._taken[event_type] = index + 1
        return found[0]

    def seen(self, event_type: str) -> list[Any]:
        return list(self._by_type[event_type])

    async def until(self, condition: Callable[[], T | None], timeout: float | None = 60) -> T:
        """Waits for the condition to be true, and returns its value."""
        async with asyncio.timeout(timeout):
            while not (value := condition()):
                if self._closed:
                    raise Unavailable("The connection closed while the caller was waiting.")
                self._changed.clear()
                await self._changed.wait()
        return value

    async def _reach(self, exits: AsyncExitStack) -> tuple[Backend, str | None]:
        server = twin_of(self._server) if isinstance(self._server, AgentSession) else self._server
        if isinstance(server, AsyncAgentSession):
            await exits.enter_async_context(backend_of(server).held())
            return backend_of(server), server.id
        if isinstance(server, str):
            server = RemoteChannel(server, self._token)
            exits.push_async_callback(server.close)
        return SameLoop(server), self._session_id

    async def _read(self, inbox: Inbox) -> None:
        try:
            async for item in inbox:
                if isinstance(item, events.AudioChunk):
                    self._receive_audio(item)
                    continue
                self._note(item)
                if isinstance(item, events.AudioClear):
                    self._to_play.clear()
                    self._report()
                elif isinstance(item, events.ToolCallRequested):
                    self._run_tool(item)
        finally:
            self._closed = True
            self._changed.set()

    def _note(self, event: events.Event) -> None:
        self.events.append(event)
        self._by_type[event.type].append(event)
        self._changed.set()

    def _receive_audio(self, chunk: events.AudioChunk) -> None:
        self._to_play.append(chunk)
        if self._input_ended_at is not None and chunk.offset_ms == 0:
            waited = asyncio.get_running_loop().time() - self._input_ended_at
            self.latencies_ms.append(round(waited * 1000))
            self._input_ended_at = None

    def _run_tool(self, call: events.ToolCallRequested) -> None:
        try:
            result = self._tools[call.name](**call.arguments)
            answer = commands.ToolResult(call_id=call.call_id, result=result)
        except Exception as error:
            answer = commands.ToolResult(call_id=call.call_id, result=str(error), is_error=True)
        self._link.send(answer)

    async def _run_devices(self) -> None:
        loop, size = asyncio.get_running_loop(), self._format.bytes_in(_FRAME_MS)
        pcm = AudioFormat(sample_rate=self._format.sample_rate)
        silence = convert(bytes(pcm.bytes_in(_FRAME_MS)), pcm, self._format)
        start = loop.time()
        for frame in count(1):
            await asyncio.sleep(start + frame * _FRAME_MS / 1000 - loop.time())
            speech = bytes(self._to_say[:size])
            del self._to_say[:size]
            self._link.send(speech + silence[len(speech) :])
            if speech and not self._to_say:
                self._input_ended_at = loop.time()
            self._play(_FRAME_MS)
            if not self._to_play or frame % (_REPORT_MS // _FRAME_MS) == 0:
                self._report()
            self._changed.set()

    def _play(self, duration_ms: int) -> None:
        while duration_ms > 0 and self._to_play:
            chunk, size = self._to_play.popleft(), self._format.bytes_in(duration_ms)
            now, later = chunk.data[:size], chunk.data[size:]
            played_ms = duration_ms if later else self._format.ms_in(len(now))
            self._played += now
            duration_ms -= played_ms
            position_ms = chunk.offset_ms + played_ms
            self._position = commands.Playback(reply=chunk.reply, played_ms=position_ms)
            if later:
                self._to_play.appendleft(replace(chunk, offset_ms=position_ms, data=later))

    def _report(self) -> None:
        if self._position and self._hello.reports_playback:
            self._link.send(self._position)
        self._position = None


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
