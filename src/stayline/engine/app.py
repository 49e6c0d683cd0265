"""The operator's Python agents, as the engine sees them."""

from typing import Protocol

from stayline.config.settings import Config
from stayline.protocol.specs import AgentSpec, SessionSpec


class AppAgents(Protocol):
    """What is asked of them before a session exists. `engine.App` adds the rest."""

    def specs(self) -> dict[str, AgentSpec]: ...

    async def admit(self, name: str, spec: SessionSpec) -> SessionSpec:
        """Lets the agent's hooks change a session that is about to be made, or refuse it."""


def with_app(config: Config, app: AppAgents | None) -> Config:
    """Python agents go over the file's agents of the same name. A lone one is also the default."""
    specs, agents = app.specs() if app else {}, dict(config.agents)
    if len(specs) == 1:
        specs["default"] = next(iter(specs.values()))
    for name, spec in specs.items():
        if "tools" not in spec.model_fields_set:  # Not another Python agent's, which only it runs.
            filed = next((each for each in (name, spec.extends) if each in config.agents), None)
            spec = spec.model_copy(update={"tools": config.resolve(AgentSpec(extends=filed)).tools})
        agents[name] = spec.over(agents[name]) if name in agents else spec
    return Config.model_validate({**dict(config), "agents": agents})
