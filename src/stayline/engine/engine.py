"""All that a server or the SDK can ask of the engine. Each operation checks who is asking."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Protocol, TypeVar

from stayline.config.settings import Config, ConfiguredKey
from stayline.core import State, records
from stayline.engine.admission import Admission, for_guest, warnings_about
from stayline.engine.app import AppAgents
from stayline.engine.archive import Archive
from stayline.engine.auth import permissions
from stayline.engine.auth.api_keys import KeyRing
from stayline.engine.auth.authenticator import MAX_TOKEN_TTL_S, RENEWED_TOKEN_TTL_S, Authenticator
from stayline.engine.auth.quotas import Quotas
from stayline.engine.base.clock import Clock
from stayline.engine.base.peer_messages import Json
from stayline.engine.base.secrets import derive
from stayline.engine.cluster.overflow import Overflow
from stayline.engine.cluster.ownership import Closing, Ownership
from stayline.engine.cluster.routing import Router
from stayline.engine.deletion import Deletion
from stayline.engine.journal import views
from stayline.engine.journal.reader import Reader
from stayline.engine.journal.transcript import Transcript
from stayline.engine.ops.metrics import Metrics
from stayline.engine.ops.shared_blobs import SharedBlobs
from stayline.engine.session.connection import Attached
from stayline.engine.worker import Worker
from stayline.engine.workspaces.api import Workspaces
from stayline.net.outbound import Outbound
from stayline.protocol import commands, events
from stayline.protocol.errors import (
    ProviderError,
    Unavailable,
)
from stayline.protocol.operations import fs
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.places import Chunks, Destination, Download, Source
from stayline.protocol.principal import Kind, Principal
from stayline.protocol.specs import AgentSpec, SessionFilter, SessionSpec
from stayline.protocol.views import (
    ACTIVE,
    CallerToken,
    ExportFormat,
    Message,
    RecordedSpan,
    SessionInfo,
    SessionPage,
    Turn,
)
from stayline.providers._registry.catalog import Catalog
from stayline.store.sessions import EVER, KeyValue, Store, Window

# With what its methods take and give, so that a dialect imports none of the engine's parts.
__all__ = ["MAX_TOKEN_TTL_S", "App", "Attached", "Engine", "KeyValue", "Window"]

T = TypeVar("T")
_GUEST_TOKEN_TTL_S = 3_600


class App(AppAgents, Protocol):
    async def attend(self, name: str, info: SessionInfo, engine: "Engine") -> None:
        """Connects the agent's tools and hooks to a session that is starting."""


