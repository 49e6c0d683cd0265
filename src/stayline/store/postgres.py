"""The store on PostgreSQL."""

from stayline.config.settings import StoreSettings
from stayline.protocol.errors import InvalidRequest
from stayline.store.sessions import Store


async def open_store(url: str, settings: StoreSettings) -> Store:
    raise InvalidRequest("--database: this release supports only sqlite:///PATH.")
