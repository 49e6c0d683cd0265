"""What adapters share when a vendor speaks HTTP: the request, its failures in words, events."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote

import httpx2

from stayline.net.urls import address
from stayline.protocol.errors import InvalidRequest, ProviderError
from stayline.providers._interfaces.failures import ContextTooLong, KeyRejected, Outage, for_status
from stayline.providers._shared.adapter import Endpoint
from stayline.providers._shared.error_bodies import (
    MAX_ERROR_BYTES,
    message_in,
    status_in,
    too_long,
    unpaid,
)

MAX_EVENT_BYTES = 1 << 20
_MAX_QUOTE_CHARS = 300
_ERROR_BODY_WAIT_S = 1.0
_DRAIN_WAIT_S = 0.25
_WARM_UP_WAIT_S = 10.0

_ADVICE = {
    400: "Check the provider's options and extra.",
    402: "Check the account's billing.",
    403: "Check that api_key may use this model.",
    404: "Check model and base_url.",
    405: "Check base_url.",
    413: "The request is too large for this server.",
    422: "Check the provider's options and extra.",
    429: "That is a rate limit or a spent quota. Raise the limit, or add a fallback provider.",
}


class ConnectionLost(Outage):
    """The connection broke after the answer had begun."""


class Route:
    """One URL of one vendor. Every failure leaves it as a `ProviderError` without the key."""

    def __init__(
        self, endpoint: Endpoint, url: str, headers: Mapping[str, str], query: str = ""
    ) -> None:
        host, port = address(url)
        self._key = endpoint.key
        if not (self._key.isascii() and self._key.isprintable()):
            raise InvalidRequest("api_key holds a character that no key has. Copy it again.")
        self.url, self._address, self._outbound = url, f"{host}:{port}", endpoint.outbound
        # A server that compresses a stream holds its first words back.
        self._headers = {"accept-encoding": "identity", **headers, **endpoint.headers}
        self._target = f"{url}?{query}" if query else url
        self._warming: asyncio.Task[None] | None = None

    def warm(self) -> None:
        """Starts to put a connection in the pool, if it can. No key is sent, and nobody waits."""
        if not self._warming or self._warming.done():
            self._warming = asyncio.create_task(self._knock(self._outbound.http))

    async def close(self) -> None:
        """Ends a warm-up that is still going on. Pooled connections stay for other sessions."""
        if self._warming and self._warming.cancel():
            await asyncio.wait([self._warming])

    async def _knock(self, http: httpx2.AsyncClient) -> None:
        with suppress(Exception):  # The first real request will meet the same trouble, and name it.
            async with asyncio.timeout(_WARM_UP_WAIT_S), http.stream("OPTIONS", self.url) as reply:
                async for _ in reply.aiter_raw():
                    if reply.num_bytes_downloaded > MAX_ERROR_BYTES:
                        break

    @asynccontextmanager
    async def post(
        self,
        body: Mapping[str, Any],
        files: Mapping[str, tuple[str, bytes, str]] | None = None,
        *,
        revise: Callable[[str], Mapping[str, Any] | None] | None = None,
    ) -> AsyncIterator["Answer"]:
        """Sends JSON, or a form if there are files. Leaving the block closes the response.

        `revise` is given the words of a 400, and may return another body to try.
        """
        while True:
            try:
                response = await self._send(self._request(body, files))
            except httpx2.RequestError as error:
                raise self.unreachable(error) from None
            answer, status = Answer(self, response), response.status_code
            try:
                if response.is_success:
                    yield answer
                    return
                said = await answer.excerpt()
            finally:
                await answer.close()
            if not (status == 400 and revise and (revised := revise(message_in(said)))):
                raise self.refused(status, said, response.headers.get("retry-after"))
            body = revised

    async def get(self, limit: int) -> bytes:
        """The whole body, of at most `limit` bytes."""
        request = self._outbound.http.build_request("GET", self._target, headers=self._headers)
        try:
            response = await self._send(request)
        except httpx2.RequestError as error:
            raise self.unreachable(error) from None
        answer, status = Answer(self, response), response.status_code
        try:
            if response.is_success:
                return await answer.read(limit)
            raise self.refused(status, await answer.excerpt(), response.headers.get("retry-after"))
        finally:
            await answer.close()

    def _request(
        self, body: Mapping[str, Any], files: Mapping[str, tuple[str, bytes, str]] | None
    ) -> httpx2.Request:
        build = self._outbound.http.build_request
        if files:
            return build("POST", self._target, headers=self._headers, data=body, files=files)
        headers = {**self._headers, "content-type": "application/json"}
        # Half of a surrogate pair is replaced: strict parsers refuse one even when it is escaped.
        text = json.dumps(body, separators=(",", ":"), ensure_ascii=False)
        return build("POST", self._target, headers=headers, content=text.encode(errors="replace"))

    def error(self, what: str, said: object = "", advice: str = "") -> ProviderError:
        """`what` goes on from the URL. `said` came from the server, so it may hold the key."""
        words = self._quote(message_in(said))
        quoted = f' ("{words}")' if words else ""
        return ProviderError(f"{self.url} {what}{quoted}. {advice}".rstrip())

    def outage(self, what: str, said: object = "", advice: str = "") -> Outage:
        """An `error` that is the server's own trouble."""
        return Outage(str(self.error(what, said, advice)))

    def reported(self, said: bytes) -> ProviderError:
        """An error inside a 200 answer. It is an outage, unless it blames the request."""
        message = str(self.error("reported an error", said))
        status = status_in(said)
        if too_long(status, said[:MAX_ERROR_BYTES].decode(errors="replace")):
            return ContextTooLong(message)
        return self.key_rejected(status) if status == 401 else for_status(status, message)

    def key_rejected(self, status: int) -> KeyRejected:
        """The body is left out: vendors quote both ends of a key that they reject."""
        if self._key:
            return KeyRejected(f"{self.url} rejected the key with {status}. Check api_key.")
        return KeyRejected(f"{self.url} answered {status}, and no key was sent. Set api_key.")

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        reused = True

        async def trace(step: str, _: object) -> None:
            nonlocal reused
            if step == "connection.connect_tcp.started":
                reused = False

        request.extensions["trace"] = trace
        try:
            return await self._outbound.http.send(request, stream=True)
        except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError) as error:
            answered = isinstance(error, httpx2.RemoteProtocolError) and (
                "without sending a response" not in str(error)
            )
            if answered or not reused:
                raise
        # A server may close a pooled connection just as we take it. llama-server often does.
        return await self._outbound.http.send(request, stream=True)

    def unreachable(self, error: Exception) -> Outage:
        reason = self._quote(str(error)) or type(error).__name__
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | OSError):
            return Outage(
                f"Cannot connect to {self._address} ({reason}). "
                "Check base_url, and that the server is running."
            )
        return Outage(f"{self.url} did not answer ({reason}). Check base_url and the server.")

    def refused(self, status: int, body: str, retry_after: str | None = None) -> ProviderError:
        if status == 401:
            return self.key_rejected(status)
        if too_long(status, body):
            return ContextTooLong(str(self.error(f"answered {status}", body, _ADVICE[413])))
        return for_status(status, str(self._refusal(status, body)), retry_after)

    def _refusal(self, status: int, body: str) -> ProviderError:
        advice = _ADVICE.get(402 if unpaid(status, body) else status, "")
        if 300 <= status < 400:
            advice = "Redirects are not followed. Set base_url to the final address."
        elif status >= 500:
            advice = "The fault is the server's. Try again later, or add a fallback provider."
        return self.error(f"answered {status}", body, advice)

    def _quote(self, text: str) -> str:
        key = self._key
        if len(key) >= 8:
            for form in (key, quote(key, safe=""), key.replace("/", r"\/")):
                text = text.replace(form, "[key]")
        elif key:  # A placeholder such as "x" is also a part of ordinary words.
            text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text)
        shown = "".join(c if c.isprintable() else " " for c in text[:_MAX_QUOTE_CHARS])
        return " ".join(shown.split())


