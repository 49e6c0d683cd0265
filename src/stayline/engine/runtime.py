"""What all the sessions of one worker share."""

from dataclasses import dataclass, field

from stayline.engine.clock import Clock
from stayline.engine.tasks import Tasks
from stayline.engine.ticker import Ticker
from stayline.providers._catalog import Catalog
from stayline.store.sessions import SessionStore


@dataclass(slots=True)
class Runtime:
    clock: Clock
    ticker: Ticker
    store: SessionStore
    catalog: Catalog
    tasks: Tasks = field(default_factory=Tasks)
