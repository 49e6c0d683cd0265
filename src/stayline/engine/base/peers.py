"""Requests between workers, one to a channel. Pulses tell slow work from a frozen worker."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from stayline.config.log import log
from stayline.net.peer_channel import Channel, Gone, Message, Network, new_name
from stayline.protocol.errors import StaylineError, Unavailable, error_from
from stayline.store.sessions import Moved

Json = dict[str, Any]
Handler = Callable[[Json, Channel], Awaitable[Json | None]]
ANSWER_S = 1.0
_PULSE_S, _SILENCE_S = 0.4, 2.0
_PULSE: Json = {"pulse": True}


class NoAnswer(Moved):
    def __init__(self, *, dead: bool) -> None:
        super().__init__("Another worker did not answer. Try again.")
        self.dead = dead


class Request:
    """Until its result, either end may send other messages on `channel`."""

    def __init__(self, channel: Channel) -> None:
        self.channel, self.silence_s = channel, _SILENCE_S

    def __enter__(self) -> "Request":
        return self

    def __exit__(self, *_: object) -> None:
        self.channel.close()

    async def receive(self) -> Message:
        """The next message that is no pulse. Raises the handler's error, or `NoAnswer`."""
        while True:
            with _as_no_answer():
                async with asyncio.timeout(self.silence_s):
                    message = await self.channel.receive()
            if isinstance(message, dict) and (error := message.get("error")):
                raise Moved(error[1]) if error[0] == "moved" else error_from(*error)
            if message != _PULSE:
                return message

    async def result(self) -> Json:
        message = await self.receive()
        assert isinstance(message, dict)
        result: Json = message["result"]
        return result


class Peers:
    """With no network, this worker is alone, and takes any other for dead."""

    def __init__(self, network: Network | None) -> None:
        self.name = new_name()
        self.handlers: dict[str, Handler] = {"alive": _alive}
        self._network = network
        self._answering: set[asyncio.Task[Any]] = set()

    async def listen(self) -> None:
        if self._network:
            self.name = await self._network.listen(self._answer)

    async def begin(self, worker: str, kind: str, body: Json, within: float = ANSWER_S) -> Request:
        with _as_no_answer():
            if not self._network:
                raise Gone
            async with asyncio.timeout(within):
                channel = await self._network.dial(worker)
        channel.send({"kind": kind, "body": body})
        return Request(channel)

    async def ask(self, worker: str, kind: str, body: Json, within: float = ANSWER_S) -> Json:
        with await self.begin(worker, kind, body, within) as request:
            return await request.result()

    async def is_dead(self, worker: str) -> bool:
        """One that is only silent may yet wake."""
        try:
            await self.ask(worker, "alive", {})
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
        self._answering.add(task := asyncio.create_task(self._handle(channel)))
        try:
            while not (await asyncio.wait([task], timeout=_PULSE_S))[0]:
                channel.send(_PULSE)
        finally:
            self._answering.discard(task)

    async def _handle(self, channel: Channel) -> None:
        with suppress(Gone):
            request = await channel.receive()
            assert isinstance(request, dict)
            try:
                if not (handler := self.handlers.get(request["kind"])):
                    raise Unavailable("The workers run different releases. Try again shortly.")
                channel.send({"result": await handler(request["body"], channel) or {}})
            except StaylineError as error:
                channel.send(refusal(error))
            except Gone:
                raise
            except Exception:
                log.exception("Another worker's request failed")
                channel.send({"error": ["internal", "A worker failed. Its log says why.", None]})


def refusal(error: StaylineError) -> Json:
    """The message that makes the asker's `receive` raise this error."""
    code = "moved" if isinstance(error, Moved) else error.code
    return {"error": [code, str(error), error.request_id]}


async def _alive(body: Json, channel: Channel) -> None:
    return None


@contextmanager
def _as_no_answer() -> Iterator[None]:
    try:
        yield
    except (Gone, TimeoutError) as error:
        raise NoAnswer(dead=isinstance(error, Gone)) from None
