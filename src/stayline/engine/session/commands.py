"""Carries out a client's command in a session that this worker owns."""

import base64
import json

from stayline.core import State, inputs
from stayline.engine.auth import permissions
from stayline.engine.auth.quotas import Quotas
from stayline.engine.journal import views
from stayline.engine.ops.shared_blobs import SharedBlobs
from stayline.engine.session.agents import AgentRegistry
from stayline.engine.session.runner import Session
from stayline.engine.session.updating import update
from stayline.protocol import commands
from stayline.protocol.errors import InvalidRequest, NotFound, ProviderError
from stayline.protocol.principal import Principal
from stayline.protocol.views import ACTIVE


class CommandHandler:
    def __init__(self, *, agents: AgentRegistry, quotas: Quotas, blobs: SharedBlobs) -> None:
        self._agents, self._quotas, self._blobs = agents, quotas, blobs

    async def handle(
        self,
        session: Session,
        principal: Principal,
        command: commands.Command,
        audio_ms: int | None = None,
    ) -> None:
        """Returns once the command has had its effect, and that is stored.

        `audio_ms` is how much of the caller's audio came before it.
        """
        if principal.kind not in ("operator", "client") and is_metered(command, session.state):
            self._quotas.spend_end_users_command(session.state.id)
        permissions.check_command(principal, command, session.state)
        if not principal.controls:
            # Or a caller could use up an id, and make a controller's command look like a repeat.
            command = command.model_copy(update={"id": views.CALLERS_ID + command.id})
        with session.held():
            await self._execute(session, principal, command, audio_ms)

    async def _execute(
        self,
        session: Session,
        principal: Principal,
        command: commands.Command,
        audio_ms: int | None,
    ) -> None:
        state = session.state
        match command:
            case commands.Update():
                await update(session, principal, command, self._agents, self._blobs)
            case commands.Show():
                try:
                    image = base64.b64decode(command.image, validate=True)
                except ValueError:
                    raise InvalidRequest("image must be standard base64.") from None
                session.pipeline.see(image, command.media_type)
            case commands.EndTurn():
                await session.pipeline.end_turn(audio_ms)
            case commands.Approve():  # Its tool cannot run until the session is open.
                await session.started()
                session.obey(command)
            case commands.ToolResult():
                if not state.has_made(command.call_id):
                    raise NotFound(f"There is no tool call '{command.call_id}' in this session.")
                session.obey(as_fact(command))
            case commands.Start() | commands.Resume():
                if state.spec.conversation:
                    await self._agents.fetch_models(state.agent)
                before = state.status
                session.obey(command)
                if before not in ACTIVE:
                    await self._quotas.started(principal, state.id, again=before != "idle")
                await session.started()
                if state.status == "error":
                    await session.workspace.settled()
                    raise session.workspace.failure or ProviderError(
                        state.reason or "The session could not start.", state.failed_stage
                    )
            case commands.Stop() | commands.Pause():
                if state.status == "starting" and isinstance(command, commands.Pause):
                    await session.started()
                earlier = session.workspace.failure
                session.obey(command)
                await session.stored(lambda: state.status != "stopping")
                await session.workspace.settled()
                if (failure := session.workspace.failure) and failure is not earlier:
                    await session.stored()
                    raise failure
            case _:
                session.obey(command)
        await session.stored()


def is_metered(command: commands.Command, state: State) -> bool:
    """A tool has had its effect by now, so its result is never turned away for a rate limit."""
    return not (isinstance(command, commands.ToolResult) and command.call_id in state.unsettled)


def as_fact(command: commands.ToolResult) -> inputs.ToolReturned:
    result = command.result
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return inputs.ToolReturned(command.call_id, "error" if command.is_error else "ok", text)
