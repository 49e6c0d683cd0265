"""For each vendor and stage, a stand-in that does as the live checks ask."""

from stayline import testing
from stayline.providers import ToolCall

QUESTION, ANSWER = "What is the weather in Paris?", "It is 18 degrees."
TOOL_ROUND = [ToolCall("get_weather", '{"city": "Paris"}'), ANSWER]
_THINKS, _HEARS = {"replies": TOOL_ROUND}, {"transcripts": [QUESTION]}
_STAND_INS = {
    ("anthropic", "think"): (testing.AnthropicStandIn, _THINKS),
    ("cartesia", "speak"): (testing.CartesiaStandIn, {}),
    ("deepgram", "listen"): (testing.DeepgramStandIn, _HEARS),
    ("deepgram", "speak"): (testing.DeepgramStandIn, {}),
    ("elevenlabs", "speak"): (testing.ElevenLabsStandIn, {}),
    ("gemini", "think"): (testing.GeminiStandIn, _THINKS),
    ("gemini", "model"): (testing.GeminiLiveStandIn, _HEARS | {"replies": ["Hello.", *TOOL_ROUND]}),
    ("groq", "think"): (testing.OpenAIStandIn, _THINKS),
    ("openai", "listen"): (testing.OpenAIStandIn, _HEARS),
    ("openai", "think"): (testing.OpenAIStandIn, _THINKS),
    ("openai", "speak"): (testing.OpenAIStandIn, {}),
    ("openai", "model"): (testing.OpenAIRealtimeStandIn, _HEARS | _THINKS),
}


def stand_in(vendor, role, key, **changes):
    kind, script = _STAND_INS[vendor, role]
    return kind(api_key=key, **script | changes)
