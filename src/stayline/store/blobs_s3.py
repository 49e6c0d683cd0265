"""Blobs in an S3 bucket. The service must honour If-Match and If-None-Match on a write."""

import os
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from stayline.config.settings import BlobSettings
from stayline.protocol.errors import Unavailable
from stayline.protocol.places import CHUNK_BYTES, Chunks, Download, take

_PART_BYTES = 8 * 2**20
_CREDENTIAL_SOURCES = (
    *("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_METADATA_ENDPOINT"),
    *("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
)


class S3Blobs:
    def __init__(self, settings: BlobSettings) -> None:
        self._url = settings.url or ""
        bucket, _, prefix = self._url.removeprefix("s3://").partition("/")
        endpoint: dict[str, Any] = {"endpoint": settings.endpoint} if settings.endpoint else {}
        with self._explained():
            self._store = S3Store(
                bucket,
                prefix=prefix.strip("/") or None,
                region=settings.region,
                client_options={
                    "allow_http": (settings.endpoint or "").startswith("http:"),
                    "connect_timeout": timedelta(seconds=5),
                    "read_timeout": timedelta(seconds=60),
                    "timeout": timedelta(days=1),  # It covers the whole of a download.
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=60)},
                **endpoint,
                **_credentials(settings),
            )

    async def put(self, key: str, chunks: Chunks) -> None:
        first, failures = await take(chunks, _PART_BYTES), []

        async def parts() -> AsyncIterator[bytes]:
            yield first
            try:
                async for chunk in chunks:
                    yield chunk
            except Exception as error:
                failures.append(error)
                raise

        content = first if len(first) < _PART_BYTES else parts()
        try:
            with self._explained():
                await obstore.put_async(
                    self._store, key, content, chunk_size=_PART_BYTES, max_concurrency=2
                )
        except Exception as error:
            raise (failures[0] if failures else error) from None

    async def get(self, key: str) -> Download | None:
        async def chunks(found: "obstore.GetResult") -> AsyncGenerator[bytes, None]:
            with self._explained():
                async for chunk in found.stream(CHUNK_BYTES):
                    yield bytes(chunk)

        with self._explained(), suppress(FileNotFoundError):
            found = await obstore.get_async(self._store, key)
            return Download(found.meta["size"], chunks(found))
        return None

    async def read(self, key: str) -> tuple[bytes, str] | None:
        with self._explained(), suppress(FileNotFoundError):
            found = await obstore.get_async(self._store, key)
            version = found.meta["e_tag"] or ""
            return bytes(await found.bytes_async()), version
        return None

    async def swap(self, key: str, data: bytes, version: str | None) -> bool:
        mode: obstore.PutMode = "create" if version is None else {"e_tag": version}
        with self._explained(), suppress(AlreadyExistsError, PreconditionError):
            await obstore.put_async(self._store, key, data, mode=mode, use_multipart=False)
            return True
        return False

    async def list(self, folder: str) -> Sequence[str]:
        with self._explained():
            pages = obstore.list(self._store, folder, chunk_size=1000)
            return sorted([blob["path"] async for page in pages for blob in page])

    async def delete(self, keys: Sequence[str]) -> None:
        if keys:
            with self._explained():
                await obstore.delete_async(self._store, keys)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            # The whole text can quote a request, with its session token.
            said = re.search(r"<Code>(\w+)</Code>", text := str(error))
            cause = said[1] if said else text.partition("\n")[0].rpartition(" - ")[2][:200]
            raise Unavailable(f"The blob store at {self._url} failed: {cause}.") from None


def _credentials(settings: BlobSettings) -> dict[str, Any]:
    """With none at all, the library would go and ask a cloud's metadata address."""
    key_id, secret = settings.access_key_id, settings.secret_access_key
    if key_id and secret:
        # A provider, so that no AWS_SESSION_TOKEN in the environment is mixed in.
        given = {"access_key_id": key_id, "secret_access_key": secret.get_secret_value()}
        return {"credential_provider": lambda: given | {"token": None, "expires_at": None}}
    if key_id or secret or not any(map(os.environ.get, _CREDENTIAL_SOURCES)):
        raise Unavailable(
            "[blobs] needs both access_key_id and secret_access_key, or else the variables "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return {}
