"""Gets a request to its session, on this worker or another. A silent owner is taken over."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from stayline.config.log import log
from stayline.core import inputs
from stayline.engine.base import peer_messages as messages
from stayline.engine.base.peers import Exchange, Peers
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.cluster.ownership import Closing, Elsewhere, Ownership
from stayline.engine.cluster.relay import Relay, serve_relay
from stayline.engine.session.attach import Attacher
from stayline.engine.session.commands import CommandHandler, as_fact
from stayline.engine.session.connection import Attached
from stayline.engine.session.runner import Session
from stayline.engine.session.running_tools import RunningTools
from stayline.protocol import commands, events
from stayline.protocol.errors import StaylineError, Unavailable
from stayline.protocol.principal import Principal
from stayline.store.sessions import Claim, Moved, Store

T = TypeVar("T")
_ATTEMPTS = 8
_RETRY_PAUSES_S = (0, 0.25, 1, 2, 4, 8, 15, 30)
_Announced = inputs.FileKept | inputs.ContextsBound
_ANNOUNCE_PAUSES_S = (0.25, 1, 2)


class Router:
    def __init__(
        self,
        *,
        owned: Ownership,
        handler: CommandHandler,
        attacher: Attacher,
        running_tools: RunningTools,
        peers: Peers,
        store: Store,
        tasks: BackgroundTasks,
    ) -> None:
        self._owned, self._handler, self._attacher = owned, handler, attacher
        self._running_tools, self._peers = running_tools, peers
        self._store, self._tasks = store, tasks
        self._relays: set[Relay] = set()
        peers.on(messages.Execute, self._on_execute)
        peers.on(messages.Connect, self._on_connect)
        peers.on(messages.Announce, self._on_announce)

    async def route(
        self,
        project: str,
        session_id: str,
        here: Callable[[Session], Awaitable[T]],
        there: Callable[[str], Awaitable[T]],
        *,
        to_stop: str | None = None,
    ) -> T:
        """Either may be called again, if the session moves meanwhile. `there` gets its owner."""
        over = None
        for attempt in range(_ATTEMPTS):
            try:
                try:
                    async with self._owned.use(
                        project, session_id, self, over=over, to_stop=to_stop
                    ) as s:
                        return await here(s)
                except Elsewhere as elsewhere:
                    over = elsewhere.owner
                except Closing:
                    tried, over = over, await self._store.owner(project, session_id)
                    if over in (None, "", tried, self._peers.name):
                        raise
                assert over
                return await there(over)
            except Moved:
                await asyncio.sleep(0.01 * attempt)
        raise Unavailable("The session keeps moving between workers. Try again.")

    async def ours(self, project: str, session_id: str) -> Session:
        """For the handler of another worker's request."""
        if session := await self._owned.loaded((project, session_id)):
            return session
        raise Moved("That worker no longer has the session.")

    async def execute(self, who: Principal, session_id: str, command: commands.Command) -> None:
        async def there(owner: str) -> None:
            request = messages.Execute(who=who, session_id=session_id, command=command)
            await self._peers.ask(owner, request)

        to_stop = "requested" if isinstance(command, commands.Stop) and who.controls else None
        try:
            await self.route(
                who.project,
                session_id,
                lambda s: self._handler.handle(s, who, command),
                there,
                to_stop=to_stop,
            )
        except Closing:
            if not (isinstance(command, commands.ToolResult) and who.kind == "operator"):
                raise
            try:
                await self._owned.record_result(who.project, session_id, as_fact(command))
            except Elsewhere:
                raise Closing from None
        if isinstance(command, commands.ToolResult) and who.kind == "operator":
            self._running_tools.ended(command.call_id)

    async def deliver(self, claim: Claim, result: inputs.ToolReturned) -> None:
        """The result of a tool that ran here, for a session that may have moved on."""
        command = commands.ToolResult(
            call_id=result.call_id, result=result.result, is_error=result.outcome == "error"
        )
        try:
            for pause_s in _RETRY_PAUSES_S if result.outcome != "unknown" else ():
                await asyncio.sleep(pause_s)
                with suppress(Unavailable):
                    await self.execute(
                        Principal("operator", claim.project), claim.session_id, command
                    )
                    return
        except StaylineError as error:
            log.warning(f"A tool's result could not be stored: {error}", call=result.call_id)
        finally:
            self._running_tools.ended(result.call_id)

    async def announce(self, project: str, session_id: str, facts: Sequence[_Announced]) -> None:
        """Tells a session, wherever it is by now, what its workspace has shown or bound."""

        async def there(owner: str) -> None:
            request = messages.Announce(
                project=project,
                session_id=session_id,
                files=[fact for fact in facts if isinstance(fact, inputs.FileKept)],
                bound=[fact.bindings for fact in facts if isinstance(fact, inputs.ContextsBound)],
            )
            await self._peers.ask(owner, request)

        async def tell() -> None:
            await self.route(project, session_id, lambda s: _announce(s, facts), there)

        if not facts:
            return
        for pause_s in _ANNOUNCE_PAUSES_S:
            with suppress(Unavailable):
                await tell()
                return
            await asyncio.sleep(pause_s)
        await tell()

    async def connect(
        self, who: Principal, session_id: str, hello: commands.Hello, sink: events.Sink
    ) -> Attached:
        """A conversation lives where its caller is. Anyone else is relayed to it."""
        if hello.role == "caller":
            newcomer = None if hello.resuming else hello.instance or ""
            async with self._owned.take(who.project, session_id, self, newcomer) as session:
                return self._attacher.attach(session, who, hello, sink)

        async def here(session: Session) -> Attached:
            return self._attacher.attach(session, who, hello, sink)

        async def there(owner: str) -> Attached:
            request = messages.Connect(who=who, session_id=session_id, hello=hello)
            asking = await self._peers.begin(owner, request)
            return await Relay.open(asking, sink, self._tasks, self._relays)

        return await self.route(who.project, session_id, here, there)

    def drop_relays(self) -> None:
        """Their clients connect again, to another worker."""
        for relay in list(self._relays):
            relay.disconnect(dropped=True)

    async def _on_execute(self, request: messages.Execute, exchange: Exchange) -> None:
        session = await self.ours(request.who.project, request.session_id)
        await self._handler.handle(session, request.who, request.command)

    async def _on_connect(self, request: messages.Connect, exchange: Exchange) -> None:
        who, hello = request.who, request.hello
        session = await self.ours(who.project, request.session_id)
        await serve_relay(exchange, partial(self._attacher.attach, session, who, hello))

    async def _on_announce(self, request: messages.Announce, exchange: Exchange) -> None:
        with (session := await self.ours(request.project, request.session_id)).held():
            await _announce(session, [*request.files, *map(inputs.ContextsBound, request.bound)])


async def _announce(session: Session, facts: Sequence[_Announced]) -> None:
    for fact in facts:
        session.obey(fact)
    await session.stored()
