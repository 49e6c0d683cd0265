"""The vendors that every role's suite runs against. A new vendor adds a module to `rows`."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from weakref import WeakSet

from stayline.providers import Audio, ChatMessage, Prompt
from stayline.providers._openai import OpenAIListen, OpenAISpeak, OpenAIThink
from stayline.providers._roles import Provider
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
        return self.adapters[role].close is not Provider.close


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
