"""Making the local adapters, and using them as the engine does."""

import asyncio
import re

from stayline.providers import Audio, ChatMessage, Prompt
from stayline.providers._shared.adapter import Endpoint

SMALL_LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
INSTRUCTIONS = "You are a helpful voice assistant. Answer in one short sentence."


def make(stage, language="en", **options):
    return stage(stage.Options(**options), Endpoint(outbound=None), language)


async def fetched(stage, language="en", **options):
    adapter = make(stage, language, **options)
    await asyncio.to_thread(adapter.fetch)
    return adapter


def asking(question, *tools):
    return Prompt(INSTRUCTIONS, (ChatMessage("user", question),), tools)


async def answer(think, prompt):
    return "".join([piece async for piece in think.think(prompt)])


async def voiced(speak, text):
    parts = [part async for part in speak.speak(text, "en") if isinstance(part, Audio)]
    return Audio(b"".join(part.pcm for part in parts), parts[0].sample_rate)


def words(text):
    return " ".join(re.findall(r"\w+", text.lower()))
