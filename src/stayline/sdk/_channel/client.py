"""Where a client's sessions run: on a server, or in this process. Each loads on first use."""

from functools import cache
from pathlib import Path

from stayline.sdk._channel import Channel
from stayline.sdk._channel.loop_thread import Backend


class Client:
    """As much of a `Stayline` as an agent needs."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend


def remote_backend(url: str, api_key: str | None, reconnect_timeout: float) -> Backend:
    def open_channel() -> Channel:
        from stayline.sdk._channel.remote import RemoteChannel

        return RemoteChannel(url, api_key, reconnect_timeout)

    return Backend(open_channel, url=url)


def embedded_backend(config: str | Path | None = None, data: str | Path | None = None) -> Backend:
    return _shared(
        *(Path(path).expanduser().absolute() if path else None for path in (config, data))
    )


@cache
def _shared(config: Path | None, data: Path | None) -> Backend:
    """Two engines on one folder would take each other's sessions over."""

    def open_channel() -> Channel:
        from stayline.sdk._channel.embedded import embed

        return embed(config, data)

    return Backend(open_channel, config=config)
