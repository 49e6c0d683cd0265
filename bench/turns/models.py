"""The real models, which here take a set amount of virtual time and hear no audio twice."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from bench.turns.cache import cached
from stayline.audio.mel import SAMPLE_RATE
from stayline.audio.pcm import Audio
from stayline.audio.smart_turn import SmartTurn
from stayline.config.settings import Config
from stayline.net.outbound import Outbound
from stayline.protocol.specs import AgentSpec
from stayline.providers import Listen
from stayline.providers._registry.catalog import Catalog

SMART_TURN_MS = 75  # What one score takes, with its features, on one core.
_SMART_TURN = SmartTurn()


class CachedListen(Listen):
    """The local recogniser, with its default model unless another is named."""

    def __init__(self, model: str | None = None) -> None:
        self._provider = _local_listen(model)
        self.model = self._provider.model

    async def transcribe(self, audio: Audio, language: str) -> str:
        def recognise() -> str:
            self._provider.fetch()
            # On another loop, so that the clock of this one stands still.
            with ThreadPoolExecutor(1) as thread:
                words = self._provider.transcribe(audio, language)
                return thread.submit(asyncio.run, words).result()

        return cached(f"{self.model} {language}", audio, recognise)


def smart_turn(audio: Audio) -> float:
    def score() -> float:
        return _SMART_TURN.score(audio.resampled(SAMPLE_RATE).pcm)

    return cached("smart-turn-v3.2", audio, score)


@cache
def _local_listen(model: str | None):
    listen = {"provider": "local", "threads": 1} | ({"model": model} if model else {})
    catalog = Catalog(Config(), Outbound([], None), local_stands_in=True)
    return catalog.choose(AgentSpec(listen=listen))["listen"][0].provider
