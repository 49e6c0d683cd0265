import asyncio
import shutil

import numpy as np
import pytest

from stayline.providers import Prompt, ProviderError
from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.worker import Job
from tests.models.local_stages import fetched, make, voiced, words

pytestmark = pytest.mark.models


@pytest.fixture
async def listen():
    return await fetched(LocalListen)


@pytest.fixture
async def speak():
    return await fetched(LocalSpeak)


async def test_what_piper_says_is_heard(listen, speak):
    audio = await voiced(speak, "Good morning. The weather is sunny today.")
    text = await listen.transcribe(audio.resampled(16_000), "en")
    assert words(text) == "good morning the weather is sunny today"
    assert np.abs(audio.floats()[: audio.sample_rate // 50]).max() > 0.01


async def test_the_voice_that_tests_use_never_varies(speak):
    assert await voiced(speak, "Good morning.") == await voiced(speak, "Good morning.")


async def test_speed_shortens_the_audio(speak):
    text = "This sentence is long enough to be timed."
    fast = await voiced(make(LocalSpeak, speed=2), text)
    assert fast.duration_ms < (await voiced(speak, text)).duration_ms * 0.85


async def test_text_with_nothing_to_say_gives_no_audio(speak):
    assert [audio async for audio in speak.speak(" ", "en")] == []


async def test_cancelling_stops_synthesis_and_leaves_the_voice_usable(speak):
    voice, heard = await speak._worker().loaded(), []
    job = Job(lambda audio: (heard.append(audio), job.cancel()))
    with pytest.raises(Exception, match="terminate"):
        await asyncio.to_thread(voice.speak, "One. Two. Three.", 1, job)
    assert len(heard) == 1
    assert (await voiced(speak, "Four.")).duration_ms > 100


async def test_a_language_that_cannot_be_served_is_refused_at_the_start(listen, speak):
    await listen.open(Prompt("", language="es"))
    with pytest.raises(ProviderError, match="cannot recognise the language 'zu'"):
        await listen.open(Prompt("", language="zu"))
    assert make(LocalSpeak, "es-MX").model == "es_ES-davefx-medium"
    with pytest.raises(ProviderError, match='voice = "es_ES-davefx-medium"'):
        await make(LocalSpeak, "es", voice=speak.model).open(Prompt("", language="es"))
    with pytest.raises(ProviderError, match="no default local voice for the language 'de'"):
        await make(LocalSpeak, "de").open(Prompt("", language="de"))


async def test_ready_made_models_are_used_where_they_are(listen, speak, tmp_path, monkeypatch):
    whisper = shutil.copytree(listen._files("es").path().parent, tmp_path / "whisper")
    voice = shutil.copytree(speak._files()[0].path().parent, tmp_path / "voice")
    monkeypatch.setenv("STAYLINE_MODELS", str(tmp_path / "cache"))
    listen, speak = make(LocalListen, model=str(whisper)), make(LocalSpeak, voice=str(voice))
    assert listen.missing() is speak.missing() is None
    audio = await voiced(speak, "Good morning, how are you?")
    assert "good morning" in words(await listen.transcribe(audio.resampled(16_000), "en"))
    assert not (tmp_path / "cache").exists()
