"""What adapters share when a vendor speaks WebSocket."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from stayline.protocol.errors import ProviderError, StaylineError
from stayline.providers._interfaces.failures import KeyRejected, Outage
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._shared.http import Route

Message = dict[str, Any] | bytes
_REDIAL_PAUSES_S = (0.05, 0.5, 2, 5)


class VendorSocket:
    """One connection. Every failure leaves it as a `ProviderError` without the key."""

    def __init__(self, route: Route, connection: ClientConnection) -> None:
        self.route, self._connection = route, connection
        self.close_code: int | None = None
        self._close_reason = ""

    @classmethod
    async def dial(cls, endpoint: Endpoint, url: str, headers: Mapping[str, str]) -> "VendorSocket":
        route = Route(endpoint, url.partition("?")[0], {})
        try:
            return cls(route, await endpoint.outbound.socket(url, {**headers, **endpoint.headers}))
        except (OSError, WebSocketException, ValueError) as error:
            # A redirect comes as the cause of the library's refusal to follow it.
            refusal = error if isinstance(error, InvalidStatus) else error.__cause__
            if not isinstance(refusal, InvalidStatus):
                raise route.unreachable(error) from None
            answer = refusal.response
            retry_after = next(iter(answer.headers.get_all("Retry-After")), None)
            body = answer.body.decode(errors="replace")
            raise route.refused(answer.status_code, body, retry_after) from None

    async def send(self, message: Message) -> None:
        try:
            await self._connection.send(
                message if isinstance(message, bytes) else json.dumps(message)
            )
        except ConnectionClosed as error:
            raise self._closed(error) from None

    async def receive(self) -> Message:
        try:
            frame = await self._connection.recv()
            message = frame if isinstance(frame, bytes) else json.loads(frame)
        except ConnectionClosed as error:
            raise self._closed(error) from None
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict | bytes):
            what = "sent a message that is not a JSON object"
            raise Outage(str(self.route.error(what, advice="Check base_url.")))
        return message

    async def close(self) -> None:
        try:
            await self._connection.close()
        finally:  # Even if the goodbye is cancelled.
            self._connection.transport.abort()

    def why_closed(self, advice: str) -> ProviderError:
        what = f"closed the connection with {self.close_code}"
        return self.route.error(what, self._close_reason, advice)

    def _closed(self, error: ConnectionClosed) -> Outage:
        told = error.rcvd
        self.close_code, self._close_reason = (told.code, told.reason) if told else (1006, "")
        advice = "If it goes on, check the account and the network, or add a fallback provider."
        return Outage(str(self.why_closed(advice)))


class KeptSocket:
    """A connection that is opened before it is needed, kept alive, and replaced when it ends.

    `on_message` gets each message, and may raise a `ProviderError` to end the connection. `on_lost`
    is told when it has ended, so that whatever was waiting on it can fail.
    """

    def __init__(
        self,
        dial: Callable[[], Awaitable[VendorSocket]],
        on_message: Callable[[Message], None],
        on_lost: Callable[[ProviderError], None],
        keep_alive: Callable[[VendorSocket], Awaitable[None]] | None = None,
        keep_alive_s: float = 4,
    ) -> None:
        self._dial, self._on_message, self._on_lost = dial, on_message, on_lost
        self._keep_alive, self._keep_alive_s = keep_alive, keep_alive_s
        self.current: VendorSocket | None = None
        self._dialling = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._unclosed: set[VendorSocket] = set()
        self._closings = 0
        self._losses = 0  # In a row, with nobody asking for the connection in between.

    async def get(self) -> VendorSocket:
        """The open connection. If there is none, dials once."""
        self._losses = 0
        return await self._connected()

    def replace(self) -> None:
        """Ends the connection, such as one that has stalled. Another is opened in its place."""
        if socket := self.current:
            self._lose(socket, Outage(f"{socket.route.url} was reconnected."))

    async def close(self) -> None:
        self._closings += 1
        self.current = None
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(
            *self._tasks, *map(self._hang_up, self._unclosed), return_exceptions=True
        )

    async def _hang_up(self, socket: VendorSocket) -> None:
        await socket.close()
        self._unclosed.discard(socket)

    async def _connected(self) -> VendorSocket:
        closings = self._closings
        async with self._dialling:
            if not self.current:
                socket = await self._dial()
                if closings != self._closings:
                    await socket.close()
                    raise ProviderError(f"The session ended while {socket.route.url} was dialled.")
                self.current = socket
                self._unclosed.add(socket)
                self._spawn(self._read(self.current))
                self._spawn(self._keep(self.current))
            return self.current

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _read(self, socket: VendorSocket) -> None:
        try:
            while True:
                message = await socket.receive()
                if socket is self.current:
                    self._on_message(message)
        except ProviderError as error:
            self._lose(socket, error)
        except Exception as error:  # The adapter could not make sense of a message.
            what = f"sent what cannot be read ({type(error).__name__})"
            self._lose(socket, socket.route.error(what, advice="Check base_url."))

    async def _keep(self, socket: VendorSocket) -> None:
        with suppress(ProviderError):  # The reader sees the same failure.
            while self._keep_alive and socket is self.current:
                await asyncio.sleep(self._keep_alive_s)
                await self._keep_alive(socket)

    def _lose(self, socket: VendorSocket, error: ProviderError) -> None:
        if socket is self.current:
            self.current = None
            self._on_lost(error)
            self._spawn(self._hang_up(socket))
            if not isinstance(error, KeyRejected):
                self._spawn(self._redial())

    async def _redial(self) -> None:
        """Bounded. After that, the next `get` dials."""
        while self._losses < len(_REDIAL_PAUSES_S) and not self.current:
            self._losses += 1
            await asyncio.sleep(_REDIAL_PAUSES_S[self._losses - 1])
            try:
                await self._connected()
            except StaylineError as error:
                if type(error) is not Outage or error.retry_after:
                    return
