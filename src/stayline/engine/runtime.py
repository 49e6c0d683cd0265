"""What all the sessions of one worker share."""

import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from stayline.engine import models
from stayline.engine.clock import Clock
from stayline.engine.tasks import Tasks
from stayline.engine.ticker import Ticker
from stayline.protocol.errors import StaylineError
from stayline.protocol.specs import AgentSpec
from stayline.providers._catalog import Catalog
from stayline.store.sessions import Claim, SessionStore
from stayline.tools.threads import in_thread


@dataclass(slots=True)
class Runtime:
    clock: Clock
    ticker: Ticker
    store: SessionStore
    catalog: Catalog
    attend: Callable[[str, Claim], Awaitable[None]]
    """Has the named Python agent's tools and hooks join a session."""
    fetches_models: bool
    tasks: Tasks = field(default_factory=Tasks)

    async def prepare(self, agent: AgentSpec) -> None:
        """A server gets its models as it starts. Embedded, the first session to need one does."""
        if not self.fetches_models:
            return
        try:
            needs_models = bool(models.local_adapters(self.catalog, agent))
        except StaylineError:
            return  # Opening the providers will fail in the same way, and is recorded.
        if needs_models:
            await in_thread(lambda: models.fetch(self.catalog, [agent], _tell))


def _tell(line: str) -> None:
    print(line, file=sys.stderr)
