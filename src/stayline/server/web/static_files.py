"""The talk page, the browser client and the console. They need no key, as they hold no data."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from stayline.config.settings import Config
from stayline.protocol.errors import NotFound
from stayline.server.http.requests import TheEngine

PAGE, _CONSOLE = Path(__file__).with_name("page"), Path(__file__).with_name("console")
# Not from `mimetypes`, which a machine's own tables can lead to a type that browsers refuse.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PAGE_POLICY = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; script-src 'self' blob:; "
        "frame-ancestors 'none'"
    )
}
_ANY_ORIGIN = {"Access-Control-Allow-Origin": "*"}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def page() -> FileResponse:
    return _file(PAGE, "index.html", _PAGE_POLICY)


@router.get("/static/{name}")
async def page_file(name: str) -> FileResponse:
    return _file(PAGE, name, _PAGE_POLICY)


@router.get("/stayline.js")
async def browser_client() -> FileResponse:
    return _file(PAGE, "stayline.js", _ANY_ORIGIN)


@router.get("/stayline/{name}")
async def browser_module(name: str) -> FileResponse:
    return _file(PAGE / "stayline", name, _ANY_ORIGIN)


@router.get("/console")
async def console(engine: TheEngine) -> FileResponse:
    return await console_file(engine, "index.html")


@router.get("/console/{name}")
async def console_file(engine: TheEngine, name: str) -> FileResponse:
    return _file(_CONSOLE, name, {"Content-Security-Policy": _console_policy(engine.config)})


def _file(folder: Path, name: str, headers: dict[str, str]) -> FileResponse:
    if not (path := _served_from(folder).get(name)):
        raise NotFound(f"There is no file named '{name}' here.")
    return FileResponse(path, headers=_HEADERS | headers, media_type=_TYPES[path.suffix])


@cache
def _served_from(folder: Path) -> dict[str, Path]:
    return {path.name: path for path in folder.iterdir() if path.suffix in _TYPES}


def _console_policy(config: Config) -> str:
    # With no URL set, links are on a port that may not have been chosen yet.
    links = config.workspace.links.url or "http:"
    directives = [
        "default-src 'none'",
        "script-src 'self' blob:",  # The audio worklets of stayline.js are blobs.
        "style-src 'self'",
        "connect-src 'self'",
        "img-src 'self' data:",
        "media-src blob:",
        f"frame-src 'self' {links}",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        # With these the browser itself refuses to parse a string as markup.
        "require-trusted-types-for 'script'",
        "trusted-types 'none'",
    ]
    return "; ".join(directives)
