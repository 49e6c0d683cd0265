"""The channel to a server: its REST API, and its sockets."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any, cast
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, StaylineError, Unavailable, error_from
from stayline.protocol.events import AudioChunk, Event, ServerMessage, Sink
from stayline.protocol.operations.base import MAX_TIMEOUT_S, Operation, R
from stayline.protocol.operations.fs import FileInfo
from stayline.protocol.places import (
    Chunks,
    ContextFile,
    Destination,
    Download,
    ShownFile,
    Source,
)
from stayline.protocol.specs import SessionFilter, SessionSpec
from stayline.protocol.views import CallerToken, Message, SessionInfo, SessionPage, Turn
from stayline.sdk._channel import Outgoing, check_url
from stayline.sdk._objects import PREFIX

_Outgoing = Outgoing | commands.Hello
_TIMEOUT = httpx2.Timeout(150, connect=10)  # Starting a session may take two minutes.
_SLOW = httpx2.Timeout(MAX_TIMEOUT_S + 120, connect=10)  # The server keeps these deadlines.
_MAX_UNSENT = 3_000  # A minute of microphone frames.


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


@cache
def _events() -> TypeAdapter[Event]:
    return TypeAdapter(ServerMessage)


def _dump(model: BaseModel) -> str:
    """Only what was set is sent, so the server can tell that from a default."""
    data = model.model_dump(mode="json", exclude_unset=True, context="reveal")
    always = {name: getattr(model, name) for name in ("type", "id") if hasattr(model, name)}
    if f'"provider": "{PREFIX}' in (text := json.dumps(data | always)):
        raise InvalidRequest(
            "Your own provider runs in this process, so a server cannot use it. Use an embedded "
            "Stayline(), or load the agent into the server with: stayline serve --app"
        )
    return text


def _parse_event(data: Any) -> Event | None:
    try:
        return _events().validate_python(data)
    except ValidationError:
        return None  # A newer server's.


class RemoteChannel:
    def __init__(self, url: str, credential: str | None) -> None:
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
        return SessionInfo(**await self.request("POST", "sessions?start=false", _dump(spec)))

    async def execute(self, session_id: str, command: commands.Command) -> None:
        await self.request("POST", f"{_path(session_id)}/commands", _dump(command), _SLOW)

    async def info(self, session_id: str) -> SessionInfo:
        return SessionInfo(**await self.request("GET", _path(session_id)))

    async def history(self, session_id: str) -> list[Message]:
        return [Message(**m) for m in await self.request("GET", f"{_path(session_id)}/history")]

    async def turns(self, session_id: str) -> list[Turn]:
        return [Turn(**turn) for turn in await self.request("GET", f"{_path(session_id)}/turns")]

    async def events(self, session_id: str, after: int) -> list[Event]:
        found = await self.request("GET", f"{_path(session_id)}/events?after={after}")
        return list(filter(None, map(_parse_event, found)))

    async def find(self, wanted: SessionFilter) -> SessionPage:
        query = wanted.model_dump(exclude_none=True, exclude={"labels"})
        query["label"] = [f"{key}={value}" for key, value in wanted.labels.items()]
        return SessionPage(**await self.request("GET", f"sessions?{httpx2.QueryParams(query)}"))

    async def delete(self, session_id: str, sync_context: bool | None = None) -> None:
        query = "" if sync_context is None else f"?sync_context={sync_context}"
        await self._send("DELETE", _path(session_id) + query, timeout=_SLOW)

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

    async def connect(self, session_id: str, hello: commands.Hello, sink: Sink) -> "_Link":
        try:
            socket = await connect(
                f"ws{self._url[4:]}/api/v1/{_path(session_id)}/socket",
                additional_headers=self._headers,
                ssl=self._tls,
                compression=None,
                proxy=None,
                max_size=None,
                close_timeout=1,
            )
        except InvalidStatus as error:
            raise self._refusal(error.response.status_code, bytes(error.response.body)) from None
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from None
        link = _Link(socket, sink)
        link.send(hello)
        task = asyncio.create_task(link.run())
        self._links.add(task)
        task.add_done_callback(self._links.discard)
        return link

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
        try:
            response = await self._http.request(method, path, content=body, timeout=timeout)
        except httpx2.HTTPError as error:
            raise self._unreachable(error) from None
        if not response.is_success:
            raise self._refusal(response.status_code, response.content)
        return response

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
    if isinstance(place, ShownFile):
        return f"{_path(place.session_id)}/shown/{_segment(place.file_id)}"
    query = f"path={quote(place.path, errors='replace')}"
    if isinstance(place, ContextFile):
        return f"contexts/{_segment(place.context)}/file?{query}"
    query += f"&append={place.append}" + ("" if place.mode is None else f"&mode={place.mode}")
    return f"{_path(place.session_id)}/workspace/file?{query}"


class _Link:
    def __init__(self, socket: ClientConnection, sink: Sink) -> None:
        self._socket, self._sink, self._loop = socket, sink, asyncio.get_running_loop()
        self._outbox: asyncio.Queue[str | bytes | None] = asyncio.Queue()

    def send(self, message: _Outgoing | None) -> None:
        if self._outbox.qsize() > _MAX_UNSENT and isinstance(message, bytes):
            return  # The network has stalled, and the socket's pings will soon say so.
        frame = _dump(message) if isinstance(message, BaseModel) else message
        with suppress(RuntimeError):  # The channel's loop has closed.
            self._loop.call_soon_threadsafe(self._outbox.put_nowait, frame)

    def close(self) -> None:
        self.send(None)

    async def run(self) -> None:
        writer = asyncio.create_task(self._write())
        try:
            with suppress(ConnectionClosed):
                async for frame in self._socket:
                    if isinstance(frame, bytes):
                        self._sink.send_audio(AudioChunk.unpack(frame))
                    elif event := _parse_event(json.loads(frame)):
                        self._sink.send_event(event)
        finally:
            writer.cancel()
            self._sink.close()
            await self._socket.close()

    async def _write(self) -> None:
        with suppress(ConnectionClosed):
            while (message := await self._outbox.get()) is not None:
                await self._socket.send(message)
            await self._socket.close()
