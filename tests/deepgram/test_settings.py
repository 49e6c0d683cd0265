"""Settings, on a real server and, for vendors' own addresses, only as a translation."""

import io

import pytest
import soundfile

from stayline.audio.convert import convert
from stayline.config.settings import Config
from stayline.protocol.principal import Principal
from stayline.protocol.specs import AgentSpec, AudioFormat
from stayline.server.dialects.deepgram.sections import Sections
from stayline.server.dialects.deepgram.settings import read_settings
from stayline.server.dialects.fields import Fields
from stayline.testing import babble
from stayline.testing._anthropic import AnthropicStandIn
from stayline.testing._cartesia import CartesiaStandIn
from stayline.testing._elevenlabs import ElevenLabsStandIn
from stayline.testing._gemini import GeminiStandIn
from tests.deepgram.clients import LOOKUP, bare, call, session_of

GPT = {"type": "open_ai", "model": "gpt-4o-mini"}


def translated(agent, **more):
    settings = read_settings(Fields({"agent": agent, **more}), Config(), Principal("client"), "id")
    agent = settings.session.agent.model_dump(mode="json", context="reveal", exclude_unset=True)
    return agent, settings.ignored


@pytest.mark.parametrize(
    ("name", "ours", "rate", "subtype"),
    [
        ("linear16", "pcm16", 44_100, "PCM_16"),
        ("linear32", "float32", 48_000, "FLOAT"),
        ("mulaw", "mulaw", 8_000, "ULAW"),
        ("alaw", "alaw", 8_000, "ALAW"),
    ],
)
def test_each_encoding_is_heard_and_spoken_as_wav(server, name, ours, rate, subtype):
    side = {"encoding": name, "sample_rate": rate}
    wanted = AudioFormat(encoding=ours, sample_rate=rate)
    with call(server, audio={"input": side, "output": side | {"container": "wav"}}) as seen:
        seen.socket.send(convert(babble().pcm + bytes(16_000), AudioFormat(), wanted))
        seen.until("ConversationText", content="Find my ticket.")
        words = len(seen.answer().split())
    with soundfile.SoundFile(io.BytesIO(seen.audio)) as wav:
        assert (wav.samplerate, wav.subtype) == (rate, subtype)
        samples = wav.read()
    assert len(samples) == pytest.approx(words * 0.02 * rate, rel=0.05)
    assert 0.15 < abs(samples).max() < 0.3


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"audio": {"input": {"encoding": "opus"}}}, "'opus'"),
        ({"audio": {"output": {"container": "ogg"}}}, "'ogg'"),
        ({"audio": {"output": {"sample_rate": 1}}}, "audio.output.sample_rate"),
        ({"agent": {"think": {"provider": {"type": "aws_bedrock"}}}}, "'aws_bedrock'"),
        ({"agent": {"speak": [{"provider": {"type": "aws_polly"}}]}}, "speak[0].provider.type"),
        ({"agent": {"think": {"provider": GPT | {"temperature": 9}}}}, "temperature"),
        ({"agent": {"think": {"functions": [{"name": "a b"}]}}}, "functions[0].name"),
        ({"agent": {"think": {"functions": [LOOKUP, LOOKUP]}}}, "lookup_ticket"),
        ({"agent": {"context": {"messages": [{"role": "user"}]}}}, "messages[0].content"),
        ({"agent": 7}, "agent"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(server, settings, named):
    with call(server, **settings) as seen:
        error = seen.error()
    assert error["code"] == "INVALID_SETTINGS" and named in error["description"]


def test_an_agent_by_name(server):
    with call(server, "support") as seen:
        assert seen.answer() == "Support here."
    with call(server, "nobody") as seen:
        assert seen.error()["code"] == "INVALID_AGENT_ID"


def test_unknown_settings_are_named_once_and_the_rest_is_kept(server):
    agent = {
        "listen": {"provider": {"keyterms": ["Stayline"]}},
        "think": {"provider": GPT | {"temprature": 1}},
        "speak": {},
        "think_live": {"provider": {"frustration_max_count": 1}},
    }
    with call(server, agent, tags=["vip"], flags={"history": False}) as seen:
        seen.send("InjectUserMessage", content="Hello.")
        seen.until("LatencyReport")
    assert [message["type"] for message in seen.messages[:2]] == ["Welcome", "SettingsApplied"]
    (warning,) = seen.of("Warning")
    assert "agent.think_live, agent.think.provider.temprature" in warning["description"]
    assert not seen.of("History") and not seen.of("AgentStartedSpeaking")
    session = session_of(server, seen)
    assert (session["labels"]["vip"], session["agent"]["keyterms"]) == ("true", ["Stayline"])


def test_history_from_one_call_is_context_for_the_next(server, vendor):
    with call(server, {"think": {"functions": [LOOKUP]}}) as first:
        first.send("InjectUserMessage", content="Open my ticket.")
        first.send("FunctionCallResponse", id=first.call()["id"], content="Shipped.")
        first.answer()
    think = {
        "provider": GPT | {"temperature": 0.5, "reasoning_mode": "low"},
        "endpoint": {
            "url": f"{vendor.base_url}/chat/completions",
            "headers": {"Authorization": "Bearer clients-key", "X-Team": "7"},
        },
        "prompt": "Be terse.",
    }
    with call(server, {"think": think, "context": {"messages": first.of("History")}}) as second:
        second.send("InjectUserMessage", content="Again?")
        assert second.answer() == "Relayed."
    assert not second.of("Warning")
    asked = vendor.requests[-1]
    assert (asked.headers["authorization"], asked.headers["x-team"]) == ("Bearer clients-key", "7")
    assert (asked.body["temperature"], asked.body["reasoning_effort"]) == (0.5, "low")
    system, *messages = asked.body["messages"]
    assert "Be terse." in system["content"]
    assert [m["role"] for m in messages] == ["user", "assistant", "tool", "assistant", "user"]
    assert messages[2]["content"] == "Shipped."


@pytest.mark.parametrize(
    ("frames", "code"),
    [
        (['{"type": "KeepAlive"}'], "NON_SETTINGS_MESSAGE_BEFORE_SETTINGS"),
        ([bytes(320)], "NON_SETTINGS_MESSAGE_BEFORE_SETTINGS"),
        (["{"], "UNPARSABLE_CLIENT_MESSAGE"),
        (["[]"], "UNPARSABLE_CLIENT_MESSAGE"),
        (['{"type": "Settings"}'] * 2, "SETTINGS_ALREADY_APPLIED"),
        (['{"type": "Settings"}', '{"type": "Dance"}'], "UNPARSABLE_CLIENT_MESSAGE"),
        (['{"type": "Settings"}', '{"type": "InjectUserMessage"}'], "UNPARSABLE_CLIENT_MESSAGE"),
    ],
)
def test_a_breach_of_the_protocol_ends_the_call(server, frames, code):
    with bare(server) as seen:
        for frame in frames:
            seen.socket.send(frame)
        assert seen.error()["code"] == code


@pytest.mark.parametrize(
    ("role", "provider", "endpoint", "expected"),
    [
        (
            "speak",
            {"type": "eleven_labs", "model_id": "m", "language_code": "es"},
            {
                "url": "wss://voice.test/v1/text-to-speech/V/multi-stream-input",
                "headers": {"XI-API-Key": "k", "Content-Type": "application/json"},
            },
            {"provider": "elevenlabs", "base_url": "https://voice.test/v1", "api_key": "k"}
            | {"model_id": "m", "voice_id": "V"},
        ),
        (
            "speak",
            {"type": "cartesia", "model_id": "m", "voice": {"mode": "id", "id": "V"}},
            {"url": "https://voice.test/tts/bytes", "headers": {"x-api-key": "k"}},
            {"provider": "cartesia", "base_url": "https://voice.test", "api_key": "k"}
            | {"model_id": "m", "voice_id": "V"},
        ),
        (
            "think",
            {"type": "google"},
            {"url": "https://llm.test/v1beta/models/m:streamGenerateContent?alt=sse&key=k"},
            {"provider": "gemini", "base_url": "https://llm.test", "api_key": "k", "model": "m"},
        ),
        (
            "think",
            {"type": "anthropic", "model": "m", "version": "v1"},
            {"url": "https://llm.test/v1/messages", "headers": {"x-api-key": "k"}},
            {"provider": "anthropic", "base_url": "https://llm.test", "api_key": "k", "model": "m"},
        ),
        (
            "listen",
            {"type": "deepgram", "version": "v2", "model": "flux", "eot_threshold": 0.8},
            {},
            {"provider": "deepgram", "model": "flux", "eot_threshold": 0.8}
            | {"extra": {"mip_opt_out": True}},
        ),
    ],
)
def test_each_vendors_block_becomes_our_provider(role, provider, endpoint, expected):
    section = {"provider": provider, "endpoint": endpoint}
    agent, ignored = translated({role: section}, mip_opt_out=True)
    assert (agent[role], ignored) == ([expected], [])
    assert agent.get("language") == provider.get("language_code")


def test_endpoints_reach_the_other_vendors_with_the_clients_keys(server):
    def entry(provider, vendor, path, header):
        endpoint = {"url": vendor.base_url + path, "headers": {header: "k"}}
        return {"provider": provider, "endpoint": endpoint}

    with (
        AnthropicStandIn("From Claude.", api_key="k") as anthropic,
        GeminiStandIn("From Gemini.", api_key="k") as gemini,
        ElevenLabsStandIn(api_key="k", ms_per_char=2) as eleven,
        CartesiaStandIn(api_key="k", ms_per_char=2) as cartesia,
    ):
        stream = "/text-to-speech/V/multi-stream-input"
        voice = entry({"type": "eleven_labs", "model_id": "m"}, eleven, stream, "xi-api-key")
        agent = {
            "think": entry({"type": "anthropic"}, anthropic, "/v1/messages", "x-api-key"),
            "speak": {"speak": [voice]},  # As .NET wraps a list.
        }
        with call(server, agent) as seen:
            seen.send("InjectUserMessage", content="Hello.")
            assert seen.answer() == "From Claude."
            path = "/v1beta/models/m:streamGenerateContent?alt=sse"
            seen.send(
                "UpdateThink", think=entry({"type": "google"}, gemini, path, "x-goog-api-key")
            )
            sonic = {"type": "cartesia", "voice": {"mode": "id", "id": "V"}}
            seen.send("UpdateSpeak", speak=entry(sonic, cartesia, "/tts/bytes", "x-api-key"))
            seen.send("InjectUserMessage", content="Hello.")
            assert seen.answer() == "From Gemini."
    assert eleven.requests and cartesia.requests and not seen.of("Warning")


def test_a_recogniser_that_cannot_start(server, deepgram):
    deepgram.fail("refuse")
    try:
        with call(server, {"listen": {"provider": {"type": "deepgram", "model": "down"}}}) as seen:
            assert seen.error()["code"] == "FAILED_TO_START_LISTENING"
    finally:
        deepgram.recover()


def test_a_fallback_list_shares_one_prompt():
    entries = [
        {"provider": GPT, "prompt": "One.", "context_length": 1_000},
        {"provider": {"type": "groq", "model": "local/any"}, "prompt": "Two."},
    ]
    agent, ignored = translated({"think": entries})
    assert [spec["provider"] for spec in agent["think"]] == ["openai", "local"]
    assert (agent["instructions"], agent["max_history"]) == ("One.", 10)
    assert ignored == ["agent.think[1].prompt"]


def test_an_update_drops_options_that_no_longer_fit_and_keeps_the_listeners_language():
    sections = Sections(AgentSpec())
    nova = {"type": "deepgram", "model": "nova-3", "smart_format": True, "language": "es"}
    sections.listen(Fields({"listen": {"provider": nova}}))
    keys = sections.listen(Fields({"listen": {"provider": {"model": "flux-general-multi"}}}))
    assert "smart_format" not in keys["listen"][0].options
    voice = {
        "type": "cartesia",
        "model_id": "m",
        "voice": {"mode": "id", "id": "v"},
        "language": "en",
    }
    assert "language" not in sections.speak(Fields({"speak": {"provider": voice}}))
