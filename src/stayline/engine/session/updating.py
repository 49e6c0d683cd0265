"""Changes a session's agent or labels. New providers are opened before the old ones are let go."""

import asyncio

from pydantic import ValidationError

from stayline.core import LIMITS_MS, inputs
from stayline.engine.ops.shared_blobs import SharedBlobs
from stayline.engine.session.agents import AgentRegistry
from stayline.engine.session.runner import Session
from stayline.engine.session.variables import check_variables
from stayline.protocol import commands
from stayline.protocol.base import explain
from stayline.protocol.errors import InvalidRequest, ProviderError, WrongState
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, ProviderSpec
from stayline.protocol.views import ACTIVE


async def update(
    session: Session,
    principal: Principal,
    command: commands.Update,
    agents: AgentRegistry,
    blobs: SharedBlobs,
) -> None:
    state = session.state
    async with session.changing_agent:
        if command.id in state.commands:
            return
        agent, opened = None, None
        if command.agent or command.options:
            agent = _changed(session, principal, command, agents)
            check_variables(agent, state.spec.variables, before=state.agent)
            if agent.record and not state.agent.record:
                await blobs.check("recordings")
            await agents.fetch_models(agent)
            if state.status in ("starting", "running"):
                try:
                    async with asyncio.timeout(LIMITS_MS["starting"] / 1000):
                        opened = await session.open_resources(session.vault.unseal(agent))
                except TimeoutError:
                    raise ProviderError("The new providers did not open in time.") from None
        stored = agent.model_dump(mode="json", context="reveal") if agent else None
        session.obey(inputs.Updated(command.id, stored, opened, command.labels))


def _changed(
    session: Session, principal: Principal, command: commands.Update, agents: AgentRegistry
) -> AgentSpec:
    """The session's agent with the changes made. One that `extends` replaces it whole."""
    current = session.state.agent
    change = command.agent or AgentSpec()
    if not session.state.spec.conversation:
        raise WrongState("This session has only a workspace, so there is no agent to update.")
    if "workspace" in change.model_fields_set:
        raise InvalidRequest("A session's workspace cannot be changed. Make a new session.")
    agents.check(change, principal)
    if change.extends:
        agent = session.vault.seal(agents.resolve(change))
        if agent.app != current.app:
            raise InvalidRequest("A session cannot move to or from another Python agent.")
        mode = change if "text_only" in change.model_fields_set else current
        agent = agent.model_copy(update={"text_only": mode.text_only, "workspace": None})
    else:
        agent = session.vault.seal(change).over(current)
    if agent.text_only != current.text_only and session.state.status in ACTIVE:
        raise InvalidRequest("text_only cannot change while a session runs. Stop it first.")
    try:
        agent = agent.with_options(command.options)
        given = {
            role: [ProviderSpec(provider=getattr(agent, role)[0].provider).with_options(options)]
            for role, options in command.options.items()
        }
    except ValidationError as error:
        raise InvalidRequest(f"options: {explain(error)}") from None
    agents.check(AgentSpec().with_stages(given), principal)
    return agent
