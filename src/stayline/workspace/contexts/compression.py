"""A blob's bytes, compressed as they stream, off the event loop."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

from stayline.protocol.places import Chunks

SUFFIX = ".z"
_CHUNK_BYTES = 2**18


async def compressed(chunks: Chunks) -> AsyncIterator[bytes]:
    deflater = zlib.compressobj()
    async for chunk in chunks:
        if data := await asyncio.to_thread(deflater.compress, chunk):
            yield data
    yield deflater.flush()


async def decompressed(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """Damage ends it early, for the reader to find by the content's hash."""
    inflater = zlib.decompressobj()
    async with aclosing(chunks):
        with suppress(zlib.error):
            async for rest in chunks:
                while data := await asyncio.to_thread(inflater.decompress, rest, _CHUNK_BYTES):
                    rest = inflater.unconsumed_tail
                    yield data
