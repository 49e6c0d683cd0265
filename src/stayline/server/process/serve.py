"""Starts the server, and stops it without ending its calls."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any, cast
from urllib.parse import quote

import uvicorn

from stayline.config.folder import DataFolder
from stayline.config.log import log
from stayline.config.settings import Config
from stayline.engine import model_downloads
from stayline.engine.auth.api_keys import REFRESH_S
from stayline.engine.base.secrets import derive
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.build import WiredEngine
from stayline.engine.engine import App
from stayline.net.addresses import is_loopback
from stayline.net.peer_tcp import TcpNetwork
from stayline.net.urls import url_at
from stayline.protocol.errors import InvalidRequest, ProviderError, Unavailable
from stayline.protocol.principal import Principal
from stayline.server.apis import APIS, configured_carrier
from stayline.server.app import http_app, socket_router
from stayline.server.process.http_limits import BoundedHttp
from stayline.server.process.served_socket import ServedSocket
from stayline.server.process.warming import warm
from stayline.store.sessions import Store

PAGE_TOKEN_TTL_S = 7 * 86_400


def listen(host: str, port: int) -> socket.socket:
    """Taken before anything slow is done, so that a port in use is reported at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InvalidRequest(
            f"Cannot listen on {host}:{port}: {cause.partition(' (')[0]}. "
            "Choose another --host or --port."
        ) from None


def url_of(listener: socket.socket) -> str:
    return url_at(*listener.getsockname()[:2])


class Server(uvicorn.Server):
    """One worker. With `advertise`, it listens at that address for the others."""

    def __init__(
        self,
        config: Config,
        folder: DataFolder,
        store: Store,
        listener: socket.socket,
        app: App | None,
        advertise: str | None = None,
    ) -> None:
        """Call on the loop that is to serve."""
        host, port = listener.getsockname()[:2]
        self.on_ready: Callable[[], None] = lambda: None
        self.supervised = False  # Then a SIGTERM may come twice: to its group, and passed on.
        self._listener, self._tasks = listener, BackgroundTasks()
        self._url, self._hurried = url_of(listener), False
        secret = folder.master_secret()
        self.engine = WiredEngine(
            config,
            store,
            secret,
            api_key=folder.api_key(),
            local_stands_in=is_loopback(host),
            address=(host, port),
            folder=folder,
            app=app,
            network=TcpNetwork(advertise, derive(secret, "workers")) if advertise else None,
        )
        self._carrier = configured_carrier(self.engine.config, self.engine.outbound)
        sockets = partial(ServedSocket, socket_router(self.engine, self._tasks))
        super().__init__(
            uvicorn.Config(
                http_app(self.engine, self._carrier),
                http=BoundedHttp,
                ws=cast(Any, sockets),
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=3,
            )
        )

    def page_url(self) -> str:
        """The token is in the fragment, which a browser sends to no server and no log."""
        token = self.engine.guest_token(Principal("operator"), PAGE_TOKEN_TTL_S)
        names = list(self.engine.config.offered())
        agent = "" if "default" in names else f"&agent={quote(names[0], safe='')}"
        return f"{self.engine.config.public_url or self._url}/#token={token}{agent}"

    async def load_and_serve(self) -> None:
        try:
            config = self.engine.config
            config.check_numbers()
            await self.engine.check_storage()
            for name, agent in config.offered().items():
                try:
                    await model_downloads.load(self.engine.catalog, [agent])
                except ProviderError as error:  # Clients may bring providers of their own.
                    log.warning(f"The agent {name} cannot start as it is. {error}")
            warm()
            gc.freeze()  # Or each full collection walks every module, while all calls wait.
            await self.engine.join_peers()
            await self.engine.open_keys()
            self._tasks.spawn(self._follow_keys())
            self._tasks.spawn(self.engine.keep_quotas())
            for api in APIS:
                for job in api.jobs:
                    self._tasks.spawn(job(self.engine, self._carrier))
            self.engine.keep_leases(resume=True)
            await self.serve([self._listener])
        finally:
            gc.unfreeze()  # Or soxr reports, at exit, the resamplers that frozen objects refer to.
            await self.engine.close(stop_sessions=False)

    async def _follow_keys(self) -> None:
        """With the store down, the keys stay as they were."""
        while True:
            await asyncio.sleep(REFRESH_S)
            with suppress(Unavailable):
                await self.engine.refresh_keys()
            for each in cast(list[object], list(self.server_state.connections)):
                if (
                    isinstance(each, ServedSocket)
                    and (who := each.principal)
                    and not self.engine.key_stands(who.key_id)
                ):
                    each.abort()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ctrl-C, or a second signal, waits for no call or tool."""
        self._hurried |= (self.should_exit and not self.supervised) or sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn would close the sockets first, and their callers would seem to have hung up.
        for server in self.servers:
            server.close()
        self._listener.close()
        for connection in list(self.server_state.connections):
            if not isinstance(connection, ServedSocket):
                connection.shutdown()
        draining = asyncio.create_task(self.engine.drain(self.engine.config.server.drain_timeout))
        while not (self._hurried or draining.done()):
            await asyncio.wait([draining], timeout=0.1)
        draining.cancel()
        await self.engine.let_go(stop_sessions=False)
        await self._tasks.close()
        await super().shutdown(sockets)
