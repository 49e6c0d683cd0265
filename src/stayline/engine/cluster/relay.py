"""A controller's or observer's connection, carried to the worker that has the session."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from pydantic import TypeAdapter

from stayline.engine.base import peer_messages as messages
from stayline.engine.base.peers import Asking, Exchange
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.session.connection import Attached, Incoming
from stayline.net.peer_channel import Gone
from stayline.protocol import events
from stayline.protocol.errors import InvalidRequest, StaylineError


@cache
def _events() -> TypeAdapter[events.Event]:
    return TypeAdapter(events.ServerMessage)


class Relay:
    """The client's side. If the owner goes, the client is told `moved`, and connects again."""

    def __init__(
        self, asking: Asking[messages.Done], sink: events.Sink, relays: set["Relay"]
    ) -> None:
        self._asking, self._sink, self._relays = asking, sink, relays

    @classmethod
    async def open(
        cls,
        asking: Asking[messages.Done],
        sink: events.Sink,
        tasks: BackgroundTasks,
        relays: set["Relay"],
    ) -> "Relay":
        relay = cls(asking, sink, relays)
        try:
            await relay._pass_on()  # `ready`, or else the refusal is raised.
        except BaseException:
            asking.close()
            raise
        relays.add(relay)
        tasks.spawn(relay._run())
        return relay

    def receive(self, message: Incoming) -> None:
        self._asking.send(messages.Relayed(message=message))

    def receive_audio(self, data: bytes) -> None:
        raise InvalidRequest("Only a caller sends audio.")

    def reject(self, error: StaylineError, command_id: str | None = None) -> None:
        self._sink.send_event(events.Rejected(id=command_id, code=error.code, message=str(error)))

    def heard_ms(self) -> int | None:
        return None

    def disconnect(self, *, dropped: bool = False) -> None:
        if not dropped:
            self._asking.send(messages.Leave())
        self._asking.close()

    async def _run(self) -> None:
        with self._asking:
            try:
                while await self._pass_on():
                    await self._sink.drain()
            except StaylineError:
                self._sink.send_event(events.Closed(reason="moved"))
            finally:
                self._relays.discard(self)
                self._sink.close()

    async def _pass_on(self) -> bool:
        message = await self._asking.receive()
        if isinstance(message, bytes):
            self._sink.send_event(_events().validate_json(message))
        return isinstance(message, bytes)


class _ExchangeSink:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def send_event(self, event: events.Event) -> None:
        self._exchange.send(event.__pydantic_serializer__.to_json(event))

    def send_audio(self, chunk: events.AudioChunk) -> None:
        raise AssertionError("only a caller gets audio")

    async def drain(self) -> None:
        with suppress(Gone):
            await self._exchange.drain()

    def close(self) -> None:
        self._exchange.send(messages.Done())
        self._exchange.close()


async def serve_relay(exchange: Exchange, connect: Callable[[events.Sink], Attached]) -> None:
    """The owner's side."""
    connection, dropped = connect(_ExchangeSink(exchange)), True
    try:
        while dropped:
            try:
                match await exchange.receive():
                    case messages.Relayed(message=message):
                        connection.receive(message)
                    case messages.Leave():
                        dropped = False
            except StaylineError as error:
                connection.reject(error)
    finally:
        connection.disconnect(dropped=dropped)
