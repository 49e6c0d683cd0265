"""Puts the HTTP status, and what to do about it, into the errors of an MCP server.

The `mcp` package words every refusal alike, so they are noted as they come, by request.
"""

import json

import httpx2
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCError

# What the package says when the answer holds no error of the server's own.
_STOCK_WORDS = ("Server returned an error response", "Not Found")
_ADDRESS = "Give its Streamable HTTP address, which often ends in /mcp, as `url`"
_FIXES = {
    401: "Give it a valid key in `headers`. Stayline does not sign in with OAuth",
    403: "Check that the key in `headers` is allowed to do this",
    404: _ADDRESS,
    405: f"It may have only the older SSE transport, which is not supported. {_ADDRESS}",
    429: "It is limiting requests, so try again later",
}


class Refusals:
    def __init__(self) -> None:
        self._statuses: dict[object, int] = {}

    async def note(self, response: httpx2.Response) -> None:
        if response.is_error and response.request.method == "POST":
            sent = json.loads(response.request.content)
            if "method" in sent and "id" in sent:
                self._statuses[sent["id"]] = response.status_code

    def explain(self, received: SessionMessage | Exception) -> None:
        if not (
            isinstance(received, SessionMessage) and isinstance(received.message, JSONRPCError)
        ):
            return
        if status := self._statuses.pop(received.message.id, None):
            error = received.message.error
            error.message = _described(status, error.message)


def _described(status: int, message: str) -> str:
    answered = f"it answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip()
    if message in _STOCK_WORDS:
        usual = "Its own log says why" if status >= 500 else "Check `url` and `headers`"
        return f"{answered}. {_FIXES.get(status, usual)}"
    # It speaks MCP, so the address is right.
    fix = f". {_FIXES[status]}" if status in (401, 403, 429) else ""
    return f"{answered} ({message}){fix}"
