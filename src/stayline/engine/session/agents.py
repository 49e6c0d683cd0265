"""The operator's agents and providers, as a session may use them."""

import sys

from stayline.config.settings import Config
from stayline.engine import model_downloads
from stayline.engine.auth import permissions
from stayline.net.outbound import Outbound
from stayline.protocol.base import dotted
from stayline.protocol.errors import InvalidRequest, StaylineError
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, SessionSpec
from stayline.providers._registry.catalog import Catalog
from stayline.tools import rules
from stayline.tools.threads import in_thread


class AgentRegistry:
    def __init__(
        self, *, config: Config, catalog: Catalog, outbound: Outbound, fetches_models: bool
    ) -> None:
        self._config, self._catalog, self._outbound = config, catalog, outbound
        self._fetches_models = fetches_models

    def resolve(self, agent: AgentSpec, principal: Principal | None = None) -> AgentSpec:
        """Over the agent that it extends. With `principal`, only one that they are offered."""
        return (self._config_for(principal) if principal else self._config).resolve(agent)

    def check(self, agent: AgentSpec, principal: Principal) -> None:
        """Refuses what is malformed, and what only the operator may name."""
        permissions.check_agent(principal, agent)
        config, by_operator = self._config_for(principal), principal.kind == "operator"
        self._catalog.offering(config).check(agent, by_operator=by_operator)
        for path, message in rules.mistakes(agent):
            raise InvalidRequest(f"{dotted(path)}: {message}")
        if not by_operator:
            rules.check_offered(agent, config.agents.values(), self._outbound)

    def catalog_for(self, spec: SessionSpec) -> Catalog:
        return self._catalog.without_stand_ins() if spec.phone else self._catalog

    async def fetch_models(self, agent: AgentSpec) -> None:
        """A server gets its models as it starts. Embedded, the first session to need one does."""
        if not self._fetches_models:
            return
        try:
            needs_models = bool(model_downloads.local_adapters(self._catalog, agent))
        except StaylineError:
            return  # Opening the providers will fail in the same way, and is recorded.
        if needs_models:
            await in_thread(lambda: model_downloads.fetch(self._catalog, [agent], _tell))

    def _config_for(self, principal: Principal) -> Config:
        """With the agents that it may extend, and take tools and providers from."""
        return self._config.for_grants() if principal.kind == "grantee" else self._config


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
