"""Options that several commands take, and how a command reaches sessions."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stayline.config.folder import DataFolder
from stayline.protocol.views import Message
from stayline.sdk._remote import RemoteChannel, check_url

ConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Default: ./stayline.toml, if there is one.")
]
DataOption = Annotated[Path | None, typer.Option(metavar="DIR", help="The data folder.")]
UrlOption = Annotated[str | None, typer.Option("--url", metavar="URL", help="A running server.")]
KeyOption = Annotated[
    str | None, typer.Option(envvar="STAYLINE_API_KEY", metavar="KEY", help="The key for --url.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def note(line: str) -> None:
    """For people, so it stays out of what a program reads."""
    print(line, file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """What callers and models say must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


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
        return printable(
            f" tool: {tool.name}({tool.arguments}) -> {message.content or tool.status}"
        )
    speaker = "agent" if message.role == "assistant" else " user"
    return printable(f"{speaker}: {message.content}{' [cut]' if message.interrupted else ''}")
