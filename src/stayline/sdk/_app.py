"""`--app`: Python agents, with their tools and hooks, loaded beside the engine."""

import asyncio
import importlib
import os
import sys
import traceback
from collections.abc import Mapping
from itertools import dropwhile

from stayline.engine.engine import Engine
from stayline.protocol.base import did_you_mean
from stayline.protocol.errors import Forbidden, InvalidRequest, Unavailable
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, SessionSpec
from stayline.protocol.views import SessionInfo
from stayline.sdk._agent.base import definition_of
from stayline.sdk._agent.hooks import log
from stayline.sdk._api.agent import Agent
from stayline.sdk._channel.embedded import EmbeddedChannel
from stayline.sdk._channel.loop_thread import SameLoop
from stayline.sdk._session.build import existing_session

_ADMIT_S = 10


def load_app(target: str) -> "App":
    """`target` is MODULE:NAME, of an `Agent`, a list of named ones, or a dict of them by name."""
    path, _, attribute = target.rpartition(":")
    folder, module = os.path.split(path.removesuffix(".py"))
    if not attribute or not all(module.split(".")):
        raise InvalidRequest("--app: write it as MODULE:NAME, such as support:agent.")
    sys.path.insert(0, os.path.abspath(folder))  # noqa: PTH100
    try:
        found = importlib.import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            fix = "Run this in the folder that has the module."
            raise InvalidRequest(f"--app: {error}. {fix}") from None
        where = _within_the_module(error)
        raise InvalidRequest(f"--app: {module} raised as it was imported.\n{where}") from None
    if not hasattr(found, attribute):
        names = [name for name, value in vars(found).items() if isinstance(value, Agent)]
        raise InvalidRequest(
            f"--app: {module} has no '{attribute}'. {did_you_mean(attribute, names)}"
        )
    match getattr(found, attribute):
        case Agent() as agent:
            return App({agent.name or attribute: agent})
        case Mapping() as agents if agents and all(isinstance(a, Agent) for a in agents.values()):
            return App(agents)
        case [*agents] if agents and all(isinstance(a, Agent) and a.name for a in agents):
            return App({agent.name: agent for agent in agents})
    raise InvalidRequest(
        f"--app: {target} must be an Agent, a dict of them by name, or a list of ones with a name."
    )


def _within_the_module(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = dropwhile(lambda frame: frame.name != "<module>", frames)
    return "".join(
        traceback.format_list(list(own)) + traceback.format_exception_only(error)
    ).rstrip()


class App:
    """Each session of these agents gets a session object here, as an SDK process would hold."""

    def __init__(self, agents: Mapping[str, Agent]) -> None:
        self._agents = dict(agents)

    def specs(self) -> dict[str, AgentSpec]:
        specs = {}
        for name, agent in self._agents.items():
            definition = definition_of(agent)
            tools = [
                tool.model_copy(update={"executor": "worker"})
                if tool.name in definition.functions
                else tool
                for tool in agent.tools
            ]
            own = {"tools": tools} if "tools" in definition.spec.model_fields_set else {}
            specs[name] = definition.spec.model_copy(update={"app": name, **own})
        return specs

    async def admit(self, name: str, spec: SessionSpec) -> SessionSpec:
        try:
            async with asyncio.timeout(_ADMIT_S):
                return await definition_of(self._agents[name]).hooks.admit(spec, threaded=True)
        except Forbidden:
            raise
        except Exception:
            log.exception("The IncomingCall hook of %s failed", name)
            raise Unavailable("The call could not be set up. The server's log says why.") from None

    async def attend(self, name: str, info: SessionInfo, engine: Engine) -> None:
        if (agent := self._agents.get(name)) is None:
            raise InvalidRequest(f"This session's agent, {name}, is not in the app that is loaded.")
        definition = definition_of(agent)
        if definition.functions or definition.hooks.observe_events:
            channel = EmbeddedChannel(engine, Principal("operator", info.project))
            await existing_session(SameLoop(channel), agent, info, threaded=True, as_worker=True)
