"""URLs to ports inside workspaces. Their own listener puts them on another origin than the API."""

import asyncio
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import h11

from stayline.config.log import log
from stayline.net.outbound import address, is_loopback, url_at
from stayline.protocol.errors import Forbidden, InvalidRequest, Unavailable, WorkspaceError
from stayline.protocol.operations.system import GetLink, Link
from stayline.workspace import relay
from stayline.workspace.box import Box
from stayline.workspace.client import Lost
from stayline.workspace.egress import PROXY_PORT
from stayline.workspace.links import notes, tokens
from stayline.workspace.links.visits import Visits
from stayline.workspace.relay.ends import End, Pace

if TYPE_CHECKING:
    from stayline.workspace.keeper import Keeper

MAX_CONNECTIONS = 1_024
_RETRY_S = 0.5


class Links:
    def __init__(self, keeper: "Keeper") -> None:
        self._around, self._settings = keeper.around, keeper.settings.links
        self._host = keeper.around.address[0] if keeper.around.address else "127.0.0.1"
        self._visits = Visits(keeper)
        self._port: int | None = None
        self._serving: asyncio.Task[None] | None = None
        self._warned = False

    @property
    def port(self) -> int | None:
        """Where they are served, or are to be."""
        remembered = notes.read(self._around.data).get("port")
        if not (isinstance(remembered, int) and 0 < remembered < 2**16):
            remembered = None
        return self._port or self._settings.port or remembered

    def make(self, box: Box, asked: GetLink) -> Link:
        self._check(asked)
        if not box.instance:
            raise Lost
        try:
            notes.write(box.folder, project=box.project)
            port = self._listen(anywhere=not self._settings.port)
        except OSError as error:
            raise WorkspaceError(f"The link could not be kept: {error.strerror}.") from None
        expires_at_ms = int((time.time() + asked.ttl) * 1000)
        run = tokens.run_of(box.instance.id)
        grant = tokens.Grant(box.session_id, run, asked.port, expires_at_ms)
        token = tokens.seal(self._around.link_key, grant)
        base = self._settings.url or url_at(self._public_host(), port)
        url = f"{base.replace('*', token)}/" if "*" in base else f"{base}/{token}/"
        if asked.protocol in ("ws", "wss"):
            url = f"ws{url.removeprefix('http')}"
        return Link(url=url, expires_at_ms=expires_at_ms)

    async def reopen(self) -> None:
        """Serves the links of an earlier server. Embedded, those have ended with their sessions."""
        if self._around.address and notes.read(self._around.data):
            try:
                self._listen(anywhere=False)
            except (Unavailable, OSError) as error:
                log.warning(f"Earlier links do not work. {error}")

    async def close(self) -> None:
        if self._serving:
            self._serving.cancel()
            await asyncio.wait([self._serving])
        self._serving = self._port = None

    def _check(self, asked: GetLink) -> None:
        url = self._settings.url
        if asked.port == PROXY_PORT:
            raise Forbidden(f"Port {PROXY_PORT} is kept for the workspace's proxy. Use another.")
        if not self._settings.allows(asked.port):
            raise Forbidden(
                f"Links may not lead to port {asked.port}. Use one of {self._settings.ports}, or "
                "have the operator add it to [workspace.links] ports."
            )
        if url and self._around.address and address(url) == address(url_at(*self._around.address)):
            raise Forbidden("[workspace.links] url is the API's own origin. Give links another.")
        if asked.protocol in ("https", "wss") and not (url or "").startswith("https:"):
            fix = "The operator can set [workspace.links] url to an https address."
            if url or not is_loopback(self._host):
                plain = asked.protocol.removesuffix("s")
                raise InvalidRequest(f'Links have no TLS here. Ask for "{plain}". {fix}')
            if not self._warned:
                self._warned = True
                log.warning(f"Links are on loopback, so https is http, and wss is ws. {fix}")

    def _public_host(self) -> str:
        public_url = self._around.config.public_url
        return address(public_url)[0] if public_url and not is_loopback(self._host) else self._host

    def _listen(self, *, anywhere: bool) -> int:
        """The port is never shared: another Stayline on it would be handed our visitors."""
        if self._port:
            return self._port
        family, wanted = socket.AF_INET6 if ":" in self._host else socket.AF_INET, self.port or 0
        try:
            listener = socket.create_server((self._host, wanted), family=family, backlog=1024)
        except OSError as error:
            if not anywhere:
                raise Unavailable(
                    f"Cannot listen for links on {self._host}:{wanted}: "
                    f"{str(error.strerror).partition(' (')[0]}. Set another [workspace.links] port."
                ) from None
            listener = socket.create_server((self._host, 0), family=family, backlog=1024)
        self._port = port = int(listener.getsockname()[1])
        self._serving = asyncio.create_task(self._serve(listener))
        self._serving.add_done_callback(lambda _: listener.close())
        log.info(f"Links are served at {url_at(self._host, port)}")
        notes.write(self._around.data, port=port)
        return port

    async def _serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        slots, pace = asyncio.Semaphore(MAX_CONNECTIONS), Pace()

        async def attend(connection: socket.socket) -> None:
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                streams = await asyncio.open_connection(sock=connection)
                await relay.converse(End(h11.SERVER, *streams, pace), self._visits.answer)
            slots.release()

        async with asyncio.TaskGroup() as tasks:
            while await slots.acquire():
                await pace.step(pace.SETUP)
                try:
                    connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError:  # Out of descriptors, for now.
                    slots.release()
                    await asyncio.sleep(_RETRY_S)
                else:
                    tasks.create_task(attend(connection))
