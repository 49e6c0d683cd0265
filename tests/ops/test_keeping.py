"""Recordings, exports, usage, masking, search, retention and erasure."""

import asyncio
import io
import json
import re
from unittest.mock import AsyncMock, Mock

import numpy as np
import pytest
import soundfile

from stayline import Agent, Anthropic, AudioFormat, Gemini, NotFound, OpenAI, Stayline, tool
from stayline.engine import archive
from stayline.engine.ops.recorder import Recorder
from stayline.engine.ops.recordings import Recordings
from stayline.protocol import commands
from stayline.store.sqlite import SqliteStore
from stayline.testing import (
    AnthropicStandIn,
    GeminiStandIn,
    OpenAIStandIn,
    ScriptedListen,
    ScriptedSpeak,
    ScriptedThink,
    SimulatedCaller,
    babble,
)
from tests.workspace.waiting import eventually


@pytest.fixture
def client(tmp_path):
    with Stayline(data=tmp_path) as client:
        yield client


def loud_span(channel):
    loud = np.flatnonzero(np.abs(channel) > 0.05) / 16_000
    return loud[0], loud[-1]


def cue_times(vtt):
    seconds = [float(s) + 60 * int(m) for m, s in re.findall(r"\d\d:(\d\d):(\d\d\.\d{3})", vtt)]
    return list(zip(seconds[::2], seconds[1::2], strict=True))


@pytest.mark.alone
async def test_a_recording_is_in_step_with_its_captions_and_is_erased(client, tmp_path):
    agent = Agent(
        client,
        stt=ScriptedListen(["Is <b>zanzibar</b> far?"]),
        llm=ScriptedThink(default="It is not far."),
        tts=ScriptedSpeak(word_ms=300),
        turn={"silence_ms": 300, "adaptive": False},
        record=True,
    )
    sessions = client.async_sessions
    async with agent.create_async_session() as session, SimulatedCaller(session) as caller:
        await caller.say(babble(5_000))
        await caller.next("turn.ended")
    usage = (await session.get_info()).usage
    assert (usage.audio_out_seconds, usage.tokens_estimated) == (1.2, True)
    assert usage.characters in range(14, 200, 14)  # Drafts that were thrown away count too.
    assert usage.audio_in_seconds == pytest.approx(5, abs=1)

    def whole():
        spans = json.loads(client.sessions.export(session.id))["recording"]
        return spans and spans[0]["duration_ms"] > 6_000

    await asyncio.to_thread(eventually, whole)
    both, rate = soundfile.read(io.BytesIO(await sessions.recording(session.id)))
    user, reply = loud_span(both[:, 0]), loud_span(both[:, 1])
    assert rate == 16_000 and user[1] < reply[0]
    assert reply[1] - reply[0] == pytest.approx(1.2, abs=0.4)
    vtt = await sessions.export(session.id, "vtt")
    assert "<v User>Is &lt;b&gt;zanzibar&lt;/b&gt; far?" in vtt and vtt.startswith("WEBVTT\n\n")
    assert np.allclose(cue_times(vtt), [user, reply], atol=0.8)

    assert [found.id for found in await sessions.list(text="ZANZIBAR")] == [session.id]
    assert not await sessions.list(text="reply")
    await session.delete()
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(file.suffix == ".flac" or b"zanzibar" in file.read_bytes() for file in files)


def test_speech_that_comes_in_a_burst_is_all_recorded():
    parts, clock = [], Mock()
    clock.now_ms.return_value = 0
    recorder = Recorder(
        clock, commands.Hello(audio_in=AudioFormat()), lambda _, pcm: parts.append(pcm)
    )
    clock.now_ms.return_value = 2_000
    for _ in range(100):
        recorder.heard(b"\x00\x10" * 320)
    clock.now_ms.return_value = 5_000
    recorder.close()
    assert np.count_nonzero(np.frombuffer(parts[0], "<i2")) == 2 * 16_000


