"""A private PulseAudio stands in for a sound card, under the real PortAudio."""

import json
import subprocess
import sys
import tempfile
import time
from ctypes.util import find_library
from pathlib import Path

import pytest

from tests.programs import need
from tests.servers import clean_environment

CONFIG = """
[agents.default]
listen = { provider = "stayline.testing:ScriptedListen", lines = ["First question."] }
think = { provider = "stayline.testing:ScriptedThink" }
speak = { provider = "tests.devices.scenes:Espeak" }
"""
DEVICES = """
pcm.!default { type asym playback.pcm { type pulse device speaker } capture.pcm "mic" }
pcm.mic { type pulse device room.monitor }
pcm.ear { type pulse device speaker.monitor }
"""


@pytest.fixture
def scene(tmp_path):
    """Runs a function of scenes.py in a new process, since PortAudio finds its devices once."""

    if not find_library("portaudio"):
        need("libportaudio2")

    def run(name, *arguments, devices="pcm.default { type absent }", **environment):
        (tmp_path / "alsa.conf").write_text(devices)
        (tmp_path / "stayline.toml").write_text(CONFIG)
        done = subprocess.run(
            [sys.executable, "-m", "tests.devices.scenes", name, *map(str, arguments)],
            cwd=tmp_path,
            env=clean_environment(
                ALSA_CONFIG_PATH=str(tmp_path / "alsa.conf"),  # No real device is in reach.
                PYTHONPATH=str(Path(__file__).parents[2]),
                STAYLINE_DATA=str(tmp_path / "data"),
                **environment,
            ),
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def room(scene):
    """Like `scene`, with a speaker and a microphone, and an ear that hears the speaker."""
    need("pactl")
    need("espeak-ng")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        socket = Path(folder, "socket")
        private = {"HOME": folder, "XDG_RUNTIME_DIR": folder, "PULSE_SERVER": f"unix:{socket}"}
        command = [
            need("pulseaudio"),
            *("-n", "--exit-idle-time=-1", "--use-pid-file=no", "--log-level=error"),
            *("-L", "module-null-sink sink_name=speaker rate=48000 norewinds=1"),
            *("-L", "module-null-sink sink_name=room rate=48000 norewinds=1"),
            *("-L", f"module-native-protocol-unix socket={socket} auth-anonymous=1"),
        ]
        with subprocess.Popen(command, env=clean_environment(**private)) as daemon:
            try:
                while not socket.exists():
                    assert daemon.poll() is None
                    time.sleep(0.02)
                private["PULSE_PID"] = str(daemon.pid)
                yield lambda *arguments: scene(*arguments, devices=DEVICES, **private)
            finally:
                daemon.kill()
