import numpy as np
import pytest

from stayline.audio.files import read_audio
from stayline.providers import Audio, Prompt, ProviderError
from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.recognisers import MOONSHINE, WHISPER
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.whisper import repeats
from stayline.providers._vendors.local.worker import Job
from tests.models.local_stages import fetched, make, voiced, words
from tests.programs import human_speech, spoken

pytestmark = pytest.mark.models


def reading(number):
    return read_audio(human_speech(f"librivox/sense_and_sensibility_01_austen_64kb-{number}.wav"))


@pytest.fixture(params=[MOONSHINE, WHISPER])
async def listen(request):
    return await fetched(LocalListen, model=request.param)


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


async def test_whisper_cancelled_in_the_encoder_is_not_decoded(monkeypatch):
    listen = await fetched(LocalListen, model=WHISPER)
    whisper, job = await listen._worker("en").loaded(), Job.unheard()

    class EncoderOnly:
        n_mels = 80

        def encode(self, features):
            job.cancel()

    monkeypatch.setattr(whisper, "_model", EncoderOnly())
    whisper.transcribe(reading("0880"), "en", job)
    assert job.cancelled


async def test_a_beep_has_no_words(listen):
    beep = 0.3 * np.sin(2 * np.pi * 1_000 * np.arange(8_000) / 16_000)
    assert await listen.transcribe(Audio.from_floats(np.pad(beep, 4_000), 16_000), "en") == ""


def test_english_goes_to_moonshine_unless_an_option_needs_whisper():
    assert make(LocalListen, "en-GB").model == MOONSHINE
    assert make(LocalListen, "es").model == WHISPER
    assert make(LocalListen, window_seconds=30).model == WHISPER
    assert make(LocalListen, model="openai/whisper-small").model == "openai/whisper-small"


async def test_what_an_english_agent_fetches_serves_another_language_too():
    listen = await fetched(LocalListen)
    assert make(LocalListen, "de").missing() is None
    await listen.open(Prompt("", language="de"))
    assert await listen.transcribe(spoken("Good morning."), "de")


async def test_moonshine_refuses_what_only_whisper_can_do():
    listen = await fetched(LocalListen, model=MOONSHINE)
    with pytest.raises(ProviderError, match=r"language 'es'\. Leave out listen's `model`"):
        await listen.open(Prompt("", language="es"))
    with pytest.raises(ProviderError, match="`window_seconds` is for Whisper"):
        await make(LocalListen, model=MOONSHINE, window_seconds=20).open(Prompt(""))


async def test_moonshine_goes_on_when_ending_at_once_is_only_the_likeliest_start(monkeypatch):
    listen = await fetched(LocalListen, model=MOONSHINE)
    moonshine = await listen._worker("en").loaded()
    begin = moonshine._begin

    def doubtful(samples):
        draft = begin(samples)
        draft.next[:] += np.log(0.4)
        draft.next[2] = np.log(0.6)  # The end of the text.
        return draft

    monkeypatch.setattr(moonshine, "_begin", doubtful)
    assert "young man" in await listen.transcribe(reading("0880"), "en")


async def test_moonshine_stops_when_cancelled_and_stays_usable():
    listen = await fetched(LocalListen, model=MOONSHINE)
    moonshine, job = await listen._worker("en").loaded(), Job.unheard()
    job.cancel()
    with pytest.raises(Exception, match="terminate"):
        moonshine.transcribe(reading("0880"), "en", job)
    assert "young man" in await listen.transcribe(reading("0880"), "en")


async def test_a_copy_of_moonshines_repository_is_used_where_it_is(tmp_path):
    cached = (await fetched(LocalListen, model=MOONSHINE))._files("en").path().parent
    (tmp_path / "onnx").mkdir()
    for file in cached.iterdir():
        (tmp_path / ("onnx" if file.suffix == ".onnx" else "") / file.name).symlink_to(file)
    listen = make(LocalListen, model=str(tmp_path))
    assert listen.missing() is None
    assert "young man" in await listen.transcribe(reading("0880"), "en")


async def test_moonshine_does_not_fill_a_short_number_out_to_a_phone_number(monkeypatch):
    listen = await fetched(LocalListen, model=MOONSHINE)
    moonshine = await listen._worker("en").loaded()
    extended, tokenizer = moonshine._extended, moonshine._tokenizer
    made_up = tuple(tokenizer.encode("638-638-6388").ids)

    def as_on_a_phone_line(draft, token):
        """It goes on with the pattern, a little unsure of each step."""
        draft = extended(draft, token)
        if draft.tokens == made_up[: len(draft.tokens)]:
            draft.next[:] -= 1
            draft.next[(*made_up, 2)[len(draft.tokens)]] = -0.33
        return draft

    monkeypatch.setattr(moonshine, "_extended", as_on_a_phone_line)
    audio = await voiced(await fetched(LocalSpeak), "Six, three, eight.")
    assert words(await listen.transcribe(audio, "en")) == "six three eight"
