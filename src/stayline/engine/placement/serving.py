"""Does another node's work on a workspace of ours. This is the far end of `remote`."""

import asyncio
from functools import partial
from typing import assert_never, get_args

from stayline.engine.base import peer_messages as messages
from stayline.engine.base.peers import Exchange, Peers
from stayline.engine.placement import streams
from stayline.engine.placement.local import LocalWorkspace
from stayline.engine.placement.node import LocalNode
from stayline.net.peer_channel import Gone
from stayline.protocol.errors import StaylineError
from stayline.store.sessions import Moved


def serve_jobs(node: LocalNode, peers: Peers) -> None:
    for kind in get_args(messages.AnyJob):
        peers.on(kind, partial(_serve, node))


async def _serve(node: LocalNode, request: messages.AnyJob, exchange: Exchange) -> None:
    if node.retired:
        raise Moved("This worker is shutting down.")
    exchange.send(messages.Ready())
    await exchange.receive()
    ref = LocalWorkspace(node, request.address)
    job = _Job(ref, exchange)
    try:
        await streams.beside(job.do(request), job.listen())
    finally:
        ref.let_go()


class _Job:
    """It lasts until the asker closes the channel, which also cancels whatever is not yet done.

    Only a call must be cancelled by a message, since it goes on if its asker dies.
    """

    def __init__(self, ref: LocalWorkspace, exchange: Exchange) -> None:
        self._ref, self._exchange = ref, exchange
        self._inbox: asyncio.Queue[messages.Message | bytes] = asyncio.Queue(1)
        self._calling = asyncio.Lock()

    async def listen(self) -> None:
        try:
            while not isinstance(message := await self._exchange.receive(), messages.Cancel):
                await self._inbox.put(message)
        except Gone:
            await self._calling.acquire()
        raise Gone

    async def do(self, request: messages.AnyJob) -> None:
        try:
            await self._do(request)
        except StaylineError as error:
            self._exchange.refuse(error)
        while True:  # To close the channel on bytes that are still coming could lose our answer.
            await self._inbox.get()

    async def _do(self, request: messages.AnyJob) -> None:
        ref, answer = self._ref, self._exchange.send
        match request:
            case messages.ChangeWorkspace():
                warnings = await ref.change(request.step, request.owner)
                answer(messages.Changed(warnings=list(warnings)))
            case messages.EraseWorkspace():
                await ref.erase(now=request.now)
                answer(messages.Done())
            case messages.ReadLaunch():
                instance_id, enforced = await ref.launched() or (None, None)
                answer(messages.Launch(instance_id=instance_id, enforced=enforced))
            case messages.CallWorkspace():
                async with self._calling:
                    result, kept = await ref.call(request.operation.parsed(), show=request.show)
                answer(messages.Returned.of(result, kept))
            case messages.Upload():
                info = await ref.upload(request.to, streams.received(self._inbox.get))
                answer(messages.Returned.of(info))
            case messages.Download():
                async with ref.download(request.source) as download:
                    answer(messages.Downloading(size=download.size))
                    await streams.send(self._exchange, download.chunks)
            case messages.OpenPort():
                async with ref.connect(request.port, request.instance_id) as inside:
                    answer(messages.Done())
                    await streams.bridge(inside, self._exchange, self._inbox.get)
            case _:
                assert_never(request)
