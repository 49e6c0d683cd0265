"""A controller's or observer's connection, carried to the worker that has the session."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated

from pydantic import Field, TypeAdapter

from stayline.engine.base.peers import Request
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.session.connection import Attached, Incoming
from stayline.net.peer_channel import Channel, Gone
from stayline.protocol import events
from stayline.protocol.base import as_sent
from stayline.protocol.errors import InvalidRequest, StaylineError


@cache
def _events() -> TypeAdapter[events.Event]:
    return TypeAdapter(events.ServerMessage)


@cache
def _messages() -> TypeAdapter[Incoming]:
    return TypeAdapter(Annotated[Incoming, Field(discriminator="type")])


class Relay:
    """The client's side. If the owner goes, the client is told `moved`, and connects again."""

    def __init__(self, request: Request, sink: events.Sink, relays: set["Relay"]) -> None:
        self._request, self._sink, self._relays = request, sink, relays

    @classmethod
    async def open(
        cls, request: Request, sink: events.Sink, tasks: BackgroundTasks, relays: set["Relay"]
    ) -> "Relay":
        relay = cls(request, sink, relays)
        try:
            await relay._pass_on()  # `ready`, or else the refusal is raised.
        except BaseException:
            request.channel.close()
            raise
        relays.add(relay)
        tasks.spawn(relay._run())
        return relay

    def receive(self, message: Incoming) -> None:
        self._request.channel.send(as_sent(message))

    def receive_audio(self, data: bytes) -> None:
        raise InvalidRequest("Only a caller sends audio.")

    def reject(self, error: StaylineError, command_id: str | None = None) -> None:
        self._sink.send_event(events.Rejected(id=command_id, code=error.code, message=str(error)))

    def heard_ms(self) -> int | None:
        return None

    def disconnect(self, *, dropped: bool = False) -> None:
        if not dropped:
            self._request.channel.send({"type": "leave"})
        self._request.channel.close()

    async def _run(self) -> None:
        with self._request:
            try:
                while await self._pass_on():
                    await self._sink.drain()
            except StaylineError:
                self._sink.send_event(events.Closed(reason="moved"))
            finally:
                self._relays.discard(self)
                self._sink.close()

    async def _pass_on(self) -> bool:
        message = await self._request.receive()
        if isinstance(message, bytes):
            self._sink.send_event(_events().validate_json(message))
        return isinstance(message, bytes)


class _ChannelSink:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def send_event(self, event: events.Event) -> None:
        self._channel.send(event.__pydantic_serializer__.to_json(event))

    def send_audio(self, chunk: events.AudioChunk) -> None:
        raise AssertionError("only a caller gets audio")

    async def drain(self) -> None:
        with suppress(Gone):
            await self._channel.drain()

    def close(self) -> None:
        self._channel.send({"result": {}})
        self._channel.close()


async def serve_relay(channel: Channel, connect: Callable[[events.Sink], Attached]) -> None:
    """The owner's side."""
    connection, dropped = connect(_ChannelSink(channel)), True
    try:
        while (message := await channel.receive()) != {"type": "leave"}:
            try:
                connection.receive(_messages().validate_python(message))
            except StaylineError as error:
                connection.reject(error)
        dropped = False
    finally:
        connection.disconnect(dropped=dropped)
