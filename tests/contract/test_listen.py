"""What every listen adapter does."""

import pytest

from stayline.providers import Audio, Prompt
from tests.contract.vendors import UTTERANCE, serving

pytestmark = pytest.mark.parametrize("vendor", serving("listen"), ids=lambda vendor: vendor.name)


@pytest.mark.parametrize("sample_rate", [8_000, 16_000])
async def test_each_utterance_gets_its_words(serve, connect, sample_rate):
    listen = connect("listen", serve(transcripts=[" ¿Qué tal?\n", " "]))
    audio = UTTERANCE.resampled(sample_rate)
    assert await listen.transcribe(audio, "es-MX") == "¿Qué tal?"
    assert await listen.transcribe(audio, "es-MX") == ""


async def test_no_audio_has_no_words(serve, connect):
    assert await connect("listen", serve()).transcribe(Audio(b"", 16_000), "en") == ""


async def test_keyterms_reach_the_vendor(serve, connect):
    server = serve()
    listen = connect("listen", server)
    await listen.open(Prompt("", keyterms=("Zoë & Co", "Kaytlynn")))
    await listen.transcribe(UTTERANCE, "en")
    assert all("'Zoë & Co', 'Kaytlynn'" in str(request.body) for request in server.requests)


async def test_the_language_reaches_the_vendor(serve, connect):
    server = serve()
    await connect("listen", server, spoken="es-MX").transcribe(UTTERANCE, "es-MX")
    assert "'es'" in str(server.requests[-1].body)
