"""The narrow waist: commands in, events out. Every call carries the principal that makes it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from stayline.config.folder import DataFolder
from stayline.config.settings import Config
from stayline.core.journal import records
from stayline.core.journal.state import State
from stayline.engine.admission import admitted, for_guest, warnings_about
from stayline.engine.app import App, with_app
from stayline.engine.archive import Archive
from stayline.engine.auth.api_keys import KeyRing, Revocations
from stayline.engine.auth.authenticator import Authenticator
from stayline.engine.base.capacity import Capacity
from stayline.engine.base.clock import Clock, SteadyClock
from stayline.engine.base.peers import Peers
from stayline.engine.base.secrets import Credentials, derive
from stayline.engine.cluster.ownership import Closing, Ownership
from stayline.engine.cluster.routing import Router
from stayline.engine.deletion import Deletion
from stayline.engine.journal import views
from stayline.engine.journal.reader import Reader
from stayline.engine.journal.transcript import Transcript
from stayline.engine.media.ticker import Ticker
from stayline.engine.ops.metrics import Metrics
from stayline.engine.ops.observer import Observer
from stayline.engine.ops.recordings import Recordings
from stayline.engine.ops.webhooks import Webhooks
from stayline.engine.runtime import Runtime
from stayline.engine.sealing import seal_old_sessions
from stayline.engine.session.commands import CommandHandler
from stayline.engine.session.connection import Attached
from stayline.engine.session.runner import Session
from stayline.engine.workspaces.activity import WorkspaceActivity
from stayline.engine.workspaces.api import Workspaces
from stayline.engine.workspaces.task_api import TaskApi
from stayline.net.outbound import Outbound
from stayline.net.peer_channel import Network
from stayline.net.urls import url_at
from stayline.protocol import commands, events
from stayline.protocol.errors import (
    Forbidden,
    InvalidRequest,
    ProviderError,
    StaylineError,
    Unavailable,
)
from stayline.protocol.principal import DEFAULT_PROJECT, Kind, Principal
from stayline.protocol.specs import AgentSpec, SessionFilter, SessionSpec
from stayline.protocol.views import ACTIVE, CallerToken, Message, SessionInfo, SessionPage, Turn
from stayline.providers._registry.catalog import Catalog
from stayline.store.sessions import EVER, Claim, Store, Window
from stayline.workspace.keeper import Surroundings

T = TypeVar("T")
_GUEST_TOKEN_TTL_S = 3_600


class Engine:
    """Make and use it on one event loop. It closes the store that it is given."""

    def __init__(
        self,
        config: Config,
        store: Store,
        master_secret: bytes,
        *,
        api_key: str | None = None,
        local_stands_in: bool = True,
        address: tuple[str, int] | None = None,
        folder: DataFolder | None = None,
        fetches_models: bool = False,
        app: App | None = None,
        network: Network | None = None,
    ) -> None:
        config_file = config._file
        self.config = config = with_app(config, app)
        self._app, self._folder = app, folder
        self.clock = Clock()
        self.outbound = Outbound(config.outbound.allow, address[1] if address else None)
        self.catalog = Catalog(config, self.outbound, local_stands_in=local_stands_in)
        self._store = store
        capacity = Capacity(config.server if address else None)
        peers, reader = Peers(network), Reader(store, master_secret, config.mask)
        metrics = Metrics(peers, capacity)
        credentials = Credentials(master_secret, api_key)
        self._runtime = Runtime(
            config,
            self.outbound,
            self.clock,
            Ticker(capacity),
            self._store,
            self.catalog,
            self._attend,
            lambda claim, result: self._router.deliver(claim, result),
            lambda *shown: self._activity.announce(*shown),
            fetches_models,
            peers,
            reader,
            capacity,
            folder.node() if folder else "",
            metrics,
            Observer(config, metrics),
            Webhooks(config.webhooks, store, self.outbound, self.clock, metrics, reader),
            Recordings(config.blobs, folder.path if folder else None, store),
            KeyRing(store, credentials.configured(config), Revocations(folder) if folder else None),
        )
        if folder:
            link_key = derive(master_secret, "links")
            private = [folder.database, Path("~").expanduser(), *filter(None, [config_file])]
            self._runtime.around = Surroundings(
                config,
                folder.path,
                self.outbound,
                link_key,
                lambda grant: self.workspaces.connect(grant),
                lambda project, *asked: self._tasks.call(Principal("client", project), *asked),
                address,
                private,
            )
        self.door = Authenticator(self._runtime, credentials)
        self._id_key = derive(master_secret, "session ids")
        self._owned = Ownership(self._runtime)
        self._router = Router(self._runtime, self._owned)
        own_url = config.public_url or url_at(*address) if address else None
        self._activity = WorkspaceActivity(self._runtime, self._router)
        self._tasks: TaskApi = TaskApi(self._runtime, self._router)
        self.workspaces: Workspaces = Workspaces(
            self._runtime, self._activity, self._tasks, own_url
        )
        self._deletion = Deletion(self._runtime, self._router, self.workspaces)
        self.archive = Archive(self._runtime, self._deletion, self.workspaces.info)
        self._keeping: list[asyncio.Task[None]] = []

    def keep_leases(self, *, resume: bool) -> None:
        """From now on, sessions left by a dead process are resumed, or else stopped."""
        chores = [
            self._owned.keep_leases(resume=resume),
            self.workspaces.keep(),
            self._runtime.webhooks.keep(),
            self.archive.keep(),
        ]
        if not (self._folder and self._folder.may_have_lost_its_secret()):
            chores.append(seal_old_sessions(self._store, self._runtime.reader, self.clock))
        self._keeping = list(map(self._runtime.tasks.spawn, chores))

    async def join_peers(self) -> None:
        """Call before all else, if the engine has a network."""
        await self._runtime.peers.listen()

    async def drain(self, timeout: float) -> None:
        """Hands over each call that can move. Then waits for those that cannot, and for tools."""
        self._owned.closing, runtime = True, self._runtime
        runtime.placement.retire()
        for relay in list(self._router.relays):
            relay.disconnect(dropped=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    await self._owned.hand_over_in_turn()
                    now_ms = SteadyClock().now_ms()
                    if not (
                        list(self._owned)
                        or runtime.placement.busy
                        or any(now_ms < at for at in runtime.running_tools.values())
                    ):
                        return
                    await asyncio.sleep(0.05)

    async def let_go(self, *, stop_sessions: bool) -> None:
        """Takes no more sessions. One that is not stopped goes on in the next engine to open it."""
        self._owned.closing = True
        self._runtime.placement.let_go()
        for chore in self._keeping:
            chore.cancel()
        await asyncio.gather(*(self._let_go(session, stop_sessions) for session in self._owned))

    async def close(self, *, stop_sessions: bool) -> None:
        await self.let_go(stop_sessions=stop_sessions)
        await self._runtime.close()
        await self.outbound.close()
        await self._store.close()

    async def check_ready(self) -> None:
        if self._owned.closing:
            raise Closing
        await self._store.check()

    async def metrics(self, principal: Principal) -> bytes:
        """Of every worker on this node."""
        principal.require_control()
        if principal.project != DEFAULT_PROJECT:
            raise Forbidden("Metrics cover every project, so they need a key of the default one.")
        workers: list[str] = []
        with suppress(Unavailable):
            workers = await self._store.workers(self._runtime.node, self.clock.now_ms())
        return await self._runtime.metrics.exposition(workers)

    async def open_call(
        self, principal: Principal, spec: SessionSpec, notes: Sequence[tuple[str, str]] = ()
    ) -> tuple[str, Principal]:
        """Makes and starts a session for one connection. Returns its id, and who to connect as."""
        if principal.kind == "caller":
            raise Forbidden("A caller's token is for one session, and cannot start another.")
        if principal.kind == "guest":
            spec = for_guest(self.config, principal, spec)
        client = principal
        if not principal.controls:
            client = principal.delegate("grantee" if principal.kind == "grant" else "client")
        session_id = (await self.create(client, spec, notes)).id
        try:
            await self.execute(client, session_id, commands.Start())
        except ProviderError:
            if principal.kind != "guest":
                raise
            raise ProviderError("The agent could not start. The server's log says why.") from None
        if principal.controls:
            return session_id, principal
        kind: Kind = "caller" if principal.kind == "guest" else "grantee"
        return session_id, principal.delegate(
            kind, session_id, self.door.expiry(_GUEST_TOKEN_TTL_S)
        )

    async def caller_token(self, principal: Principal, session_id: str, ttl: float) -> CallerToken:
        principal.require_control()
        await self._store.rows(principal.project, session_id, limit=0)
        caller = principal.delegate("caller", session_id, self.door.expiry(ttl))
        key_id = await self._runtime.key_behind(principal.key_id, session_id)
        return self.door.caller_token(replace(caller, key_id=key_id))

    async def join(self, principal: Principal, agent: str | None, text_only: bool) -> CallerToken:
        """Starts a session for someone who is to be its caller. A caller has one already."""
        if principal.session_id:
            return self.door.caller_token(principal)
        chosen = {"extends": agent, "text_only": True} if text_only else {"extends": agent}
        spec = SessionSpec(agent=AgentSpec.model_validate(chosen), idle_timeout=60)
        session_id, _ = await self.open_call(principal, spec)
        expires_at_ms = self.door.expiry(_GUEST_TOKEN_TTL_S)
        return self.door.caller_token(principal.delegate("caller", session_id, expires_at_ms))

    def session_id_for(self, outside_id: str) -> str:
        """Always the same for this name, on every worker, and as hard to guess as any other."""
        return f"ses_{derive(self._id_key, outside_id).hex()[:20]}"

    async def create(
        self,
        principal: Principal,
        spec: SessionSpec,
        notes: Sequence[tuple[str, str]] = (),
        *,
        session_id: str | None = None,
    ) -> SessionInfo:
        """Stores a new, idle session. Each note is the code and message of a warning."""
        principal.require_control()
        if self._owned.closing:
            raise Closing
        if spec.conversation and not spec.agent.text_only:
            with self._runtime.metrics.counting_refusals():
                self._runtime.capacity.check()
        await self.door.check_sessions(principal)
        spec = await admitted(self._runtime, self._app, principal, spec)
        warnings = (*notes, *warnings_about(spec))
        problems = [records.ProblemReported("warning", *note) for note in warnings]
        made = await self._owned.create(principal.project, spec, problems, session_id)
        info = views.info(made.state, principal.project, made.masker)
        return await self._with_workspace(principal, info, made.state)

    async def execute(
        self, principal: Principal, session_id: str, command: commands.Command
    ) -> None:
        _require_entry(principal, session_id)
        is_start = isinstance(command, commands.Start)
        if is_start and await self._store.status(session_id) not in ACTIVE:  # Else it is counted.
            await self.door.check_sessions(principal)
        await self._router.execute(principal, session_id, command)

    async def connect(
        self, principal: Principal, session_id: str, hello: commands.Hello, sink: events.Sink
    ) -> Attached:
        _require_entry(principal, session_id)
        if hello.role != "caller":
            principal.require_control()
        elif not hello.resuming and (hello.audio_in or hello.audio_out):
            with self._runtime.metrics.counting_refusals():
                self._runtime.capacity.check()
        return await self._router.connect(principal, session_id, hello, sink)

    async def info(self, principal: Principal, session_id: str) -> SessionInfo:
        principal.require_control()
        info, state = await self._owned.info(principal.project, session_id)
        info = await self._with_workspace(principal, info, state)
        owner = (
            await self._store.owner(principal.project, session_id)
            if info.status in ACTIVE
            else None
        )
        return info.model_copy(update={"worker": owner and owner.partition("@")[0]})

    async def history(
        self, principal: Principal, session_id: str, form: Callable[[Message], T]
    ) -> list[T]:
        """Each message in this form. A server should take text, which costs its calls least."""
        principal.require_control()
        await self._owned.replay(principal.project, session_id, found := Transcript(message=form))
        return found.messages

    async def turns(
        self, principal: Principal, session_id: str, form: Callable[[Turn], T]
    ) -> list[T]:
        principal.require_control()
        await self._owned.replay(principal.project, session_id, found := Transcript(turn=form))
        return found.turns

    async def events(
        self, principal: Principal, session_id: str, after: int, limit: int
    ) -> list[events.Event]:
        principal.require_control()
        return await self._runtime.reader.events(principal.project, session_id, after, limit)

    async def find(
        self, principal: Principal, wanted: SessionFilter, window: Window = EVER
    ) -> SessionPage:
        principal.require_control()
        if wanted.text and self._runtime.reader.masks(wanted.text):  # An old index may hold it.
            return SessionPage(sessions=[], next_cursor=None)
        return await self._store.find(principal.project, wanted, window)

    async def count(
        self, principal: Principal, wanted: SessionFilter, window: Window = EVER
    ) -> int:
        principal.require_control()
        return await self._store.count(principal.project, wanted, window)

    async def delete(
        self, principal: Principal, session_id: str, sync_context: bool | None = None
    ) -> None:
        """Its contexts are synced first, unless `sync_context` is False."""
        principal.require_control()
        await self._deletion.delete(principal.project, session_id, sync_context)

    async def _with_workspace(self, who: Principal, info: SessionInfo, state: State) -> SessionInfo:
        workspace = await self.workspaces.info(who, state)
        return info.model_copy(update={"workspace": workspace})

    async def _attend(self, name: str, claim: Claim) -> None:
        if not self._app:
            raise InvalidRequest(f"This session needs the Python agent {name}. Load it with --app.")
        info = await self.info(Principal("operator", claim.project), claim.session_id)
        await self._app.attend(name, info, self)

    async def _let_go(self, session: Session, stop: bool) -> None:
        with suppress(StaylineError, TimeoutError):
            async with asyncio.timeout(5):
                if stop and session.state.status != "paused":
                    await CommandHandler(session).execute(Principal("operator"), commands.Stop())
        await self._owned.hand_over(session)


def _require_entry(principal: Principal, session_id: str) -> None:
    if (principal.session_id or not principal.controls) and principal.session_id != session_id:
        raise Forbidden("This token is not for this session.")
