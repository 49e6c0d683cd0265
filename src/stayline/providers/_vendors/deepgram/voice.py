"""A kept connection to a voice. Its audio has no ids, so clauses are told apart by their order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field

from stayline.protocol.errors import ProviderError
from stayline.providers._interfaces.failures import Outage
from stayline.providers._shared.socket import KeptSocket, Message, VendorSocket
from stayline.providers._vendors.deepgram.service import Service

RENEW_AFTER_S = 50 * 60.0  # The vendor ends a connection after an hour, even in mid-clause.
AGE_CHECK_S = 10.0


class FlushRefused(Outage):
    """Aura wants no more flushes for now."""


@dataclass(eq=False, slots=True)
class _Clause:
    audio: asyncio.Queue[bytes | ProviderError | None] = field(default_factory=asyncio.Queue)
    wanted: bool = True


class Voice:
    def __init__(self, service: Service, query: Mapping[str, object]) -> None:
        self._service, self._query = service, query
        # A Flux voice may send Flushed ahead of the last audio.
        self._last_message = "SpeechMetadata" if service.is_flux else "Flushed"
        self._kept = KeptSocket(self._dial, self._receive, self._lose, self._renew, AGE_CHECK_S)
        self._clauses: deque[_Clause] = deque()
        self._sending = asyncio.Lock()
        self._dialled_at = 0.0

    async def connect(self) -> None:
        await self._kept.get()

    async def close(self) -> None:
        self._lose(self._service.route.error("was closed"))
        await self._kept.close()

    async def say(self, text: str) -> AsyncGenerator[bytes, None]:
        clause, flushed = _Clause(), False
        try:
            async with self._sending:
                socket = await self._kept.get()
                self._clauses.append(clause)
                await socket.send({"type": "Speak", "text": text})
                await socket.send({"type": "Flush"})
                flushed = True
            while (item := await clause.audio.get()) is not None:
                if isinstance(item, ProviderError):
                    raise item
                yield item
        finally:
            clause.wanted = False
            # The clause may have been given up because the connection stalled, and then Clear
            # would go unanswered too. A new connection opens while the caller is speaking.
            needed = any(each.wanted for each in self._clauses)
            if clause in self._clauses and not (flushed and needed):
                self._kept.replace()

    async def _dial(self) -> VendorSocket:
        socket = await self._service.dial(self._query)
        self._dialled_at = asyncio.get_running_loop().time()
        return socket

    def _receive(self, message: Message) -> None:
        if isinstance(message, bytes):
            if self._clauses:
                self._clauses[0].audio.put_nowait(message)
        elif (kind := message.get("type")) == "Error":
            raise self._service.failure(message)
        elif kind == self._last_message and self._clauses:
            self._clauses.popleft().audio.put_nowait(None)
        elif kind == "Warning" and not self._service.is_flux:
            said = f"{message.get('code')} {message.get('description')}"
            if "flush" in said.lower():
                raise FlushRefused(str(self._service.route.error("refused a flush", said)))

    def _lose(self, error: ProviderError) -> None:
        while self._clauses:
            self._clauses.popleft().audio.put_nowait(error)

    async def _renew(self, socket: VendorSocket) -> None:
        old = asyncio.get_running_loop().time() - self._dialled_at >= RENEW_AFTER_S
        if old and not self._clauses and socket is self._kept.current:
            self._kept.replace()
