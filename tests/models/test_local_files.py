import asyncio
import os
import shutil
import subprocess
import sys

import pytest
from huggingface_hub import constants

from stayline.providers import Prompt, ProviderError
from stayline.providers._shared.adapter import Download
from stayline.providers._vendors.local import gguf_convert, kokoro_files
from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.recognisers import MOONSHINE, WHISPER
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.think import LocalThink
from tests.models.local_hub import Hub, write_tiny_llama
from tests.models.local_stages import fetched, make


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("STAYLINE_MODELS", str(tmp_path / "cache"))
    with Hub().serving() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        hub.repositories["us/tiny"] = write_tiny_llama(tmp_path / "tiny")
        yield hub


def publish(hub, tmp_path, *files):
    folder = hub.repositories["us/ready"] = tmp_path / "ready"
    folder.mkdir()
    for file in files:
        (folder / file).write_text(file)
    return folder


async def loads(think):
    await think.open(Prompt(""))
    await think.close()


async def test_the_size_is_known_first_and_the_hub_is_left_alone_afterwards(hub, tmp_path):
    think = make(LocalThink, model="us/tiny")
    with pytest.raises(ProviderError, match="Run `stayline download`"):
        await think.open(Prompt(""))
    assert hub.requests == []
    size = sum(file.stat().st_size for file in hub.repositories["us/tiny"].iterdir())
    assert think.missing() == Download("us/tiny", size)
    assert hub.downloads == []
    think.fetch()
    assert not any("agent/" in agent or "torch" in agent for _, agent in hub.requests)
    hub.requests.clear()
    assert think.missing() is None
    think.fetch()
    await loads(think)
    assert hub.requests == []
    assert not list((tmp_path / "cache").rglob("*.safetensors"))


async def test_a_killed_download_leaves_a_usable_cache(hub, pytestconfig):
    hub.stall = "model.safetensors"
    code = "from tests.models.test_local_files import *; make(LocalThink, model='us/tiny').fetch()"
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, cwd=pytestconfig.rootpath
    )
    assert await asyncio.to_thread(hub.stalled.wait, 60)
    process.kill()
    await process.wait()
    hub.stall = None
    assert make(LocalThink, model="us/tiny").missing()
    await loads(await fetched(LocalThink, model="us/tiny"))


async def test_an_interrupted_conversion_is_redone_without_downloading_again(hub, monkeypatch):
    def interrupted(source, target):
        target.write_bytes(b"GGUF")
        raise KeyboardInterrupt

    think = make(LocalThink, model="us/tiny")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gguf_convert, "convert", interrupted)
        think.fetch()
    assert think.missing()
    think.fetch()
    await loads(think)
    assert hub.downloads.count("model.safetensors") == 1


async def test_two_fetches_at_once_download_once(hub):
    await asyncio.gather(*(fetched(LocalThink, model="us/tiny") for _ in range(2)))
    assert hub.downloads.count("model.safetensors") == 1


async def test_a_checkpoint_folder_is_converted_and_again_when_it_changes(hub, tmp_path):
    stretch = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    stretch["original_max_position_embeddings"] = 1024
    folder = write_tiny_llama(tmp_path / "mine", rope_scaling=stretch)
    think = make(LocalThink, model=str(folder))
    assert think.missing() == Download(str(folder), 0)
    think.fetch()
    await loads(think)
    os.utime(folder / "model.safetensors", (0, 0))
    assert think.missing()
    assert hub.requests == []


@pytest.mark.parametrize("name", ["us/ready", "us/ready/a-Q8_0.gguf", "{}", "{}/a-Q8_0.gguf"])
async def test_a_ready_made_gguf_is_found(hub, tmp_path, name):
    converted = (await fetched(LocalThink, model="us/tiny"))._files.path()
    folder = publish(hub, tmp_path, "a-F16.gguf", "README.md")
    shutil.copy(converted, folder / "a-Q8_0.gguf")
    await loads(await fetched(LocalThink, model=name.format(folder)))
    assert "a-F16.gguf" not in hub.downloads


def test_a_ready_made_whisper_is_downloaded_as_it_is(hub, tmp_path):
    publish(hub, tmp_path, "model.bin", "config.json", "vocabulary.txt", "README.md")
    listen = make(LocalListen, model="us/ready")
    listen.fetch()
    assert listen.missing() is None
    assert hub.downloads == ["model.bin", "config.json", "vocabulary.txt"]


@pytest.fixture
def kokoro(hub, tmp_path):
    folder = hub.repositories[kokoro_files.MODEL] = tmp_path / "kokoro"
    voices = [f"voices/{voice}.bin" for voice in ("af_heart", "bf_emma", "jf_alpha")]
    for file in ["tokenizer.json", "onnx/model_fp16.onnx", "onnx/model.onnx", *voices]:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text("1234")


