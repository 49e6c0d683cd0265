"""The cluster's models: a cascade's three, and one that is speech-to-speech."""

import asyncio
import json
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from functools import partial

from stayline.audio.pcm import Audio
from stayline.protocol.errors import ProviderError
from stayline.protocol.prompt import ChatMessage, Prompt, ToolCall
from stayline.providers._interfaces import realtime as model
from stayline.providers._interfaces.failures import Outage
from stayline.providers._interfaces.stages import Listen, Speak, Think, WordEnd
from stayline.testing._scripted import unsure
from stayline.testing._sim.cluster.environment import ENVIRONMENT, RATE, WORD_MS

_SILENCE_MS = 300


class SimulatedSTT(Listen):
    async def transcribe(self, audio: Audio, language: str) -> str:
        await ENVIRONMENT.get().wait(0, 0.05, 0.4)
        return unsure(" ".join(ENVIRONMENT.get().hear(audio.pcm)))


class SimulatedLLM(Think):
    async def think(self, prompt: Prompt) -> AsyncGenerator[str | ToolCall, None]:
        env, last = ENVIRONMENT.get(), prompt.messages[-1]
        random = env.random
        env.instructions = prompt.instructions if prompt.tools else env.instructions
        await env.wait(0, 0.1, 0.6)
        asked = last.role == "user" and not last.content.startswith("[")
        calls = asked and prompt.tools and not env.calm and random.random() < 0.5
        for _ in range(random.randint(0, 1) if calls else random.randint(1, 2)):
            yield env.sentence(random.randint(2, 4)).capitalize() + " "
            await env.wait(0, 0, 0.3)
        tools = [tool for tool in prompt.tools if tool.name != "transfer_call"]
        for tool in random.sample(tools, random.randint(1, 2)) if calls else ():
            yield ToolCall(tool.name, json.dumps({"what": env.new_word()}))


class SimulatedTTS(Speak):
    async def speak(self, text: str, language: str) -> AsyncGenerator[Audio | WordEnd, None]:
        await ENVIRONMENT.get().wait(0, 0, 0.15)
        sounds = [_sound(word) for word in text.split()]
        yield Audio(b"".join(sounds), RATE)
        for count in range(1, len(sounds) + 1):
            yield WordEnd(count * WORD_MS)


class SimulatedRealtime(model.Realtime):
    profile = model.Profile(trims_context=True, handle_s=60)

    async def connect(self, prompt: Prompt, handle: str | None) -> model.RealtimeConnection:
        env = ENVIRONMENT.get()
        await env.wait(0, 0.05, 0.4)
        if env.model_down:
            raise ProviderError("it is down")
        return _Connection(prompt)


class _Connection(model.RealtimeConnection):
    def __init__(self, prompt: Prompt) -> None:
        self._env, self._prompt = ENVIRONMENT.get(), prompt
        self._last = prompt.messages[-1] if prompt.messages else ChatMessage("user", "[Resumed]")
        self._events: asyncio.Queue[model.RealtimeEvent | None] = asyncio.Queue()
        self._responses: dict[str, asyncio.Task[None]] = {}
        self._speech, self._quiet_ms = b"", 0
        self._env.drop_model = partial(self._events.put_nowait, None)

    async def events(self) -> AsyncGenerator[model.RealtimeEvent, None]:
        while event := await self._events.get():
            yield event
        raise Outage("it closed the connection")

    def hear(self, audio: Audio) -> None:
        if any(audio.pcm):
            self._speech, self._quiet_ms = self._speech + audio.pcm, 0
            return
        self._quiet_ms += audio.duration_ms
        if self._speech and self._quiet_ms >= _SILENCE_MS:
            words, self._speech = self._env.hear(self._speech), b""
            self._last = ChatMessage("user", "".join(f"{word} " for word in words))
            self._events.put_nowait(model.UserWords(self._last.content))
            self._events.put_nowait(model.ResponseBegan(name := f"own_{len(self._responses)}"))
            self.respond(name)

    def see(self, image: bytes, media_type: str) -> None:
        raise AssertionError("nobody shows it an image")

    def tell(self, messages: Sequence[ChatMessage]) -> None:
        self._last = messages[-1] if messages else self._last

    def respond(self, response: str, script: str | None = None) -> None:
        self._responses[response] = asyncio.create_task(self._generate(response, script))

    def cut(self, response: str, heard_ms: int) -> None:
        self._responses[response].cancel()

    async def close(self) -> None:
        for task in self._responses.values():
            task.cancel()

    async def _generate(self, response: str, script: str | None) -> None:
        if script is not None:
            self._say(response, script)
        else:
            async for part in SimulatedLLM().think(replace(self._prompt, messages=(self._last,))):
                if isinstance(part, str):
                    self._say(response, part)
                else:
                    call = replace(part, ref=self._env.new_word())
                    self._events.put_nowait(model.ResponsePart(response, call))
        self._events.put_nowait(model.ResponseEnded(response))
        self._events.put_nowait(model.HandleIssued(f"after_{response}"))

    def _say(self, response: str, text: str) -> None:
        for word in text.split():
            self._events.put_nowait(model.ResponsePart(response, f"{word} "))
            self._events.put_nowait(model.ResponsePart(response, Audio(_sound(word), RATE)))


def _sound(word: str) -> bytes:
    return ENVIRONMENT.get().sound(word.lower().strip("."), WORD_MS)
