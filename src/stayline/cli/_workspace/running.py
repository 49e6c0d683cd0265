"""Runs a command in a workspace as if it were a local one."""

import asyncio
from contextlib import suppress
from itertools import groupby
from typing import NoReturn

from stayline.cli._common import note
from stayline.cli._workspace import streams
from stayline.cli._workspace.visit import Visit
from stayline.protocol.errors import WrongState
from stayline.sdk._workspace.command import AsyncCommandHandle, in_foreground
from stayline.sdk._workspace.port import POLL_S

_TIMED_OUT = 124  # As timeout(1) has it.
_BROKEN_PIPE = 141


async def run(
    inside: Visit, *, command: str, cwd: str, env: dict[str, str], timeout: float | None
) -> int:
    given = {"command": command, "cwd": cwd, "env": env, "timeout": timeout}
    try:
        async with in_foreground(inside.port, lossless=True, binary=True, **given) as handle:
            return await streams.first_of(_show_output(handle, timeout), _forward_input(handle))
    except BrokenPipeError:
        return _BROKEN_PIPE


async def _show_output(handle: AsyncCommandHandle, timeout: float | None) -> int:
    while True:
        output = await handle.read(POLL_S)
        for stream, chunks in groupby(output.chunks, lambda chunk: chunk.stream):
            data = "".join(chunk.text for chunk in chunks).encode("latin-1", "replace")
            await streams.write(streams.STDOUT if stream == "stdout" else streams.STDERR, data)
        if output.exit_code is not None:
            break
    if timeout and (await handle.wait()).timed_out:
        note(f"The command was killed after {timeout:g} s.")
        return _TIMED_OUT
    return output.exit_code


async def _forward_input(handle: AsyncCommandHandle) -> NoReturn:
    with suppress(WrongState):  # It did not want all of its input.
        while data := await streams.read():
            await handle.send_stdin(data)
        await handle.send_stdin(close=True)
    while True:
        await asyncio.Event().wait()
