"""Finds sessions: on a named server, or in this machine's data folders."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stayline.cli import _common as common
from stayline.config.folder import DataFolder
from stayline.config.settings import Config
from stayline.engine.embed import embedded_engine, load_config
from stayline.protocol.errors import InvalidRequest, NotFound
from stayline.protocol.views import SessionInfo
from stayline.sdk._channel import Channel
from stayline.sdk._channel.embedded import EmbeddedChannel


@dataclass(frozen=True, slots=True)
class Reach:
    """A data folder is reached through its server if one is running on it."""

    url: str | None
    api_key: str | None
    data: Path | None
    config: Path | None = None
    only_reads: bool = False
    """Then the config file plays no part, and a mistake in it is not in the way."""

    def each(self) -> list[Callable[[], Channel]]:
        """What opens the server, or else each data folder."""
        if self.url:
            return [partial(self._server, self.url, self.data)]
        defaults = [DataFolder.default(embedded=embedded) for embedded in (False, True)]
        folders = [DataFolder(self.data)] if self.data else defaults
        folders = [folder for folder in folders if folder.database.exists() or folder.server_url()]
        if self.data and not folders:
            raise InvalidRequest(
                f"{self.data} is not a Stayline data folder: it has no stayline.db."
            )
        return [partial(self._folder, folder) for folder in folders]

    @asynccontextmanager
    async def session(self, session_id: str) -> AsyncIterator[tuple[Channel, SessionInfo]]:
        for opener in self.each():
            async with closed_after(opener()) as channel:
                try:
                    info = await channel.info(session_id)
                except NotFound:
                    continue
                yield channel, info
                return
        raise NotFound(f"There is no session '{session_id}'. List them: stayline sessions list")

    def for_new_session(self, *, lasting: bool) -> Channel:
        """One that is to last goes to the default folder's server, if that is running."""
        if self.url:
            return self._server(self.url, self.data)
        folder = common.server_folder(self.data)
        if self.data or (lasting and folder.server_url()):
            return self._folder(folder)
        return self._folder(DataFolder.default(embedded=True))

    def _folder(self, folder: DataFolder) -> Channel:
        if running := folder.server_url():
            return self._server(running, folder.path)
        if self.only_reads:
            return EmbeddedChannel(embedded_engine(Config(), folder.path))
        engine = embedded_engine(load_config(self.config), folder.path)
        # This stops what a dead process left running, but a server's sessions wait for it.
        if not folder.has_served():
            engine.keep_leases(resume=False)
        return EmbeddedChannel(engine)

    def _server(self, url: str, data: Path | None) -> Channel:
        if self.config:
            raise InvalidRequest(
                f"--config has no effect on the server at {url}. Give it to `stayline serve`."
            )
        return common.remote(url, self.api_key, data)


@asynccontextmanager
async def closed_after(channel: Channel) -> AsyncIterator[Channel]:
    try:
        yield channel
    finally:
        await channel.close()


def is_served(channel: Channel) -> bool:
    """If not, whatever this command starts is stopped when it ends."""
    return not isinstance(channel, EmbeddedChannel)
