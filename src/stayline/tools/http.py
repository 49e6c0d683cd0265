"""Runs a tool by making its HTTP request, once."""

import json
from contextlib import aclosing
from urllib.parse import urlencode

import httpx2

from stayline.net.dialling import CONNECT_S
from stayline.net.outbound import Outbound
from stayline.protocol.errors import StaylineError
from stayline.protocol.specs import HttpCall
from stayline.protocol.tool_results import cut
from stayline.tools.outcomes import UNSENT, Result, cause, not_run, unknown
from stayline.tools.redaction import Redactor
from stayline.tools.templates import Unfillable, Values, as_text, slots

_MAX_REDIRECTS = 3
_MAX_BYTES = 256 * 1024
_LOGGED_CHARS = 2_000
_FETCH_THE_RESULT = (302, 303)
# The caller bounds the whole call.
_TIMEOUT = {"timeout": httpx2.Timeout(None, connect=CONNECT_S).as_dict()}


class Crashed(Exception):
    """The server answered 500. Its text is an exception's, and so is not for the model."""


async def call(outbound: Outbound, spec: HttpCall, values: Values, redact: Redactor) -> Result:
    try:
        url, body = _url_and_body(spec, values)
        ours = {name: value.encode() for name, value in values.headers(spec.headers).items()}
    except Unfillable as error:
        return not_run(str(error))
    except (ValueError, httpx2.InvalidURL):
        return not_run("an argument is too long, or is not valid text or JSON")

    method: str = spec.method
    failed = not_run
    for _ in range(_MAX_REDIRECTS + 1):
        headers = {"idempotency-key": values.call_id.encode(), "accept-encoding": b"identity"}
        headers |= {"user-agent": b"stayline"}
        headers |= {"content-type": b"application/json"} if body else {}
        request = httpx2.Request(
            method, url, headers=_raw(headers | ours), content=body, extensions=_TIMEOUT
        )
        try:
            async with aclosing(await outbound.http.send(request, stream=True)) as response:
                if response.next_request is None:
                    return await _read(response, redact)
        except (*UNSENT, TimeoutError) as error:
            return failed(f"its server could not be reached ({cause(error)})")
        except httpx2.HTTPError as error:
            return unknown(f"the connection broke after the request was sent ({cause(error)})")

        if response.status_code in _FETCH_THE_RESULT and method != "GET":
            method, body, failed = "GET", None, unknown  # The work may be done already.
        target = response.next_request.url
        if (target.scheme, target.netloc) != (url.scheme, url.netloc):
            ours = {}
            if not _may_follow(outbound, target):
                return failed("its server redirected to an address that is not allowed")
        url = target
    return failed(f"its server redirected more than {_MAX_REDIRECTS} times")


def _raw(headers: dict[str, bytes]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value) for name, value in headers.items()]


def _url_and_body(spec: HttpCall, values: Values) -> tuple[httpx2.URL, bytes | None]:
    url = values.url(spec.url)
    if spec.body is not None:
        return httpx2.URL(url), _encoded(values.body(spec.body))
    if any(slot.startswith("args.") for slot in slots(spec.url)):
        return httpx2.URL(url), None
    if spec.method != "GET":
        return httpx2.URL(url), _encoded(dict(values.arguments))
    fixed = httpx2.URL(url).params  # The model cannot override what the URL already says.
    query = urlencode(
        [
            (name, as_text(item))
            for name, value in values.arguments.items()
            if name not in fixed and value is not None
            for item in (value if isinstance(value, list) else [value])
        ]
    )
    return httpx2.URL(f"{url}{'&' if '?' in url else '?'}{query}" if query else url), None


def _encoded(body: object) -> bytes:
    return json.dumps(body, ensure_ascii=False, allow_nan=False).encode()


def _may_follow(outbound: Outbound, target: httpx2.URL) -> bool:
    try:
        outbound.check(str(target).partition("#")[0])
    except StaylineError:
        return False
    return target.scheme in ("http", "https")


async def _read(response: httpx2.Response, redact: Redactor) -> Result:
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk[: _MAX_BYTES - len(content)]
        if len(content) == _MAX_BYTES:
            break
    try:
        text = content.decode(response.charset_encoding or "utf-8", errors="replace")
    except (LookupError, UnicodeError):
        text = content.decode(errors="replace")
    status, text = f"HTTP {response.status_code}", redact(text, failure=not response.is_success)
    if response.status_code == httpx2.codes.INTERNAL_SERVER_ERROR:
        raise Crashed(text[:_LOGGED_CHARS])
    told = (text or status) if response.is_success else f"{status}: {text}" if text else status
    return "ok" if response.is_success else "error", cut(told, more=len(content) == _MAX_BYTES)
