"""The store on PostgreSQL, for several nodes. Its driver is an extra, so it is imported late."""

from importlib.util import find_spec

from stayline.config.extras import how_to_install
from stayline.config.log import log
from stayline.config.settings import StoreSettings
from stayline.protocol.errors import Unavailable
from stayline.store.sessions import Store


async def open_store(url: str, settings: StoreSettings) -> Store:
    """Brings the schema up to date first."""
    _need_driver()
    from stayline.store.postgres.schema import migrate
    from stayline.store.postgres.store import PostgresStore

    await migrate(url)
    for warning in warnings_about(url):
        log.warning(warning)
    return PostgresStore(url, settings)


async def examine(url: str) -> str:
    """Describes the database, or raises what keeps a server from using it. It changes nothing."""
    _need_driver()
    from stayline.store.postgres.schema import describe

    return await describe(url)


def warnings_about(url: str) -> list[str]:
    """They name the URL's options that are not carried out."""
    _need_driver()
    from stayline.store.postgres.url import DatabaseUrl

    return DatabaseUrl.parse(url).warnings


def _need_driver() -> None:
    if not find_spec("asyncpg"):
        raise Unavailable(f"PostgreSQL needs asyncpg. {how_to_install('postgres')}")
