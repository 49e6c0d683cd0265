import subprocess
import sys
from pathlib import Path

import pytest

from stayline import Agent, GeminiLive
from stayline.audio.files import read_audio, wav_bytes
from stayline.io import AudioFile, Console
from stayline.testing import babble
from tests.commands import stayline
from tests.programs import spoken
from tests.servers import SCRIPTED

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(folder, name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)


def test_a_custom_provider(tmp_path):
    assert run(tmp_path, "custom_provider.py").stdout == "We open at nine.\n"


def test_talk(tmp_path):
    (tmp_path / "stayline.toml").write_text(SCRIPTED)
    (tmp_path / "in.wav").write_bytes(wav_bytes(babble()))
    assert '"content": "You said: First question."' in run(tmp_path, "talk.py", "in.wav").stdout
    assert read_audio(tmp_path / "reply.wav").duration_ms > 0


def test_the_app(tmp_path):
    think = 'ScriptedThink", replies = { order = { tool = "order_status" } }'
    (tmp_path / "stayline.toml").write_text(SCRIPTED.replace('ScriptedThink"', think))
    done = stayline(
        "call", "--app", f"{EXAMPLES}/app.py:agent", "--text", "My order?", cwd=tmp_path
    )
    assert "Welcome to basic support" in done.stdout and "arrives on Friday" in done.stdout


@pytest.mark.models
def test_with_no_keys_the_local_models_stand_in_and_say_so(tmp_path):
    done = run(tmp_path, "session.py")
    said, asked, looked_up, answered = done.stdout.splitlines()[:4]
    assert (said, asked[:5]) == ("assistant: Important message", "user:")
    assert '"id":"4172"' in looked_up and "resolved" in answered
    assert all(f"no key for {v}" in done.stderr for v in ("deepgram", "openai", "elevenlabs"))


@pytest.mark.models
async def test_the_local_cascade_stands_in_for_a_speech_to_speech_model(tmp_path, capsys):
    (tmp_path / "in.wav").write_bytes(wav_bytes(spoken("Hello, how are you today?")))
    agent = Agent(model=GeminiLive())
    await agent.run([AudioFile(tmp_path / "in.wav")], [Console()])
    assert [message["role"] for message in agent.messages] == ["user", "assistant"]
    assert "warning: There is no key for gemini" in capsys.readouterr().out
