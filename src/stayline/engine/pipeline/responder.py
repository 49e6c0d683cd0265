"""What the core drives to get replies. A cascade is one kind; a speech-to-speech model another."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar

from stayline.audio.pcm import Audio
from stayline.core import effects, inputs
from stayline.engine.base.task_group import BackgroundTasks
from stayline.engine.media.playout import Playout
from stayline.engine.pipeline.fallback import FallbackChain
from stayline.protocol.errors import InvalidRequest
from stayline.protocol.prompt import Prompt
from stayline.protocol.specs import Role
from stayline.providers._registry.catalog import ProviderEntry


class Responder(ABC):
    """Audio goes straight to the playout. The core is told only facts about it."""

    server_vad: ClassVar[bool] = False

    def __init__(
        self,
        entries: dict[Role, list[ProviderEntry]],
        playout: Playout,
        feed: Callable[[inputs.Input], None],
    ) -> None:
        self._playout, self._feed = playout, feed
        self._tasks = BackgroundTasks()
        self.stages = {
            role: FallbackChain(found, feed, self._tasks) for role, found in entries.items()
        }
        self._language, self.retired = "", False

    async def open(self, prompt: Prompt) -> inputs.ResponderOpened:
        self._language = prompt.language
        opening = [stage.open(prompt) for stage in self.stages.values()]
        for error in await asyncio.gather(*opening, return_exceptions=True):
            if error:
                raise error
        serving = [c.info.model_dump() for stage in self.stages.values() for c in stage.entries]
        return inputs.ResponderOpened(serving, self.server_vad)

    async def close(self) -> None:
        await self._tasks.close()
        for stage in self.stages.values():
            await stage.close()

    def hear(self, audio: Audio, speaking: bool) -> None:  # noqa: B027
        """Takes all of the caller's audio, as it comes. Only if `server_vad`."""

    @property
    def unanswered_audio(self) -> Iterable[Audio]:
        """What it has heard, and not begun to answer. Only if `server_vad`."""
        return ()

    def catch_up(self, speech: Iterable[Audio]) -> None:  # noqa: B027
        """Takes the start of a turn that began before it served. Only if `server_vad`."""

    def prefill(self, prompt: Callable[[], Prompt]) -> None:  # noqa: B027
        """A turn has ended, and the next reply's prompt will begin with this."""

    def retire(self) -> None:
        """Another has taken its place. It finishes its replies, and starts nothing new."""
        self.retired = True

    def see(self, image: bytes, media_type: str) -> None:
        raise InvalidRequest(
            "Only a speech-to-speech model takes images, and none serves this call."
        )

    def adopt_reply(self, effect: effects.AdoptReply) -> None:  # noqa: B027
        """Learns the number of the reply that it has just offered. Only if `server_vad`."""

    @property
    @abstractmethod
    def busy(self) -> bool:
        """Whether a reply of its own has yet to end."""

    @abstractmethod
    def start_reply(self, effect: effects.StartReply) -> None: ...

    @abstractmethod
    def end_reply(self, effect: effects.EndReply) -> None:
        """Ignores a reply that is not its own."""