class Answer:
    """The body of a response, read once. Each way of reading it takes up where the last ended."""

    def __init__(self, route: Route, response: httpx2.Response) -> None:
        self._route, self._response = route, response
        self._chunks = response.aiter_bytes()
        self.media_type = response.headers.get("content-type", "").split(";")[0].strip().lower()

    async def chunk(self) -> bytes:
        """The next bytes to arrive, or none at the end."""
        try:
            return await anext(self._chunks, b"")
        except httpx2.RequestError as error:
            raise ConnectionLost(
                f"{self._route.url} broke off its answer ({type(error).__name__}). "
                "Check the server and the network."
            ) from None

    async def read(self, limit: int) -> bytes:
        body = bytearray()
        while chunk := await self.chunk():
            body += chunk
            if len(body) > limit:
                raise self._route.error(f"sent an answer of more than {limit:,} bytes")
        return bytes(body)

    async def excerpt(self) -> str:
        """The start of a body that explains a failure, or as much of it as comes promptly."""
        body = b""
        with suppress(TimeoutError, ConnectionLost):
            async with asyncio.timeout(_ERROR_BODY_WAIT_S):
                while len(body) < MAX_ERROR_BYTES and (chunk := await self.chunk()):
                    body += chunk
        return body[:MAX_ERROR_BYTES].decode(errors="replace")

    async def events(self) -> AsyncGenerator[tuple[str, bytes], None]:
        """Each server-sent event's name and data, whatever the stated media type."""
        name, data = "message", bytearray()
        async with aclosing(self._lines()) as lines:
            async for line in lines:
                field, _, value = line.partition(b":")
                if not line:
                    if payload := data.strip():
                        yield name, bytes(payload)
                    name, data = "message", bytearray()
                elif field == b"event":
                    name = value.strip().decode(errors="replace")
                elif field == b"data":
                    data += value.removeprefix(b" ") + b"\n"
                    self._check_event_size(len(data))

    async def payloads(self) -> AsyncGenerator[bytes, None]:
        """The data of each event of a model's reply, or the whole body if it is not streamed."""
        if self.media_type == "application/json":
            yield await self.read(MAX_EVENT_BYTES)
            return
        async with aclosing(self.events()) as events:
            async for name, data in events:
                if name == "error":
                    raise self._route.reported(data)
                if name != "ping":
                    yield data

    async def drain(self) -> None:
        """Waits a moment for the end of a finished answer, so that its connection is reused."""
        with suppress(TimeoutError, ConnectionLost):
            async with asyncio.timeout(_DRAIN_WAIT_S):
                while await self.chunk():
                    pass

    async def close(self) -> None:
        try:
            await self._chunks.aclose()
        finally:
            await self._response.aclose()

    async def _lines(self) -> AsyncGenerator[bytes, None]:
        pending = b""
        while chunk := await self.chunk():
            *lines, pending = (pending + chunk).split(b"\n")
            for line in lines:
                yield line.removesuffix(b"\r")
            self._check_event_size(len(pending))
        yield pending
        yield b""  # Not every server ends its last event with a blank line.

    def _check_event_size(self, size: int) -> None:
        if size > MAX_EVENT_BYTES:
            raise self._route.error(f"sent an event of more than {MAX_EVENT_BYTES:,} bytes")