@pytest.mark.parametrize("rate", [8_000, 24_000])
def test_a_resampled_reply_is_recorded_to_its_end_and_no_further(rate):
    parts, clock, audio = [], Mock(now_ms=lambda: 0), AudioFormat(sample_rate=rate)
    recorder = Recorder(clock, commands.Hello(audio_out=audio), lambda _, pcm: parts.append(pcm))
    for at_ms, cleared in ((0, False), (1_000, True), (2_000, False)):
        clock.now_ms = lambda at_ms=at_ms: at_ms
        for _ in range(3):
            recorder.sent(b"\x00\x10" * (rate // 10))
        if cleared:
            recorder.cleared()
    clock.now_ms = lambda: 3_000
    recorder.close()
    loud = np.frombuffer(parts[0], "<i2")[1::2] > 0x800
    assert loud.reshape(3, -1).sum(axis=1) / 16 == pytest.approx([300, 0, 300], abs=2)


async def test_a_worker_that_is_ending_waits_for_a_slow_blob_store():
    recordings, saved = Recordings(None, None, AsyncMock()), []

    async def put(key, chunks):
        await asyncio.sleep(0.2)
        saved.append(key)

    recordings._blobs = Mock(put=put)
    keeping = asyncio.create_task(recordings.keep("ses_1", 0, bytes(6_400)))
    await recordings.settled()
    assert saved and keeping.done()


def test_a_tools_failure_does_not_give_away_what_is_sensitive(client, caplog):
    @tool(sensitive=["card"])
    def charge(card: str) -> int:
        return int(card)

    calls = [{"tool": name, "arguments": {"card": "42x42"}} for name in ("charge", "charge_card")]
    think = ScriptedThink({"pay": calls}, default="Sorry.")
    past = [{"role": "tool", "name": "charge", "arguments": '{"card": "42x42"}', "content": "{}"}]
    agent = Agent(client, llm=think, text_only=True, tools=[charge])
    with agent.create_session(history=past) as session:
        session.think("Pay").wait()
    assert sum(message.role == "tool" for message in session.get_history()) == 3
    assert "ValueError" in caplog.text
    assert "42x42" not in caplog.text + client.sessions.export(session.id)


def test_nothing_is_recorded_unless_asked(client):
    with Agent(client, llm=ScriptedThink(), text_only=True).create_session() as session:
        pass
    with pytest.raises(NotFound, match="record = true"):
        client.sessions.recording(session.id)


def test_sensitive_keys_reach_the_model_alone(client):
    think = ScriptedThink(default="Thank you.")
    agent = Agent(client, llm=think, text_only=True, keypad={"sensitive": True})
    with agent.create_session() as session:
        session.raw.command(session.app_id, session.id, commands.Press(keys="9#").model_dump())
        eventually(lambda: len(session.get_history()) == 2)
    assert think.prompts[0].messages[-1].content == "9#"
    assert session.get_history()[0].content == "[masked]"
    assert "9#" not in client.sessions.export(session.id) + client.sessions.export(
        session.id, "vtt"
    )
    assert not client.sessions.list(text="9#")


@pytest.mark.parametrize(
    ("stand_in", "provider", "more"),
    [
        (OpenAIStandIn, OpenAI, {"extra": {"stream_options": {"include_usage": True}}}),
        (AnthropicStandIn, Anthropic, {}),
        (GeminiStandIn, Gemini, {}),
    ],
)
def test_a_vendors_own_count_of_tokens_is_kept(client, stand_in, provider, more):
    with stand_in(replies="One two three four.") as vendor:
        llm = provider(base_url=vendor.base_url, api_key="key", **more)
        with Agent(client, llm=llm, text_only=True).create_session() as session:
            session.think("Count").wait()
    usage = session.get_info().usage
    assert usage.input_tokens and usage.output_tokens and not usage.tokens_estimated


def test_sessions_past_their_retention_are_deleted_and_live_ones_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "SWEEP_S", 0.05)
    (config := tmp_path / "stayline.toml").write_text(f"store.retention_days = {1 / 86_400}")
    with Stayline(config=config, data=tmp_path) as client:
        agent = Agent(client, llm=ScriptedThink(), text_only=True)
        with agent.create_session() as live:
            with agent.create_session():
                pass
            eventually(lambda: [found.id for found in client.sessions.list()] == [live.id])


def test_a_session_that_ran_again_since_a_sweep_listed_it_stays(tmp_path, monkeypatch):
    listed, asked = [], []

    async def ended_before(*_):
        asked.append(bool(listed))
        return [("default", listed.pop())] if listed else []

    monkeypatch.setattr(archive, "SWEEP_S", 0.05)
    monkeypatch.setattr(SqliteStore, "ended_before", ended_before)
    (config := tmp_path / "stayline.toml").write_text("store.retention_days = 1")
    with Stayline(config=config, data=tmp_path) as client:
        agent = Agent(client, llm=ScriptedThink(), text_only=True)
        with agent.create_session():  # It keeps the engine open.
            with agent.create_session() as session:
                pass
            listed.append(session.id)
            eventually(lambda: True in asked[:-1])
        assert session.get_info().status == "stopped"
