"""What a client asked for, checked and filled in to make a new session."""

from stayline.config.settings import Config
from stayline.core.journal.masking import MASK
from stayline.engine.app import App
from stayline.engine.runtime import Runtime
from stayline.engine.session.variables import check_variables
from stayline.protocol.errors import Forbidden, InvalidRequest, NotFound, Unsupported
from stayline.protocol.presets import with_presets
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, SessionSpec

MAX_VARIABLES = 1_000
_MASKED_HISTORY = (
    "The history holds masked values, and the model gets only the masks. To give it the real ones, "
    "start the earlier session again in place of making a new one."
)


async def admitted(
    runtime: Runtime, app: App | None, principal: Principal, spec: SessionSpec
) -> SessionSpec:
    if spec.phone and principal.kind != "operator":
        raise Forbidden("phone is set by the server. To ring a number, use POST /api/v1/calls.")
    if len(spec.variables) > MAX_VARIABLES:
        raise InvalidRequest(f"variables: there are over {MAX_VARIABLES:,}. Give fewer.")
    for asked in filter(None, (spec.workspace, spec.agent.workspace)):
        if principal.kind == "grantee":
            raise Forbidden("This token allows no workspace. Pin it to an agent that has one.")
        await runtime.keeper().check(asked, by_operator=principal.kind == "operator")
    agent = AgentSpec()
    if spec.conversation:
        spec = spec.model_copy(update={"agent": with_presets(spec.agent, spec.preset)})
        runtime.check(spec.agent, principal)
        agent, heard = runtime.config_for(principal).resolve(spec.agent), set()
        while app and agent.app and agent.app not in heard:
            heard.add(agent.app)  # A hook may choose another agent, which has hooks of its own.
            spec = await app.admit(agent.app, spec)
            agent = runtime.config.resolve(spec.agent)

    if agent.record:
        await runtime.check_shared("recordings")
    workspace = spec.workspace if "workspace" in spec.model_fields_set else agent.workspace
    if workspace:
        if workspace.network and runtime.store.spans_nodes:
            raise Unsupported(
                "A private network cannot span the nodes of a cluster. Leave out `network`, or "
                "use a server that keeps its sessions in SQLite."
            )
        if workspace.contexts:
            await runtime.check_shared("contexts")
        await runtime.keeper().check(workspace, by_operator=True)
        workspace = workspace.model_copy(update={"image": runtime.keeper().image_for(workspace).id})
    check_variables(agent, spec.variables)
    agent = agent.model_copy(update={"workspace": None})
    return spec.model_copy(update={"agent": agent, "workspace": workspace})


def for_guest(config: Config, guest: Principal, spec: SessionSpec) -> SessionSpec:
    """A guest gets a named agent as it is: all else in the spec's agent is refused."""
    name = spec.agent.extends or guest.agent
    own_settings = spec.agent.model_fields_set - {"extends", "text_only"}
    if own_settings or spec.history or spec.preset or spec.workspace:
        raise Forbidden("This token allows a named agent only, with no settings of its own.")
    if guest.agent and name != guest.agent:
        raise Forbidden(f"This token is for the agent {guest.agent}.")
    if name not in (None, "default", *config.agents):
        raise NotFound(f"There is no agent named '{name}'.")
    return spec.model_copy(update={"agent": spec.agent.model_copy(update={"extends": name})})


def warnings_about(spec: SessionSpec) -> list[tuple[str, str]]:
    """The code and message of each."""
    masked = any(MASK in message.content or MASK in message.arguments for message in spec.history)
    return [("masked_history", _MASKED_HISTORY)] if masked else []
