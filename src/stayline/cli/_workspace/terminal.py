"""Joins this terminal to one in a workspace."""

import asyncio
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from stayline.cli._common import note
from stayline.cli._workspace import streams
from stayline.cli._workspace.visit import Visit
from stayline.protocol.errors import InvalidRequest, Unsupported, WrongState
from stayline.sdk._workspace.pty import AsyncTerminal, AsyncTerminals

_DETACH = b"\x1d"  # Ctrl-]
_MAX_SIDE = 1000


def require_terminal() -> None:
    instead = "Use `stayline workspace run`."
    if sys.platform == "win32":
        raise Unsupported(f"A shell needs a Unix terminal, such as WSL's. {instead}")
    if not os.isatty(streams.STDIN):
        raise InvalidRequest(f"A shell needs a terminal as its input. {instead}")


async def shell(inside: Visit, *, attach: str | None, cwd: str, env: dict[str, str]) -> int:
    terminals, (cols, rows) = AsyncTerminals(inside.port), _size()
    if attach:
        terminal = await terminals.connect(attach)
    else:
        terminal = await terminals.create(cols=cols, rows=rows, cwd=cwd, env=env)
    if inside.lasts:
        note("Ctrl-] detaches, and leaves the shell running.")
    with _raw_mode():
        code = await streams.first_of(
            _show_output(terminal), _forward_keys(terminal, inside.lasts), _follow_size(terminal)
        )
    if code is None and inside.lasts:
        again = f"--session {inside.info.id} --attach {terminal.id}"
        note("")
        note(f"Detached. To go back, give `stayline workspace shell`: {again}")
        if idle_s := inside.info.idle_timeout:
            note(f"The session stops once it has been left alone for {idle_s:g} s.")
    return code or 0


async def _show_output(terminal: AsyncTerminal) -> int | None:
    with suppress(OSError):  # The window has been closed.
        async for data in terminal:
            await streams.write(streams.STDOUT, data)
    return terminal.exit_code


async def _forward_keys(terminal: AsyncTerminal, can_detach: bool) -> None:
    while data := await streams.read():
        keys, detached, _ = data.partition(_DETACH) if can_detach else (data, b"", b"")
        with suppress(WrongState):  # It has ended, and its last output is still to be shown.
            await terminal.send(keys)
        if detached:
            return


async def _follow_size(terminal: AsyncTerminal) -> NoReturn:
    changed = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGWINCH, changed.set)
    while True:
        await terminal.resize(*_size())
        await changed.wait()
        changed.clear()


def _size() -> tuple[int, int]:
    cols = rows = 0
    with suppress(OSError):
        cols, rows = os.get_terminal_size(streams.STDIN)
    return min(cols or 80, _MAX_SIDE), min(rows or 24, _MAX_SIDE)


@contextmanager
def _raw_mode() -> Iterator[None]:
    import termios
    import tty

    before = termios.tcgetattr(streams.STDIN)
    tty.setraw(streams.STDIN, termios.TCSADRAIN)  # Keeps what was typed ahead.
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(streams.STDIN, termios.TCSADRAIN, before)
