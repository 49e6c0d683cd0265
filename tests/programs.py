"""System programs and data that some tests need."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import platformdirs
import pytest

from stayline.audio.files import decode_audio

HUMAN_SPEECH = Path("/usr/share/pocketsphinx/test/data")


def _missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"needs {what}")


def need(*names):
    """The path of the first of these programs that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or _missing(names[0])


def human_speech(name):
    path = HUMAN_SPEECH / name
    return path if path.exists() else _missing("pocketsphinx-testdata")


def kokoro_voice(name):
    """From its makers' npm package, as some mirrors of the model hub have no voices."""
    folder = platformdirs.user_cache_path("stayline", appauthor=False) / "kokoro-js-1.2.1"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            subprocess.run(
                [need("npm"), "pack", "--silent", "kokoro-js@1.2.1"], cwd=work, check=True
            )
            with tarfile.open(Path(work, f"{folder.name}.tgz")) as package:
                package.extractall(work, filter="data")
            Path(work, "package/voices").rename(folder)
    return folder / f"{name}.bin"


@cache
def spoken(text):
    """Synthetic speech at 16 kHz."""
    wav = subprocess.check_output([need("espeak-ng"), "-v", "en-us", "--stdout", text])
    return decode_audio(wav, "espeak-ng's output").resampled(16_000)
