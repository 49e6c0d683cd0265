import numpy as np
import pytest

from stayline.providers import Audio, Prompt
from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.recognisers import MOONSHINE, WHISPER
from stayline.providers._vendors.local.speak import LocalSpeak
from tests.models.local_stages import fetched, voiced

pytestmark = [pytest.mark.models, pytest.mark.parametrize("model", [MOONSHINE, WHISPER])]


def hum(pitch, seconds):
    time = np.arange(int(16_000 * seconds)) / 16_000
    phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.1 * time + 0.015 * np.sin(31 * time))) / 16_000
    voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
    fade = np.minimum(1, np.minimum(time, time[::-1]) / 0.07)
    hiss = np.random.default_rng(0).normal(size=len(time) + 6_000) * 0.002
    return Audio.from_floats(np.pad(0.1 * voice * fade, 3_000) + hiss, 16_000)


async def test_a_hum_is_no_keyterm_and_a_spoken_one_is(model):
    listen = await fetched(LocalListen, model=model)
    terms = ("HMO", "refill", "Siobhan", "Nguyen", "Xarelto", "Kathryn", "cancel appointment")
    await listen.open(Prompt("", keyterms=terms))
    heard = [await listen.transcribe(hum(pitch, 0.45), "en") for pitch in (135, 180, 225)]
    assert not any(term in text for term in terms for text in heard)
    audio = await voiced(await fetched(LocalSpeak), "Cancel appointment.")
    assert "appointment" in await listen.transcribe(audio, "en")


async def test_a_keyterm_is_spelt_as_given_and_is_not_heard_in_noise(model):
    audio = await voiced(await fetched(LocalSpeak), "I would like to speak to Catherine, please.")
    listen = await fetched(LocalListen, model=model)
    unprompted = await listen.transcribe(audio, "en")
    assert "speak to" in unprompted and "Kathryn" not in unprompted

    await listen.open(Prompt("", keyterms=("Kathryn", " ", "x" * 9_000)))
    assert "speak to Kathryn" in await listen.transcribe(audio, "en")
    for level in (0, 0.01, 0.3):
        noise = np.random.default_rng(0).normal(size=32_000) * level
        assert await listen.transcribe(Audio.from_floats(noise, 16_000), "en") == ""

    await listen.open(Prompt("", keyterms=("Zoë 東京", *(f"product {n}" for n in range(1_000)))))
    assert "like to speak" in await listen.transcribe(audio, "en")


async def test_a_word_that_only_begins_like_a_keyterm_is_left_alone(model):
    audio = await voiced(await fetched(LocalSpeak), "Can I change the category of my order?")
    listen = await fetched(LocalListen, model=model)
    await listen.open(Prompt("", keyterms=("Canada", "Cat", "Orderly")))
    text = await listen.transcribe(audio, "en")
    assert text.startswith("Can I change the categor") and text.endswith("my order?")


async def test_a_keyterm_does_not_take_the_place_of_the_sentence_that_holds_it(model):
    audio = await voiced(await fetched(LocalSpeak), "Run the command echo good morning.")
    listen = await fetched(LocalListen, model=model)
    await listen.open(Prompt("", keyterms=("echo",)))
    late = Audio(bytes(10_240) + audio.resampled(16_000).pcm, 16_000)
    assert "the command" in await listen.transcribe(late, "en")
