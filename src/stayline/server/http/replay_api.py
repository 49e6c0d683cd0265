"""A session's browser replay: as a file, and as a page behind a link."""

from fastapi import APIRouter, Request, Response

from stayline.protocol.operations.system import Link
from stayline.protocol.places import Replay, ReplayFormat
from stayline.server.http.file_streams import GETS_BYTES, FileStream
from stayline.server.http.requests import ERRORS, TheEngine, Who, base_url

# The page has a policy of its own. Only a header can also take it out of our origin.
_PAGE_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Disposition": "inline",
    "Content-Security-Policy": "sandbox allow-scripts",
    "Referrer-Policy": "no-referrer",
}

router = APIRouter(prefix="/api/v1/sessions/{session_id}/replay", responses=ERRORS)


@router.get("", **GETS_BYTES)
async def download_replay(
    engine: TheEngine, who: Who, session_id: str, format: ReplayFormat = "html"
) -> Response:
    """What the browser has shown so far: in a player that needs nothing else, or as JSON Lines."""
    return FileStream(engine, who, Replay(session_id, format))


@router.post("/link")
async def link_to_replay(
    engine: TheEngine,
    who: Who,
    request: Request,
    session_id: str,
    ttl: float = 3_600,
) -> Link:
    """A URL at which anyone who has it can watch the replay, for `ttl` seconds."""
    async with engine.download(who, Replay(session_id, "jsonl")):
        token = engine.scoped_token(who, _scope(session_id), ttl)
    base = base_url(engine, request)
    return Link(
        url=f"{base}/api/v1/sessions/{session_id}/replay/watch?token={token}",
        expires_at_ms=engine.now_ms() + round(ttl * 1000),
    )


@router.get("/watch", include_in_schema=False)
async def watch_replay(engine: TheEngine, session_id: str, token: str) -> Response:
    who = engine.authenticate(token, _scope(session_id))
    return FileStream(engine, who, Replay(session_id, "html"), _PAGE_HEADERS)


def _scope(session_id: str) -> str:
    return f"replay {session_id}"