def test_kokoros_voices_share_one_download_of_the_model(hub, kokoro):
    american, british = (make(LocalSpeak, tag, voice="kokoro") for tag in ("en", "en-GB"))
    assert american.missing() == Download("af_heart", 12)
    american.fetch()
    assert british.missing() == Download("bf_emma", 4)
    british.fetch()
    assert hub.downloads == ["af_heart.bin", "model.onnx", "tokenizer.json", "bf_emma.bin"]


@pytest.mark.parametrize(
    ("voice", "message"),
    [
        ("af_hart", r"Its voices are af_heart, bf_emma\.$"),
        ("jf_alpha", "'jf_alpha' cannot be used"),
    ],
)
def test_a_wrong_kokoro_voice_is_explained_before_any_download(hub, kokoro, voice, message):
    with pytest.raises(ProviderError, match=message):
        make(LocalSpeak, voice=voice).fetch()
    assert hub.downloads == []


@pytest.mark.parametrize(
    ("stage", "message"),
    [(LocalThink, "architecture is mamba.*Use a GGUF"), (LocalListen, "Name a Whisper model")],
)
def test_a_wrong_architecture_is_refused_before_its_weights_are_downloaded(hub, stage, message):
    write_tiny_llama(hub.repositories["us/tiny"], model_type="mamba")
    with pytest.raises(ProviderError, match=message):
        make(stage, model="us/tiny").fetch()
    assert "model.safetensors" not in hub.downloads


@pytest.mark.parametrize(
    ("stage", "options", "message"),
    [
        (LocalThink, {"model": "us/absent"}, "has no 'us/absent'.*Check the name"),
        (LocalThink, {"model": "us/tiny/absent.gguf"}, "has no file 'absent.gguf'"),
        (LocalThink, {"model": "us/ready"}, "several models. Name one, as in 'us/ready/a.gguf'"),
        (LocalThink, {"model": "./absent/model.gguf"}, "no file or folder"),
        (LocalThink, {"model": "."}, "holds no language model"),
        (LocalListen, {"model": "."}, "holds no Whisper model.*A Moonshine model needs"),
        (LocalListen, {"model": "base"}, "looks like 'owner/repo'"),
        (LocalSpeak, {"voice": "."}, "holds no Piper voice"),
        (LocalSpeak, {"voice": "heart"}, "Kokoro's like 'af_heart'"),
        (LocalSpeak, {"model": "us/ready"}, "`model` is for Kokoro"),
        (LocalSpeak, {"voice": "kokoro", "language": "de"}, "no Kokoro voice for the language"),
    ],
)
def test_a_bad_name_is_explained(hub, tmp_path, monkeypatch, stage, options, message):
    monkeypatch.chdir(tmp_path)
    publish(hub, tmp_path, "a.gguf", "b.gguf")
    with pytest.raises(ProviderError, match=message):
        make(stage, **options).fetch()


async def test_damaged_files_are_explained(hub, tmp_path):
    folder = publish(hub, tmp_path, "a.gguf", "model.bin", "config.json", "vocabulary.txt")
    with pytest.raises(ProviderError, match=r"llama\.cpp cannot load"):
        await loads(make(LocalThink, model=str(folder)))
    with pytest.raises(ProviderError, match="could not be loaded"):
        await loads(make(LocalListen, model=str(folder)))
    os.truncate(hub.repositories["us/tiny"] / "model.safetensors", 2_000)
    with pytest.raises(ProviderError, match="damaged"):
        await fetched(LocalThink, model="us/tiny")


def test_having_no_network_is_explained(hub):
    hub.shutdown()
    hub.server_close()
    assert make(LocalListen).missing() == Download(f"{MOONSHINE} and {WHISPER}", None)
    assert make(LocalListen, model=WHISPER).missing() == Download(WHISPER, None)
    with pytest.raises(ProviderError, match="Cannot reach the model hub"):
        make(LocalListen).fetch()


WITHOUT_THE_EXTRA = """
import asyncio, sys
for module in "ctranslate2 gguf huggingface_hub piper tokenizers xllamacpp".split():
    sys.modules[module] = None
from stayline.providers import Prompt, ProviderError
from stayline.providers._vendors.local.listen import LocalListen
from stayline.providers._vendors.local.speak import LocalSpeak
from stayline.providers._vendors.local.think import LocalThink
from tests.models.local_stages import make

for stage in map(make, (LocalListen, LocalThink, LocalSpeak)):
    for step in stage.missing, stage.fetch, lambda: asyncio.run(stage.open(Prompt(""))):
        try:
            step()
        except ProviderError as error:
            print(error)
"""


def test_without_the_extra_every_step_names_the_install_command(pytestconfig):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA]
    output = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert output.count("stayline[local]") == 9
