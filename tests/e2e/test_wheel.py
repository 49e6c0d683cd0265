"""The wheel is whole: alone in a new environment, with no extras, it holds a conversation."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from stayline.audio.files import wav_bytes
from stayline.testing import babble
from tests.programs import need
from tests.servers import KEY, SCRIPTED, Server, clean_environment

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "src/stayline"
SCRIPTS = {"/stayline.js": "page/stayline.js", "/console/main.js": "console/main.js"}
pytestmark = pytest.mark.timeout(600)


def run(*command, cwd):
    environment = clean_environment(PYTHONPATH="", STAYLINE_DATA=str(cwd / "embedded"))
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=500
    )


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    uv, folder = need(Path(sys.executable).with_name("uv"), "uv"), tmp_path_factory.mktemp("wheel")
    # A build writes what it fetches into its source, which other tests are reading.
    built = shutil.ignore_patterns("*.onnx", "*.LICENSE", "xterm.*", "__pycache__")
    shutil.copytree(ROOT / "src", folder / "clone/src", ignore=built)
    for name in ".gitignore", "LICENSE", "README.md", "hatch_build.py", "pyproject.toml":
        shutil.copy(ROOT / name, folder / "clone")

    def succeed(*arguments):
        done = run(uv, *arguments, cwd=folder)
        assert done.returncode == 0, done.stderr

    succeed("build", "--wheel", "--python", sys.executable, "--out-dir", "dist", "clone")
    shutil.rmtree(folder / "clone")
    succeed("venv", "--python", sys.executable, "venv")
    (wheel,) = folder.glob("dist/*.whl")
    pinned = ["--constraints", ROOT / "constraints.txt"]
    succeed("pip", "install", "--python", "venv/bin/python", *pinned, wheel)
    return folder / "venv/bin/python"


def test_it_hears_answers_and_serves_its_pages(python, tmp_path):
    (tmp_path / "speech.wav").write_bytes(wav_bytes(babble(800)))
    with Server(tmp_path, python=python, PYTHONPATH="") as server:
        call = ["call", "speech.wav", "--json", "--url", server.url, "--api-key", KEY]
        done = run(python.with_name("stayline"), *call, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["history"][-1]["content"] == "You said: First question."

        with httpx2.Client(base_url=server.url, trust_env=False, timeout=60) as browser:
            for page in "/", "/console":
                assert "<script" in browser.get(page, follow_redirects=True).text
            for url, path in SCRIPTS.items():
                assert browser.get(url).content == (PACKAGE / "server/web" / path).read_bytes()


def test_it_has_smart_turn_and_the_licences_of_its_models(python, tmp_path):
    code = "from stayline.audio.smart_turn import SmartTurn; print(SmartTurn().score(bytes(3200)))"
    assert 0 < float(run(python, "-c", code, cwd=tmp_path).stdout) < 1
    licences = python.parents[1].glob("lib/*/site-packages/stayline/audio/*.LICENSE")
    assert {path.stem for path in licences} == {"silero_vad", "smart_turn"}


def test_it_has_every_file_of_the_package(python):
    def files(folder):
        paths = (path.relative_to(folder) for path in folder.rglob("*.*"))
        return {path for path in paths if path.suffix in (".py", ".js", ".css", ".html", ".svg")}

    (installed,) = python.parents[1].glob("lib/*/site-packages/stayline")
    assert files(installed) == files(PACKAGE)


@pytest.mark.parametrize(
    ("extra", "command", "config"),
    [
        ("audio", "call stayline.toml", SCRIPTED),
        ("local", "call --text Hi", ""),
        ("mic", "chat --voice", SCRIPTED),
        ("otel", "serve --port 0", 'traces.url = "http://127.0.0.1:1/v1/traces"\n' + SCRIPTED),
        ("postgres", "keys list --database postgresql://127.0.0.1:1/none", SCRIPTED),
        ("s3", "doctor --port 0", 'blobs.url = "s3://bucket"\n' + SCRIPTED),
    ],
    ids=lambda value: value if value.isalnum() else "",
)
def test_a_missing_extra_names_itself(python, tmp_path, extra, command, config):
    (tmp_path / "stayline.toml").write_text(config)
    secrets = ["env", f"STAYLINE_SECRET={'s' * 32}", f"STAYLINE_API_KEY={KEY}"]
    done = run(*secrets, python.with_name("stayline"), *command.split(), cwd=tmp_path)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert f'{python} "stayline[{extra}]"' in done.stdout + done.stderr
