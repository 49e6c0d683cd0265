import asyncio
import shutil

import numpy as np
import pytest

from stayline.audio.files import read_audio
from stayline.providers import Audio, Prompt, ProviderError
from stayline.providers._vendors.local import LocalListen, LocalSpeak
from stayline.providers._vendors.local.whisper import repeats
from stayline.providers._vendors.local.worker import Job
from tests.models.local_stages import fetched, make, voiced, words
from tests.programs import human_speech

pytestmark = pytest.mark.models


def reading(number):
    return read_audio(human_speech(f"librivox/sense_and_sensibility_01_austen_64kb-{number}.wav"))


@pytest.fixture
async def listen():
    return await fetched(LocalListen)


@pytest.fixture
async def speak():
    return await fetched(LocalSpeak)


@pytest.mark.parametrize("sample_rate", [8_000, 16_000])
async def test_human_speech_is_transcribed(listen, sample_rate):
    text = await listen.transcribe(reading("0870").resampled(sample_rate), "en-US")
    assert "leisure to consider how much there might be" in words(text)


async def test_speech_past_the_first_half_minute_is_heard(listen):
    pause = bytes(2 * 16_000 * 26)
    audio = Audio(reading("0870").pcm + pause + reading("0890").pcm, 16_000)
    text = words(await listen.transcribe(audio, "en"))
    assert "leisure to consider" in text
    assert "rather selfish" in text


@pytest.mark.parametrize(
    ("samples", "level"), [(0, 0), (1, 0.5), (32_000, 0), (32_000, 0.01), (32_000, 0.3)]
)
async def test_silence_and_noise_have_no_words(listen, samples, level):
    noise = np.random.default_rng(0).normal(size=samples) * level
    assert await listen.transcribe(Audio.from_floats(noise, 16_000), "en") == ""


def test_loops_are_told_from_ordinary_repetition():
    assert repeats("Turn left. Turn left.")
    assert repeats("So I went to the, I went to the, I went")
    assert repeats("It is 7 7 7 7 7")
    assert not any(map(repeats, ["Bye bye.", "No, no, no.", "It is very, very good.", ""]))


async def test_a_transcription_cancelled_in_the_encoder_is_not_decoded(listen, monkeypatch):
    whisper, job = await listen._worker().loaded(), Job.unheard()

    class EncoderOnly:
        n_mels = 80

        def encode(self, features):
            job.cancel()

    monkeypatch.setattr(whisper, "_model", EncoderOnly())
    whisper.transcribe(reading("0880"), "en", 10, job)
    assert job.cancelled


async def test_what_piper_says_whisper_hears(listen, speak):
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
    whisper = shutil.copytree(listen._files.path().parent, tmp_path / "whisper")
    voice = shutil.copytree(speak._files().path().parent, tmp_path / "voice")
    monkeypatch.setenv("STAYLINE_MODELS", str(tmp_path / "cache"))
    listen, speak = make(LocalListen, model=str(whisper)), make(LocalSpeak, voice=str(voice))
    assert listen.missing() is speak.missing() is None
    audio = await voiced(speak, "Good morning, how are you?")
    assert "good morning" in words(await listen.transcribe(audio.resampled(16_000), "en"))
    assert not (tmp_path / "cache").exists()
