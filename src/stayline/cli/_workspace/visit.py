"""Gets a running workspace for the length of one command."""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from stayline.cli._common import run_until_signal
from stayline.cli._reach import Reach, closed_after, is_served
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, SyncFailed, WrongState
from stayline.protocol.specs import SessionSpec
from stayline.protocol.views import ACTIVE, SessionInfo
from stayline.protocol.workspace import Workspace
from stayline.sdk._channel import Channel
from stayline.sdk._channel.loop_thread import SameLoop
from stayline.sdk._workspace.port import Port


@dataclass(frozen=True, slots=True)
class Visit:
    info: SessionInfo
    port: Port
    lasts: bool
    """Whether its processes go on after this command."""


def visit(reach: Reach, which: str | Workspace, work: Callable[[Visit], Awaitable[int]]) -> int:
    """Does the work in a session's workspace, or else in a throw-away one."""

    async def main() -> int:
        if (task := asyncio.current_task()) and hasattr(signal, "SIGHUP"):
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, task.cancel)
        entered = _existing(reach, which) if isinstance(which, str) else _throw_away(reach, which)
        async with entered as inside:
            return await work(inside)

    return run_until_signal(main())


def port_to(channel: Channel, session_id: str) -> Port:
    async def its_id() -> str:
        return session_id

    return Port(SameLoop(channel), its_id)


async def started(channel: Channel, spec: SessionSpec) -> SessionInfo:
    """A new session. One that cannot start is not left behind."""
    info = await channel.create(spec)
    try:
        await channel.execute(info.id, commands.Start())
    except BaseException:
        with suppress(Exception):
            await channel.delete(info.id, False)
        raise
    return info


@asynccontextmanager
async def _existing(reach: Reach, session_id: str) -> AsyncIterator[Visit]:
    async with reach.session(session_id) as (channel, info):
        served = is_served(channel)
        _check(info, served)
        try:
            if info.status not in ACTIVE:
                await channel.execute(session_id, commands.Start())
            yield Visit(info, port_to(channel, session_id), lasts=served)
        finally:
            if not served:
                await channel.execute(session_id, commands.Stop())


@asynccontextmanager
async def _throw_away(reach: Reach, workspace: Workspace) -> AsyncIterator[Visit]:
    spec = SessionSpec(conversation=False, workspace=workspace, name="throw-away")
    async with closed_after(reach.for_new_session(lasting=False)) as channel:
        info = await started(channel, spec)
        try:
            yield Visit(info, port_to(channel, info.id), lasts=False)
        finally:
            try:
                await channel.execute(info.id, commands.Stop())
            except SyncFailed as error:
                retry = f"stayline sessions delete {info.id} --sync-context"
                raise SyncFailed(f"{error} To try again: {retry}") from None
            await channel.delete(info.id)


def _check(info: SessionInfo, served: bool) -> None:
    if not info.workspace:
        raise InvalidRequest(f"{info.id} has no workspace. Make one: stayline workspace create")
    if info.status in ACTIVE and not served:  # Using it would take it from its owner.
        raise WrongState(
            f"{info.id} is {info.status} in another program, or its server is down. Start the "
            f"server, or end it there: stayline sessions stop {info.id}"
        )
    if info.status == "paused":
        raise WrongState(f"{info.id} is paused. Resume it: stayline sessions resume {info.id}")
    if info.status not in ACTIVE and info.agent:
        raise WrongState(
            f"{info.id} is {info.status}, and starting it would start its agent too. To do that "
            f"on a server: stayline chat --url URL --session {info.id}"
        )
