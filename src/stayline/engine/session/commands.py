"""Where clients' commands and connections reach a session. Who may do what is checked here."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator

from stayline.core import inputs
from stayline.core.journal.state import State
from stayline.engine.journal import views
from stayline.engine.session.connection import Connection
from stayline.engine.session.runner import Session
from stayline.engine.session.updating import update
from stayline.protocol import commands, events
from stayline.protocol.errors import Forbidden, InvalidRequest, NotFound, ProviderError, WrongState
from stayline.protocol.principal import Principal
from stayline.protocol.views import ACTIVE

MAX_CONNECTIONS = 64
_REPLAY_PAGE = 200


class CommandHandler:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._for_caller = False
        self._in_order = asyncio.Lock()

    async def execute(
        self, principal: Principal, command: commands.Command, audio_ms: int | None = None
    ) -> None:
        """One from a connection, which no limit has yet been held against."""
        state, quotas = self._session.state, self._session.runtime.quotas
        if self._counts(command):
            own = self._for_caller and principal.kind == "client"  # It may have come by a grant.
            quotas.spend_request(principal.delegate("caller", state.id) if own else principal)
        async with self._in_order:
            if isinstance(command, commands.Start) and state.status not in ACTIVE:
                await quotas.check_sessions(principal)
        await self.carry_out(principal, command, audio_ms)

    async def carry_out(
        self, principal: Principal, command: commands.Command, audio_ms: int | None = None
    ) -> None:
        """Returns once the command has had its effect, and that is stored.

        `audio_ms` is how much of the caller's audio came before it.
        """
        if principal.kind not in ("operator", "client") and self._counts(command):
            self._session.runtime.quotas.spend_end_users_command(self._session.state.id)
        if not principal.controls:
            self._check_callers(command)
            # Or a caller could use up an id, and make a controller's command look like a repeat.
            command = command.model_copy(update={"id": views.CALLERS_ID + command.id})
        with self._session.held():
            await self._execute(principal, command, audio_ms)

    async def _execute(
        self, principal: Principal, command: commands.Command, audio_ms: int | None
    ) -> None:
        session, state = self._session, self._session.state
        match command:
            case commands.Update():
                await update(session, principal, command)
            case commands.Show():
                try:
                    image = base64.b64decode(command.image, validate=True)
                except ValueError:
                    raise InvalidRequest("image must be standard base64.") from None
                session.pipeline.see(image, command.media_type)
            case commands.EndTurn():
                await session.pipeline.end_turn(audio_ms)
            case commands.Approve():  # Its tool cannot run until the session is open.
                await session.stored(lambda: state.status != "starting")
                session.obey(command)
            case commands.ToolResult():
                self._tool_result(command)
            case commands.Start() | commands.Resume():
                if state.spec.conversation:
                    await session.runtime.prepare(state.agent)
                before = state.status
                session.obey(command)
                if before not in ACTIVE:
                    await session.runtime.quotas.started(
                        principal, state.id, again=before != "idle"
                    )
                await session.stored(lambda: state.status != "starting")
                if state.status == "error":
                    await session.workspace.settled()
                    raise session.workspace.failure or ProviderError(
                        state.reason or "The session could not start.", state.failed_stage
                    )
            case commands.Stop() | commands.Pause():
                if state.status == "starting" and isinstance(command, commands.Pause):
                    await session.stored(lambda: state.status != "starting")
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

    def connect(self, principal: Principal, hello: commands.Hello, sink: events.Sink) -> Connection:
        session, state = self._session, self._session.state
        if hello.as_worker and principal.kind != "operator":
            raise Forbidden("as_worker is for code that the server has loaded with --app.")
        if hello.role != "caller":
            if hello.audio_in or hello.audio_out:
                raise InvalidRequest("Only a caller has audio. Leave out audio_in and audio_out.")
            if len(session.connections) >= MAX_CONNECTIONS:
                raise InvalidRequest(f"This session has {MAX_CONNECTIONS} connections. Close one.")
        elif hello.resuming and (reason := _missed_ending(state, hello)):
            return self._see_off(principal, hello, sink, reason)
        elif not state.spec.conversation:
            raise WrongState("This session has only a workspace, so there is no call to join.")
        elif state.status in ("stopped", "error") or (
            state.status == "stopping" and not hello.resuming
        ):
            raise WrongState(f"Cannot join in {state.status} state. Start the session again first.")
        if state.agent.text_only:
            hello = hello.model_copy(update={"audio_in": None, "audio_out": None})

        if hello.role != "caller" and hello.resuming and (reason := _missed_ending(state, hello)):
            return self._see_off(principal, hello, sink, reason)

        self._for_caller = hello.role == "caller"
        connection = self._greet(principal, hello, sink, replay_upto=session.journal.stored_seq)
        session.connections.add(connection)
        if state.status == "running":
            session.pipeline.run_media()
        return connection

    def _see_off(
        self, principal: Principal, hello: commands.Hello, sink: events.Sink, closed: events.Closed
    ) -> Connection:
        """A client that was away when its part ended is told what it missed, and then that."""
        upto = self._session.state.seq if closed.reason == "stopped" else 0
        connection = self._greet(principal, hello, sink, replay_upto=upto)
        connection.close(closed)
        return connection

    def _greet(
        self, principal: Principal, hello: commands.Hello, sink: events.Sink, replay_upto: int
    ) -> Connection:
        session, state = self._session, self._session.state
        connection = Connection(
            self, session.pipeline, principal, hello, sink, session.runtime.tasks
        )
        connection.send(
            events.Ready(
                session_id=state.id,
                status=state.status,
                epoch=session.claim.epoch,
                last_seq=session.journal.stored_seq,
                text_only=state.agent.text_only,
            )
        )
        if hello.after is not None and hello.after < replay_upto:
            connection.replay(self._stored_events(hello.after, replay_upto))
        return connection

    def heard_ms(self) -> int | None:
        return self._session.heard_ms()

    def offered(self, connection: Connection) -> None:
        self._session.connections.offered()

    def detach(self, connection: Connection, *, dropped: bool) -> None:
        self._session.connections.remove(connection, dropped=dropped)
        self._session.release_if_unused()

    def _counts(self, command: commands.Command) -> bool:
        """Against a limit. A tool has had its effect by now, so its result is never turned away."""
        unsettled = self._session.state.unsettled
        return not (isinstance(command, commands.ToolResult) and command.call_id in unsettled)

    def _check_callers(self, command: commands.Command) -> None:
        """Refuses what a caller's token does not allow."""
        match command:
            case commands.KeepAlive() | commands.StartTurn() | commands.EndTurn() | commands.Show():
                return
            case commands.Press():
                return
            case commands.Think() if command.interruptable and not command.metadata:
                return
            case commands.ToolResult():
                call = self._session.state.unsettled.get(command.call_id)
                if call is None or call.executor == "caller":
                    return
        raise Forbidden(
            "A caller may send audio, text, keys, playback reports and its tools' results."
        )

    def _tool_result(self, command: commands.ToolResult) -> None:
        if not self._session.state.has_made(command.call_id):
            raise NotFound(f"There is no tool call '{command.call_id}' in this session.")
        self._session.obey(as_fact(command))

    async def _stored_events(self, after: int, upto: int) -> AsyncIterator[list[events.Event]]:
        claim, reader = self._session.claim, self._session.runtime.reader
        if upto > self._session.journal.stored_seq:  # Its ending is still being written.
            with self._session.held():
                await self._session.stored()
        while after < upto:
            count = min(_REPLAY_PAGE, upto - after)
            yield await reader.events(claim.project, claim.session_id, after, count)
            after += count


def as_fact(command: commands.ToolResult) -> inputs.ToolReturned:
    result = command.result
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return inputs.ToolReturned(command.call_id, "error" if command.is_error else "ok", text)


def _missed_ending(state: State, hello: commands.Hello) -> events.Closed | None:
    if state.status in ("stopped", "error") and (
        hello.role == "caller" or (hello.after or 0) < state.status_seq
    ):
        return events.Closed(reason="stopped")
    if hello.role == "caller" and state.caller_instance not in (None, hello.instance):
        return events.Closed(reason="displaced")
    return None
