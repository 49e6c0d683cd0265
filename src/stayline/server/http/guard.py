"""What every request passes first: where it claims to come from, and how large it is."""

import asyncio
import ipaddress
import re
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stayline.config.places import origin_of
from stayline.config.settings import Config
from stayline.protocol.errors import Forbidden, InvalidRequest, StaylineError, TimedOut
from stayline.protocol.operations.base import new_request_id
from stayline.server.http.message_limits import MAX_MESSAGE_BYTES, check_values

BODY_S: float = 60
_LATER = {"Retry-After": "1"}
# Any page may load the module, which can then tell its author why the API refuses it.
_OPEN_TO_ALL = re.compile(r"/healthz|/readyz|/stayline(/\w+)?\.js")
_UPLOAD = re.compile(r"/api/v1/(sessions/[^/]+/workspace|contexts/[^/]+)/file|/agentbay/file")


def error_body(error: StaylineError) -> dict[str, dict[str, str]]:
    request_id = error.request_id or new_request_id()
    return {"error": {"code": error.code, "message": str(error), "request_id": request_id}}


def error_headers(status: int, scheme: str = "Bearer") -> dict[str, str] | None:
    return {401: {"WWW-Authenticate": scheme}, 429: _LATER, 503: _LATER}.get(status)


def error_response(error: StaylineError) -> JSONResponse:
    return JSONResponse(error_body(error), error.status, error_headers(error.status))


def _hostname(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


class Guard:
    """Keeps other people's web pages out, whether they call across origins or rebind a name."""

    def __init__(self, config: Config) -> None:
        self.origins = set(config.allowed_origins)
        self._hosts = {"localhost", socket.gethostname().lower()}
        self._hosts.update(_hostname(host) for host in config.allowed_hosts)
        if config.public_url:
            self.origins.add(public := origin_of(config.public_url))
            self._hosts.add(_hostname(urlsplit(public).netloc))

    def check(self, host: str, origin: str | None) -> None:
        # AgentBay's client sends its whole endpoint as the host, scheme included.
        name = _hostname(re.sub(r"^https?://", "", host))
        if name not in self._hosts:
            try:
                ipaddress.ip_address(name)  # An address cannot be rebound.
            except ValueError:
                raise Forbidden(
                    f"This server does not answer to the name '{name}'. "
                    "Set public_url, or add the name to allowed_hosts, in the config file."
                ) from None
        own = (f"http://{host}".lower(), f"https://{host}".lower())
        if origin and "*" not in self.origins and origin.lower() not in (*own, *self.origins):
            raise Forbidden(
                f"Pages at {origin} may not use this server. "
                "Add that origin to allowed_origins in the config file."
            )


class GuardMiddleware:
    def __init__(self, app: ASGIApp, guard: Guard) -> None:
        self._app, self._guard = app, guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or _OPEN_TO_ALL.fullmatch(scope["path"]):
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        try:
            self._guard.check(headers.get("host", ""), headers.get("origin"))
            streams = scope["method"] == "PUT" and _UPLOAD.fullmatch(scope["path"])
            unread = [] if streams else [await _whole_body(receive)]
        except StaylineError as error:
            await error_response(error)(scope, receive, send)
            return

        if unread and unread[0]["type"] == "http.disconnect":
            return

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, again, send)


async def _whole_body(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(BODY_S):
            return await _gathered(receive)
    except TimeoutError:
        raise TimedOut(f"The request's body did not come within {BODY_S:g} s.") from None


async def _gathered(receive: Receive) -> Message:
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_MESSAGE_BYTES:
            raise InvalidRequest(f"The request is over {MAX_MESSAGE_BYTES >> 20} MiB. Send less.")
        if not message.get("more_body"):
            check_values(whole := bytes(body))
            return {"type": "http.request", "body": whole}
    return message
