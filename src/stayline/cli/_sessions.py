"""`stayline sessions`: list, show, stop, export and delete."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from stayline.cli import _common as common
from stayline.cli._common import DataOption, JsonOption, KeyOption, UrlOption, note
from stayline.config.folder import DataFolder
from stayline.config.settings import Config
from stayline.engine import models
from stayline.engine.embed import embedded_engine
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, NotFound
from stayline.protocol.events import DurableEvent
from stayline.protocol.specs import SessionFilter
from stayline.sdk._channel import Channel
from stayline.sdk._embedded import EmbeddedChannel
from stayline.text.terminal import printable

T = TypeVar("T")
SessionId = Annotated[str, typer.Argument(metavar="SESSION_ID")]

app = typer.Typer(
    help="Look at and end sessions: a server's, or with no options all those on this machine.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _everywhere(
    url: str | None, api_key: str | None, data: Path | None, ask: Callable[[Channel], Awaitable[T]]
) -> list[T]:
    """Asks the server, or each data folder: through its server if one is running on it."""

    def open_folder(folder: DataFolder) -> Channel:
        if running := folder.server_url():
            return common.remote(running, api_key, folder.path)
        return EmbeddedChannel(embedded_engine(Config(), folder.path))

    async def ask_each() -> list[T]:
        answers = []
        for folder in [None] if url else folders:
            channel = open_folder(folder) if folder else common.remote(url or "", api_key, data)
            try:
                answers.append(await ask(channel))
            except NotFound:
                pass
            finally:
                await channel.close()
        return answers

    folders = (
        [DataFolder(data)] if data else [DataFolder.default(embedded=e) for e in (False, True)]
    )
    folders = [folder for folder in folders if folder.database.exists() or folder.server_url()]
    if data and not folders and not url:
        raise InvalidRequest(f"{data} is not a Stayline data folder: it has no stayline.db.")
    return asyncio.run(ask_each())


def _first(answers: list[T], session_id: str) -> T:
    if not answers:
        raise NotFound(f"There is no session '{session_id}'. List them: stayline sessions list")
    return answers[0]


def _when(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms / 1000):%Y-%m-%d %H:%M:%S}"


@app.command("list")
def list_sessions(
    status: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE")] = None,
    limit: int = 50,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """List sessions, newest first."""
    if any("=" not in pair for pair in label or ()):
        raise InvalidRequest("--label: write it as KEY=VALUE.")
    labels = dict(pair.split("=", 1) for pair in label or ())
    wanted = SessionFilter.model_validate(
        {"status": status or [], "labels": labels, "limit": limit}
    )
    pages = _everywhere(url, api_key, data, lambda channel: channel.find(wanted))
    found = sorted((s for page in pages for s in page.sessions), key=lambda s: -s.created_at_ms)
    if as_json:
        print(json.dumps([session.model_dump() for session in found[:limit]], indent=2))
    else:
        for s in found[:limit]:
            print(printable(f"{s.id}  {_when(s.created_at_ms)}  {s.status:<8}  {s.name or ''}"))
    if not found:
        note("There are no sessions.")
    elif len(found) > limit or any(page.next_cursor for page in pages):
        note("There are more. Raise --limit to see them.")


@app.command()
def show(
    session_id: SessionId,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
) -> None:
    """Print a session's status, providers and transcript."""

    async def describe(channel: Channel) -> str:
        info = await channel.info(session_id)
        lines = [
            f"{info.id}  {info.name or ''}",
            f"status   {info.status}" + (f" ({info.reason})" if info.reason else ""),
            f"created  {_when(info.created_at_ms)}",
            *(f"{stage.role:<9}{models.describe(stage)}" for stage in info.stages),
            "",
            *map(common.transcript_line, await channel.history(session_id)),
        ]
        return printable("\n".join(lines))

    print(_first(_everywhere(url, api_key, data, describe), session_id))


@app.command()
def export(
    session_id: SessionId,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
) -> None:
    """Print a session's info, history, turns and events as JSON."""

    async def gather(channel: Channel) -> dict[str, Any]:
        events: list[DurableEvent] = []
        while page := await channel.events(session_id, events[-1].seq if events else 0):
            events += [event for event in page if isinstance(event, DurableEvent)]
        return {
            "version": 1,
            "session": (await channel.info(session_id)).model_dump(),
            "history": [message.model_dump() for message in await channel.history(session_id)],
            "turns": [turn.model_dump() for turn in await channel.turns(session_id)],
            "events": [event.model_dump() for event in events],
        }

    print(json.dumps(_first(_everywhere(url, api_key, data, gather), session_id), indent=2))


@app.command()
def stop(
    session_id: SessionId,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
) -> None:
    """End a session, and keep its history."""
    command = commands.Stop()
    _first(_everywhere(url, api_key, data, lambda c: c.execute(session_id, command)), session_id)
    print(f"Stopped {session_id}")


@app.command()
def delete(
    session_id: SessionId,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
) -> None:
    """End a session, and erase it."""
    _first(_everywhere(url, api_key, data, lambda c: c.delete(session_id)), session_id)
    print(f"Deleted {session_id}")
