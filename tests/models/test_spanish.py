"""A call in Spanish, on the real recogniser and language model. espeak-ng is both voices."""

import asyncio
import subprocess

import pytest

from stayline import Agent
from stayline.audio.files import decode_audio
from stayline.providers import Speak
from stayline.providers._vendors.local.listen import LocalListen
from stayline.testing import SimulatedCaller
from tests.models.local_stages import INSTRUCTIONS, fetched, words
from tests.models.test_conversations import likeness
from tests.programs import need

pytestmark = pytest.mark.models


async def spoken(text, language):
    clearest = ["-v", f"{language}+m3", "-s", "145", "-g", "4"]
    command = [need("espeak-ng"), *clearest, "--stdout", text]
    wav = await asyncio.to_thread(subprocess.check_output, command)
    return decode_audio(wav, "espeak-ng's output").resampled(16_000)


class Espeak(Speak):
    async def speak(self, text, language):
        yield await spoken(text, language)


async def test_a_question_in_spanish_is_answered_aloud_in_spanish():
    whisper = await fetched(LocalListen)
    agent = Agent(instructions=INSTRUCTIONS, language="es", tts=Espeak())
    async with agent.create_async_session() as session, SimulatedCaller(session) as caller:
        await caller.say(await spoken("Dime la capital de Francia, por favor.", "es"))
        await caller.next("turn.ended", timeout=120)
        question, reply = [words(m.content) for m in await session.get_history()]
    assert likeness(question, "dime la capital de francia por favor") > 0.8
    assert "parís" in reply and {"la", "es"} & set(reply.split())
    heard = await whisper.transcribe(caller.heard.resampled(16_000), "es")
    assert likeness(heard, reply) > 0.7
