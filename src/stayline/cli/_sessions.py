"""`stayline sessions`: list, show, export, pause, resume, stop and delete."""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from stayline.cli import _common as common
from stayline.cli._common import ConfigOption, DataOption, JsonOption, KeyOption, UrlOption, note
from stayline.cli._reach import Reach, closed_after, is_served
from stayline.engine import model_downloads
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, WrongState
from stayline.protocol.specs import SessionFilter
from stayline.protocol.views import ExportFormat, SessionInfo, SessionPage
from stayline.sdk._channel import Channel
from stayline.text.terminal import one_line

T = TypeVar("T")
SessionId = Annotated[str, typer.Argument(metavar="SESSION_ID")]

app = typer.Typer(
    help="Look at and end sessions: a server's, or with no options all those on this machine.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _ask(reach: Reach, session_id: str, ask: Callable[[Channel, SessionInfo], Awaitable[T]]) -> T:
    async def run() -> T:
        async with reach.session(session_id) as (channel, info):
            return await ask(channel, info)

    return asyncio.run(run())


def _change(reach: Reach, session_id: str, command: commands.Command) -> None:
    async def change(channel: Channel, _: SessionInfo) -> None:
        if not is_served(channel):
            raise WrongState(
                f"Only a running server can {command.type} a session, and this one's data folder "
                "has none. Start `stayline serve` on it, or use the program that made the session."
            )
        await channel.execute(session_id, command)

    _ask(reach, session_id, change)


def _when(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms / 1000):%Y-%m-%d %H:%M:%S}"


@app.command("list")
def list_sessions(
    status: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE")] = None,
    text: Annotated[str | None, typer.Option(help="Something that was said.")] = None,
    limit: int = 50,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """List sessions, newest first."""
    labels = common.pairs("--label", label)
    wanted = SessionFilter.model_validate(
        {"status": status or [], "labels": labels, "text": text, "limit": limit}
    )

    async def find(opener: Callable[[], Channel]) -> SessionPage:
        async with closed_after(opener()) as channel:
            return await channel.find(wanted)

    pages = [asyncio.run(find(at)) for at in Reach(url, api_key, data, only_reads=True).each()]
    found = sorted((s for page in pages for s in page.sessions), key=lambda s: -s.created_at_ms)
    if as_json:
        print(json.dumps([session.model_dump() for session in found[:limit]], indent=2))
    else:
        for s in found[:limit]:
            print(one_line(f"{s.id}  {_when(s.created_at_ms)}  {s.status:<8}  {s.name or ''}"))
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
    """Print a session's status, providers, workspace and transcript."""

    async def describe(channel: Channel, info: SessionInfo) -> str:
        box = info.workspace
        lines = [
            f"{info.id}  {info.name or ''}",
            f"status   {info.status}" + (f" ({info.reason})" if info.reason else ""),
            f"created  {_when(info.created_at_ms)}",
            *(f"{stage.role:<9}{model_downloads.describe(stage)}" for stage in info.stages),
            *([] if info.agent else ["agent    none"]),
            *([f"image    {box.image}, in a workspace that is {box.state}"] if box else []),
            *(f"waiting  {c.call_id}: {c.name}({c.arguments})" for c in info.approvals),
        ]
        transcript = map(common.transcript_line, await channel.history(session_id))
        return "\n".join([*map(one_line, lines), "", *transcript]).rstrip()

    print(_ask(Reach(url, api_key, data, only_reads=True), session_id, describe))


@app.command()
def export(
    session_id: SessionId,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    form: Annotated[ExportFormat, typer.Option("--format")] = "json",
    recording: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save its WAV.")
    ] = None,
) -> None:
    """Print a session's info, history, turns and events as JSON, or its transcript as WebVTT."""
    reach = Reach(url, api_key, data, only_reads=True)
    if recording:
        wav = _ask(reach, session_id, lambda channel, _: channel.recording(session_id))
        try:
            recording.write_bytes(wav)
        except OSError as error:
            raise InvalidRequest(f"--recording: {recording}: {error.strerror}.") from None
    exported = _ask(reach, session_id, lambda channel, _: channel.export(session_id, form))
    if form == "json":  # JSON need not escape all that a terminal obeys, but ASCII JSON does.
        exported = json.dumps(json.loads(exported), indent=2)
    sys.stdout.buffer.write(f"{exported.rstrip()}\n".encode())  # WebVTT is UTF-8 in any locale.


@app.command()
def pause(
    session_id: SessionId,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
) -> None:
    """Freeze a session's workspace, and release its providers."""
    _change(Reach(url, api_key, data, only_reads=True), session_id, commands.Pause())
    print(f"Paused {session_id}")


@app.command()
def resume(
    session_id: SessionId,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
) -> None:
    """Let a paused session go on."""
    _change(Reach(url, api_key, data, only_reads=True), session_id, commands.Resume())
    print(f"Resumed {session_id}")


@app.command()
def approve(
    session_id: SessionId,
    call_id: Annotated[str, typer.Argument(help="From `sessions show`.")],
    deny: Annotated[str | None, typer.Option(metavar="REASON", help="Refuse it instead.")] = None,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
) -> None:
    """Let a tool call that waits for approval run."""
    command = commands.Approve(call_id=call_id, approved=deny is None, reason=deny or "")
    _change(Reach(url, api_key, data, only_reads=True), session_id, command)
    print(f"{'Approved' if deny is None else 'Denied'} {call_id}")


@app.command()
def stop(
    session_id: SessionId,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """End a session, and keep its history and files."""
    reach = Reach(url, api_key, data, config)
    _ask(reach, session_id, lambda channel, _: channel.execute(session_id, commands.Stop()))
    print(f"Stopped {session_id}")


@app.command()
def delete(
    session_id: SessionId,
    sync_context: Annotated[
        bool | None,
        typer.Option(
            help="Whether to sync its contexts first, as is the default.",
            show_default=False,
        ),
    ] = None,
    url: UrlOption = None,
    api_key: KeyOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """End a session, and erase it."""
    reach = Reach(url, api_key, data, config)
    _ask(reach, session_id, lambda channel, _: channel.delete(session_id, sync_context))
    print(f"Deleted {session_id}")
