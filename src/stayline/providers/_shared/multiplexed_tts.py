"""Speech from a vendor that serves many clauses on one socket, each under a context id."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar
from uuid import uuid4

from stayline.audio.pcm import Audio, WholeSamples
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Speak, WordEnd
from stayline.providers._shared.adapter import Adapter, Endpoint, OptionsT
from stayline.providers._shared.http import Route
from stayline.providers._shared.socket import KeptSocket, Message, VendorSocket

Json = dict[str, Any]
Reader = Callable[[Json], Iterable[bytes | WordEnd | ProviderError]]
_MAX_CLAUSE_BYTES = 32 << 20


@dataclass(slots=True)
class _Clause:
    read: Reader
    items: asyncio.Queue[Audio | WordEnd | ProviderError | None] = field(
        default_factory=asyncio.Queue
    )
    whole: WholeSamples = field(default_factory=WholeSamples)
    size: int = 0


class ContextSpeak(Adapter[OptionsT], Speak):
    """A cancelled clause keeps its context until the vendor ends it. Its audio is dropped."""

    max_contexts: ClassVar[int]
    keep_alive_s: float = 15
    stall_s: float = 2
    """The silence, with a cancelled clause unfinished, after which the socket is replaced."""

    def __init__(
        self, options: OptionsT, endpoint: Endpoint, language: str, url: str, sample_rate: int
    ) -> None:
        super().__init__(options, endpoint, language)
        self._route, self._sample_rate = Route(endpoint, url, {}), sample_rate
        self._key = endpoint.key
        self._kept = KeptSocket(
            self._dial, self._on_message, self._on_lost, self._keep_alive, self.keep_alive_s
        )
        self._live: dict[str, _Clause] = {}
        self._cancelled: set[str] = set()
        self._changed = asyncio.Event()
        self._quiet_since = 0.0
        self._watch: asyncio.TimerHandle | None = None
        self._cancelling: set[asyncio.Task[None]] = set()

    @abstractmethod
    async def _dial(self) -> VendorSocket: ...

    @abstractmethod
    def _request(self, context: str, text: str, language: str) -> list[Json]:
        """The messages that have a clause spoken and its context ended."""

    @abstractmethod
    def _cancellation(self, context: str) -> Json | None:
        """The message that stops a clause, if there is one yet."""

    @abstractmethod
    def _reader(self, text: str) -> Reader:
        """What takes the samples and word ends out of one clause's messages. An error stops it."""

    @abstractmethod
    def _status(self, message: Json) -> tuple[str | None, bool | ProviderError]:
        """A message's context, and whether that has ended, or how it failed."""

    async def _keep_alive(self, socket: VendorSocket) -> None:
        """For a vendor that wants more than WebSocket pings."""

    def _use_language(self, language: str) -> None:
        """For a vendor that fixes the language at the handshake."""

    async def open(self, prompt: Prompt) -> None:
        await self._kept.get()

    async def close(self) -> None:
        self._on_lost(ProviderError("The session has ended."))
        for task in self._cancelling:
            task.cancel()
        await asyncio.gather(self._kept.close(), *self._cancelling, return_exceptions=True)

    async def speak(self, text: str, language: str) -> AsyncGenerator[Audio | WordEnd, None]:
        if not text.strip():
            return
        self._use_language(language)
        socket = await self._socket_with_room()
        if not self._live and not self._cancelled:
            self._quiet_since = asyncio.get_running_loop().time()
        context = uuid4().hex
        clause = self._live[context] = _Clause(self._reader(text))
        try:
            with suppress(ProviderError):  # The socket's reader reports it, with the real cause.
                for message in self._request(context, text.strip(), language):
                    await socket.send(message)
            while (item := await clause.items.get()) is not None:
                if isinstance(item, ProviderError):
                    raise item
                yield item
        finally:
            if self._live.pop(context, None):
                self._cancel(socket, context)

    async def _socket_with_room(self) -> VendorSocket:
        while True:
            socket = await self._kept.get()
            if len(self._live) + len(self._cancelled) < self.max_contexts:
                return socket
            if self._live:
                self._changed.clear()
                await self._changed.wait()
            else:  # Dialling is quicker than waiting for speech that nobody wants.
                self._kept.replace()

    def _cancel(self, socket: VendorSocket, context: str) -> None:
        async def tell() -> None:
            with suppress(ProviderError):
                if message := self._cancellation(context):
                    await socket.send(message)

        self._cancelled.add(context)
        self._changed.set()
        self._cancelling.add(task := asyncio.create_task(tell()))
        task.add_done_callback(self._cancelling.discard)
        self._replace_if_stalled()

    def _replace_if_stalled(self) -> None:
        """A missed deadline and an interruption both come as a cancellation. Silence tells."""
        if self._watch:
            self._watch.cancel()
        if self._cancelled and not self._live:
            loop, due = asyncio.get_running_loop(), self._quiet_since + self.stall_s
            if loop.time() < due:
                self._watch = loop.call_at(due, self._replace_if_stalled)
            else:
                self._kept.replace()

    def _on_message(self, message: Message) -> None:
        if isinstance(message, bytes):
            raise self._route.error("sent a binary message", advice="Check base_url.")
        self._quiet_since = asyncio.get_running_loop().time()
        context, ending = self._status(message)
        failure = ending if isinstance(ending, ProviderError) else None
        if not context:
            if failure:
                raise failure
            return
        if clause := self._live.get(context):
            for item in () if failure else clause.read(message):
                self._deliver(clause, item)
            if ending:
                clause.items.put_nowait(failure)
                del self._live[context]
        if ending:
            self._cancelled.discard(context)
            self._changed.set()

    def _deliver(self, clause: _Clause, item: bytes | WordEnd | ProviderError) -> None:
        if not isinstance(item, bytes):
            clause.items.put_nowait(item)
            return
        clause.size += len(item)
        if clause.size > _MAX_CLAUSE_BYTES:
            raise self._route.error("sent audio without end", advice="Check base_url.")
        if pcm := clause.whole.feed(item):
            clause.items.put_nowait(Audio(pcm, self._sample_rate))

    def _on_lost(self, error: ProviderError) -> None:
        for clause in self._live.values():
            clause.items.put_nowait(error)
        self._live.clear()
        self._cancelled.clear()
        self._changed.set()
        if self._watch:
            self._watch.cancel()


def overlaid(fields: Mapping[str, Any], extra: Mapping[str, Any]) -> Json:
    """The fields with `extra` over them, at any depth. Nulls and empty objects are left out."""
    merged = {}
    for name, value in {**fields, **extra}.items():
        if isinstance(value, dict) and isinstance(ours := fields.get(name), dict):
            value = overlaid(ours, extra.get(name, {})) or None
        if value is not None:
            merged[name] = value
    return merged
