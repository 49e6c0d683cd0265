"""The vendors that every role's suite runs against. A new vendor adds a module to `rows`."""

import asyncio
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from weakref import WeakSet

from pydantic import BaseModel, TypeAdapter

from stayline.providers import Audio, ChatMessage, Prompt
from stayline.providers._interfaces.stages import Provider
from stayline.providers._vendors.openai.listen import OpenAIListen
from stayline.providers._vendors.openai.speak import OpenAISpeak
from stayline.providers._vendors.openai.think import OpenAIThink
from stayline.testing._openai import OpenAIStandIn

KEY = "sk-test/0123456789abcdef"
ROLES = ("listen", "think", "speak")
PROMPT = Prompt("Be brief.", (ChatMessage("user", "Hello?"),))
UTTERANCE = Audio(bytes(range(256)) * 25, 16_000)
_opened = WeakSet()


@dataclass(frozen=True)
class Vendor:
    name: str
    stand_in: type
    adapters: dict

    def keeps_socket(self, role):
        """Only an adapter with a connection of its own has anything to close."""
        return self is not OPENAI and self.adapters[role].close is not Provider.close


OPENAI = Vendor(
    "openai", OpenAIStandIn, {"listen": OpenAIListen, "think": OpenAIThink, "speak": OpenAISpeak}
)


def every_vendor():
    modules = sorted(path.stem for path in Path(__file__).with_name("rows").glob("*.py"))
    return [
        OPENAI,
        *(v for name in modules for v in import_module(f"tests.contract.rows.{name}").ROWS),
    ]


def serving(role):
    return [vendor for vendor in every_vendor() if role in vendor.adapters]


async def collect(stream):
    return [item async for item in stream]


async def opened(adapter):
    """Opens it as the engine does: until that has worked once."""
    if adapter not in _opened:
        await adapter.open(PROMPT)
        _opened.add(adapter)
    return adapter


async def use(role, adapter):
    """One ordinary request, read to its end."""
    await opened(adapter)
    if role == "listen":
        return await adapter.transcribe(UTTERANCE, "en")
    if role == "think":
        return await collect(adapter.think(PROMPT))
    return await collect(adapter.speak("Good morning to you.", "en"))


async def said(speak, text, language="en"):
    """One clause's samples and word ends."""
    items = await collect(speak.speak(text, language))
    pcm = b"".join(item.pcm for item in items if isinstance(item, Audio))
    return pcm, [item.at_ms for item in items if not isinstance(item, Audio)]


async def until(condition):
    """Polls, because a stand-in runs on another thread."""
    async with asyncio.timeout(10):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


def parsed(model, message):
    """A vendor's typed model of the message, which must hold no field that the model lacks."""

    def check(value):
        if isinstance(value, BaseModel):
            assert not value.model_extra
            for name in type(value).model_fields:
                check(getattr(value, name))

    check(result := TypeAdapter(model).validate_python(message))
    return result
