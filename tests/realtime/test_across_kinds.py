import json
import subprocess
import sys
from pathlib import Path

from stayline import Agent, GeminiLive, OpenAIRealtime
from stayline.audio.files import read_audio, wav_bytes
from stayline.providers import ToolCall
from stayline.testing import (
    GeminiLiveStandIn,
    OpenAIRealtimeStandIn,
    ScriptedListen,
    ScriptedSpeak,
    ScriptedThink,
    SimulatedCaller,
    babble,
)

EXAMPLE = Path(__file__).parents[2] / "examples" / "live.py"


async def test_gemini_to_openai_to_a_cascade_with_the_history():
    think = ScriptedThink(default="From the cascade.")
    with (
        GeminiLiveStandIn(["One."], ["From Gemini."]) as gemini,
        OpenAIRealtimeStandIn(["Two."], ["From OpenAI."]) as openai,
    ):
        agent = Agent(stt=ScriptedListen(["Three."]), llm=think, tts=ScriptedSpeak(word_ms=50))
        agent = agent.with_model(
            GeminiLive(base_url=gemini.base_url),
            OpenAIRealtime(base_url=openai.base_url),
            "cascade",
        )
        async with agent.create_async_session() as session, SimulatedCaller(session) as caller:
            for lost in (None, gemini, openai):
                if lost:
                    lost.fail("refuse")
                    lost.disconnect()
                await caller.say(babble(600))
                assert (await caller.next("turn.ended")).outcome == "ok"
                await caller.next("user.said")
    said = ["One.", "From Gemini.", "Two.", "From OpenAI.", "Three."]
    assert [message.content for message in think.prompts[-1].messages] == said
    assert "From Gemini." in str(openai.requests[0].messages)
    assert [event.provider for event in caller.seen("connection.restarted")] == [
        "openai",
        "cascade",
    ]


def test_the_example_runs_through_forced_restarts(tmp_path):
    (tmp_path / "in.wav").write_bytes(wav_bytes(babble(600)))
    replies = [ToolCall("current_time"), "It is 12:01.", "Goodbye."]
    questions = ["What time is it?", "Thanks.", "Bye."]
    with GeminiLiveStandIn(questions, replies, connection_limit=3, go_away_s=2) as gemini:
        vendor = f'[vendors.gemini]\napi_key = "k"\nbase_url = "{gemini.base_url}"'
        (tmp_path / "stayline.toml").write_text(vendor)
        command = [sys.executable, EXAMPLE, *["in.wav"] * 3]
        printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    messages = json.loads(printed[printed.index("[\n") :])
    assert [message["content"] for message in messages] == [
        *("What time is it?", "12:01", "It is 12:01."),
        *("Thanks.", "Goodbye.", "Bye.", "Goodbye."),
    ]
    assert printed.count("tool: current_time\n") == 1 and read_audio(tmp_path / "reply.wav").pcm
    assert all(line in printed for line in ("before: vendor_warning", "after: ", "restarted by "))
