"""Browser replay. The daemon films, and the server keeps the recording beside the workspace.

So the recording can be read when nothing runs, and no path in it is ever the workspace's.
"""

import asyncio
from contextlib import suppress
from typing import Any

from stayline.config.log import log
from stayline.protocol.errors import StaylineError
from stayline.protocol.places import Download, Replay
from stayline.workspace.client import Exchange
from stayline.workspace.handle import WorkspaceHandle, checked
from stayline.workspace.launcher import Instance
from stayline.workspace.node import Node
from stayline.workspace.pauses import Pauses
from stayline.workspace.replay import player
from stayline.workspace.replay.entries import Batch
from stayline.workspace.replay.recording import Recording

_WAIT_S, _ANSWER_S = 30, 6
_PACE_S, _RETRY_S = 0.2, 2


def begin(handle: WorkspaceHandle) -> asyncio.Task[None]:
    """Collects until cancelled. Another worker can go on from there."""
    with suppress(OSError):  # The task tries again, and reports it.
        Recording(handle.folder).create(handle.session_id)
    return asyncio.create_task(_collect_always(handle))


async def catch_up(node: Node, session_id: str) -> None:
    """Collects all up to now, if there is a recording and the workspace can answer."""
    folder = node.folder_of(session_id)
    if not Recording(folder).exists() or Pauses(folder).begun:
        return
    if instance := node.find(session_id):
        with suppress(StaylineError, OSError):
            async with asyncio.timeout(_ANSWER_S):
                await _ask(instance, "replay.settle")
                while await _collect(node, session_id, instance):
                    pass


async def fetch(node: Node, asked: Replay) -> Download:
    await catch_up(node, asked.session_id)
    found = Recording(node.folder_of(asked.session_id)).read()
    return player.around(found) if asked.format == "html" else found


async def _collect_always(handle: WorkspaceHandle) -> None:
    recording, warned = Recording(handle.folder), False
    while instance := handle.instance:
        try:
            recording.create(handle.session_id)
            if (mark := recording.mark(instance.id)).full:
                await handle.ask("replay.record", {"after": 0, "frame_s": None, "wait": 0})
                return
            asked = {"after": mark.taken, "frame_s": recording.frame_s(), "wait": _WAIT_S}
            await handle.ask("replay.record", asked, 2 * _WAIT_S)
            async with handle.within(_WAIT_S):
                more = await _collect(handle.node, handle.session_id, instance)
            await asyncio.sleep(_PACE_S / 10 if more else _PACE_S)
        except (StaylineError, OSError) as error:
            if not warned and instance.alive():
                log.warning(f"The browser's replay is held up: {error}", session=handle.session_id)
                warned = True
            await asyncio.sleep(_RETRY_S)


async def _collect(node: Node, session_id: str, instance: Instance) -> bool:
    """One batch. Returns whether there may be more."""
    recording = Recording(node.folder_of(session_id))
    if (mark := recording.mark(instance.id)).full:
        return False
    batch = checked(Batch, await _ask(instance, "replay.take", after=mark.taken))
    if not batch.entries:
        return False
    lines = await asyncio.to_thread(batch.lines, mark.taken)
    async with node.lock(f"{session_id}.replay"):
        if recording.mark(instance.id) != mark:  # Another worker was quicker.
            return True
        recording.append(lines, instance.id, batch.after + len(batch.entries))
    return batch.more


async def _ask(instance: Instance, op: str, **arguments: Any) -> dict[str, Any]:
    with await Exchange.begin(instance, op, arguments) as exchange:
        return await exchange.result()
