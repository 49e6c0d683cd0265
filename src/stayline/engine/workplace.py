"""A session's workspace: carries out the effects that concern it, and lets clients use it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from stayline.config.log import log
from stayline.core import effects, inputs
from stayline.protocol.errors import (
    InvalidRequest,
    LimitReached,
    StaylineError,
    WorkspaceError,
    WrongState,
)
from stayline.protocol.operations.system import CallTool, ToolFile
from stayline.protocol.specs import ToolSpec
from stayline.tools.outcomes import Result, not_run, unknown
from stayline.workspace.box import Box
from stayline.workspace.lifecycle import Lifecycle
from stayline.workspace.services import tools

if TYPE_CHECKING:
    from stayline.engine.session import Session

SHOWN = "shown"
_MAX_SHOWN_BYTES = 256 * 2**20
_MODEL_CHARS = 8_000
_TOOL_TIMEOUT_S = 90


class Workplace:
    def __init__(self, session: "Session") -> None:
        self.failure: StaylineError | None = None  # Of the latest start, pause or stop.
        self._session = session
        self._lifecycle: Lifecycle | None = None
        self._change: asyncio.Task[None] | None = None
        self._users = 0

    @property
    def lifecycle(self) -> Lifecycle:
        session, claim = self._session, self._session.claim
        if not (spec := session.state.spec.workspace):
            raise InvalidRequest("This session has no workspace. Make one with workspace=True.")
        if not self._lifecycle:
            keeper, spec = session.runtime.keeper(), session.vault.unseal(spec)
            self._lifecycle = Lifecycle(Box(keeper, claim.project, claim.session_id, spec))
        return self._lifecycle

    def tool_specs(self) -> list[ToolSpec]:
        spec = self._session.state.spec.workspace
        return [
            ToolSpec(
                name=tool.name,
                description=tool.description,
                parameters=tool.input_schema,
                executor="workspace",
                timeout=_TOOL_TIMEOUT_S,
            )
            for tool in map(tools.describe, tools.chosen(spec.tools if spec else ()))
        ]

    async def open(self) -> None:
        await self.settled()
        self.failure = None
        try:
            await self._run()
        except StaylineError as error:
            self.failure = error
            raise

    def perform(self, effect: effects.FreezeWorkspace | effects.ReleaseWorkspace) -> None:
        self._change = self._session.runtime.tasks.spawn(self._perform(effect, self._change))

    async def settled(self) -> None:
        """Waits for the pause or stop that is under way."""
        if self._change:
            await asyncio.wait([self._change])

    async def unwound(self) -> None:
        """After `let_go`, waits until nothing of ours can still start the workspace."""
        if self._lifecycle:
            await self._lifecycle.at_rest()

    def let_go(self) -> None:
        if self._change and self._change is not asyncio.current_task():
            self._change.cancel()
        if self._lifecycle:
            self._lifecycle.let_go()

    @asynccontextmanager
    async def entered(self) -> AsyncIterator[Box]:
        """The running workspace. While anyone is in it, the session is not idle."""
        session, state, lifecycle = self._session, self._session.state, self.lifecycle
        if state.status == "starting":
            await session.stored(lambda: state.status != "starting")
        if state.status != "running":
            fix = "Resume" if state.status == "paused" else "Start"
            raise WrongState(f"Cannot use the workspace in {state.status} state. {fix} it first.")
        self._count_users(+1)
        try:
            if not lifecycle.running:
                await self._run()
            yield lifecycle.box
        finally:
            self._count_users(-1)

    async def run_tool(self, call: effects.RunTool) -> Result:
        began = False
        try:
            async with self.entered() as box:
                began = True
                result = await box.call(CallTool(name=call.name, arguments=call.arguments))
        except StaylineError as error:
            return unknown(str(error).rstrip(".")) if began else not_run(str(error))
        text = tools.shortened(result.text, _MODEL_CHARS)
        try:
            await self.show(result.files, call.call_id)
        except StaylineError as error:
            text += f"\n[Nothing was shown to the user: {error}]"
        return "error" if result.is_error else "ok", text

    async def show(self, files: Sequence[ToolFile], call_id: str = "") -> None:
        folder = self.lifecycle.box.folder / SHOWN

        def keep(file_id: str, data: bytes) -> None:
            folder.mkdir(exist_ok=True)
            if sum(kept.stat().st_size for kept in folder.iterdir()) > _MAX_SHOWN_BYTES:
                raise LimitReached(f"A session can show {_MAX_SHOWN_BYTES >> 20} MiB in all.")
            (folder / file_id).write_bytes(data)

        for file in files:
            file_id = f"file_{secrets.token_hex(10)}"
            try:
                await asyncio.to_thread(keep, file_id, file.data)
            except OSError as error:
                raise WorkspaceError(f"{file.name} could not be kept: {error.strerror}.") from None
            shown = inputs.FileKept(file_id, file.name, file.media_type, len(file.data), call_id)
            self._session.feed(shown)

    async def _run(self) -> None:
        if await _explained(self.lifecycle.run()):
            message = "The workspace had ended, and was started again with its files."
            self._session.feed(inputs.Warned("workspace_restarted", message))

    async def _perform(self, effect: object, earlier: asyncio.Task[None] | None) -> None:
        session, stopping = self._session, isinstance(effect, effects.ReleaseWorkspace)
        with session.held():
            if earlier:
                await asyncio.wait([earlier])
            problem = None
            try:
                await _explained(self.lifecycle.stop() if stopping else self.lifecycle.pause())
            except StaylineError as error:
                problem = inputs.Failure(str(error), code=error.code)
                self.failure = error
            session.feed(inputs.WorkspaceSettled(released=stopping, error=problem))

    def _count_users(self, change: int) -> None:
        self._users += change
        if self._users == max(change, 0):
            self._session.feed(inputs.WorkspaceUsed(busy=bool(self._users)))


async def _explained(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await work
    except StaylineError:
        raise
    except Exception as error:
        log.exception("A workspace failed")
        raise WorkspaceError(f"The workspace failed: {error}") from None
