"""Keeps links' pages apart in a browser, where the links share one host and port.

On loopback, a page moves to a name of its own under `localhost`. Any other is sandboxed. Its origin
is then "null", so that even its requests to its own link are cross-origin, and need our leave.
"""

import re

import h11

from stayline.net.addresses import is_loopback
from stayline.net.urls import address
from stayline.workspace.relay import Headers, without

_SANDBOX = (
    b"sandbox allow-downloads allow-forms allow-modals allow-pointer-lock allow-popups "
    b"allow-scripts"
)
_LOOPBACK_HOST = re.compile(rb"(?:localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
# These resolve *.localhost by themselves. Others ask DNS, which would fail, and learn the token.
_KNOWS_LOCALHOST = re.compile(rb"Chrome/|Firefox/")
_CORS = {
    b"access-control-allow-origin": b"*",
    b"access-control-expose-headers": b"*",
}


def own_origin(request: h11.Request, token: str, links_url: str | None) -> bytes | None:
    """Where this page can be loaded instead, if anywhere."""
    given = dict(request.headers)
    host = _LOOPBACK_HOST.fullmatch(given.get(b"host", b""))
    # A reverse proxy may also call us by a loopback address.
    direct = not links_url or (links_url.startswith("http:") and is_loopback(address(links_url)[0]))
    navigates = request.method == b"GET" and given.get(b"sec-fetch-mode") == b"navigate"
    if host and direct and navigates and _KNOWS_LOCALHOST.search(given.get(b"user-agent", b"")):
        return b"http://%s.localhost%s" % (token.encode(), host[1] or b"")
    return None


def is_from_sandbox(request: h11.Request) -> bool:
    return (b"origin", b"null") in list(request.headers)


def sandboxed(request: h11.Request, headers: Headers) -> Headers:
    """An answer's headers. They let no cookie through: the link's token is all that is asked."""
    if is_from_sandbox(request):
        headers = [*without(headers, *_CORS, b"access-control-allow-credentials"), *_CORS.items()]
    return [*headers, (b"Content-Security-Policy", _SANDBOX), (b"Vary", b"Origin")]


def preflight_answer(request: h11.Request) -> Headers | None:
    """The program would not expect a preflight from its own page."""
    given = dict(request.headers)
    method = given.get(b"access-control-request-method")
    if not (method and request.method == b"OPTIONS" and is_from_sandbox(request)):
        return None
    return [
        (b"Access-Control-Allow-Methods", method),
        (b"Access-Control-Allow-Headers", given.get(b"access-control-request-headers", b"")),
        (b"Access-Control-Max-Age", b"600"),
    ]
