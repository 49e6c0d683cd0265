"""Attaches a client to a session that this worker owns, and replays the events that it missed."""

import asyncio
from collections.abc import AsyncIterator

from stayline.core import State
from stayline.engine.auth import permissions
from stayline.engine.auth.quotas import Quotas
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.journal.reader import Reader
from stayline.engine.session.commands import CommandHandler, is_metered
from stayline.engine.session.connection import Connection
from stayline.engine.session.runner import Session
from stayline.protocol import commands, events
from stayline.protocol.errors import InvalidRequest, WrongState
from stayline.protocol.principal import Principal
from stayline.protocol.views import ACTIVE

MAX_CONNECTIONS = 64
_REPLAY_PAGE = 200


class Attacher:
    def __init__(
        self, *, handler: CommandHandler, quotas: Quotas, reader: Reader, tasks: BackgroundTasks
    ) -> None:
        self._handler, self._quotas, self._reader, self._tasks = handler, quotas, reader, tasks

    def attach(
        self, session: Session, principal: Principal, hello: commands.Hello, sink: events.Sink
    ) -> Connection:
        """A client that was away when its part ended is told what it missed, and then that."""
        permissions.check_attach(principal, hello)
        state = session.state
        ending = _missed_ending(state, hello) if hello.resuming else None
        if hello.role != "caller":
            if hello.audio_in or hello.audio_out:
                raise InvalidRequest("Only a caller has audio. Leave out audio_in and audio_out.")
            if len(session.connections) >= MAX_CONNECTIONS:
                raise InvalidRequest(f"This session has {MAX_CONNECTIONS} connections. Close one.")
        elif not ending:
            _check_callable(state, hello)
        if state.agent.text_only and not ending:
            hello = hello.model_copy(update={"audio_in": None, "audio_out": None})

        host = _Host(session, self._handler, self._quotas, for_caller=hello.role == "caller")
        connection = Connection(host, session.pipeline, principal, hello, sink, self._tasks)
        if ending:
            self._greet(session, connection, state.seq if ending.reason == "stopped" else 0)
            connection.close(ending)
        else:
            self._greet(session, connection, session.stored_seq)
            session.connections.add(connection)
            if state.status == "running":
                session.pipeline.run_media()
        return connection

    def _greet(self, session: Session, connection: Connection, replay_upto: int) -> None:
        state, after = session.state, connection.hello.after
        connection.send(
            events.Ready(
                session_id=state.id,
                status=state.status,
                epoch=session.claim.epoch,
                last_seq=session.stored_seq,
                text_only=state.agent.text_only,
            )
        )
        if after is not None and after < replay_upto:
            connection.replay(self._stored_events(session, after, replay_upto))

    async def _stored_events(
        self, session: Session, after: int, upto: int
    ) -> AsyncIterator[list[events.Event]]:
        claim = session.claim
        if upto > session.stored_seq:  # Its ending is still being written.
            with session.held():
                await session.stored()
        while after < upto:
            count = min(_REPLAY_PAGE, upto - after)
            yield await self._reader.events(claim.project, claim.session_id, after, count)
            after += count


class _Host:
    """One connection's way into its session."""

    def __init__(
        self, session: Session, handler: CommandHandler, quotas: Quotas, *, for_caller: bool
    ) -> None:
        self._session, self._handler, self._quotas = session, handler, quotas
        self._for_caller, self._in_order = for_caller, asyncio.Lock()

    async def execute(
        self, principal: Principal, command: commands.Command, audio_ms: int | None
    ) -> None:
        """Unlike a request, a connection's command has not yet been held against any limit."""
        state, quotas = self._session.state, self._quotas
        if is_metered(command, state):
            own = self._for_caller and principal.kind == "client"  # It may have come by a grant.
            quotas.spend_request(principal.delegate("caller", state.id) if own else principal)
        async with self._in_order:
            if isinstance(command, commands.Start) and state.status not in ACTIVE:
                await quotas.check_sessions(principal)
        await self._handler.handle(self._session, principal, command, audio_ms)

    def heard_ms(self) -> int | None:
        return self._session.heard_ms()

    def offered(self) -> None:
        self._session.connections.offered()

    def detach(self, connection: Connection, *, dropped: bool) -> None:
        self._session.connections.remove(connection, dropped=dropped)
        self._session.release_if_unused()


def _check_callable(state: State, hello: commands.Hello) -> None:
    if not state.spec.conversation:
        raise WrongState("This session has only a workspace, so there is no call to join.")
    if state.status in ("stopped", "error") or (state.status == "stopping" and not hello.resuming):
        raise WrongState(f"Cannot join in {state.status} state. Start the session again first.")


def _missed_ending(state: State, hello: commands.Hello) -> events.Closed | None:
    if state.status in ("stopped", "error") and (
        hello.role == "caller" or (hello.after or 0) < state.status_seq
    ):
        return events.Closed(reason="stopped")
    if hello.role == "caller" and state.caller_instance not in (None, hello.instance):
        return events.Closed(reason="displaced")
    return None
