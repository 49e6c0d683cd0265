"""A workspace's only way out: an HTTP proxy to the hosts that it is allowed."""

import asyncio
import os
import re
from collections.abc import Sequence
from functools import partial

import h11

from stayline.config.log import log
from stayline.config.settings import Config
from stayline.net.allowlist import Gate, Hosts, split
from stayline.net.outbound import Outbound
from stayline.net.urls import address
from stayline.protocol.errors import Forbidden, InvalidRequest, StaylineError
from stayline.workspace import networks, relay
from stayline.workspace.client import Exchange
from stayline.workspace.handle import WorkspaceHandle
from stayline.workspace.relay import Refused
from stayline.workspace.relay.ends import End, Pace

PROXY_PORT = 3128
MAX_CONNECTIONS = 64
ENVIRONMENT = dict.fromkeys(
    ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{PROXY_PORT}"
)
_ITSELF = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "workspace")
_FIRST_RETRY_S, _LAST_RETRY_S = 0.05, 2.0
_LOGGED_REFUSALS = 20
_MEMBER_S = 30
_URL = re.compile(r"http://([^/?#]+)([^#]*)", re.IGNORECASE)


def environment(hosts: Sequence[str]) -> dict[str, str]:
    """A name for loopback means the workspace itself, unless it is listed."""
    listed = {host for host, _ in Hosts(hosts).places}
    direct = ",".join(name for name in _ITSELF if name not in listed)
    return ENVIRONMENT | {"no_proxy": direct, "NO_PROXY": direct} if hosts else {}


def proxy_port_for(hosts: Sequence[str], host: str) -> int | None:
    """As a program would choose by `environment`."""
    return PROXY_PORT if hosts and host not in environment(hosts)["no_proxy"].split(",") else None


def check_offered(hosts: Sequence[str], config: Config) -> None:
    """Refuses hosts that a remote client named, unless the operator offers them."""
    offered, outbound = Hosts(config.workspace.allow_hosts), Outbound(config.outbound.allow)
    for entry in hosts:
        for host, port in Hosts([entry]).places:
            if not (offered.covers(host, port) or outbound.allows(host, port)):
                raise Forbidden(
                    f"This server does not let workspaces connect to {entry}. "
                    f'The operator can allow it: [workspace] allow_hosts = ["{entry}"]'
                )


async def serve(handle: WorkspaceHandle) -> None:
    """Until cancelled, which ends every connection."""
    await _Proxy(handle).serve()


class _Proxy:
    def __init__(self, handle: WorkspaceHandle) -> None:
        self._handle, self._pace = handle, Pace()
        self._gate = Gate(Hosts(handle.spec.allow_hosts), self._own_places)
        self._logged: set[str] = set()

    async def serve(self) -> None:
        slots = asyncio.Semaphore(MAX_CONNECTIONS)  # Any more wait in the backlog, inside.

        def release(tunnel: Exchange, _: object) -> None:
            tunnel.close()  # Its task may have been cancelled before it began.
            slots.release()

        async with asyncio.TaskGroup() as tasks:
            while await slots.acquire():
                tunnel = await self._accept()
                client = End(h11.SERVER, tunnel.reader, tunnel.writer, self._pace)
                task = tasks.create_task(relay.converse(client, self._answer, self._handle.within))
                task.add_done_callback(partial(release, tunnel))

    async def _accept(self) -> Exchange:
        retry_s = _FIRST_RETRY_S
        while True:
            await self._pace.step(Pace.SETUP)
            try:
                return (await self._handle.tunnel("net.accept", {}))[0]
            except (StaylineError, OSError):  # It is out of processes, or has ended.
                await asyncio.sleep(retry_s)
                retry_s = min(2 * retry_s, _LAST_RETRY_S)

    async def _answer(self, client: End, request: h11.Request) -> None:
        target = request.target.decode("latin-1")
        if request.method == b"CONNECT":
            with await self._connect(target, 443) as server:
                await client.send(h11.Response(status_code=200, reason="OK", headers=[]))
                await relay.splice(client, server)
        elif url := _URL.fullmatch(target):
            with await self._connect(url[1], 80) as server:
                # Another Host would reach another site that shares the address.
                kept = relay.without(relay.end_to_end(request), b"host")
                path = f"/{url[2].removeprefix('/')}".encode("latin-1")
                headers = [(b"Host", url[1].encode()), *kept]
                await relay.forward(client, server, request, path, headers)
        else:
            raise Refused(400, "This is a proxy. Ask it for a whole http:// URL, or use CONNECT.")

    async def _connect(self, authority: str, default_port: int) -> End:
        try:
            host, port = split(authority)
            port = port or default_port
            if networks.reaches(self._handle, host):
                return await self._connect_to_member(host, port)
            connection = await self._gate.connect(host, port)
        except (InvalidRequest, Forbidden) as error:
            self._note(str(error))
            raise Refused(error.status, str(error)) from None
        except TimeoutError:
            raise Refused(504, f"{authority} did not answer in time.") from None
        except OSError as error:
            code = error.errno or 0  # A failed look-up has a negative one.
            why = os.strerror(code) if code > 0 else error.strerror
            raise Refused(502, f"Cannot connect to {authority}: {why}.") from None
        streams = await asyncio.open_connection(sock=connection)
        return End(h11.CLIENT, *streams, self._pace)

    async def _connect_to_member(self, address: str, port: int) -> End:
        """From inside, as the program would have. Few programs take a range in `no_proxy`."""
        try:
            async with self._handle.within(_MEMBER_S):
                tunnel, _ = await self._handle.tunnel(
                    "net.dial", {"address": address, "port": port}
                )
        except StaylineError as error:
            raise Refused(502, str(error)) from None
        return End(h11.CLIENT, tunnel.reader, tunnel.writer, self._pace)

    def _own_places(self) -> list[tuple[str | None, int]]:
        node = self._handle.node
        ports = (node.address[1] if node.address else None, self._handle.links.port)
        urls = (node.config.public_url, node.settings.links.url)
        return [(None, port) for port in ports if port] + [address(url) for url in urls if url]

    def _note(self, refusal: str) -> None:
        """Some programs show nothing of a refusal but its status."""
        if refusal not in self._logged and len(self._logged) < _LOGGED_REFUSALS:
            self._logged.add(refusal)
            log.info(refusal, session=self._handle.session_id)
