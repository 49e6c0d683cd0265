"""Does another node's work on a workspace of ours. This is the far end of `remote`."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import astuple
from typing import Any, TypeVar

from stayline.engine.base.peers import Json, refusal
from stayline.engine.placement import streams
from stayline.engine.placement.local import LocalWorkspace
from stayline.engine.placement.node import LocalNode
from stayline.engine.placement.ref import CALL_OFF, Address, Step
from stayline.net.peer_channel import Channel, Gone, Message
from stayline.protocol.errors import StaylineError, Unavailable
from stayline.protocol.operations import operations
from stayline.protocol.places import OnNode, Replay, ShownFile, WorkspaceFile
from stayline.store.sessions import Moved

T = TypeVar("T")


async def serve(node: LocalNode, body: Json, channel: Channel) -> None:
    if node.retired:
        raise Moved("This worker is shutting down.")
    channel.send({"ready": True})
    await channel.receive()
    ref = LocalWorkspace(node, Address.parse(body["address"]))
    job = _Job(ref, channel)
    try:
        await streams.beside(job.do(body["job"], body["arguments"]), job.listen())
    finally:
        ref.let_go()


class _Job:
    """It lasts until the asker closes the channel, which also cancels whatever is not yet done.

    Only a call must be cancelled by a message, since it goes on if its asker dies.
    """

    def __init__(self, ref: LocalWorkspace, channel: Channel) -> None:
        self._ref, self._channel = ref, channel
        self._inbox: asyncio.Queue[Message] = asyncio.Queue(1)
        self._calling = asyncio.Lock()

    async def listen(self) -> None:
        try:
            while (message := await self._channel.receive()) != CALL_OFF:
                await self._inbox.put(message)
        except Gone:
            await self._calling.acquire()
        raise Gone

    async def do(self, name: str, arguments: list[Any]) -> None:
        jobs: dict[str, Callable[..., Awaitable[None]]] = {
            "change": self._change,
            "erase": self._erase,
            "launched": self._launched,
            "call": self._call,
            "upload": self._upload,
            "download": self._download,
            "replay": self._replay,
            "connect": self._connect,
        }
        try:
            await _known(jobs, name)(*arguments)
        except StaylineError as error:
            self._channel.send(refusal(error))
        while True:  # To close the channel on bytes that are still coming could lose our answer.
            await self._inbox.get()

    async def _change(self, step: Step, owner: str) -> None:
        self._answer(await self._ref.change(step, owner))

    async def _erase(self, now: bool) -> None:
        await self._ref.erase(now=now)
        self._answer(None)

    async def _launched(self) -> None:
        found = await self._ref.launched()
        self._answer(found and (found[0], found[1].model_dump(mode="json")))

    async def _call(self, op: str, sent: str, show: bool) -> None:
        operation = _known(operations(), op).model_validate_json(sent)
        async with self._calling:
            result, kept = await self._ref.call(operation, show=show)
        self._answer((result.model_dump_json(), [astuple(file) for file in kept]))

    async def _upload(self, *place: Any) -> None:
        info = await self._ref.upload(WorkspaceFile(*place), streams.received(self._inbox.get))
        self._answer(info.model_dump_json())

    async def _download(self, shown: bool, *place: Any) -> None:
        await self._send(ShownFile(*place) if shown else WorkspaceFile(*place))

    async def _replay(self, *place: Any) -> None:
        await self._send(Replay(*place))

    async def _send(self, source: OnNode) -> None:
        async with self._ref.download(source) as download:
            self._answer(download.size)
            await streams.send(self._channel, download.chunks)

    async def _connect(self, port: int, instance_id: str) -> None:
        async with self._ref.connect(port, instance_id) as inside:
            self._answer(None)
            await streams.bridge(inside, self._channel, self._inbox.get)

    def _answer(self, answer: object) -> None:
        self._channel.send({"answer": answer})


def _known(table: dict[str, T], name: str) -> T:
    if name not in table:
        raise Unavailable("The nodes run different releases. Try again shortly.")
    return table[name]
