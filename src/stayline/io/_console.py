"""The terminal."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator

from stayline.protocol import events
from stayline.text.terminal import indented
from stayline.tools.threads import in_thread


class Console:
    """As an input, each line typed is a turn. As an output, it prints the conversation."""

    text_only = True
    _readers = 0  # Of all instances, since one may read while another prints.

    def __init__(self) -> None:
        self._typed_turn: int | None = None
        self._line_open = False

    @property
    def live(self) -> bool:
        """A person may interrupt. Lines from a pipe wait for their answers."""
        return sys.stdin.isatty()

    async def __aiter__(self) -> AsyncIterator[str]:
        pending = b""
        Console._readers += 1
        try:
            while chunk := await _read_stdin():
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    yield _decode(line)
            yield _decode(pending)
        finally:
            Console._readers -= 1

    async def __call__(self, event: object) -> None:
        match event:
            case events.TurnStarted(cause="text") if Console._readers and self.live:
                self._typed_turn = event.turn  # The terminal has shown it already.
            case events.UserSaid() if event.turn != self._typed_turn:
                self._line(f" user: {event.text.strip()}")
            case events.AgentSaid():
                text = event.text if self._line_open else f"agent: {event.text.lstrip()}"
                print(indented(text), end="", flush=True)
                self._line_open = True
            case events.ReplyEnded() if self._line_open:
                print(" [cut]" if event.outcome == "cut" else "", flush=True)
                self._line_open = False
            case events.ToolFinished():
                self._line(f" tool: {event.name} -> {event.result}")
            case events.Problem():
                self._line(f"{event.type}: {event.message}")

    def _line(self, text: str) -> None:
        print(("\n" if self._line_open else "") + indented(text), flush=True)
        self._line_open = False


def _decode(line: bytes) -> str:
    return line.decode(sys.stdin.encoding or "utf-8", "replace").strip().removeprefix("\ufeff")


async def _read_stdin() -> bytes:
    """Waits on the event loop where it can, so that cancelling leaves no thread reading."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        descriptor = sys.stdin.fileno()
        loop.add_reader(descriptor, readable.set)
    except (OSError, ValueError, NotImplementedError):  # A file, a stand-in, or Windows.
        return (await in_thread(sys.stdin.readline)).encode(sys.stdin.encoding or "utf-8")
    try:
        await readable.wait()
    finally:
        loop.remove_reader(descriptor)
    return os.read(descriptor, 65_536)
