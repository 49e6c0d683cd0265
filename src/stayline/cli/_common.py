"""Options that several commands take, and how a command reaches sessions."""

import asyncio
import logging
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from stayline.config.folder import DataFolder
from stayline.engine.engine import App
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.views import Message
from stayline.sdk._channel import Channel, check_url
from stayline.sdk._channel.embedded import embed
from stayline.sdk._channel.remote import RemoteChannel
from stayline.text.terminal import indented

T = TypeVar("T")
ConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Default: ./stayline.toml, if there is one.")
]
DataOption = Annotated[Path | None, typer.Option(metavar="DIR", help="The data folder.")]
UrlOption = Annotated[str | None, typer.Option("--url", metavar="URL", help="A running server.")]
KeyOption = Annotated[
    str | None, typer.Option(envvar="STAYLINE_API_KEY", metavar="KEY", help="The key for --url.")
]
AppOption = Annotated[
    str | None,
    typer.Option(metavar="MODULE:NAME", help="Python agents, with their tools and hooks."),
]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL", envvar="STAYLINE_DATABASE", help="sqlite:///PATH or postgresql://..."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
VariableOption = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Fills {{KEY}}. May be repeated.")
]


def note(line: str) -> None:
    """For people, so it stays out of what a program reads."""
    print(indented(line), file=sys.stderr, flush=True)


class _LogLines(logging.Formatter):
    """A message or a traceback may quote a caller."""

    def format(self, record: logging.LogRecord) -> str:
        return indented(super().format(record))


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    if any("=" not in pair for pair in given or ()):
        raise InvalidRequest(f"{option}: write it as KEY=VALUE.")
    return dict(pair.split("=", 1) for pair in given or ())


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_LogLines("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler])


def server_folder(data: Path | None) -> DataFolder:
    return DataFolder(data) if data else DataFolder.default()


def remote(url: str, api_key: str | None, data: Path | None) -> RemoteChannel:
    """With no key given, the data folder's is used, but only for that folder's own server."""
    folder = server_folder(data)
    if not api_key and folder.server_url() == check_url(url).replace("//localhost", "//127.0.0.1"):
        api_key = folder.api_key()
    return RemoteChannel(url, api_key)


def transcript_line(message: Message) -> str:
    if tool := message.tool:
        return indented(f" tool: {tool.name}({tool.arguments}) -> {message.content or tool.status}")
    speaker = "agent" if message.role == "assistant" else " user"
    return indented(f"{speaker}: {message.content}{' [cut]' if message.interrupted else ''}")


def load_app(target: str | None) -> App | None:
    if target is None:
        return None
    from stayline.sdk._app import load_app

    return load_app(target)


def channel_opener(
    url: str | None, api_key: str | None, data: Path | None, config: Path | None, app: str | None
) -> Callable[[], Channel]:
    """To the server at `url`, or else to an engine in this process."""
    if url and (config or app):
        flag = "--config" if config else "--app"
        raise InvalidRequest(f"{flag} has no effect with --url. Give it to `stayline serve`.")
    return (
        partial(remote, url, api_key, data) if url else partial(embed, config, data, load_app(app))
    )


def run_until_signal(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, and SIGTERM ends it as cleanly as Ctrl-C does."""

    async def main() -> T:
        task = asyncio.ensure_future(work)
        with suppress(NotImplementedError):  # Windows.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
