"""URLs to ports inside workspaces. Their own listener puts them on another origin than the API."""

import asyncio
import socket
import time
from contextlib import suppress

import h11

from stayline.config.log import log
from stayline.net.addresses import is_loopback
from stayline.net.urls import address, url_at
from stayline.protocol.errors import (
    Forbidden,
    InvalidRequest,
    StaylineError,
    Unavailable,
    WorkspaceError,
)
from stayline.protocol.operations.computer import GetLiveView
from stayline.protocol.operations.system import GetLink, Link
from stayline.workspace import relay
from stayline.workspace.client import Lost
from stayline.workspace.egress import PROXY_PORT
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.links import listener, notes, tokens
from stayline.workspace.links.visits import Connect, Visits
from stayline.workspace.node import Node
from stayline.workspace.relay.ends import End, Pace

MAX_CONNECTIONS = 1_024
_RETRY_S = 0.5
_JOIN_EVERY_S = 1
_HOUR_S = 3_600


class Links:
    def __init__(self, node: Node, key: bytes, connect: Connect) -> None:
        self._node, self._key, self._settings = node, key, node.settings.links
        self._host = node.address[0] if node.address else "127.0.0.1"
        self._visits = Visits(self._settings, key, connect)
        self._port: int | None = None
        self._listening: list[asyncio.Task[None]] = []
        self._attending: set[asyncio.Task[None]] = set()
        self._warned = self._told_of_no_view = self._retired = False

    @property
    def port(self) -> int | None:
        """Where they are served, or are to be."""
        remembered = notes.read(self._node.data).get("port")
        if not (isinstance(remembered, int) and 0 < remembered < 2**16):
            remembered = None
        return self._port or self._settings.port or remembered

    async def make(self, handle: WorkspaceHandle, asked: GetLink) -> Link:
        self._check(asked)
        grant = await _grant(handle, asked.port, asked.ttl)
        url = await self._url(grant)
        if asked.protocol in ("ws", "wss"):
            url = f"ws{url.removeprefix('http')}"
        return Link(url=url, expires_at_ms=grant.expires_at_ms)

    async def make_view(self, handle: WorkspaceHandle, asked: GetLiveView) -> Link:
        grant = await _grant(handle, tokens.WATCH if asked.view_only else tokens.CONTROL, asked.ttl)
        return Link(url=await self._url(grant), expires_at_ms=grant.expires_at_ms)

    async def resource_url(self, session_id: str, run: bytes) -> str | None:
        """The live view of a workspace on any node, which is not asked. None if links are off.

        It changes only on the hour, so that a page which polls for it can keep its frame.
        """
        expires_at_ms = (int(time.time()) // _HOUR_S + 2) * _HOUR_S * 1000
        grant = tokens.Grant(session_id, run, tokens.CONTROL, expires_at_ms)
        try:
            return await self._url(grant) if self._settings.ports else None
        except StaylineError as error:
            if not self._told_of_no_view:
                self._told_of_no_view = True
                log.warning(f"Workspaces have no resource_url. {error}")
            return None

    async def join(self) -> None:
        """Serves links once there are any: an earlier server's, or another worker's or node's.

        Embedded, others' links have ended with their sessions.
        """
        complained = False
        while self._node.address and not (self._port or self._retired):
            try:
                if self.port:
                    await self._listen(anywhere=False)
            except (Unavailable, OSError) as error:
                if not complained:
                    log.warning(f"Links do not work through this worker. {error}")
                complained = True
            await asyncio.sleep(_JOIN_EVERY_S)

    def retire(self) -> None:
        """Leaves new visitors to the other workers."""
        self._retired = True
        for task in self._listening:
            task.cancel()

    async def close(self) -> None:
        self.retire()
        for task in self._attending:
            task.cancel()
        await asyncio.gather(*self._listening, *self._attending, return_exceptions=True)

    async def _url(self, grant: tokens.Grant) -> str:
        url = self._settings.url
        if not self._settings.ports:
            raise Forbidden("Links are turned off. The operator can set [workspace.links] ports.")
        if url and self._node.address and address(url) == address(url_at(*self._node.address)):
            raise Forbidden("[workspace.links] url is the API's own origin. Give links another.")
        try:
            port = await self._listen(anywhere=not self._settings.port)
        except OSError as error:
            raise WorkspaceError(f"The link could not be kept: {error.strerror}.") from None
        token = tokens.seal(self._key, grant)
        base = url or url_at(self._public_host(), port)
        return f"{base.replace('*', token)}/" if "*" in base else f"{base}/{token}/"

    def _check(self, asked: GetLink) -> None:
        url = self._settings.url
        if asked.port == PROXY_PORT:
            raise Forbidden(f"Port {PROXY_PORT} is kept for the workspace's proxy. Use another.")
        if not self._settings.allows(asked.port):
            raise Forbidden(
                f"Links may not lead to port {asked.port}. Use one of {self._settings.ports}, or "
                "have the operator add it to [workspace.links] ports."
            )
        if asked.protocol in ("https", "wss") and not (url or "").startswith("https:"):
            fix = "The operator can set [workspace.links] url to an https address."
            if url or not is_loopback(self._host):
                plain = asked.protocol.removesuffix("s")
                raise InvalidRequest(f'Links have no TLS here. Ask for "{plain}". {fix}')
            if not self._warned:
                self._warned = True
                log.warning(f"Links are on loopback, so https is http, and wss is ws. {fix}")

    def _public_host(self) -> str:
        public_url = self._node.config.public_url
        return address(public_url)[0] if public_url and not is_loopback(self._host) else self._host

    async def _listen(self, *, anywhere: bool) -> int:
        if self._port:
            return self._port
        async with self._node.lock("links"):
            if self._port:
                return self._port
            shared = self._node.shared if self._node.address else None
            lent = await asyncio.to_thread(listener.borrow, shared) if shared else None
            if lent and self._settings.port not in (None, 0, lent.getsockname()[1]):
                lent.close()  # Its worker is from before the setting changed.
                lent = None
            ours = lent or listener.bind(self._host, self.port or 0, or_any=anywhere)
            self._port = port = int(ours.getsockname()[1])
            self._listening = [asyncio.create_task(self._accept(ours))]
            self._listening[0].add_done_callback(lambda _: ours.close())
            if shared:
                self._listening.append(asyncio.create_task(listener.lend(ours, shared)))
                await asyncio.sleep(0)  # So that the next to have the lock finds our offer.
            if not lent:
                log.info(f"Links are served at {url_at(self._host, port)}")
                notes.write(self._node.data, port=port)
            return port

    async def _accept(self, port: socket.socket) -> None:
        port.setblocking(False)
        slots, pace = asyncio.Semaphore(MAX_CONNECTIONS), Pace()

        async def attend(connection: socket.socket) -> None:
            try:
                with suppress(OSError):
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    streams = await asyncio.open_connection(sock=connection)
                    await relay.converse(End(h11.SERVER, *streams, pace), self._visits.answer)
            finally:
                slots.release()

        while await slots.acquire():
            await pace.step(pace.SETUP)
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(port)
            except OSError:  # Out of descriptors, for now.
                slots.release()
                await asyncio.sleep(_RETRY_S)
            else:
                self._attending.add(task := asyncio.create_task(attend(connection)))
                task.add_done_callback(self._attending.discard)


async def _grant(handle: WorkspaceHandle, port: int, ttl: float) -> tokens.Grant:
    if not handle.instance:
        raise Lost
    expires_at_ms = int((time.time() + ttl) * 1000)
    run = tokens.run_of(handle.instance.id, await tokens.asking_key.get()())
    return tokens.Grant(handle.session_id, run, port, expires_at_ms)
