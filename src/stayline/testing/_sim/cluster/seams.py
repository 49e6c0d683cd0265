"""What is swapped out for a run: every source of chance and of real time, and the slow parts."""

import gc
import logging
import random
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from random import Random
from types import SimpleNamespace
from typing import Any

from stayline.audio import silero
from stayline.engine.base import clock
from stayline.engine.cluster.relay import Relay
from stayline.engine.media import audio_input, ticker
from stayline.engine.session import runner
from stayline.testing._sim.cluster.environment import ENVIRONMENT, NoEcho, any_sound_is_speech
from stayline.testing._sim.cluster.loop import Loop
from stayline.tools.outcomes import Result
from stayline.tools.toolbox import Toolbox

_START_S = 1_000_000


@contextmanager
def simulated(loop: Loop, seed: int) -> Iterator[None]:
    """These are swapped for the whole process, so nothing else may run in it meanwhile."""
    chance, log = Random(f"seams {seed}"), logging.getLogger("stayline")
    (loaded := cache(lambda: None))()

    async def request(_: Toolbox, call: object, arguments: Mapping[str, Any], id_: str) -> Result:
        try:
            return "ok", await ENVIRONMENT.get().run_tool(id_)
        except AssertionError as error:  # The toolbox would make an outcome of it.
            loop.fail(error)
            raise

    swaps: list[tuple[object, str, object]] = [
        (secrets, "token_hex", lambda size: chance.randbytes(size).hex()),
        (random, "uniform", chance.uniform),
        (clock, "time", SimpleNamespace(time=lambda: loop.time() + _START_S, monotonic=loop.time)),
        (Relay, "__hash__", lambda _: 0),
        (silero, "load", loaded),
        (silero, "score", any_sound_is_speech),
        (audio_input, "EchoGate", NoEcho),
        (audio_input, "is_murmur", lambda _: False),  # Its callers speak in level tones.
        (Toolbox, "_request", request),
        (ticker, "TICK_MS", 100),
        (ticker, "_MAX_ROUNDS", 40),
        (runner, "EVERY_ROWS", 25),
        (log, "handlers", [_CrashesFail(loop)]),
        (log, "propagate", False),
    ]
    with ExitStack() as undo:
        for owner, name, value in swaps:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        if gc.isenabled():  # It closes generators, at moments that no seed decides.
            gc.disable()
            undo.callback(gc.enable)
        yield


class _CrashesFail(logging.Handler):
    """The engine survives its own bugs, and only logs them."""

    def __init__(self, loop: Loop) -> None:
        super().__init__(logging.ERROR)
        self._loop = loop

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and (error := record.exc_info[1]):
            self._loop.fail(error)
