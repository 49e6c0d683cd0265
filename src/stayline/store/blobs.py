"""Where large things are kept: on local disk, or in S3."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from stayline.config.extras import how_to_install
from stayline.config.settings import BlobSettings
from stayline.protocol.errors import Unavailable
from stayline.protocol.places import Chunks, Download


class Blobs(Protocol):
    """Keys are names joined by slashes. A write is whole or absent, and durable once it returns.

    Any failure of the store is `Unavailable`, after which a write may or may not have happened.
    """

    async def put(self, key: str, chunks: Chunks) -> None:
        """If `chunks` raises, so does this, and nothing is written."""

    async def get(self, key: str) -> Download | None: ...

    async def read(self, key: str) -> tuple[bytes, str] | None:
        """All of a small blob, and its version."""

    async def swap(self, key: str, data: bytes, version: str | None) -> bool:
        """Writes only if the blob is at this version, or with None, only if there is none."""

    async def list(self, folder: str) -> Sequence[str]:
        """Every key below the folder, in order."""

    async def delete(self, keys: Sequence[str]) -> None:
        """A key that is not there is no error."""


def open_blobs(settings: BlobSettings, data: Path) -> Blobs:
    if not settings.url:
        from stayline.store.blobs_disk import DiskBlobs

        return DiskBlobs(data / "blobs")
    try:
        from stayline.store.blobs_s3 import S3Blobs
    except ModuleNotFoundError:
        raise Unavailable(f"[blobs] url needs obstore. {how_to_install('s3')}") from None
    return S3Blobs(settings)
