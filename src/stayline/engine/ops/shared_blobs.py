"""Refuses recordings and contexts where each of several nodes would keep its own.

A call would be in parts on several disks, which a delete misses. A context would be empty on all
nodes but one.
"""

from typing import Literal

from stayline.config.settings import BlobSettings
from stayline.protocol.errors import Unsupported
from stayline.store.sessions import Store


async def check_shared(
    what: Literal["recordings", "contexts"],
    settings: BlobSettings,
    store: Store,
    node: str,
    now_ms: int,
) -> None:
    if store.spans_nodes and not settings.url and set(await store.nodes(now_ms)) - {node}:
        raise Unsupported(
            f"There can be no {what} while several nodes would each keep their own. "
            "Set [blobs] url to an S3 bucket."
        )
