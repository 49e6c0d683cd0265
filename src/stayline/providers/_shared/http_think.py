"""What the language models that are asked over HTTP have in common."""

from stayline.protocol.prompt import Prompt
from stayline.providers._interfaces.stages import Think
from stayline.providers._shared.adapter import Adapter, OptionsT
from stayline.providers._shared.http import Route

MAX_CALLS_SIZE = 4 << 20
"""Of one reply's tool calls."""


class HttpThink(Adapter[OptionsT], Think):
    sees = True
    _route: Route

    async def open(self, prompt: Prompt) -> None:
        self._route.warm()

    async def close(self) -> None:
        await self._route.close()
