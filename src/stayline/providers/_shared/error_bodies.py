"""Reads what a vendor says when it refuses. Each has its own shape and words."""

import json
import re
from contextlib import suppress

MAX_ERROR_BYTES = 16 << 10
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window|limit)|maximum (context|model length)"  # OpenAI and its like.
    r"|reduce the length of the messages|(prompt|input) is too long"  # Groq, Anthropic.
    r"|input token count.{0,40}exceeds",  # Gemini.
    re.IGNORECASE,
)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
}


def too_long(status: int, body: str) -> bool:
    """Some self-hosted servers say so with a 500."""
    return status == 413 or (status in (400, 422, 500) and bool(_TOO_LONG.search(body)))


def unpaid(status: int, body: str) -> bool:
    """Anthropic says so with a 400, and not a 402."""
    return status == 400 and "credit balance" in body.lower()


def status_in(said: bytes) -> int:
    """The HTTP status that an error body names or implies."""
    with suppress(ValueError, RecursionError, AttributeError):
        body = json.loads(said)
        error = body.get("error", body)
        for code in (error.get("code"), error.get("status_code")):
            if isinstance(code, int) and 400 <= code < 600:
                return code
        return _STATUS_OF_TYPE.get(str(error.get("type")), 500)
    return 500


def message_in(said: object) -> str:
    """The sentence inside an error body. Each server nests it in its own way."""
    if isinstance(said, bytes):
        said = said[:MAX_ERROR_BYTES].decode(errors="replace")
    text = str(said)
    with suppress(ValueError, RecursionError):
        found = json.loads(text)
        while isinstance(found, dict):
            found = found.get("error") or found.get("message") or found.get("detail")
        if isinstance(found, str):
            return found
    return text
