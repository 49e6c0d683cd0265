import asyncio

import numpy as np
import pytest

from stayline.providers import Audio, Prompt, ProviderError, WordEnd
from stayline.providers._vendors.local import kokoro, kokoro_files
from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.worker import Job
from tests.models.local_stages import fetched, voiced, words
from tests.programs import kokoro_voice

pytestmark = pytest.mark.models

SMALL_KOKORO = f"{kokoro_files.MODEL}/onnx/model_quantized.onnx"


async def speaking(voice="af_heart", **options):
    return await fetched(LocalSpeak, voice=str(kokoro_voice(voice)), model=SMALL_KOKORO, **options)


async def heard(audio, language="en"):
    return words(await (await fetched(LocalListen)).transcribe(audio, language))


async def test_it_is_understood_at_once_and_says_where_each_word_ends():
    text = "Wait in the garden. Thank you."  # espeak-ng makes one word of "in the".
    items = [item async for item in (await speaking()).speak(text, "en")]
    audio = Audio(b"".join(item.pcm for item in items if isinstance(item, Audio)), 24_000)
    assert await heard(audio) == words(text)
    assert np.abs(audio.floats()[:480]).max() > 0.005

    ends = [item.at_ms for item in items if isinstance(item, WordEnd)]
    assert len(ends) == 6 and ends == sorted(ends) and ends[-1] < audio.duration_ms
    cut = ends[3] * 48
    assert await heard(Audio(audio.pcm[:cut], 24_000)) == "wait in the garden"
    assert await heard(Audio(audio.pcm[cut:], 24_000)) == "thank you"


async def test_a_voice_speaks_its_own_language_only():
    speak = await speaking("ef_dora")
    assert await heard(await voiced(speak, "Muchas gracias."), "es") == "muchas gracias"
    with pytest.raises(ProviderError, match=r"speaks 'es', not 'fr'.*ff_siwis"):
        await speak.open(Prompt("", language="fr"))


async def test_speed_shortens_the_audio():
    usual, fast = [await voiced(await speaking(speed=speed), "Good morning.") for speed in (1, 2)]
    assert fast.duration_ms < usual.duration_ms * 0.85


async def test_a_sentence_that_is_too_long_is_said_in_parts(monkeypatch):
    monkeypatch.setattr(kokoro, "_LONGEST_PHONEMES", 14)
    items = [item async for item in (await speaking()).speak("Good morning to everyone", "en")]
    assert [type(item) for item in items] == [Audio] * 2 + [WordEnd] * 4


@pytest.mark.parametrize("text", [" ", "...", "\x01"])
async def test_text_with_nothing_to_say_gives_nothing(text):
    assert [item async for item in (await speaking()).speak(text, "en")] == []


async def test_cancelling_stops_it():
    voice, items = await (await speaking())._worker().loaded(), []
    job = Job(lambda item: (items.append(item), job.cancel()))
    with pytest.raises(Exception, match="terminate"):
        await asyncio.to_thread(voice.speak, "One. Two. Three.", 1, job)
    assert len(items) == 1


async def test_a_file_that_is_no_voice_is_explained(tmp_path):
    (path := tmp_path / "af_mine.bin").write_text("<html>")
    speak = await fetched(LocalSpeak, voice=str(path), model=SMALL_KOKORO)
    with pytest.raises(ProviderError, match="is not a Kokoro voice"):
        await speak.open(Prompt(""))
