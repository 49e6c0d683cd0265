import json

import pytest

from stayline import InvalidRequest
from stayline.audio.files import read_audio, wav_bytes
from stayline.audio.pcm import Audio
from stayline.cli import _keys
from stayline.config.folder import DataFolder
from stayline.engine.ops.backup import making, restoring
from stayline.testing import OpenAIStandIn, babble
from tests.commands import stayline
from tests.servers import KEY, SCRIPTED, Server


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stayline.toml").write_text(SCRIPTED.replace("ms = 200", "ms = 400"))
    gappy = Audio(babble(600).pcm + bytes(48_000) + babble(600).pcm, 16_000)
    (tmp_path / "speech.wav").write_bytes(wav_bytes(gappy))
    (tmp_path / "silence.wav").write_bytes(wav_bytes(Audio(bytes(16_000), 16_000)))
    return tmp_path


def test_call_then_show_export_and_delete(home):
    done = stayline(
        "call", "speech.wav", "silence.wav", "--text", "Bye", "--out", "o.wav", "--json"
    )
    report = json.loads(done.stdout)
    assert report["history"] == [
        {"role": "user", "content": "First question."},
        {"role": "assistant", "content": "You said: First question."},
        {"role": "user", "content": "Bye"},
        {"role": "assistant", "content": "You said: Bye"},
    ]
    assert [turn["latency_ms"] is not None for turn in report["turns"]] == [True, True]
    assert "No speech was heard in silence.wav" in done.stderr
    assert read_audio("o.wav").duration_ms == 7 * 60

    session_id = report["session_id"]
    assert session_id in stayline("sessions", "list", "--status", "stopped").stdout
    assert "agent: You said: Bye" in stayline("sessions", "show", session_id).stdout
    exported = json.loads(stayline("sessions", "export", session_id).stdout)
    assert len(exported["events"]) == exported["session"]["last_seq"]
    stayline("sessions", "delete", session_id)
    assert "no session" in stayline("sessions", "show", session_id, succeeds=False).stderr


def test_call_and_sessions_against_a_server(home):
    with Server(home) as server:
        at = ["--url", server.url, "--api-key", KEY]
        assert "agent: You said: Hi" in stayline("call", "--text", "Hi", *at).stdout
        session_id = server.create()
        stayline("sessions", "stop", session_id, "--data", server.data, "--api-key", KEY)
        assert server.api.get(f"sessions/{session_id}").json()["status"] == "stopped"
        second = stayline("serve", "--port", 0, "--data", server.data, succeeds=False)
        assert server.url in second.stderr
        assert "in use" in stayline("serve", "--port", server.port, succeeds=False).stderr
    assert "Is it running" in stayline("sessions", "list", *at, succeeds=False).stderr


def test_one_line_each_moves_the_stages_to_an_openai_compatible_server(home):
    with OpenAIStandIn(replies=["It is noon."], transcripts=["What time is it?"]) as vendor:
        line = f'{{ provider = "openai", base_url = "{vendor.base_url}" }}'
        stages = "".join(f"{role} = {line}\n" for role in ("listen", "think", "speak"))
        (home / "stayline.toml").write_text(f"[agents.default]\n{stages}")
        done = stayline("call", "speech.wav")
        assert done.stdout == " user: What time is it?\nagent: It is noon.\n"
        vendor.fail("refuse", role="think")
        assert "503" in stayline("call", "--text", "Hi", succeeds=False).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("call", "Give an audio file"),
        ("call nowhere.wav", "No such file"),
        ("call --text Hi --agent defualt", "Did you mean 'default'"),
        ("call speech.wav --out speech.wav", "overwrite"),
        ("serve --advertise 127.0.0.1", "--advertise"),
        ("serve --database postgresql://127.0.0.1/x", "STAYLINE_SECRET"),
        ("serve --database mysql://127.0.0.1/x", "--database"),
    ],
)
def test_bad_arguments_name_the_cause(home, arguments, message):
    assert message in stayline(*arguments.split(), succeeds=False).stderr


def test_doctor_passes_a_good_setup_and_names_what_is_wrong_with_a_bad_one(home):
    assert "FAIL" not in stayline("doctor", "--port", 0).stdout
    assert not DataFolder.default().database.exists(), "It would block a restore."
    (home / "stayline.toml").write_text('public_ulr = "x"')
    assert "Did you mean 'public_url'" in stayline("doctor", "--port", 0, succeeds=False).stdout


def test_a_folder_that_never_served_is_backed_up_and_restored_with_no_secret(home, capsys):
    _keys.create(name="Their app", data=home / "old")
    making.back_up(DataFolder("old"), home / "keys.zip", pytest.fail)
    restoring.restore(home / "keys.zip", DataFolder("new"), pytest.fail, without_secret=False)
    _keys.list_keys(data=home / "new")
    assert "Their app" in capsys.readouterr().out


def test_looking_for_keys_makes_no_database_to_block_a_restore(home, capsys):
    _keys.list_keys(data=home / "new")
    assert "no database" in capsys.readouterr().err
    with pytest.raises(InvalidRequest, match="no database"):
        _keys.revoke("key_1", data=home / "new")
    assert not (home / "new").exists()
