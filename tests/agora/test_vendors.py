"""Each vendor's block, as the official client writes it. The config moves all to stand-ins."""

import pytest
from agora_agent import (
    Agent,
    Anthropic,
    CartesiaTTS,
    DeepgramSTT,
    DeepgramTTS,
    ElevenLabsTTS,
    Gemini,
    Groq,
    OpenAI,
)

from stayline.testing import SimulatedCaller
from tests.agora.projects import place, said

PROMPT = [{"role": "system", "content": "You are helpful."}]


async def converse(server, agent):
    session = agent.create_session(**place())
    session.start()
    async with SimulatedCaller(
        server.url, session.id, session.get_info().caller["token"]
    ) as caller:
        await caller.say()
        await caller.next("turn.ended")
    info, history = session.get_info(), said(session.get_history())
    assert session.get_turns().turns[-1].end.type == "ok" and info.ignored == []
    kept = server.api.get(f"sessions/{session.id}").text
    assert "secret-" not in f"{info}{kept}{server.log}"
    session.stop()
    return history


def last(vendor, role):
    return [request for request in vendor.requests if request.role == role][-1]


async def test_own_keys_for_three_vendors(server, client, vendor, others):
    llm = OpenAI(
        api_key="secret-think",
        base_url="https://api.openai.com/v1/chat/completions",
        model="gpt-4o-mini",
        system_messages=PROMPT,
        headers={"X-Team": "secret-team"},
    )
    tts = ElevenLabsTTS(
        key="secret-speak",
        model_id="eleven_flash_v2_5",
        voice_id="voice",
        base_url="wss://api.elevenlabs.io/v1",
    )
    stt = DeepgramSTT(api_key="secret-listen", language="en-US", keyterm="Ada%20Lovelace, Stayline")
    history = await converse(server, Agent(client=client).with_llm(llm).with_tts(tts).with_stt(stt))
    assert history == [("user", "Where is my order?"), ("assistant", "Hello from the stand-in.")]
    listen, speak = last(others["deepgram"], "listen"), last(others["elevenlabs"], "speak")
    assert listen.headers["authorization"] == "Token secret-listen"
    assert listen.body["keyterm"] == ["Ada Lovelace", "Stayline"]
    assert last(vendor, "think").headers["x-team"] == "secret-team"
    assert speak.headers["xi-api-key"] == "secret-speak" and "/voice/" in speak.path


THINKERS = {
    "anthropic": Anthropic(
        api_key="secret-think",
        url="https://api.anthropic.com/v1/messages",
        headers={"anthropic-version": "2023-06-01"},
        model="chosen",
        max_tokens=77,
        system_messages=PROMPT,
    ),
    "gemini": Gemini(
        api_key="secret-think",
        model="chosen",
        max_output_tokens=77,
        top_k=3,
        system_messages=[{"role": "system", "parts": [{"text": "You are helpful."}]}],
    ),
    "groq": Groq(
        api_key="secret-think",
        base_url="https://api.groq.com/openai/v1/chat/completions",
        model="chosen",
        max_tokens=77,
        system_messages=PROMPT,
    ),
}


@pytest.mark.parametrize("name", THINKERS)
async def test_language_models(server, client, others, name):
    await converse(server, Agent(client=client, pipeline_id="support").with_llm(THINKERS[name]))
    request = last(others[name], "think")
    assert "secret-think" in str(dict(request.headers))
    assert all(part in str(request) for part in ("chosen", ": 77", "You are helpful."))
    if name == "gemini":
        assert request.body["generationConfig"]["topK"] == 3


@pytest.mark.parametrize("name", ["aliyun", "azure", "bytedance", "deepseek", "tencent"])
async def test_vendors_with_openais_api(server, client, vendor, name):
    url = f"{vendor.base_url}/chat/completions"
    llm = OpenAI(vendor=name, api_key=f"secret-{name}", base_url=url, model="chosen")
    await converse(server, Agent(client=client, pipeline_id="support").with_llm(llm))
    assert last(vendor, "think").headers["authorization"] == f"Bearer secret-{name}"


VOICES = {
    "cartesia": CartesiaTTS(
        api_key="secret-speak", voice_id="chosen", model_id="sonic-3", sample_rate=16_000
    ),
    "deepgram": DeepgramTTS(api_key="secret-speak", model="aura-2-chosen-en", sample_rate=16_000),
}


@pytest.mark.parametrize("name", VOICES)
async def test_voices(server, client, others, name):
    await converse(server, Agent(client=client, pipeline_id="support").with_tts(VOICES[name]))
    request = last(others[name], "speak")
    assert "secret-speak" in str(dict(request.headers))
    assert all(part in f"{request.body}{request.messages}" for part in ("chosen", "16000"))
