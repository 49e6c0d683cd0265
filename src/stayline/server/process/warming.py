"""Does at the start what the first call would otherwise wait for: it may be one that has moved."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from pydantic import BaseModel

from stayline.audio import silero
from stayline.net.outbound import tls_context
from stayline.protocol.base import Input, Output
from stayline.protocol.errors import Unavailable
from stayline.server.transports.websocket import native


@cache
def warm() -> None:
    """Blocks."""
    tls_context()
    native.parser()
    for model in (*_descendants(Input), *_descendants(Output)):
        model.model_rebuild()
    with suppress(Unavailable):  # Text needs no detector, and a call says what is missing.
        silero.score([_silence()])


def _silence() -> silero.VoiceStream:
    stream = silero.VoiceStream(16_000)
    stream.buffer += bytes(stream.window)
    return stream


def _descendants(base: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for model in base.__subclasses__():
        if ".operations." not in model.__module__:
            yield model
            yield from _descendants(model)
