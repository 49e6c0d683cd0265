"""The channel to a server: its REST API, and its sockets."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import quote

import httpx2
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus, WebSocketException

from stayline.protocol import commands
from stayline.protocol.errors import (
    Overloaded,
    StaylineError,
    Unavailable,
    error_from,
)
from stayline.protocol.events import Event, Sink
from stayline.protocol.operations.base import MAX_TIMEOUT_S, Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.phone import CallRequest
from stayline.protocol.places import (
    Chunks,
    ContextFile,
    Destination,
    Download,
    Replay,
    ShownFile,
    Source,
)
from stayline.protocol.specs import SessionFilter, SessionSpec
from stayline.protocol.views import (
    CallerToken,
    ExportFormat,
    Message,
    SessionInfo,
    SessionPage,
    Turn,
)
from stayline.sdk._channel import Link, Outgoing, check_url
from stayline.sdk._channel.resuming import ResumingLink
from stayline.sdk._channel.socket import SocketWire, dump, parse_event

T = TypeVar("T")
_TIMEOUT = httpx2.Timeout(150, connect=10)  # Starting a session may take two minutes.
_SLOW = httpx2.Timeout(MAX_TIMEOUT_S + 120, connect=10)  # The server keeps these deadlines.
_DIAL_S = 2
_RETRY_S = 10


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class RemoteChannel:
    def __init__(self, url: str, credential: str | None, reconnect_timeout: float = 120) -> None:
        self._patience_s, self._reached = reconnect_timeout, False
        self._url = check_url(url)
        self._tls = _tls() if self._url.startswith("https") else None
        self._headers = {"Authorization": f"Bearer {credential.strip()}"} if credential else {}
        self._http = httpx2.AsyncClient(
            base_url=f"{self._url}/api/v1/",
            headers=self._headers,
            timeout=_TIMEOUT,
            verify=self._tls or False,
            trust_env=False,
            limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),  # Below the server's.
        )
        self._links: set[asyncio.Task[None]] = set()

    async def create(self, spec: SessionSpec) -> SessionInfo:
        return SessionInfo(**await self.request("POST", "sessions?start=false", dump(spec)))

    async def execute(self, session_id: str, command: commands.Command) -> None:
        await self.request("POST", f"{_path(session_id)}/commands", dump(command), _SLOW)

    async def info(self, session_id: str) -> SessionInfo:
        return SessionInfo(**await self.request("GET", _path(session_id)))

    async def history(self, session_id: str) -> list[Message]:
        return [Message(**m) for m in await self.request("GET", f"{_path(session_id)}/history")]

    async def turns(self, session_id: str) -> list[Turn]:
        return [Turn(**turn) for turn in await self.request("GET", f"{_path(session_id)}/turns")]

    async def events(self, session_id: str, after: int) -> list[Event]:
        found = await self.request("GET", f"{_path(session_id)}/events?after={after}")
        return list(filter(None, map(parse_event, found)))

    async def find(self, wanted: SessionFilter) -> SessionPage:
        query = wanted.model_dump(exclude_none=True, exclude={"labels"})
        query["label"] = [f"{key}={value}" for key, value in wanted.labels.items()]
        return SessionPage(**await self.request("GET", f"sessions?{httpx2.QueryParams(query)}"))

    async def delete(self, session_id: str, sync_context: bool | None = None) -> None:
        query = "" if sync_context is None else f"?sync_context={sync_context}"
        await self._send("DELETE", _path(session_id) + query, timeout=_SLOW)

    async def export(self, session_id: str, form: ExportFormat) -> str:
        path = f"{_path(session_id)}/export?format={form}"
        return (await self._send("GET", path, timeout=_SLOW)).text

    async def recording(self, session_id: str) -> bytes:
        return (await self._send("GET", f"{_path(session_id)}/recording", timeout=_SLOW)).content

    async def place_call(self, request: CallRequest) -> SessionInfo:
        response = await self._send("POST", "calls", request.model_dump_json(), _SLOW)
        return SessionInfo.model_validate_json(response.content)

    async def operate(self, session_id: str | None, operation: Operation[R]) -> R:
        prefix = f"{_path(session_id)}/workspace/" if session_id else ""
        body = operation.model_dump_json(exclude_unset=True, context="reveal")
        response = await self._send("POST", prefix + operation.op.replace(".", "/"), body, _SLOW)
        return cast(R, operation.returns.model_validate_json(response.content))

    async def upload(self, to: Destination, chunks: Chunks) -> FileInfo:
        response = await self._send("PUT", _route(to), chunks, _SLOW)
        return FileInfo.model_validate_json(response.content)

    @asynccontextmanager
    async def download(self, source: Source) -> AsyncIterator[Download]:
        try:
            async with self._http.stream("GET", _route(source)) as response:
                if not response.is_success:
                    raise self._refusal(response.status_code, await response.aread())
                chunks = (chunk async for chunk in response.aiter_bytes())
                yield Download(int(response.headers.get("Content-Length", 0)), chunks)
        except httpx2.HTTPError as error:
            raise self._unreachable(error) from None

    async def caller_token(self, session_id: str, ttl: float) -> CallerToken:
        body = json.dumps({"ttl": ttl})
        return CallerToken(**await self.request("POST", f"{_path(session_id)}/tokens", body))

    async def connect(self, session_id: str, hello: commands.Hello, sink: Sink) -> Link:
        async def dial(token: str | None) -> SocketWire:
            try:
                socket = await connect(
                    f"ws{self._url[4:]}/api/v1/{_path(session_id)}/socket",
                    additional_headers={"Authorization": f"Bearer {token}"}
                    if token
                    else self._headers,
                    ssl=self._tls,
                    compression=None,
                    proxy=None,
                    max_size=None,
                    open_timeout=_DIAL_S if self._reached else 10,
                    close_timeout=1,
                    ping_interval=None,
                )
            except InvalidStatus as error:
                raise self._refusal(
                    error.response.status_code, bytes(error.response.body)
                ) from None
            except (OSError, WebSocketException) as error:
                raise self._unreachable(error) from None
            self._reached = True
            return SocketWire(socket)

        link = ResumingLink(dial, hello, sink, self._patience_s)
        task = asyncio.create_task(link.run(await self._retrying(lambda: dial(None))))
        self._links.add(task)
        task.add_done_callback(self._links.discard)
        return _CheckedLink(link)

    async def close(self) -> None:
        for task in self._links:
            task.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)
        await self._http.aclose()

    async def request(
        self, method: str, path: str, body: str | None = None, timeout: httpx2.Timeout = _TIMEOUT
    ) -> Any:
        response = await self._send(method, path, body, timeout)
        try:
            return response.json() if response.content else None
        except ValueError as error:
            raise self._unreachable(error) from None

    async def _send(
        self,
        method: str,
        path: str,
        body: str | Chunks | None = None,
        timeout: httpx2.Timeout = _TIMEOUT,
    ) -> httpx2.Response:
        async def attempt() -> httpx2.Response:
            try:
                response = await self._http.request(method, path, content=body, timeout=timeout)
            except httpx2.HTTPError as error:
                raise self._unreachable(error) from None
            if not response.is_success:
                raise self._refusal(response.status_code, response.content)
            self._reached = True
            return response

        # A second idle session does no harm, and a command has an id.
        repeatable = method == "GET" or path.endswith(("/commands", "/tokens", "start=false"))
        return await (self._retrying(attempt) if repeatable else attempt())

    async def _retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """A server that has answered before is given a little time to come back."""
        clock, pause_s = asyncio.get_running_loop().time, 0.05
        deadline = clock() + min(self._patience_s, _RETRY_S)
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                if not self._reached or isinstance(error, Overloaded) or clock() >= deadline:
                    raise
            await asyncio.sleep(pause_s := min(2 * pause_s, 1))

    def _unreachable(self, error: Exception) -> Unavailable:
        cause = str(error) or type(error).__name__
        return Unavailable(f"Cannot reach Stayline at {self._url}: {cause}. Is it running there?")

    def _refusal(self, status: int, body: bytes) -> StaylineError:
        try:
            error = json.loads(body)["error"]
            return error_from(error["code"], error["message"], error.get("request_id"))
        except (ValueError, KeyError, TypeError):
            return Unavailable(f"{self._url} answered HTTP {status}. Is that a Stayline server?")


def _path(session_id: str) -> str:
    return f"sessions/{_segment(session_id)}"


def _segment(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E") or "-"


def _route(place: Source) -> str:
    if isinstance(place, Replay):
        return f"{_path(place.session_id)}/replay?format={place.format}"
    if isinstance(place, ShownFile):
        return f"{_path(place.session_id)}/shown/{_segment(place.file_id)}"
    query = f"path={quote(place.path, errors='replace')}"
    if isinstance(place, ContextFile):
        return f"contexts/{_segment(place.context)}/file?{query}"
    query += f"&append={place.append}" + ("" if place.mode is None else f"&mode={place.mode}")
    return f"{_path(place.session_id)}/workspace/file?{query}"


class _CheckedLink:
    """A message that cannot be sent raises in its sender."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def send(self, message: Outgoing) -> None:
        if isinstance(message, commands.Update):
            dump(message)
        self._link.send(message)

    def close(self) -> None:
        self._link.close()
