"""The channel to a server: its REST API, and its sockets."""

import asyncio
import json
import ssl
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, StaylineError, Unavailable, error_from
from stayline.protocol.events import AudioChunk, Event, ServerMessage, Sink
from stayline.protocol.specs import SessionFilter, SessionSpec
from stayline.protocol.views import CallerToken, Message, SessionInfo, SessionPage, Turn
from stayline.sdk._channel import Outgoing, check_url
from stayline.sdk._objects import PREFIX

_Outgoing = Outgoing | commands.Hello
_TIMEOUT = httpx2.Timeout(150, connect=10)  # Starting a session may take two minutes.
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
            limits=httpx2.Limits(keepalive_expiry=2),  # Less than the server waits.
        )
        self._links: set[asyncio.Task[None]] = set()

    async def create(self, spec: SessionSpec) -> SessionInfo:
        return SessionInfo(**await self.request("POST", "sessions?start=false", _dump(spec)))

    async def execute(self, session_id: str, command: commands.Command) -> None:
        await self.request("POST", f"{_path(session_id)}/commands", _dump(command))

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

    async def delete(self, session_id: str) -> None:
        await self.request("DELETE", _path(session_id))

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

    async def request(self, method: str, path: str, body: str | None = None) -> Any:
        try:
            response = await self._http.request(method, path, content=body)
            if response.is_success:
                return response.json() if response.content else None
        except (httpx2.HTTPError, ValueError) as error:
            raise self._unreachable(error) from None
        raise self._refusal(response.status_code, response.content)

    def _unreachable(self, error: Exception) -> Unavailable:
        cause = str(error) or type(error).__name__
        return Unavailable(f"Cannot reach Stayline at {self._url}: {cause}. Is it running there?")

    def _refusal(self, status: int, body: bytes) -> StaylineError:
        try:
            error = json.loads(body)["error"]
            return error_from(error["code"], error["message"])
        except (ValueError, KeyError, TypeError):
            return Unavailable(f"{self._url} answered HTTP {status}. Is that a Stayline server?")


def _path(session_id: str) -> str:
    return f"sessions/{quote(session_id, safe='').replace('.', '%2E') or '-'}"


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
