"""A worker's end: providers whose work is done in the model process."""

import asyncio
import os
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stayline.audio.pcm import Audio
from stayline.protocol.errors import Unavailable
from stayline.protocol.prompt import Prompt, ToolCall
from stayline.providers._interfaces.failures import Outage
from stayline.providers._interfaces.stages import Listen, PrefillingThink, Speak, Think, WordEnd
from stayline.providers._model_process.wire import (
    SOCKET_VARIABLE,
    Connection,
    Request,
    Signal,
    check_private,
)
from stayline.providers._shared.adapter import Adapter, Download

_START_S = 120
_RESTART_S = 10  # Less than any local stage's timeout, so that the failure names its cause.
_RETRY_S = 0.05
_CHECK_S = 2


@dataclass(frozen=True, slots=True)
class ModelProcess:
    path: Path

    @classmethod
    def of_supervisor(cls) -> "ModelProcess | None":
        return cls(Path(path)) if (path := os.getenv(SOCKET_VARIABLE)) else None

    def proxy(self, adapter: Adapter[Any]) -> Adapter[Any]:
        kind = next(proxy for role, proxy in _PROXIES.items() if isinstance(adapter, role))
        return kind(adapter, self)

    async def started(self) -> None:
        (await self.connect(_START_S)).close()

    async def check(self, patience_s: float = _CHECK_S) -> None:
        """Raises `Unavailable` unless it answers, and none of its models is stuck."""
        try:
            async with asyncio.timeout(patience_s):
                with closing(await self._greeted()) as connection:
                    await connection.send(Signal.CHECK)
                    answer = await connection.receive()
        except OSError:
            raise Unavailable("The process that holds the local models does not answer.") from None
        if answer is not Signal.DONE:
            raise answer

    async def connect(self, patience_s: float = _RESTART_S) -> Connection:
        """Waits for a process that is starting, so that a request tried again finds the new one."""
        cause = "it is silent"
        try:
            async with asyncio.timeout(patience_s):
                while True:
                    try:
                        return await self._greeted()
                    except OSError as error:
                        cause = str(error)
                        await asyncio.sleep(_RETRY_S)
        except TimeoutError:
            raise Outage(f"The model process cannot be reached: {cause}.") from None

    async def _greeted(self) -> Connection:
        """A process that is dying may still accept a connection, but will not greet it."""
        check_private(self.path)
        connection = Connection(*await asyncio.open_unix_connection(str(self.path)))
        try:
            await connection.receive()
        except BaseException:
            connection.close()
            raise
        return connection


class _Proxy(Adapter[Any]):
    """The adapter that it wraps is never opened here. It gives its facts, and does downloads."""

    def __init__(self, adapter: Adapter[Any], process: ModelProcess) -> None:
        super().__init__(adapter.options, adapter.endpoint, adapter.language)
        self.model, self.timeout = adapter.model, adapter.timeout
        if isinstance(adapter, Think):
            self.context_tokens, self.vets_calls = adapter.context_tokens, adapter.vets_calls
        self._adapter, self._process = adapter, process
        self._prompt: Prompt | None = None
        self._handle = ""
        self._held: Connection | None = None  # The adapter there is open for as long as this is.
        self._opening = asyncio.Lock()

    def missing(self) -> Download | None:
        return self._adapter.missing()

    def fetch(self) -> None:
        self._adapter.fetch()

    async def open(self, prompt: Prompt) -> None:
        await self.close()
        self._prompt = prompt
        await self._keep_open()

    async def close(self) -> None:
        if self._held:
            self._held.close()
        self._prompt = self._held = None

    async def _keep_open(self) -> None:
        """A new model process knows nothing of what was opened in the last."""
        async with self._opening:
            if self._held and self._held.ended:
                self._held.close()
                self._held = None
            if self._held or not (prompt := self._prompt):
                return
            connection, self._handle = await self._process.connect(), secrets.token_hex(16)
            try:
                async for _ in self._exchange(connection, "open", prompt):
                    pass
                if self._prompt is prompt:  # Or else it was closed meanwhile.
                    self._held = connection
            finally:
                if self._held is not connection:
                    connection.close()

    async def _call(self, method: str, *arguments: object) -> AsyncGenerator[Any, None]:
        # Connecting comes first: once a new process answers, the old one's end has been noticed.
        with closing(await self._process.connect()) as connection:
            await self._keep_open()
            async with aclosing(self._exchange(connection, method, *arguments)) as items:
                async for item in items:
                    yield item

    async def _exchange(
        self, connection: Connection, method: str, *arguments: object
    ) -> AsyncGenerator[Any, None]:
        kind = type(self._adapter)
        request = Request(self._handle, kind, self.options, self.language, method, arguments)
        try:
            await connection.send(request)
            while (item := await connection.receive()) is not Signal.DONE:
                if isinstance(item, Exception):
                    raise item
                yield item
        except ConnectionError:
            raise Outage("The model process ended, and is being replaced.") from None


class _ListenProxy(_Proxy, Listen):
    async def transcribe(self, audio: Audio, language: str) -> str:
        texts: list[str] = [text async for text in self._call("transcribe", audio, language)]
        return texts[0]


class _ThinkProxy(_Proxy, PrefillingThink):
    async def prefill(self, prompt: Prompt) -> None:
        async for _ in self._call("prefill", prompt):
            pass

    def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        return self._call("think", prompt)


class _SpeakProxy(_Proxy, Speak):
    def speak(self, text: str, language: str) -> AsyncGenerator[Audio | WordEnd, None]:
        return self._call("speak", text, language)


_PROXIES: dict[type, type[_Proxy]] = {Listen: _ListenProxy, Think: _ThinkProxy, Speak: _SpeakProxy}
