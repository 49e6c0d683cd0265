"""How large a request's body or a socket's message may be, checked before it is parsed.

Bytes are cheap, and values are not: 3 MB of `[0,0,…]` would hold up a worker's calls for a second.
"""

from itertools import pairwise
from urllib.parse import unquote_to_bytes

from stayline.engine.base.slices import map_in_slices
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.principal import Principal

MAX_MESSAGE_BYTES = 4 * 2**20
MAX_CALLER_BYTES = 2**20
MAX_VALUES = 10_000
_MAX_FIELDS = 1_000
_SLICE_BYTES = 4_096


def check_message(json: bytes, sender: Principal) -> None:
    if len(json) > MAX_CALLER_BYTES and not sender.controls:
        raise InvalidRequest(
            f"A token allows messages of up to {MAX_CALLER_BYTES >> 20} MiB. Send a smaller image "
            "or result."
        )
    check_values(json)


def check_values(json: bytes) -> None:
    """Counts its items and members, and the {{placeholders}} in its strings."""
    if len(json) < MAX_VALUES or _marks(json) <= MAX_VALUES:
        return
    # Most of those may be in strings. Each value has at most a name and a string of its own.
    unescaped = json.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    if unescaped.count(b'"') <= 4 * MAX_VALUES:
        outside = b"".join(unescaped.split(b'"')[::2])
        if _marks(outside) + json.count(b"{{") <= MAX_VALUES:
            return
    raise InvalidRequest(
        f"This has over {MAX_VALUES:,} JSON values and placeholders. Send fewer. A tool's result "
        "can be sent as text, and a history as its latest messages."
    )


async def parse_form(body: bytes) -> list[tuple[str, str]]:
    if body.count(b"&") >= _MAX_FIELDS:
        raise InvalidRequest(f"The form has over {_MAX_FIELDS:,} fields. Send fewer.")
    fields = (field.partition(b"=") for field in body.replace(b"+", b" ").split(b"&") if field)
    return [(await _unquoted(name), await _unquoted(value)) for name, _, value in fields]


async def _unquoted(text: bytes) -> str:
    """A file may come in a form. It is cut into slices, each of which begins with an escape."""
    cuts = [0]
    while (at := text.find(b"%", cuts[-1] + _SLICE_BYTES)) > 0:
        cuts.append(at)
    pieces = (text[start:end] for start, end in pairwise([*cuts, len(text)]))
    unquoted = await map_in_slices(unquote_to_bytes, pieces, lambda _: _SLICE_BYTES)
    return b"".join(unquoted).decode(errors="replace")


def _marks(json: bytes) -> int:
    return json.count(b",") + json.count(b"[") + json.count(b"{")
