"""Refuses recordings and contexts where each of several nodes would keep its own.

A call would be in parts on several disks, which a delete misses. A context would be empty on all
nodes but one.
"""

from typing import Literal

from stayline.config.settings import BlobSettings
from stayline.engine.base.clock import Clock
from stayline.protocol.errors import Unsupported
from stayline.store.sessions import Store


class SharedBlobs:
    def __init__(self, *, settings: BlobSettings, store: Store, node: str, clock: Clock) -> None:
        self._settings, self._store, self._node, self._clock = settings, store, node, clock

    async def check(self, what: Literal["recordings", "contexts"]) -> None:
        on_own_disk = self._store.spans_nodes and not self._settings.url
        if on_own_disk and set(await self._store.nodes(self._clock.now_ms())) - {self._node}:
            raise Unsupported(
                f"There can be no {what} while several nodes would each keep their own. "
                "Set [blobs] url to an S3 bucket."
            )
