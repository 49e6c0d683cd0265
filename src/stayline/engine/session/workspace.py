"""A session's workspace: carries out the effects that concern it, and lets clients use it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property

from stayline.config.log import log
from stayline.core import State, effects, inputs
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.base.workspace_address import Address, Step
from stayline.engine.journal.vault import Vault
from stayline.engine.placement.placement import Placement
from stayline.engine.placement.ref import NodeLost, WorkspaceRef
from stayline.engine.session.running_tools import RunningTools
from stayline.engine.session.task_models import spec_of
from stayline.protocol.errors import InvalidRequest, StaylineError, WrongState
from stayline.protocol.operations.system import CallTool
from stayline.protocol.prompt import Image
from stayline.protocol.specs import ToolSpec
from stayline.protocol.workspace import is_saved_at_stop
from stayline.store.sessions import Claim, Fenced, Moved
from stayline.tools.outcomes import Result, not_run, unknown
from stayline.workspace.lifecycle import sync_failed
from stayline.workspace.services import tools

_TASK_RESULT_CHARS = 16_000
_RETRY_S, _RETRY_FAILED_S = 1, 15
_CANCELLED: Result = (
    "error",
    "It was stopped as its task ended, and may have done part of its work.",
)


class SessionWorkspace:
    def __init__(
        self,
        *,
        state: State,
        claim: Claim,
        vault: Vault,
        feed: Callable[[inputs.Input], None],
        held: Callable[[], AbstractContextManager[None]],
        started: Callable[[], Awaitable[None]],
        leaving: Callable[[], bool],
        on_fenced: Callable[[Fenced], None],
        on_images: Callable[[str, list[Image]], None],
        announce: Callable[[str, str, Sequence[inputs.FileKept]], Awaitable[None]],
        placement: Placement,
        running_tools: RunningTools,
        tasks: BackgroundTasks,
    ) -> None:
        self.failure: StaylineError | None = None  # Of the latest start, pause or stop.
        self._state, self._claim, self._vault, self._feed = state, claim, vault, feed
        self._held, self._started, self._leaving = held, started, leaving
        self._on_fenced, self._on_images, self._announce = on_fenced, on_images, announce
        self._placement, self._running_tools, self._tasks = placement, running_tools, tasks
        self._open_ref: WorkspaceRef | None = None
        self._change: asyncio.Task[None] | None = None
        self._watch: asyncio.Task[None] | None = None
        self._changing = asyncio.Lock()
        self._node_lost = self._deleting = False
        self._users = 0

    @cached_property
    def address(self) -> Address:
        claim = self._claim
        if not (spec := self._state.spec.workspace):
            raise InvalidRequest("This session has no workspace. Make one with workspace=True.")
        node = self._state.node
        return Address(claim.project, claim.session_id, node, self._vault.unseal(spec))

    @property
    def _ref(self) -> WorkspaceRef:
        self._open_ref = self._open_ref or self._placement.at(self.address)
        return self._open_ref

    @property
    def may_hold_changes(self) -> bool:
        """That belong in a context."""
        spec = self._state.spec.workspace
        return bool(spec and any(map(is_saved_at_stop, spec.contexts)))

    def tool_specs(self) -> list[ToolSpec]:
        spec = self._state.spec.workspace
        return [spec_of(name) for name in tools.chosen(spec.tools if spec else ())]

    async def open(self) -> None:
        """A call that has moved does not wait for its workspace, and none fails for a lost node."""
        await self.settled()
        self.failure, state = None, self._state
        if not (state.spec.conversation and state.reason == "recovered"):
            try:
                with suppress(NodeLost):
                    await self.take("run")
            except StaylineError as error:
                self.failure = error
                raise
        self._keep_attended()

    def perform(self, effect: effects.FreezeWorkspace | effects.ReleaseWorkspace) -> None:
        self._change = self._tasks.spawn(self._perform(effect, self._change))

    async def settled(self) -> None:
        """Waits for the pause or stop that is under way."""
        if self._change:
            await asyncio.wait([self._change])

    def let_go(self) -> None:
        if self._change and self._change is not asyncio.current_task():
            self._change.cancel()
        self._leave()

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """While anyone is in the workspace, the session is not idle."""
        with self._held():
            self._count_users(+1)
            try:
                yield
            finally:
                self._count_users(-1)

    @contextmanager
    def closed_to_calls(self) -> Iterator[None]:
        """For a delete: a write that was let in now would be acknowledged, and then erased."""
        self._deleting = True
        try:
            yield
        finally:
            self._deleting = False

    async def admit(self) -> None:
        """Returns once the workspace is running."""
        state = self._state
        if state.status == "starting":
            await self._started()
        if state.status != "running":
            fix = "Resume" if state.status == "paused" else "Start"
            raise WrongState(f"Cannot use the workspace in {state.status} state. {fix} it first.")
        if self._deleting:
            raise WrongState("The workspace is being deleted.")
        if self._node_lost and self._changing.locked():  # Or all would queue to find that out.
            raise NodeLost
        await self.take("run")

    async def run_tool(self, call: effects.RunTool, task_id: str) -> Result:
        """It runs to its end here, even if the session moves, unless its task ends first."""
        if not task_id:
            return await self._run_tool(call, task_id)
        task = self._state.tasks.get(task_id)
        if not task or task.end:
            return not_run("its task had ended")
        result = await self._running_tools.unless_cancelled(
            call.call_id, self._run_tool(call, task_id)
        )
        return result or _CANCELLED

    async def _run_tool(self, call: effects.RunTool, task_id: str) -> Result:
        """What a task looks at is for its own model. The caller sees only what it shows."""
        operation = CallTool(name=call.name, arguments=call.arguments)
        began, show = False, not task_id or call.name == "show_file"
        try:
            with self.occupied():
                ref = self._ref
                with suppress(Moved):
                    await self.admit()
                began = True
                result, kept = await ref.call(operation, show=show)
        except StaylineError as error:
            ran = began and not isinstance(error, NodeLost)
            return unknown(str(error).rstrip(".")) if ran else not_run(str(error))
        text, shown = result.text, [replace(file, call_id=call.call_id) for file in kept]
        if task_id:
            text = tools.shortened(text, _TASK_RESULT_CHARS)
            images = [f for f in result.files if f.media_type in ("image/png", "image/jpeg")]
            self._on_images(task_id, [Image(f.media_type, f.data) for f in images])
        try:
            await self._announce(self.address.project, self.address.session_id, shown)
        except StaylineError as error:
            text += f"\n[Nothing was shown to the user: {error}]"
        return "error" if result.is_error else "ok", text

    async def take(self, step: Step) -> None:
        """Steps are taken in the order in which they were asked for."""
        async with self._changing:
            await self._take(step)

    async def _take(self, step: Step) -> None:
        if self._leaving():
            raise Fenced
        try:
            warnings = await self._ref.change(step, self._claim.owner)
        except Moved:
            if not self._leaving():
                self._on_fenced(Fenced())
            raise
        except NodeLost as error:
            if not self._node_lost:
                self._feed(inputs.Warned("workspace_unreachable", str(error)))
            self._node_lost = True
            raise
        self._node_lost = False
        for code, message in warnings:
            self._feed(inputs.Warned(code, message))

    def _keep_attended(self) -> None:
        async def watch() -> None:
            while True:
                await self._ref.unattended.wait()
                try:
                    async with self._changing:
                        await self._take("pause" if state.status == "paused" else "run")
                except NodeLost:
                    await asyncio.sleep(_RETRY_S)
                except StaylineError as error:
                    if not isinstance(error, Moved):
                        log.warning(f"A workspace was not taken up: {error}", session=state.id)
                    await asyncio.sleep(_RETRY_FAILED_S)

        state = self._state
        if not (self._watch or self._leaving()):
            self._watch = self._tasks.spawn(watch())

    def _leave(self) -> None:
        if self._watch:
            self._watch.cancel()
        if self._open_ref:
            self._open_ref.let_go()
        self._watch = self._open_ref = None

    async def _perform(self, effect: object, earlier: asyncio.Task[None] | None) -> None:
        stopping = isinstance(effect, effects.ReleaseWorkspace)
        with self._held():
            if earlier:
                await asyncio.wait([earlier])
            problem = None
            try:
                await (self._stop() if stopping else self._pause())
            except StaylineError as error:
                problem = inputs.Failure(str(error), code=error.code)
                self.failure = error
            self._feed(inputs.WorkspaceSettled(released=stopping, error=problem))

    async def _pause(self) -> None:
        with suppress(NodeLost):  # It is paused when the node is back.
            await self.take("pause")
        self._keep_attended()

    async def _stop(self) -> None:
        if self._watch:
            self._watch.cancel()
        try:
            await self.take("stop")
        except NodeLost as error:  # The node reaps it when it is back.
            if self.may_hold_changes:
                raise sync_failed(error) from None
        finally:
            self._leave()

    def _count_users(self, change: int) -> None:
        self._users += change
        if self._users == max(change, 0):
            self._feed(inputs.WorkspaceUsed(busy=bool(self._users)))
