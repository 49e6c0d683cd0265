"""What a client asked for, checked and filled in to make a new session."""

from stayline.config.settings import Config
from stayline.core import MASK
from stayline.engine.app import AppAgents
from stayline.engine.auth import permissions
from stayline.engine.auth.quotas import Quotas
from stayline.engine.base.capacity import Capacity
from stayline.engine.ops.metrics import Metrics
from stayline.engine.ops.shared_blobs import SharedBlobs
from stayline.engine.placement.node import LocalNode
from stayline.engine.session.agents import AgentRegistry
from stayline.engine.session.variables import check_variables
from stayline.protocol.errors import InvalidRequest, NotFound, Unsupported
from stayline.protocol.presets import with_presets
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, SessionSpec

MAX_VARIABLES = 1_000
_MASKED_HISTORY = (
    "The history holds masked values, and the model gets only the masks. To give it the real ones, "
    "start the earlier session again in place of making a new one."
)


class Admission:
    def __init__(
        self,
        *,
        agents: AgentRegistry,
        app: AppAgents | None,
        quotas: Quotas,
        capacity: Capacity,
        metrics: Metrics,
        node: LocalNode,
        blobs: SharedBlobs,
        spans_nodes: bool,
    ) -> None:
        self._agents, self._app, self._quotas = agents, app, quotas
        self._capacity, self._metrics = capacity, metrics
        self._node, self._blobs, self._spans_nodes = node, blobs, spans_nodes

    def check_capacity(self) -> None:
        """For one more call with audio."""
        with self._metrics.counting_refusals():
            self._capacity.check()

    async def admit(self, principal: Principal, spec: SessionSpec) -> SessionSpec:
        agents, app = self._agents, self._app
        if spec.conversation and not spec.agent.text_only:
            self.check_capacity()
        await self._quotas.check_sessions(principal)
        permissions.check_session(principal, spec)
        if len(spec.variables) > MAX_VARIABLES:
            raise InvalidRequest(f"variables: there are over {MAX_VARIABLES:,}. Give fewer.")
        for asked in filter(None, (spec.workspace, spec.agent.workspace)):
            await self._node.manager().check(asked, by_operator=principal.kind == "operator")
        agent = AgentSpec()
        if spec.conversation:
            spec = spec.model_copy(update={"agent": with_presets(spec.agent, spec.preset)})
            agents.check(spec.agent, principal)
            agent, heard = agents.resolve(spec.agent, principal), set()
            while app and agent.app and agent.app not in heard:
                heard.add(agent.app)  # A hook may choose another agent, which has hooks of its own.
                spec = await app.admit(agent.app, spec)
                agent = agents.resolve(spec.agent)

        if agent.record:
            await self._blobs.check("recordings")
        workspace = spec.workspace if "workspace" in spec.model_fields_set else agent.workspace
        if workspace:
            if workspace.network and self._spans_nodes:
                raise Unsupported(
                    "A private network cannot span the nodes of a cluster. Leave out `network`, or "
                    "use a server that keeps its sessions in SQLite."
                )
            if workspace.contexts:
                await self._blobs.check("contexts")
            await self._node.manager().check(workspace, by_operator=True)
            workspace = workspace.model_copy(
                update={"image": self._node.manager().image_for(workspace).id}
            )
        check_variables(agent, spec.variables)
        agent = agent.model_copy(update={"workspace": None})
        return spec.model_copy(update={"agent": agent, "workspace": workspace})


def for_guest(config: Config, guest: Principal, spec: SessionSpec) -> SessionSpec:
    """With the agent that the guest named, or else the one that its token is pinned to."""
    name = spec.agent.extends or guest.agent
    if name not in (None, "default", *config.agents):
        raise NotFound(f"There is no agent named '{name}'.")
    return spec.model_copy(update={"agent": spec.agent.model_copy(update={"extends": name})})


def warnings_about(spec: SessionSpec) -> list[tuple[str, str]]:
    """The code and message of each."""
    masked = any(MASK in message.content or MASK in message.arguments for message in spec.history)
    return [("masked_history", _MASKED_HISTORY)] if masked else []