class Engine:
    """Make one with `build.WiredEngine`, and use it on one event loop."""

    def __init__(
        self,
        *,
        config: Config,
        clock: Clock,
        outbound: Outbound,
        catalog: Catalog,
        overflow: Overflow,
        worker: Worker,
        authenticator: Authenticator,
        keys: KeyRing,
        quotas: Quotas,
        admission: Admission,
        owned: Ownership,
        router: Router,
        workspaces: Workspaces,
        archive: Archive,
        deletion: Deletion,
        reader: Reader,
        store: Store,
        blobs: SharedBlobs,
        metrics: Metrics,
        node: str,
        id_key: bytes,
    ) -> None:
        self.config, self.clock, self.outbound = config, clock, outbound
        self.catalog, self._overflow = catalog, overflow
        self._worker, self._auth, self._keys, self._quotas = worker, authenticator, keys, quotas
        self._admission, self._owned, self._router = admission, owned, router
        self._workspaces, self._archive, self._deletion = workspaces, archive, deletion
        self._reader, self._store, self._blobs = reader, store, blobs
        self._metrics, self._node, self._id_key = metrics, node, id_key

    def now_ms(self) -> int:
        return self.clock.now_ms()

    def agents(self, principal: Principal) -> Mapping[str, AgentSpec]:
        """The operator's named agents."""
        permissions.require_key(principal)
        return self.config.offered()

    # Sessions

    async def open_call(
        self, principal: Principal, spec: SessionSpec, notes: Sequence[tuple[str, str]] = ()
    ) -> tuple[str, Principal]:
        """Makes and starts a session for one connection. Returns its id, and who to connect as."""
        permissions.check_open_call(principal, spec)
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
            kind, session_id, self._auth.expiry(_GUEST_TOKEN_TTL_S)
        )

    async def join(self, principal: Principal, agent: str | None, text_only: bool) -> CallerToken:
        """Starts a session for someone who is to be its caller. A caller has one already."""
        if principal.session_id:
            return self._auth.caller_token(principal)
        chosen = {"extends": agent, "text_only": True} if text_only else {"extends": agent}
        spec = SessionSpec(agent=AgentSpec.model_validate(chosen), idle_timeout=60)
        session_id, _ = await self.open_call(principal, spec)
        expires_at_ms = self._auth.expiry(_GUEST_TOKEN_TTL_S)
        return self._auth.caller_token(principal.delegate("caller", session_id, expires_at_ms))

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
        permissions.check_create(principal)
        if self._owned.closing:
            raise Closing
        spec = await self._admission.admit(principal, spec)
        warnings = (*notes, *warnings_about(spec))
        problems = [records.ProblemReported("warning", *note) for note in warnings]
        made = await self._owned.create(principal.project, spec, problems, session_id)
        info = views.info(made.state, principal.project, made.masker)
        return await self._with_workspace(principal, info, made.state)

    async def execute(
        self, principal: Principal, session_id: str, command: commands.Command
    ) -> None:
        permissions.require_session(principal, session_id)
        is_start = isinstance(command, commands.Start)
        if is_start and await self._store.status(session_id) not in ACTIVE:  # Else it is counted.
            await self._quotas.check_sessions(principal)
        await self._router.execute(principal, session_id, command)

    async def connect(
        self, principal: Principal, session_id: str, hello: commands.Hello, sink: events.Sink
    ) -> Attached:
        permissions.check_connect(principal, session_id, hello)
        if hello.role == "caller" and not hello.resuming and (hello.audio_in or hello.audio_out):
            self._admission.check_capacity()
        return await self._router.connect(principal, session_id, hello, sink)

    async def delete(
        self, principal: Principal, session_id: str, sync_context: bool | None = None
    ) -> None:
        """Its contexts are synced first, unless `sync_context` is False."""
        permissions.require_key(principal)
        await self._deletion.delete(principal.project, session_id, sync_context)

    # What has happened in them

    async def info(self, principal: Principal, session_id: str) -> SessionInfo:
        permissions.require_control(principal, session_id)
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
        permissions.require_key(principal)
        await self._owned.replay(principal.project, session_id, found := Transcript(message=form))
        return found.messages

    async def turns(
        self, principal: Principal, session_id: str, form: Callable[[Turn], T]
    ) -> list[T]:
        permissions.require_key(principal)
        await self._owned.replay(principal.project, session_id, found := Transcript(turn=form))
        return found.turns

    async def events(
        self, principal: Principal, session_id: str, after: int, limit: int
    ) -> list[events.Event]:
        permissions.require_key(principal)
        return await self._reader.events(principal.project, session_id, after, limit)

    async def find(
        self, principal: Principal, wanted: SessionFilter, window: Window = EVER
    ) -> SessionPage:
        permissions.require_key(principal)
        if wanted.text and self._reader.masks(wanted.text):  # An old index may hold it.
            return SessionPage(sessions=[], next_cursor=None)
        return await self._store.find(principal.project, wanted, window)

    async def count(
        self, principal: Principal, wanted: SessionFilter, window: Window = EVER
    ) -> int:
        permissions.require_key(principal)
        return await self._store.count(principal.project, wanted, window)

    async def export(self, principal: Principal, session_id: str, form: ExportFormat) -> list[str]:
        permissions.require_key(principal)
        return await self._archive.export(principal, session_id, form)

    async def recording(self, principal: Principal, session_id: str) -> Download:
        permissions.require_key(principal)
        return await self._archive.recording(principal, session_id)

    async def recorded_spans(self, principal: Principal, session_id: str) -> list[RecordedSpan]:
        permissions.require_key(principal)
        return await self._archive.spans(principal, session_id)

    async def metrics(self, principal: Principal) -> bytes:
        """Of every worker on this node."""
        permissions.check_metrics(principal)
        workers: list[str] = []
        with suppress(Unavailable):
            workers = await self._store.workers(self._node, self.clock.now_ms())
        return await self._metrics.exposition(workers)

    # Workspaces

    async def operate(
        self, principal: Principal, session_id: str | None, operation: Operation[R]
    ) -> R:
        permissions.require_key(principal)
        return await self._workspaces.call(principal, session_id, operation)

    async def upload(self, principal: Principal, to: Destination, chunks: Chunks) -> fs.FileInfo:
        permissions.require_key(principal)
        return await self._workspaces.upload(principal, to, chunks)

    @asynccontextmanager
    async def download(self, principal: Principal, source: Source) -> AsyncIterator[Download]:
        permissions.check_download(principal, source)
        async with self._workspaces.download(principal, source) as download:
            yield download

    # Keys, tokens and limits

    def authenticate(self, credential: str | None, scope: str = "") -> Principal:
        """Call it once for each request or socket, as it counts them."""
        return self._auth.authenticate(credential, scope)

    def authenticate_controller(self, credential: str | None) -> Principal:
        """For an API that has nothing for a caller or a guest."""
        permissions.require_key(principal := self.authenticate(credential))
        return principal

    def authenticate_caller(self, credential: str | None) -> tuple[Principal, str]:
        """For a socket that learns its session from the token. Returns that session's id too."""
        principal = self.authenticate(credential)
        return principal, permissions.require_caller(principal)

    async def authorize_dialling(
        self, principal: Principal, project: str, carrier: str
    ) -> Principal:
        """Returns who makes the session for a call from this carrier's numbers: an operator."""
        permissions.check_dialling(principal, project, carrier)
        await self._quotas.check_sessions(principal)
        return principal.delegate("operator")

    async def caller_token(self, principal: Principal, session_id: str, ttl: float) -> CallerToken:
        permissions.require_key(principal)
        await self._store.rows(principal.project, session_id, limit=0)
        caller = principal.delegate("caller", session_id, self._auth.expiry(ttl))
        key_id = await self._auth.key_behind(principal.key_id, session_id)
        return self._auth.caller_token(replace(caller, key_id=key_id))

    def scoped_token(self, principal: Principal, scope: str, ttl: float) -> str:
        """Stands for the principal, but only at a route that authenticates with this scope."""
        permissions.require_key(principal)
        assert scope
        return self._auth.mint(principal, ttl, scope)

    def guest_token(self, principal: Principal, ttl: float) -> str:
        """Lets a page start sessions with the named agents, and talk in them."""
        permissions.require_key(principal)
        return self._auth.mint(principal.delegate("guest"), ttl)

    def grant(self, principal: Principal, ttl: float, agent: str | None = None) -> str:
        """A token for `open_call`. If pinned to a named agent, its holder is only a caller."""
        permissions.require_key(principal)
        self.config.resolve(AgentSpec(extends=agent))
        return self._auth.mint(principal.delegate("guest" if agent else "grant", agent=agent), ttl)

    def renewed_token(self, principal: Principal) -> str | None:
        """For a caller who is connected, so that it can come back however old its first token."""
        return (
            self._auth.mint(principal, RENEWED_TOKEN_TTL_S) if principal.kind == "caller" else None
        )

    def key_id(self, key: ConfiguredKey) -> str:
        """For the principal of a credential that a dialect checks for itself."""
        return self._auth.key_id(key)

    def key_stands(self, key_id: str) -> bool:
        return self._keys.stands(key_id)

    def spend_request(self, principal: Principal) -> None:
        """Counts one that `authenticate` did not see."""
        self._quotas.spend_request(principal)

    # For a dialect or carrier that works across workers

    def is_full(self) -> bool:
        """This worker has no room for another call."""
        return self._overflow.full

    def accept_overflow(self, kind: str, take: Callable[[Json], Awaitable[Json]]) -> None:
        """From now on, `take` gets the calls that this node's other workers pass on."""
        self._overflow.accept(kind, take)

    async def pass_overflow(self, kind: str, call: Json) -> Json | None:
        """The answer of the worker that took it, if this one is full and another has room."""
        return await self._overflow.pass_on(kind, call) if self.is_full() else None

    async def put_note(self, note: KeyValue) -> None:
        """Stores what must outlive a session or a worker, in place of any with its kind and key."""
        await self._store.put_note(note)

    async def take_notes(self, kind: str, for_ms: int, limit: int) -> list[KeyValue]:
        """Those that are due. No worker gets them again for so long."""
        now_ms = self.now_ms()
        return await self._store.take_notes(kind, now_ms, now_ms + for_ms, limit)

    async def drop_note(self, kind: str, key: str) -> None:
        await self._store.drop_note(kind, key)

    # The worker, for whoever hosts it

    async def check_storage(self) -> None:
        """Refuses agents that record, if each node would keep its own part of a call."""
        if any(agent.record for agent in self.config.offered().values()):
            await self._blobs.check("recordings")

    async def join_peers(self) -> None:
        """Call before all else, if the engine has a network."""
        await self._worker.join_peers()

    async def open_keys(self) -> None:
        await self._keys.open()

    async def refresh_keys(self) -> None:
        await self._keys.refresh()

    async def keep_quotas(self) -> None:
        await self._quotas.keep()

    def keep_leases(self, *, resume: bool) -> None:
        """From now on, sessions left by a dead process are resumed, or else stopped."""
        self._worker.start_jobs(resume=resume)

    async def check_ready(self) -> None:
        await self._worker.check_ready()

    async def drain(self, timeout: float) -> None:
        """Hands over each call that can move. Then waits for those that cannot, and for tools."""
        await self._worker.drain(timeout)

    async def let_go(self, *, stop_sessions: bool) -> None:
        """Takes no more sessions. One that is not stopped goes on in the next engine to open it."""
        await self._worker.let_go(stop_sessions=stop_sessions)

    async def close(self, *, stop_sessions: bool) -> None:
        """It closes its store too."""
        await self._worker.close(stop_sessions=stop_sessions)

    def reset_vad(self) -> None:
        """For synthetic speech, which the VAD would learn to take for noise."""
        for session in self._owned:
            session.pipeline.reset_vad()

    async def _with_workspace(self, who: Principal, info: SessionInfo, state: State) -> SessionInfo:
        workspace = await self._workspaces.info(who, state)
        return info.model_copy(update={"workspace": workspace})
