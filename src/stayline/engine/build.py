"""Makes every part of an engine, and gives each what it uses. It reads from the bottom layer up."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from stayline.config.folder import DataFolder
from stayline.config.settings import Config
from stayline.engine.admission import Admission
from stayline.engine.app import with_app
from stayline.engine.archive import Archive
from stayline.engine.auth.api_keys import KeyRing, Revocations
from stayline.engine.auth.authenticator import Authenticator
from stayline.engine.auth.quotas import Quotas
from stayline.engine.auth.tokens import Credentials
from stayline.engine.base.capacity import Capacity
from stayline.engine.base.clock import Clock
from stayline.engine.base.peers import Peers
from stayline.engine.base.secrets import derive
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.cluster.overflow import Overflow
from stayline.engine.cluster.ownership import Ownership
from stayline.engine.cluster.routing import Router
from stayline.engine.deletion import Deletion
from stayline.engine.engine import App, Engine
from stayline.engine.journal.reader import Reader
from stayline.engine.media.ticker import Ticker
from stayline.engine.media.turn_scorer import TurnScorer
from stayline.engine.ops.metrics import Metrics
from stayline.engine.ops.observer import Observer
from stayline.engine.ops.recordings import Recordings
from stayline.engine.ops.shared_blobs import SharedBlobs
from stayline.engine.ops.webhooks import Webhooks
from stayline.engine.placement.node import LocalNode
from stayline.engine.placement.placement import Placement
from stayline.engine.placement.remote import RemoteNodes
from stayline.engine.sealing import seal_old_sessions
from stayline.engine.session.agents import AgentRegistry
from stayline.engine.session.attach import Attacher
from stayline.engine.session.commands import CommandHandler
from stayline.engine.session.runner import Session
from stayline.engine.session.running_tools import RunningTools
from stayline.engine.worker import Job, Worker
from stayline.engine.workspaces.activity import WorkspaceActivity
from stayline.engine.workspaces.api import Workspaces
from stayline.engine.workspaces.cleanup import WorkspaceCleanup
from stayline.engine.workspaces.task_api import TaskApi
from stayline.net.outbound import Outbound
from stayline.net.peer_channel import Network
from stayline.net.urls import url_at
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.operations.base import Operation, R
from stayline.protocol.principal import Principal
from stayline.providers._registry.catalog import Catalog
from stayline.store.sessions import Claim, Store
from stayline.workspace.links.tokens import Grant
from stayline.workspace.links.visits import Streams
from stayline.workspace.manager import Environment


class WiredEngine(Engine):
    """A subclass, since the app and the workspaces call back into the engine that runs them.

    Those calls are its three private methods. All others go from a layer to a lower one.
    """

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
        make_catalog: Callable[[Config, Outbound], Catalog] | None = None,
    ) -> None:
        """`address` is the server's. Without one the engine is embedded, and has no call limit."""
        self._app, config_file, config = app, config._file, with_app(config, app)
        node = folder.node() if folder else ""
        clock, tasks, peers = Clock(), BackgroundTasks(), Peers(network)
        capacity = Capacity(config.server if address else None)
        outbound = Outbound(config.outbound.allow, address[1] if address else None)
        make_catalog = make_catalog or partial(Catalog, local_stands_in=local_stands_in)
        catalog = make_catalog(config, outbound)

        # journal, ops
        reader = Reader(store, master_secret, config.mask)
        metrics = Metrics(peers=peers, capacity=capacity)
        observer = Observer(config=config, metrics=metrics)
        webhooks = Webhooks(
            config.webhooks,
            store=store,
            outbound=outbound,
            clock=clock,
            metrics=metrics,
            reader=reader,
        )
        recordings = Recordings(config.blobs, data=folder.path if folder else None, store=store)
        blobs = SharedBlobs(settings=config.blobs, store=store, node=node, clock=clock)

        # auth
        credentials = Credentials(master_secret, api_key)
        keys = KeyRing(
            store=store,
            configured=credentials.configured(config),
            revocations=Revocations(folder) if folder else None,
        )
        quotas = Quotas(
            config.limits, store=store, clock=clock, metrics=metrics, first_key_id=keys.first_id
        )
        authenticator = Authenticator(
            credentials=credentials, keys=keys, quotas=quotas, clock=clock
        )

        # media
        ticker = Ticker(capacity)
        scorer = TurnScorer(
            lambda: capacity.busy, lambda outcome: metrics.turn_scores.labels(outcome).inc()
        )

        # placement
        environment = None
        if folder:
            environment = Environment(
                config=config,
                data=folder.path,
                link_key=derive(master_secret, "links"),
                connect=self._on_link_visit,
                on_tasks=self._on_workspace_task,
                address=address,
                private=[folder.database, Path("~").expanduser(), *filter(None, [config_file])],
            )
        local = LocalNode(
            name=node, environment=environment, store=store, key_behind=authenticator.key_behind
        )
        remote = RemoteNodes(peers=peers, store=store, clock=clock, tasks=tasks)
        placement = Placement(local=local, remote=remote, peers=peers)

        # session
        agents = AgentRegistry(
            config=config, catalog=catalog, outbound=outbound, fetches_models=fetches_models
        )
        running_tools = RunningTools(peers)
        open_session = partial(
            Session,
            agents=agents,
            attach_app=self._attach_app,
            clock=clock,
            observer=observer,
            outbound=outbound,
            placement=placement,
            recordings=recordings,
            running_tools=running_tools,
            scorer=scorer,
            snapshots=reader.snapshots,
            store=store,
            tasks=tasks,
            ticker=ticker,
            webhooks=webhooks,
        )
        handler = CommandHandler(agents=agents, quotas=quotas, blobs=blobs)
        attacher = Attacher(handler=handler, quotas=quotas, reader=reader, tasks=tasks)

        # cluster
        owned = Ownership(
            open_session=open_session,
            store=store,
            reader=reader,
            peers=peers,
            node=node,
            clock=clock,
            tasks=tasks,
        )
        router = Router(
            owned=owned,
            handler=handler,
            attacher=attacher,
            running_tools=running_tools,
            peers=peers,
            store=store,
            tasks=tasks,
        )
        overflow = Overflow(
            capacity=capacity, owned=owned, peers=peers, store=store, node=node, clock=clock
        )

        # workspaces
        workspaces = Workspaces(
            settings=config.workspace,
            own_url=config.public_url or url_at(*address) if address else None,
            activity=WorkspaceActivity(router=router, peers=peers, tasks=tasks),
            task_api=TaskApi(router=router, agents=agents, reader=reader, peers=peers),
            router=router,
            placement=placement,
            node=local,
            blobs=blobs,
            keys=keys,
            reader=reader,
            store=store,
        )
        cleanup = WorkspaceCleanup(
            settings=config.workspace,
            placement=placement,
            node=local,
            reader=reader,
            store=store,
            peers=peers,
            clock=clock,
            tasks=tasks,
        )

        # The top
        admission = Admission(
            agents=agents,
            app=app,
            quotas=quotas,
            capacity=capacity,
            metrics=metrics,
            node=local,
            blobs=blobs,
            spans_nodes=store.spans_nodes,
        )
        deletion = Deletion(
            router=router,
            workspaces=cleanup,
            recordings=recordings,
            webhooks=webhooks,
            store=store,
            peers=peers,
        )
        archive = Archive(
            retention_days=config.store.retention_days,
            deletion=deletion,
            workspaces=workspaces,
            recordings=recordings,
            reader=reader,
            store=store,
            clock=clock,
        )
        jobs: list[Job] = [cleanup.keep, webhooks.keep, archive.keep]
        if not (folder and folder.may_have_lost_its_secret()):
            jobs.append(partial(seal_old_sessions, store, reader, clock))
        worker = Worker(
            jobs=jobs,
            owned=owned,
            router=router,
            handler=handler,
            running_tools=running_tools,
            placement=placement,
            node=local,
            peers=peers,
            recordings=recordings,
            webhooks=webhooks,
            observer=observer,
            scorer=scorer,
            outbound=outbound,
            store=store,
            tasks=tasks,
        )
        super().__init__(
            config=config,
            clock=clock,
            outbound=outbound,
            catalog=catalog,
            overflow=overflow,
            worker=worker,
            authenticator=authenticator,
            keys=keys,
            quotas=quotas,
            admission=admission,
            owned=owned,
            router=router,
            workspaces=workspaces,
            archive=archive,
            deletion=deletion,
            reader=reader,
            store=store,
            blobs=blobs,
            metrics=metrics,
            node=node,
            id_key=derive(master_secret, "session ids"),
        )

    async def _attach_app(self, name: str, claim: Claim) -> None:
        if not self._app:
            raise InvalidRequest(f"This session needs the Python agent {name}. Load it with --app.")
        info = await self.info(Principal("operator", claim.project), claim.session_id)
        await self._app.attend(name, info, self)

    def _on_link_visit(self, grant: Grant) -> AbstractAsyncContextManager[Streams]:
        return self._workspaces.connect(grant)

    async def _on_workspace_task(self, project: str, session_id: str, operation: Operation[R]) -> R:
        return await self._workspaces.on_tasks(project, session_id, operation)
