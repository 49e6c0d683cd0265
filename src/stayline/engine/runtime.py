"""What all the sessions of one worker share."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from stayline.config.settings import Config
from stayline.core.inputs import FileKept, ToolReturned
from stayline.engine import model_downloads
from stayline.engine.auth.api_keys import KeyRing
from stayline.engine.auth.quotas import Quotas
from stayline.engine.base.capacity import Capacity
from stayline.engine.base.clock import Clock
from stayline.engine.base.peers import Peers
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.journal.reader import Reader
from stayline.engine.media.ticker import Ticker
from stayline.engine.ops.metrics import Metrics
from stayline.engine.ops.observer import Observer
from stayline.engine.ops.recordings import Recordings
from stayline.engine.ops.shared_blobs import check_shared
from stayline.engine.ops.webhooks import Webhooks
from stayline.engine.workspaces.placement import Placement
from stayline.net.outbound import Outbound
from stayline.protocol.base import dotted
from stayline.protocol.errors import Forbidden, InvalidRequest, StaylineError, Unsupported
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, SessionSpec
from stayline.providers._registry.catalog import Catalog
from stayline.store.sessions import Claim, Store
from stayline.tools import rules
from stayline.tools.threads import in_thread
from stayline.workspace.keeper import Keeper, Surroundings


@dataclass(slots=True)
class Runtime:
    config: Config
    outbound: Outbound
    clock: Clock
    ticker: Ticker
    store: Store
    catalog: Catalog
    attend: Callable[[str, Claim], Awaitable[None]]
    """Has the named Python agent's tools and hooks join a session."""
    deliver: Callable[[Claim, ToolReturned], Awaitable[None]]
    """Gets the result of a tool that ran here to its session, wherever that is by now."""
    announce: Callable[[str, str, Sequence[FileKept]], Awaitable[None]]
    """Tells a project's session, wherever it is by now, of files that its workspace has shown."""
    fetches_models: bool
    peers: Peers
    reader: Reader
    capacity: Capacity
    node: str
    metrics: Metrics
    observer: Observer
    webhooks: Webhooks
    recordings: Recordings
    keys: KeyRing
    running_tools: dict[str, int] = field(default_factory=dict)
    """The calls that this worker is running, and until when, by a steady clock, each is awaited."""
    tasks: BackgroundTasks = field(default_factory=BackgroundTasks)
    around: Surroundings | None = None
    placement: Placement = field(init=False)
    quotas: Quotas = field(init=False)
    _keeper: Keeper | None = None

    def __post_init__(self) -> None:
        self.placement = Placement(self)
        self.quotas = Quotas(
            self.config.limits, self.store, self.clock, self.metrics, self.keys.first_id
        )

    def keeper(self) -> Keeper:
        if not self.around:
            raise Unsupported("This engine has no data folder, so it can have no workspaces.")
        self._keeper = self._keeper or Keeper(self.around)
        return self._keeper

    @property
    def keeper_if_used(self) -> Keeper | None:
        return self._keeper

    def has_workspaces(self) -> bool:
        """Whether any may have been made in this data folder."""
        return bool(self._keeper or (self.around and (self.around.data / "workspaces").exists()))

    async def close(self) -> None:
        await self.peers.close()
        if self._keeper:
            await self._keeper.close()
        await self.recordings.settled()
        await asyncio.gather(self.tasks.close(grace=2), self.webhooks.close())
        await self.observer.close()

    async def key_behind(self, key_id: str, session_id: str) -> str:
        """The key that a new link or token falls with. An agent has none, and uses its session's.

        If that has gone already, so has everyone who came by it, and the first key takes its place.
        """
        if key_id or not self.keys.first_id:
            return key_id
        starter = await self.quotas.starter_of(session_id)
        return starter if self.keys.stands(starter) else self.keys.first_id

    def catalog_for(self, spec: SessionSpec) -> Catalog:
        return self.catalog.without_stand_ins() if spec.phone else self.catalog

    def config_for(self, principal: Principal) -> Config:
        """With the agents that it may extend, and take tools and providers from."""
        return self.config.for_grants() if principal.kind == "grantee" else self.config

    def check(self, agent: AgentSpec, principal: Principal) -> None:
        """Refuses what is malformed, and what only the operator may name."""
        if principal.kind == "grantee" and agent.extends:
            raise Forbidden(
                "This token allows only settings of its own. For one of the server's agents, "
                'add "agent": "NAME" to the request for the grant.'
            )
        config = self.config_for(principal)
        self.catalog.offering(config).check(agent, by_operator=principal.kind == "operator")
        for path, message in rules.mistakes(agent):
            raise InvalidRequest(f"{dotted(path)}: {message}")
        if principal.kind != "operator":
            if agent.transfers:
                raise Forbidden("Only the operator lists transfers, in the config file or an app.")
            rules.check_offered(agent, config.agents.values(), self.outbound)

    async def check_shared(self, what: Literal["recordings", "contexts"]) -> None:
        await check_shared(what, self.config.blobs, self.store, self.node, self.clock.now_ms())

    async def prepare(self, agent: AgentSpec) -> None:
        """A server gets its models as it starts. Embedded, the first session to need one does."""
        if not self.fetches_models:
            return
        try:
            needs_models = bool(model_downloads.local_adapters(self.catalog, agent))
        except StaylineError:
            return  # Opening the providers will fail in the same way, and is recorded.
        if needs_models:
            await in_thread(lambda: model_downloads.fetch(self.catalog, [agent], _tell))


def _tell(line: str) -> None:
    print(line, file=sys.stderr)
