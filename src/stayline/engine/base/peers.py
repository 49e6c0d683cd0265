"""Requests between workers, one to a channel. Pulses tell slow work from a frozen worker."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, Self, TypeVar, cast

from stayline.config.log import log
from stayline.engine.base import peer_messages as messages
from stayline.engine.base.peer_messages import A, Message, OtherRelease, Request
from stayline.net.peer_channel import Channel, Gone, Network, new_name
from stayline.protocol.errors import StaylineError, error_from
from stayline.store.sessions import Moved

Q = TypeVar("Q", bound=Request[Any])
ANSWER_S = 1.0
_PULSE_S, _SILENCE_S = 0.4, 2.0


class NoAnswer(Moved):
    def __init__(self, *, dead: bool) -> None:
        super().__init__("Another worker did not answer. Try again.")
        self.dead = dead


class Exchange:
    """One end of a request's channel. Either end may send messages and bytes on it."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def send(self, message: Message | bytes) -> None:
        self._channel.send(message if isinstance(message, bytes) else messages.encode(message))

    def refuse(self, error: StaylineError) -> None:
        """Makes the asker's `receive` raise this error."""
        code = "moved" if isinstance(error, Moved) else error.code
        self.send(messages.Refusal(code=code, message=str(error), request_id=error.request_id))

    async def drain(self) -> None:
        await self._channel.drain()

    async def receive(self) -> Message | bytes:
        """Raises `Gone` or `OtherRelease`. It has no deadline."""
        frame = await self._channel.receive()
        return frame if isinstance(frame, bytes) else messages.decode(frame)

    def close(self) -> None:
        self._channel.close()


class Asking(Exchange, Generic[A]):
    """The asker's end."""

    def __init__(self, channel: Channel, request: Request[A]) -> None:
        super().__init__(channel)
        self.silence_s, self._answer = _SILENCE_S, request.answer
        self.send(request)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def receive(self) -> Message | bytes:
        """The next that is no pulse. Raises the handler's error, or `NoAnswer`."""
        while True:
            with _as_no_answer():
                async with asyncio.timeout(self.silence_s):
                    message = await super().receive()
            match message:
                case messages.Refusal(code="moved"):
                    raise Moved(message.message)
                case messages.Refusal():
                    raise error_from(message.code, message.message, message.request_id)
                case messages.Pulse():
                    pass
                case _:
                    return message

    async def answer(self) -> A:
        message = await self.receive()
        assert isinstance(message, self._answer)
        return cast(A, message)


class Peers:
    """With no network, this worker is alone, and takes any other for dead."""

    def __init__(self, network: Network | None) -> None:
        self.name = new_name()
        self._network = network
        self._handlers: dict[type, Callable[[Any, Exchange], Awaitable[Message | None]]] = {}
        self._answering: set[asyncio.Task[Any]] = set()
        self.on(messages.Ping, _on_ping)

    def on(
        self, kind: type[Q], handler: Callable[[Q, Exchange], Awaitable[Message | None]]
    ) -> None:
        """What the handler returns is the last message. None stands for `Done`."""
        self._handlers[kind] = handler

    async def listen(self) -> None:
        if self._network:
            self.name = await self._network.listen(self._answer)

    async def begin(self, worker: str, request: Request[A]) -> Asking[A]:
        with _as_no_answer():
            if not self._network:
                raise Gone
            async with asyncio.timeout(ANSWER_S):
                channel = await self._network.dial(worker)
        return Asking(channel, request)

    async def ask(self, worker: str, request: Request[A]) -> A:
        with await self.begin(worker, request) as asking:
            return await asking.answer()

    async def is_dead(self, worker: str) -> bool:
        """One that is only silent may yet wake."""
        try:
            with suppress(OtherRelease):
                await self.ask(worker, messages.Ping())
        except NoAnswer as silence:
            return silence.dead
        return False

    async def close(self) -> None:
        if self._network:
            self._network.close()
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    async def _answer(self, channel: Channel) -> None:
        exchange = Exchange(channel)
        self._answering.add(task := asyncio.create_task(self._handle(exchange)))
        try:
            while not (await asyncio.wait([task], timeout=_PULSE_S))[0]:
                exchange.send(messages.Pulse())
        finally:
            self._answering.discard(task)

    async def _handle(self, exchange: Exchange) -> None:
        try:
            request = await exchange.receive()
            if not (handler := self._handlers.get(type(request))):
                raise OtherRelease(f"one does not answer {type(request).__name__}")
            exchange.send(await handler(request, exchange) or messages.Done())
        except Gone:
            pass
        except StaylineError as error:
            if isinstance(error, OtherRelease):
                log.warning(str(error))
            exchange.refuse(error)
        except Exception:
            log.exception("Another worker's request failed")
            failure = "A worker failed. Its log says why."
            exchange.send(messages.Refusal(code="internal", message=failure))


async def _on_ping(request: messages.Ping, exchange: Exchange) -> None:
    return None


@contextmanager
def _as_no_answer() -> Iterator[None]:
    try:
        yield
    except (Gone, TimeoutError) as error:
        raise NoAnswer(dead=isinstance(error, Gone)) from None
